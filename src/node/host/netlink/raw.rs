//! A blocking netlink socket that exchanges untyped messages.

use std::io;

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer};
use netlink_sys::SocketAddr;

use super::{Builder, HEADER_BYTES, refusal};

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
        self.exchange(kind, flags | NLM_F_ACK, body)
    }

    pub fn dump(&self, kind: u16, body: &Builder) -> io::Result<Vec<Vec<u8>>> {
        self.exchange(kind, NLM_F_DUMP, body)
    }

    fn exchange(&self, kind: u16, flags: u16, body: &Builder) -> io::Result<Vec<Vec<u8>>> {
        let mut message = [&[0; HEADER_BYTES], body.as_bytes()].concat();
        let length = message.len() as u32;
        let mut header = NetlinkBuffer::new(&mut message);
        header.set_length(length);
        header.set_message_type(kind);
        header.set_flags(flags | NLM_F_REQUEST);
        self.0.send(&message, 0)?;

        let mut replies = Vec::new();
        loop {
            for (kind, payload) in split(&self.0.recv_from_full()?.0)? {
                if kind == NLMSG_ERROR || kind == NLMSG_DONE {
                    let errno = payload.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code));
                    let echoed = if kind == NLMSG_ERROR { 4 + HEADER_BYTES } else { 4 };
                    let tail = payload.get(echoed..).unwrap_or_default();
                    return if errno < 0 { Err(refusal(errno, tail)) } else { Ok(replies) };
                }
                replies.push(payload.to_vec());
            }
        }
    }

    /// A socket that gets the notices of one multicast group.
    pub fn subscribe(protocol: i32, group: u32) -> io::Result<Self> {
        let socket = Self::open(protocol)?;
        socket.0.add_membership(group)?;
        Ok(socket)
    }

    /// Waits for notices, and returns their bodies.
    pub fn notices(&self) -> io::Result<Vec<Vec<u8>>> {
        Ok(split(&self.0.recv_from_full()?.0)?.into_iter().map(|(_, payload)| payload.to_vec()).collect())
    }
}

/// The kind and body of each message in a datagram.
fn split(mut rest: &[u8]) -> io::Result<Vec<(u16, &[u8])>> {
    let mut messages = Vec::new();
    while !rest.is_empty() {
        let header = NetlinkBuffer::new_checked(&rest).map_err(io::Error::other)?;
        let (kind, length) = (header.message_type(), header.length() as usize);
        messages.push((kind, &rest[HEADER_BYTES..length]));
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_datagram_is_refused_or_yields_no_more_than_its_bytes() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let bytes: Vec<u8> =
                (0..random.usize(..64)).map(|at| if at % 4 == 0 { random.u8(..40) } else { 0 }).collect();
            if let Ok(messages) = split(&bytes) {
                assert!(messages.iter().map(|(_, body)| body.len() + HEADER_BYTES).sum::<usize>() <= bytes.len());
                accepted += messages.len();
            }
        }
        assert!(accepted > 100);
    }
}
