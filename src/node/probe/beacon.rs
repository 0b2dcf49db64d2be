//! Beacons: frames that tell which port is at the other end of a cable.
//!
//! They go to LLDP's address, which no bridge or switch passes on. Their EtherType is that of Ethernet's
//! loopback test, so that LLDP agents in hosts and firmware leave them alone. IEEE's two experimental ones are a relay's tags.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};
use socket2::Socket;

use super::limit::LONGEST_GAP;
use super::packet::{self, FRAME_BYTES};
use crate::fabric::{Mac, NodeId, PortRef};
use crate::node::host::{Host, inventory};
use crate::node::poll::{Timeout, poll_until};
use crate::plan::probe::spec::{BEACONS, BeaconPort, Beacons, Heard};

const LLDP: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];
/// A locally administered group address, which a switch floods.
const FLOODED: [u8; 6] = [0x03, b'h', b'o', b'p', 0, 1];
const ETHER_TYPE: u16 = 0x9000;

/// Room for every port's beacons in the largest ring, should firmware pass them all on.
const QUEUE_BYTES: usize = 64 << 20;
/// How long to wait for beacons that have not all come.
const TIMEOUT: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Sends and collects beacons on one port.
pub struct Station {
    socket: Socket,
    mac: Mac,
    group: Mac,
    at: PortRef,
    /// Tells this run's beacons from another's.
    nonce: u64,
    heard: BTreeMap<PortRef, BTreeSet<u16>>,
}

impl Station {
    pub fn open(host: &Host, sender: &BeaconPort, round: &Beacons) -> io::Result<Self> {
        let (index, mac) = inventory::index_of(host, &sender.port)?;
        let group = Mac(if sender.flooded { FLOODED } else { LLDP });
        let socket = packet::open(index, ETHER_TYPE, &[LLDP, FLOODED])?;
        if setsockopt(&socket, sockopt::RcvBufForce, &QUEUE_BYTES).is_err() {
            socket.set_recv_buffer_size(QUEUE_BYTES)?;
        }
        Ok(Self {
            socket,
            mac,
            group,
            at: sender.at,
            nonce: round.nonce,
            heard: BTreeMap::new(),
        })
    }

    pub fn announce(&self, count: u16) -> io::Result<()> {
        self.send(self.group, count)
    }

    /// Sends the beacons that show the cabling. It is no failure if the port transmits nothing at all.
    pub fn announce_round(&self) -> io::Result<()> {
        let mut timeout = Timeout::while_running(TIMEOUT, LONGEST_GAP);
        for number in 0..BEACONS {
            match self.send_one(self.group, number, &mut timeout) {
                Err(error) if transmits_nothing(&error, number) => break,
                sent => sent?,
            }
        }
        Ok(())
    }

    pub fn send(&self, to: Mac, count: u16) -> io::Result<()> {
        let mut timeout = Timeout::while_running(TIMEOUT, LONGEST_GAP);
        for number in 0..count {
            self.send_one(to, number, &mut timeout)?;
        }
        Ok(())
    }

    fn send_one(&self, to: Mac, number: u16, timeout: &mut Timeout) -> io::Result<()> {
        let frame = encode(to, self.mac, self.nonce, self.at, number);
        // A full queue is this node's doing, and must not be counted as loss on the cable.
        let sent = poll_until(timeout, Duration::from_millis(1), || {
            match self.socket.send(&frame) {
                Err(error) if is_queue_full(&error) => None,
                sent => Some(sent),
            }
        });
        sent.unwrap_or_else(|| self.socket.send(&frame))?;
        Ok(())
    }

    /// The sender and number of each beacon that has arrived since the last call.
    pub fn arrivals(&self) -> Vec<(PortRef, u16)> {
        let mut frame = [0; FRAME_BYTES];
        let mut arrivals = Vec::new();
        while let Ok(length) = (&self.socket).read(&mut frame) {
            arrivals.extend(decode(&frame[..length], self.nonce));
        }
        arrivals
    }

