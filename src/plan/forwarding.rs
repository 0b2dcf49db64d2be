//! Which nodes have to forward for a job to work.
//!
//! Under `transit: routed` every node with two ports is set up to forward. But a job's RDMA stays on one cable or
//! switch, and its TCP runs between node addresses. So only the nodes on the routes between those have to. Under
//! `relay` the paths between ports count too, and so every node does.

use std::collections::BTreeSet;

use super::flows::Block;
use crate::fabric::{NodeId, Outage, Path, PathTable, Rail, Topology, Transit};

/// The nodes that forward a job's traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarders(BTreeSet<NodeId>);

impl Forwarders {
    /// While routes keep off `outage`.
    pub fn of(topology: &Topology, outage: &Outage) -> Self {
        let mut nodes = BTreeSet::new();
        if topology.has_relays() {
            nodes.extend(
                topology
                    .node_ids()
                    .filter(|node| may_be_needed(topology, *node)),
            );
        }
        if topology.transit != Some(Transit::Routed) {
            return Self(nodes);
        }
        let routes = topology.paths_round(outage);
        for path in routes.between_all() {
            if path.hops > 1 && !outage.is_away(path.from.node) && !outage.is_away(path.to.node) {
                nodes.extend(crossed(&routes, &path));
            }
        }
        Self(nodes)
    }

    pub fn union(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(&node)
    }

    /// Whether this block in the firewall of `node` is in a job's way.
    pub fn stops_jobs(&self, node: NodeId, block: &Block) -> bool {
        !block.is_of_forwarding() || self.contains(node)
    }

    /// Whether a path between two ports rests on forwarding that no job uses.
    pub fn is_spare(&self, topology: &Topology, path: &Path) -> bool {
        if topology.transit != Some(Transit::Routed) || path.hops == 1 {
            return false;
        }
        let nodes = crossed(&topology.paths, path);
        nodes.into_iter().any(|node| !self.contains(node))
    }
}

/// The nodes that a path passes through.
pub fn crossed(table: &PathTable, path: &Path) -> Vec<NodeId> {
    let mut nodes = table.nodes(path);
    nodes.retain(|node| *node != path.from.node && *node != path.to.node);
    nodes
}

/// Whether some outage could make the node forward. It takes two neighbours, behind different ports.
pub fn may_be_needed(topology: &Topology, node: NodeId) -> bool {
    let fabric = &topology.fabric;
    let mut ports = 0;
    let mut neighbours = BTreeSet::new();
    for port in fabric.ports_of(node) {
        if fabric.rail(port) == Rail(0) {
            ports += 1;
            neighbours.extend(fabric.segment(port).ports.iter().map(|end| end.node));
        }
    }
    neighbours.remove(&node);
    topology.is_routed() && ports > 1 && neighbours.len() > 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::CableId;
    use crate::fabric::testing::{full_mesh, star, topology};

    fn forwarders(topology: &Topology, outage: &Outage) -> String {
        let Forwarders(nodes) = Forwarders::of(topology, outage);
        topology.names(nodes).join(" ")
    }

    #[test]
    fn only_the_nodes_between_two_others_that_share_no_cable_forward() {
        let none = &Outage::default();
        for (count, expected) in [(2, ""), (3, ""), (4, "n2 n3"), (5, "n1 n2 n3 n4 n5")] {
            let ring = topology(count, "transit: routed");
            assert_eq!(forwarders(&ring, none), expected);
        }
        assert_eq!(forwarders(&full_mesh(), none), "");
        assert_eq!(forwarders(&star(), none), "n1");
        assert_eq!(forwarders(&topology(5, "transit: tc"), none), "");
    }

    #[test]
    fn a_dead_cable_makes_the_third_node_forward_and_a_node_that_is_away_does_not() {
        let triangle = topology(3, "transit: routed");
        let dead_cable = Outage::of_cables([CableId(0)]);
        assert_eq!(forwarders(&triangle, &dead_cable), "n3");
        let drained_too = Outage {
            drained: [NodeId(0)].into(),
            ..dead_cable
        };
        assert_eq!(forwarders(&triangle, &drained_too), "");
    }

    #[test]
    fn a_cable_that_node_addresses_keep_off_does_not_spare_the_node_between() {
        let text =
            "nodes: [a, b, c]\ncables: [[a:e, b:w], [b:e, c:w], {ends: [c:e, a:w], roce: off}]";
        let mesh = crate::fabric::parse(text, "mesh.yaml".as_ref()).unwrap();
        assert_eq!(forwarders(&mesh, &Outage::default()), "b");
    }

    #[test]
    fn no_outage_makes_one_of_two_nodes_forward() {
        assert!(!may_be_needed(&topology(2, "transit: routed"), NodeId(0)));
        assert!(may_be_needed(&topology(3, "transit: routed"), NodeId(0)));
    }
}
