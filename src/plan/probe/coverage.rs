//! Which paths are probed, and which of them the verdict rests on.

use std::collections::BTreeSet;

use crate::fabric::{Layout, Outage, Path, PathTable, PortRef, Topology, Transit, Transport, ring};

/// With so many nodes, only a sample of the longer paths is probed unless all are asked for.
pub fn is_large(node_count: usize) -> bool {
    node_count > 16
}

/// The facing paths out of a port that a job may take. A mesh has a great many detours that none does.
pub fn facing(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    let is_best = |path: &Path| topology.paths.between(path.from.node, path.to.node) == Some(*path);
    topology
        .paths
        .facing(from)
        .filter(move |path| topology.layout != Layout::Mesh || path.hops == 1 || is_best(path))
}

/// Every facing path over each transport, and the same-port paths over RDMA.
pub fn paths(topology: &Topology, sampled: bool) -> Vec<(Path, Transport)> {
    let all = topology
        .fabric
        .ports()
        .flat_map(|port| facing(topology, port).chain(ring::same_port_paths(topology, port)));
    let over = |path: Path| {
        let rdma =
            (topology.transport_of(&path) == Transport::Rdma).then_some((path, Transport::Rdma));
        rdma.into_iter()
            .chain(path.facing.then_some((path, Transport::Tcp)))
    };
    let mut in_sample = sample(topology, &topology.paths);
    all.filter(|path| !sampled || in_sample(path))
        .flat_map(over)
        .collect()
}

/// The paths between the addresses of the nodes that are not away, once for each pair, each with its cables.
/// A pair that the outage parts has its usual routes.
pub fn node_paths(topology: &Topology, sampled: bool, outage: &Outage) -> Vec<(Path, Vec<usize>)> {
    let round = topology.paths_round(outage);
    let mut in_sample = sample(topology, &round);
    let usual = topology
        .paths
        .between_all()
        .filter(|path| !outage.is_away(path.from.node) && !outage.is_away(path.to.node));
    let taken = usual.map(
        |usual| match round.between(usual.from.node, usual.to.node) {
            Some(path) => (path, round.cables(&path)),
            None => (usual, topology.paths.cables(&usual)),
        },
    );
    taken
        .filter(|(path, _)| !sampled || in_sample(path))
        .collect()
}

/// The ports that `from` asks for a sign of life: its cable's other end, or the nearest few on its switch.
pub fn asked_by(topology: &Topology, from: PortRef) -> Vec<PortRef> {
    let ports = &topology.fabric.segment(from).ports;
    let own = ports
        .iter()
        .position(|port| *port == from)
        .expect("a port is on its segment");
    let is_near =
        |at: usize| (1..=2).contains(&at.abs_diff(own).min(ports.len() - at.abs_diff(own)));
    (0..ports.len())
        .filter(|at| is_near(*at))
        .map(|at| ports[at])
        .collect()
}

/// Says of each path in turn whether a sampled run probes it. Every cable is in the sample, both ways.
fn sample(topology: &Topology, table: &PathTable) -> impl FnMut(&Path) -> bool {
    let mut forwarded = BTreeSet::new();
    move |path| match (topology.layout, path.hops) {
        (Layout::Ring | Layout::Chain, _) => ring::in_sample(topology, path),
        (_, 1) => {
            let pair = [path.from, path.to];
            let tests = |end: &PortRef| table.across(topology.fabric.cable_at(*end));
            pair.iter()
                .map(tests)
                .any(|test| pair.contains(&test.from) && pair.contains(&test.to))
        }
        // One path for each port through which a node forwards.
        (_, 2) if forwarded.insert(table.next_hop(path)) => true,
        _ => path.from.node == 0 || path.to.node == 0,
    }
}

/// Whether this is the one path by which a cable is tested.
pub fn tests_a_cable(topology: &Topology, path: &Path) -> bool {
    topology.paths.across(topology.fabric.cable_at(path.from)) == *path
}

/// The path over which each cable is streamed, in one of its two directions.
pub fn streams(topology: &Topology) -> Vec<(Path, Transport)> {
    let mut seen = BTreeSet::new();
    let paths = (0..topology.fabric.cables().len()).map(|cable| topology.paths.across(cable));
    // The two cables of a switch of two have one path between them.
    let paths = paths.filter(|path| seen.insert((path.from.min(path.to), path.from.max(path.to))));
    paths
        .map(|path| (path, topology.transport_of(&path)))
        .collect()
}

pub fn is_required(topology: &Topology, path: &Path, transport: Transport) -> bool {
    // A card is expected to take RoCE that is sent to its MAC for itself, so the kernel cannot route it.
    let beyond_hope =
        transport == Transport::Rdma && path.hops > 1 && topology.transit == Some(Transit::Routed);
    path.facing && !beyond_hope
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::{full_mesh, topology, torus, with_workstations};

    fn over(transport: Transport, topology: &Topology, sampled: bool) -> Vec<Path> {
        let all = paths(topology, sampled).into_iter();
        all.filter(|(path, over)| *over == transport && is_required(topology, path, transport))
            .map(|(path, _)| path)
            .collect()
    }

    #[test]
    fn a_sample_has_every_cable_both_ways_and_grows_with_the_ring_not_its_square() {
        for count in 17..=64 {
            let sample = over(Transport::Tcp, &topology(count, "transit: tc"), true);
            assert_eq!(
                sample.iter().filter(|path| path.hops == 1).count(),
                2 * count
            );
            assert!(
                sample
                    .iter()
                    .map(|path| path.hops)
                    .collect::<BTreeSet<_>>()
                    .len()
                    >= 5
            );
            assert!(sample.len() <= 2 * count + 48);
        }
        assert_eq!(
            over(Transport::Tcp, &topology(20, "layout: switch"), true).len(),
            40
        );
    }

    #[test]
    fn a_sample_of_a_torus_crosses_every_cable_and_has_every_node_forward() {
        let torus = torus(8);
        let sample = over(Transport::Tcp, &torus, true);
        assert_eq!(sample.iter().filter(|path| path.hops == 1).count(), 2 * 128);
        let forwarding = sample
            .iter()
            .filter(|path| path.hops > 1)
            .map(|path| torus.paths.next_hop(path).node);
        assert_eq!(BTreeSet::from_iter(forwarding).len(), 64);
        assert!(sample.len() <= 10 * 64);
    }

    #[test]
    fn rdma_is_required_between_all_pairs_of_a_full_mesh_and_of_no_workstation() {
        assert_eq!(over(Transport::Rdma, &full_mesh(), false).len(), 12);
        let mixed = with_workstations();
        assert_eq!(over(Transport::Rdma, &mixed, false).len(), 8);
        assert_eq!(node_paths(&mixed, false, &Outage::default()).len(), 15);
    }
}
