//! Which paths are probed, and which of them the verdict rests on.

use std::collections::BTreeSet;

use crate::fabric::{
    CableId, Layout, NodeId, Outage, Path, PathTable, PortRef, Topology, Transport, ring,
};

/// With so many nodes, only a sample of the longer paths is probed unless all are asked for.
pub fn is_large(node_count: usize) -> bool {
    node_count > 16
}

/// The facing paths out of a port that a job may take. A mesh has a great many detours that none does.
pub fn facing(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    topology.paths.facing(from).filter(move |path| {
        topology.layout != Layout::Mesh || path.hops == 1 || is_best(topology, path)
    })
}

/// Whether this is the path that a job would take between its two nodes.
pub fn is_best(topology: &Topology, path: &Path) -> bool {
    topology.paths.between(path.from.node, path.to.node) == Some(*path)
}

/// Every facing path over each transport, and the same-port paths over RDMA.
pub fn paths(topology: &Topology, sampled: bool) -> Vec<(Path, Transport)> {
    let mut sample = Sample::new(topology, &topology.paths);
    let mut paths = Vec::new();
    for port in topology.fabric.ports() {
        for path in facing(topology, port).chain(ring::same_port_paths(topology, port)) {
            if sampled && !sample.takes(&path) {
                continue;
            }
            if topology.transport_of(&path) == Transport::Rdma {
                paths.push((path, Transport::Rdma));
            }
            if path.facing {
                paths.push((path, Transport::Tcp));
            }
        }
    }
    paths
}

/// The paths between the addresses of the nodes that are not away, once for each pair, each with its cables.
pub fn node_paths(
    topology: &Topology,
    sampled: bool,
    outage: &Outage,
) -> Vec<(Path, Vec<CableId>)> {
    let round = topology.paths_round(outage);
    let mut sample = Sample::new(topology, &round);
    let mut paths = Vec::new();
    for usual in topology.paths.between_all() {
        if outage.is_away(usual.from.node) || outage.is_away(usual.to.node) {
            continue;
        }
        if let Some((path, cables)) = route(topology, &round, usual.from.node, usual.to.node)
            && (!sampled || sample.takes(&path))
        {
            paths.push((path, cables));
        }
    }
    paths
}

/// The path between two node addresses, and its cables. A pair that `detours` parts has its usual routes.
pub fn route(
    topology: &Topology,
    detours: &PathTable,
    from: NodeId,
    to: NodeId,
) -> Option<(Path, Vec<CableId>)> {
    for table in [detours, &topology.paths] {
        if let Some(path) = table.between(from, to) {
            return Some((path, table.cables(&path)));
        }
    }
    None
}

/// The ports that `from` asks for a sign of life: its cable's other end, or the nearest few on its switch.
pub fn asked_by(topology: &Topology, from: PortRef) -> Vec<PortRef> {
    let ports = &topology.fabric.segment(from).ports;
    let own = ports
        .iter()
        .position(|port| *port == from)
        .expect("a port is on its segment");
    let mut asked = Vec::new();
    for (position, port) in ports.iter().enumerate() {
        let apart = position.abs_diff(own);
        let nearer_way = apart.min(ports.len() - apart);
        if (1..=2).contains(&nearer_way) {
            asked.push(*port);
        }
    }
    asked
}

/// The paths that a sampled run probes. Every cable is in the sample, both ways.
struct Sample<'a> {
    topology: &'a Topology,
    table: &'a PathTable,
    /// The ports through which a path that is in the sample is forwarded.
    forwarding: BTreeSet<PortRef>,
}

impl<'a> Sample<'a> {
    fn new(topology: &'a Topology, table: &'a PathTable) -> Self {
        Self {
            topology,
            table,
            forwarding: BTreeSet::new(),
        }
    }

    /// Says whether the sample takes this path, given those that it has taken so far.
    fn takes(&mut self, path: &Path) -> bool {
        if matches!(self.topology.layout, Layout::Ring | Layout::Chain) {
            return ring::in_sample(self.topology, path);
        }
        if path.hops == 1 {
            return self.tests_cable_at(path.from, path) || self.tests_cable_at(path.to, path);
        }
        // One path for each port through which a node forwards.
        if path.hops == 2 && self.forwarding.insert(self.table.next_hop(path)) {
            return true;
        }
        is_first_node(self.topology, path.from.node) || is_first_node(self.topology, path.to.node)
    }

    /// Whether `path`, in either direction, is the one that tests the cable at `end`.
    fn tests_cable_at(&self, end: PortRef, path: &Path) -> bool {
        let test = self.table.across(self.topology.fabric.cable_at(end));
        let ends = [path.from, path.to];
        ends.contains(&test.from) && ends.contains(&test.to)
    }
}

/// Where not every pair can be probed, this node's pairs are.
pub fn is_first_node(topology: &Topology, node: NodeId) -> bool {
    topology.node_ids().next() == Some(node)
}

/// Whether this is the one path by which a cable is tested.
pub fn tests_a_cable(topology: &Topology, path: &Path) -> bool {
    topology.paths.across(topology.fabric.cable_at(path.from)) == *path
}

/// One path across each cable that `works`: to its other end or, through a switch, to the next port whose cable works.
pub fn across_cables(topology: &Topology, works: impl Fn(CableId) -> bool) -> Vec<Path> {
    let fabric = &topology.fabric;
    let mut paths = Vec::new();
    for segment in fabric.segments() {
        let mut ports = segment.ports.clone();
        ports.retain(|port| works(fabric.cable_at(*port)));
        // Two ports have one path between them.
        let count = match ports.len() {
            0 | 1 => 0,
            2 => 1,
            more => more,
        };
        for at in 0..count {
            paths.push(Path::direct(
                ports[at],
                ports[(at + 1) % ports.len()],
                segment.rail,
            ));
        }
    }
    paths
}

/// The path over which each cable is streamed, in one of its two directions.
pub fn streams(topology: &Topology) -> Vec<(Path, Transport)> {
    let paths = across_cables(topology, |_| true).into_iter();
    paths
        .map(|path| (path, topology.transport_of(&path)))
        .collect()
}

/// The facing paths of two hops that enter a node by this port.
pub fn through(topology: &Topology, entry: PortRef) -> impl Iterator<Item = Path> {
    let mut neighbours = topology.fabric.segment(entry).ports.clone();
    neighbours.retain(|port| *port != entry && topology.passes_on(entry));
    neighbours
        .into_iter()
        .flat_map(|neighbour| topology.paths.facing(neighbour))
        .filter(move |path| path.hops == 2 && topology.paths.next_hop(path) == entry)
}

pub fn is_required(topology: &Topology, path: &Path, transport: Transport) -> bool {
    path.facing && (transport == Transport::Tcp || topology.carries_rdma(path))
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
