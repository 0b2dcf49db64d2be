//! Holds RDMA through a relay against TCP through the same nodes.
//!
//! A relay's queue is small and cannot pause its sender. Once it overflows, RDMA sends whole windows again, and may
//! fall below TCP.

use std::collections::BTreeSet;

use super::{expected, paths};
use crate::fabric::{Outage, Path, Topology, Transport};
use crate::plan::forwarding::crossed;
use crate::record::run::{Evidence, StreamRecord};
use crate::units::gbps;

/// A relayed stream that did no better than TCP.
pub struct Loser {
    /// Its position in the evidence.
    pub stream: usize,
    /// That of the TCP stream that it lost to.
    pub winner: Option<usize>,
}

/// One direction each of enough of the `relayed` paths to pass through all their relays on every rail, and of TCP between
/// the same nodes.
pub fn streams(evidence: &Evidence, avoided: &Outage, relayed: &[Path]) -> Vec<StreamRecord> {
    let topology = &evidence.topology;
    let routes = topology.paths_round(avoided);
    let mut longest_first = relayed.to_vec();
    longest_first.sort_by_key(|path| std::cmp::Reverse(path.hops));
    let mut streams = Vec::new();
    let mut covered = BTreeSet::new();
    let mut with_tcp = BTreeSet::new();
    for path in longest_first {
        let before = covered.len();
        for node in crossed(&topology.paths, &path) {
            covered.insert((node, path.rail));
        }
        if covered.len() == before {
            continue;
        }
        streams.push(paths::stream(
            &topology.paths,
            &path,
            Transport::Rdma,
            false,
        ));
        if with_tcp.insert((path.from.node, path.to.node))
            && let Some(route) = routes.between(path.from.node, path.to.node)
        {
            streams.push(paths::stream(&routes, &route, Transport::Tcp, true));
        }
    }
    streams
}

pub fn is_relayed(topology: &Topology, stream: &StreamRecord) -> bool {
    topology.has_relays() && stream.transport == Transport::Rdma && stream.through().is_some()
}

/// Whether a relayed stream had to resend, as it may at full speed with nothing wrong.
pub fn have_overflowed(evidence: &Evidence) -> bool {
    let mut streams = evidence.streams.iter();
    streams.any(|stream| is_relayed(&evidence.topology, stream) && stream.has_resent)
}

pub fn losers(evidence: &Evidence) -> Vec<Loser> {
    let mut losers = Vec::new();
    for (stream, record) in evidence.streams.iter().enumerate() {
        let has_run = record.gbit_s.is_some() || record.failure.is_some();
        if !is_relayed(&evidence.topology, record) || !has_run {
            continue;
        }
        let winner = tcp_beside(evidence, record);
        // Processors set the pace of Soft-RoCE as they do TCP's, so there only its losses tell against the relay.
        let ends = [record.from, record.to];
        let is_on_cards = expected::of_hardware(evidence, ends, Transport::Rdma).is_some();
        if record.gbit_s.unwrap_or(0.0) <= rate(evidence, winner)
            && (is_on_cards || !record.has_run_clean)
        {
            losers.push(Loser { stream, winner });
        }
    }
    losers
}

/// The position of the TCP stream between the same two nodes or, without one, of the fastest through any node.
fn tcp_beside(evidence: &Evidence, relayed: &StreamRecord) -> Option<usize> {
    let mut fastest = None;
    for (at, other) in evidence.streams.iter().enumerate() {
        if other.transport == Transport::Tcp
            && other.through().is_some()
            && let Some(gbit_s) = other.gbit_s
        {
            if other.from.node == relayed.from.node && other.to.node == relayed.to.node {
                return Some(at);
            }
            if gbit_s > rate(evidence, fastest) {
                fastest = Some(at);
            }
        }
    }
    fastest
}

fn rate(evidence: &Evidence, stream: Option<usize>) -> f64 {
    let measured = stream.and_then(|at| evidence.streams[at].gbit_s);
    measured.unwrap_or(0.0)
}

impl Loser {
    /// A sentence without its full stop.
    pub fn describe(&self, evidence: &Evidence) -> String {
        let record = &evidence.streams[self.stream];
        let label = record.label(&evidence.topology);
        let tcp = gbps(rate(evidence, self.winner));
        let Some(gbit_s) = record.gbit_s else {
            return format!("A relayed RDMA stream {label} does not finish, and TCP reaches {tcp}");
        };
        let losses = if record.has_run_clean {
            ""
        } else {
            " and loses frames"
        };
        format!(
            "A relayed RDMA stream {label} reaches {}{losses}, and TCP reaches {tcp}",
            gbps(gbit_s)
        )
    }
}