    /// Takes in what has arrived, and says whether there are beacons, and none of them missing.
    fn drain(&mut self) -> bool {
        for (from, number) in self.arrivals() {
            self.heard.entry(from).or_default().insert(number);
        }
        self.heard.values().map(BTreeSet::len).min() == Some(usize::from(BEACONS))
    }

    fn count_heard(&self) -> Vec<Heard> {
        self.heard
            .iter()
            .map(|(from, numbers)| Heard {
                from: *from,
                beacons: numbers.len() as u16,
            })
            .collect()
    }
}

fn is_queue_full(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::EAGAIN))
}

/// Whether an error, after the port has accepted so many frames, means that its neighbour is right to hear silence.
fn transmits_nothing(error: &io::Error, accepted: u16) -> bool {
    match error.raw_os_error() {
        Some(libc::ENETDOWN) => true,
        // The port has no carrier, or its queue drops everything.
        Some(libc::ENOBUFS) => accepted == 0,
        // The frames that it accepted still fill the socket's buffer, so its transmitter has stopped.
        Some(libc::EAGAIN) => true,
        _ => false,
    }
}

/// What each station heard. It listens for at least `linger`, for beacons from further away.
pub fn collect(mut stations: Vec<Station>, linger: Duration) -> Vec<Vec<Heard>> {
    let mut shortest = Timeout::while_running(linger, LONGEST_GAP);
    let mut longest = Timeout::while_running(linger.max(TIMEOUT), LONGEST_GAP);
    poll_until(&mut longest, POLL_INTERVAL, || {
        let mut is_done = shortest.has_passed();
        for station in &mut stations {
            is_done &= station.drain();
        }
        if is_done { Some(()) } else { None }
    });
    stations.iter().map(Station::count_heard).collect()
}

fn encode(to: Mac, mac: Mac, nonce: u64, from: PortRef, number: u16) -> Vec<u8> {
    let port = [from.node.0 as u8, from.index as u8];
    let mut frame = [
        &to.0[..],
        &mac.0,
        &ETHER_TYPE.to_be_bytes(),
        &nonce.to_be_bytes(),
        &port,
        &number.to_be_bytes(),
    ]
    .concat();
    frame.resize(FRAME_BYTES, 0);
    frame
}

fn decode(frame: &[u8], nonce: u64) -> Option<(PortRef, u16)> {
    let &[node, index, high, low] = frame
        .get(14..)?
        .strip_prefix(&nonce.to_be_bytes())?
        .first_chunk()?;
    let number = u16::from_be_bytes([high, low]);
    if number >= BEACONS {
        return None;
    }
    let from = PortRef {
        node: NodeId(node.into()),
        index: index.into(),
    };
    Some((from, number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_is_down_or_stuck_is_silent_but_any_other_failure_to_send_is_an_error() {
        let is_silence =
            |code, accepted| transmits_nothing(&io::Error::from_raw_os_error(code), accepted);
        assert!(
            is_silence(libc::ENETDOWN, 0)
                && is_silence(libc::ENOBUFS, 0)
                && is_silence(libc::EAGAIN, 90)
        );
        assert!(
            !is_silence(libc::ENOBUFS, 90),
            "the rest would be counted as lost on the cable"
        );
        assert!(!is_silence(libc::ENXIO, 0) && !is_silence(libc::EPERM, 0));
    }

    #[test]
    fn a_beacon_names_its_sender_only_to_the_run_that_sent_it() {
        let from = PortRef {
            node: NodeId(127),
            index: 15,
        };
        let frame = encode(Mac(LLDP), Mac([2; 6]), 42, from, 199);
        assert_eq!(decode(&frame, 42), Some((from, 199)));
        assert_eq!(decode(&frame, 43), None);
        assert_eq!(decode(&frame[..24], 42), None);
    }
}
