//! Asks a neighbour's kernel for a sign of life. An answer needs no agent there, passes any IP firewall, and has
//! crossed the cable both ways. The requests are the probes of RFC 5227, which leave nothing in an ARP cache.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::time::Duration;

use socket2::Socket;

use super::limit::LONGEST_GAP;
use super::packet::{self, FRAME_BYTES};
use crate::fabric::Mac;
use crate::node::host::{Host, inventory};
use crate::node::poll::{Timeout, poll_until};

const ETHER_TYPE: u16 = 0x0806;
/// Ethernet and IPv4, and the lengths of their addresses.
const FAMILIES: [u8; 6] = [0, 1, 8, 0, 6, 4];
const REQUEST: [u8; 2] = [0, 1];
const REPLY: [u8; 2] = [0, 2];
const BROADCAST: Mac = Mac([0xff; 6]);
const TIMEOUT: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Asks for some addresses on one port.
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
            let own = &self.mac.0[..];
            let parts = [
                &to.0,
                own,
                &ETHER_TYPE.to_be_bytes(),
                &FAMILIES,
                &REQUEST,
                own,
                &[0; 10],
                &address.octets(),
            ];
            let mut frame = parts.concat();
            frame.resize(FRAME_BYTES, 0);
            self.socket.send(&frame)?;
        }
        Ok(())
    }

    /// For each target, whether it has answered since it was last asked.
    pub fn answers(&mut self) -> Vec<bool> {
        let mut frame = [0; FRAME_BYTES];
        while let Ok(42..) = (&self.socket).read(&mut frame) {
            let is_for_us = frame[20..22] == REPLY && frame[32..38] == self.mac.0;
            for (address, known) in &mut self.targets {
                if is_for_us && frame[28..32] == address.octets() {
                    *known = Mac::from_bytes(&frame[22..28]);
                }
            }
        }
        self.targets
            .iter()
            .map(|(_, known)| known.is_some())
            .collect()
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
