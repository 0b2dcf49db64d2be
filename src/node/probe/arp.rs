//! Asks a neighbour's kernel by ARP. An answer needs no agent there, passes any IP firewall, and has crossed the cable
//! both ways.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::time::Duration;

use socket2::Socket;

use super::limit::LONGEST_GAP;
use super::packet::{self, FRAME_BYTES};
use crate::fabric::Mac;
use crate::node::host::{Host, inventory};
use crate::node::poll::{Timeout, poll_until};
use crate::plan::probe::spec::ArpQuestion;

const ETHER_TYPE: u16 = 0x0806;
/// Ethernet and IPv4, and the lengths of their addresses.
const FAMILIES: [u8; 6] = [0, 1, 8, 0, 6, 4];
const REQUEST: [u8; 2] = [0, 1];
const REPLY: [u8; 2] = [0, 2];
const BROADCAST: Mac = Mac([0xff; 6]);
const TIMEOUT: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Asks on one port for signs of life. Its requests are the probes of RFC 5227, which leave nothing in an ARP cache.
pub struct Asker {
    socket: Socket,
    mac: Mac,
    /// Each address, with the port that last answered for it.
    targets: Vec<(Ipv4Addr, Option<Mac>)>,
}

impl Asker {
    pub fn open(host: &Host, port: &str, targets: &[Ipv4Addr]) -> io::Result<Self> {
        let (index, mac) = inventory::index_of(host, port)?;
        let targets = targets.iter().map(|address| (*address, None)).collect();
        Ok(Self {
            socket: packet::open(index, ETHER_TYPE, &[])?,
            mac,
            targets,
        })
    }

    /// Only a target that did not answer the last time is asked by broadcast.
    pub fn ask(&mut self) -> io::Result<()> {
        for (address, known) in &mut self.targets {
            let to = known.take().unwrap_or(BROADCAST);
            self.socket
                .send(&request(self.mac, to, Ipv4Addr::UNSPECIFIED, *address))?;
        }
        Ok(())
    }

    /// For each target, whether it has answered since it was last asked.
    pub fn answers(&mut self) -> Vec<bool> {
        for (answered, by) in replies(&self.socket, self.mac) {
            for (address, known) in &mut self.targets {
                if *address == answered {
                    *known = Some(by);
                }
            }
        }
        self.targets
            .iter()
            .map(|(_, known)| known.is_some())
            .collect()
    }
}

fn request(own: Mac, to: Mac, from: Ipv4Addr, target: Ipv4Addr) -> Vec<u8> {
    let parts = [
        &to.0[..],
        &own.0,
        &ETHER_TYPE.to_be_bytes(),
        &FAMILIES,
        &REQUEST,
        &own.0,
        &from.octets(),
        &[0; 6],
        &target.octets(),
    ];
    let mut frame = parts.concat();
    frame.resize(FRAME_BYTES, 0);
    frame
}

/// The address and the sender of each reply to `own` that has arrived.
fn replies(mut socket: &Socket, own: Mac) -> Vec<(Ipv4Addr, Mac)> {
    let mut replies = Vec::new();
    let mut frame = [0; FRAME_BYTES];
    while let Ok(42..) = socket.read(&mut frame) {
        if frame[20..22] == REPLY && frame[32..38] == own.0 {
            let address = Ipv4Addr::new(frame[28], frame[29], frame[30], frame[31]);
            replies.extend(Mac::from_bytes(&frame[22..28]).map(|mac| (address, mac)));
        }
    }
    replies
}

/// Requests that have been sent, and the sockets in which their answers gather.
#[derive(Default)]
pub struct Inquiry(Vec<(Socket, Mac, Ipv4Addr)>);

impl Inquiry {
    /// Each question is put as the kernel would, since `rp_filter` looks at who asks.
    pub fn send(host: &Host, questions: &[ArpQuestion]) -> io::Result<Self> {
        let mut asked = Vec::new();
        for question in questions {
            let (index, mac) = inventory::index_of(host, &question.port)?;
            let socket = packet::open(index, ETHER_TYPE, &[])?;
            socket.send(&request(mac, BROADCAST, question.from, question.target))?;
            asked.push((socket, mac, question.target));
        }
        Ok(Self(asked))
    }

    /// Every port that has answered each question.
    pub fn answers(self) -> Vec<BTreeSet<Mac>> {
        let mut answers = Vec::new();
        for (socket, own, target) in &self.0 {
            let mut replies = replies(socket, *own);
            replies.retain(|(address, _)| address == target);
            answers.push(replies.into_iter().map(|(_, mac)| mac).collect());
        }
        // Closing a packet socket waits for the kernel's readers, and nobody need wait for that.
        std::thread::spawn(move || drop(self));
        answers
    }
}

/// Whether each address answers on the port beside it.
pub fn call(host: &Host, targets: &[(String, Ipv4Addr)]) -> io::Result<Vec<bool>> {
    let mut askers = Vec::new();
    for (port, address) in targets {
        askers.push(Asker::open(host, port, &[*address])?);
    }
    let mut answered = vec![false; askers.len()];
    let mut timeout = Timeout::while_running(TIMEOUT, LONGEST_GAP);
    poll_until(&mut timeout, POLL_INTERVAL, || {
        for (answered, asker) in answered.iter_mut().zip(&mut askers) {
            *answered |= asker.answers()[0];
        }
        if !answered.contains(&false) {
            return Some(());
        }
        for asker in &mut askers {
            // A port that cannot send gets no answer, which says it all.
            let _ = asker.ask();
        }
        None
    });
    Ok(answered)
}
