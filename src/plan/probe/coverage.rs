//! Which paths are probed, and which of them the verdict rests on.

use crate::analysis::run::{Outcome, PathRecord, Transport};
use crate::fabric::topology::{RoceMode, Topology, Transit};
use crate::plan::geometry::{self, Path};

/// Every facing way over each transport, and the same-port ways over RDMA and, if asked, TCP.
pub fn ways(topology: &Topology, sampled: bool, same_port_tcp: bool) -> Vec<(Path, Transport)> {
    let from = |(place, _)| geometry::facing_ways(topology, place).chain(geometry::same_port_ways(topology, place));
    let ways = topology.ports().flat_map(from).filter(|way| !sampled || geometry::in_sample(topology, way));
    let over = |way: Path| {
        let rdma = (topology.roce.mode != RoceMode::Off).then(|| (way.clone(), Transport::Rdma));
        rdma.into_iter().chain((way.is_facing() || same_port_tcp).then_some((way, Transport::Tcp)))
    };
    ways.flat_map(over).collect()
}

/// The ways between node addresses, once for each pair.
pub fn node_ways(topology: &Topology, sampled: bool, avoid: Option<usize>) -> Vec<Path> {
    let count = topology.nodes.len();
    let pairs = (0..count).flat_map(|from| (from + 1..count).map(move |to| (from, to)));
    let ways = pairs.filter_map(|(from, to)| geometry::node_way(topology, from, to, avoid));
    ways.filter(|way| !sampled || geometry::in_sample(topology, way)).collect()
}

/// Once for each cable.
pub fn tries_rdma_cm(topology: &Topology, way: &Path, transport: Transport) -> bool {
    transport == Transport::Rdma && geometry::across(topology, way.from).as_ref() == Some(way)
}

pub fn is_required(topology: &Topology, way: &Path, transport: Transport) -> bool {
    // A card is expected to take RoCE that is sent to its MAC for itself, so the kernel cannot route it.
    let beyond_hope = transport == Transport::Rdma && way.hops > 1 && topology.transit == Some(Transit::Routed);
    way.is_facing() && !beyond_hope
}

/// A path's record before it is probed.
pub fn unchecked(topology: &Topology, way: &Path, transport: Transport) -> PathRecord {
    PathRecord {
        from: topology.nodes[way.from.node].name.clone(),
        from_side: way.from.side,
        to: topology.nodes[way.to.node].name.clone(),
        to_side: way.to.side,
        rail: way.from.rail,
        hops: way.hops,
        cables: way.cables(topology),
        transport,
        required: is_required(topology, way, transport),
        outcome: Outcome::not_checked("it was not probed"),
        latency_us: None,
        rdma_cm: None,
    }
}
