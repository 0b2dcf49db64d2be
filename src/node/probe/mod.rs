//! The probes that run on a node: RDMA verbs, rdma_cm, TCP, and beacons that show the cabling.
//! Each end of a probe lives on a thread of its own, and holds nothing once that thread ends.

pub mod beacon;
mod collective;
mod cpu;
mod limit;
pub mod pulse;
mod rdma;
mod sampler;
mod tcp;
mod verbs;

use std::io;
use std::sync::atomic::AtomicBool;

use super::host::route;
use crate::plan::probe::spec::{Endpoint, MAX_BYTES, Measured, Method, PROOF_BYTES, Spec, Task, Work};

/// One end of a connection. Each call that waits gives up soon after `stop` is set.
pub trait Link {
    fn endpoint(&self) -> Endpoint;
    /// Both ends call this at the same time.
    fn connect(&mut self, other: Endpoint, stop: &AtomicBool) -> io::Result<()>;
    /// `None` if connecting is all that it can do.
    fn carrier(&mut self) -> Option<&mut dyn Carrier>;
}

/// A connection that carries data.
pub trait Carrier {
    /// Chooses how to wait during the next task. One that will poll takes a core for it.
    fn ready(&mut self, may_poll: bool) -> Option<cpu::Core>;
    fn lead(&mut self, work: Work, stop: &AtomicBool) -> io::Result<Measured>;
    /// Answers until the leader is done.
    fn follow(&mut self, work: Work, stop: &AtomicBool) -> io::Result<()>;
    /// Sends a message of `bytes` that opens with `number`.
    fn send(&mut self, number: u64, bytes: usize) -> io::Result<()>;
    fn receive(&mut self, bytes: usize) -> io::Result<u64>;
}

pub fn open(specs: &[Spec]) -> io::Result<Vec<Box<dyn Link>>> {
    let open = |spec: &Spec| -> io::Result<Box<dyn Link>> {
        check_route(spec)?;
        let room = spec.bytes.clamp(PROOF_BYTES, MAX_BYTES);
        Ok(match spec.method {
            Method::Verbs(options) => Box::new(rdma::Probe::open(spec, options, room)?),
            Method::RdmaCm => Box::new(verbs::cm::Probe::open(spec)?),
            Method::Tcp => Box::new(tcp::Probe::open(spec, room)?),
        })
    };
    specs.iter().map(open).collect()
}

pub fn perform(links: &mut [Box<dyn Link>], task: &Task, stop: &AtomicBool) -> io::Result<Measured> {
    let mut carriers: Vec<&mut dyn Carrier> = links.iter_mut().filter_map(|link| link.carrier()).collect();
    // Proofs run several at a time, so they never spin.
    let may_poll = !matches!(task, Task::Lead(Work::Prove) | Task::Follow(Work::Prove));
    let _cores: Vec<cpu::Core> = carriers.iter_mut().filter_map(|carrier| carrier.ready(may_poll)).collect();
    match (task, &mut carriers[..]) {
        (Task::Lead(work), [only]) => only.lead(*work, stop),
        (Task::Follow(work), [only]) => only.follow(*work, stop).map(|()| Measured::default()),
        (Task::Collective(script), all) => collective::run(all, script),
        _ => Err(unsuited()),
    }
}

fn unsuited() -> io::Error {
    io::Error::other("this connection cannot do that work")
}

/// A probe is tied to its port and could pass where a program, which follows the routes, would
/// not. So the routes must agree first. This also keeps probes off the management network.
fn check_route(spec: &Spec) -> io::Result<()> {
    let (from, to) = (spec.address, spec.peer);
    let way = route::way_out(from.into(), to.into());
    match way.map_err(|error| io::Error::other(format!("no route from {from} to {to}: {error}")))? {
        way if way == spec.port => Ok(()),
        way => Err(io::Error::other(format!("the route from {from} to {to} leaves by {way}, not {}", spec.port))),
    }
}

/// Fresh bytes for a checked transfer, so that nothing left from an earlier one can match.
fn pattern() -> Vec<u8> {
    let mut bytes = vec![0; PROOF_BYTES];
    fastrand::fill(&mut bytes);
    bytes
}

fn compare(sent: &[u8], returned: &[u8]) -> io::Result<()> {
    match (0..sent.len()).find(|&at| returned.get(at) != Some(&sent[at])) {
        Some(at) => Err(io::Error::other(format!("the data came back changed, from byte {at} of {}", sent.len()))),
        None => Ok(()),
    }
}

/// Says which step of a probe an error belongs to.
fn during<T>(step: &str, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{step}: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_bit_or_a_short_answer_fails_the_comparison() {
        let sent = pattern();
        let mut returned = sent.clone();
        assert!(compare(&sent, &returned).is_ok());
        assert!(compare(&sent, &returned[..PROOF_BYTES - 1]).is_err());
        returned[9000] ^= 1;
        assert!(compare(&sent, &returned).unwrap_err().to_string().contains("byte 9000"));
    }
}
