//! A blocking netlink socket that exchanges untyped messages.

use std::io;
use std::time::Duration;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer,
};
use netlink_sys::SocketAddr;

use super::attributes::{Attributes, Builder, word};

const HEADER_BYTES: usize = 16;
const NLMSGERR_ATTR_MSG: u16 = 1;
/// How often a dump is asked for while what it lists keeps changing, and the pause in between.
const DUMP_TRIES: u32 = 50;
const DUMP_PAUSE: Duration = Duration::from_millis(20);

pub struct Socket(netlink_sys::Socket);

impl Socket {
    /// `protocol` is one of the `NETLINK_*` numbers.
    pub fn open(protocol: i32) -> io::Result<Self> {
        let mut socket = netlink_sys::Socket::new(protocol as isize)?;
        socket.bind_auto()?;
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        Ok(Self(socket))
    }

    /// Sends a request and returns the bodies of the replies that come before its acknowledgement.
    pub fn request(&self, kind: u16, flags: u16, body: &Builder) -> io::Result<Vec<Vec<u8>>> {
        self.send(kind, flags | NLM_F_ACK, body)?;
        replies(|| self.receive())
    }

    pub fn dump(&self, kind: u16, body: &Builder) -> io::Result<Vec<Vec<u8>>> {
        until_consistent(|| {
            self.send(kind, NLM_F_DUMP, body)?;
            replies(|| self.receive())
        })
    }

    fn send(&self, kind: u16, flags: u16, body: &Builder) -> io::Result<()> {
        let mut message = [&[0; HEADER_BYTES], body.as_bytes()].concat();
        let length = message.len() as u32;
        let mut header = NetlinkBuffer::new(&mut message);
        header.set_length(length);
        header.set_message_type(kind);
        header.set_flags(flags | NLM_F_REQUEST);
        self.0.send(&message, 0).map(drop)
    }

    fn receive(&self) -> io::Result<Vec<u8>> {
        Ok(self.0.recv_from_full()?.0)
    }

    /// A socket that gets the notices of these multicast groups.
    pub fn subscribe(protocol: i32, groups: &[u32]) -> io::Result<Self> {
        let socket = Self::open(protocol)?;
        for group in groups {
            socket.0.add_membership(*group)?;
        }
        Ok(socket)
    }

    /// Waits for notices, and returns the kind and the body of each.
    pub fn notices(&self) -> io::Result<Vec<(u16, Vec<u8>)>> {
        Ok(split(&self.receive()?)?
            .iter()
            .map(|message| (message.message_type(), message.payload().to_vec()))
            .collect())
    }
}

/// Reads an answer to its end, and returns the bodies. A dump whose table changed meanwhile may
/// lack entries that were there all along. The kernel flags a message of it, and that is `Interrupted` here.
fn replies(mut receive: impl FnMut() -> io::Result<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
    let mut bodies = Vec::new();
    let mut interrupted = false;
    loop {
        for message in split(&receive()?)? {
            interrupted |= message.flags() & NLM_F_DUMP_INTR != 0;
            let payload = message.payload();
            let echoed = match message.message_type() {
                NLMSG_ERROR => HEADER_BYTES,
                NLMSG_DONE => 0,
                _ => {
                    bodies.push(payload.to_vec());
                    continue;
                }
            };
            let errno = word(payload, 0).unwrap_or(0) as i32;
            if errno < 0 {
                return Err(refusal(errno, Attributes::after(4 + echoed, payload)));
            }
            if interrupted {
                return Err(io::Error::new(
                    io::ErrorKind::Interrupted,
                    "the kernel's list kept changing",
                ));
            }
            return Ok(bodies);
        }
    }
}

fn until_consistent<T>(mut dump: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..DUMP_TRIES {
        match dump() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                std::thread::sleep(DUMP_PAUSE)
            }
            done => return done,
        }
    }
    dump()
}

/// The kernel's refusal, with its own explanation if the extended acknowledgement has one.
fn refusal(errno: i32, extended: Attributes<'_>) -> io::Error {
    let plain = io::Error::from_raw_os_error(errno.saturating_abs());
    match extended.text(NLMSGERR_ATTR_MSG) {
        Some(explanation) => io::Error::new(plain.kind(), format!("{explanation} ({plain})")),
        None => plain,
    }
}

/// The messages of a datagram.
fn split(mut rest: &[u8]) -> io::Result<Vec<NetlinkBuffer<&[u8]>>> {
    let mut messages = Vec::new();
    while !rest.is_empty() {
        let message = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
        rest = rest
            .get((message.length() as usize).next_multiple_of(4)..)
            .unwrap_or_default();
        messages.push(message);
    }
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(kind: u16, flags: u16, body: [u8; 4]) -> Vec<u8> {
        [
            &20u32.to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &flags.to_ne_bytes(),
            &[0; 8],
            &body,
        ]
        .concat()
    }

    #[test]
    fn a_dump_that_the_kernel_flags_as_inconsistent_is_asked_for_again_and_never_returned() {
        let entry = |flags, byte| message(libc::RTM_NEWADDR, flags, [byte; 4]);
        let done = |flags| message(NLMSG_DONE, flags, [0; 4]);
        let flagged_entry = [entry(NLM_F_DUMP_INTR, 1), done(0)];
        let flagged_end = [entry(0, 2), done(NLM_F_DUMP_INTR)];
        let mut datagrams = [flagged_entry, flagged_end.clone(), [entry(0, 3), done(0)]]
            .into_iter()
            .flatten();
        assert_eq!(
            until_consistent(|| replies(|| Ok(datagrams.next().unwrap()))).unwrap(),
            [[3; 4]]
        );
        let never = until_consistent(|| replies(|| Ok(flagged_end.concat())));
        assert_eq!(never.unwrap_err().kind(), io::ErrorKind::Interrupted);
    }

    #[test]
    fn a_damaged_datagram_is_refused_or_yields_no_more_than_its_bytes() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let bytes: Vec<u8> = (0..random.usize(..64))
                .map(|at| if at % 4 == 0 { random.u8(..40) } else { 0 })
                .collect();
            if let Ok(messages) = split(&bytes) {
                assert!(
                    messages
                        .iter()
                        .map(|message| message.payload().len() + HEADER_BYTES)
                        .sum::<usize>()
                        <= bytes.len()
                );
                accepted += messages.len();
            }
        }
        assert!(accepted > 100);
    }
}
