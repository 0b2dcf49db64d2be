//! A second address for each port, to which the only route is the shortest one that carries RDMA.
//!
//! From 1.19, UCX pairs two devices if one has any route to the other, in whatever table. The ports' own addresses have
//! routes both ways round a ring, so there it would take either way. The two ends of a cable share a /30, by which an
//! older UCX can pair neighbours.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::graph::{Outage, PortRef};
use super::ids::NodeId;
use super::paths::{Path, PathTable};
use super::topology::{Layout, RoceVersion, Topology, Transit, Transport};

pub const PREFIX: u8 = 30;
const BLOCK: u32 = 1 << (32 - PREFIX);

/// Whether the fabric has use for these addresses.
pub fn are_wanted(topology: &Topology) -> bool {
    let is_chained_ring =
        topology.transit == Some(Transit::Firmware) && topology.layout == Layout::Ring;
    (is_chained_ring || topology.has_relays())
        && topology.nodes.len() > 2
        && topology.transport() == Transport::Rdma
        && topology.roce.version != Some(RoceVersion::V1)
}

pub fn exist(topology: &Topology) -> bool {
    topology.ports().any(|(_, port)| port.short_way.is_some())
}

/// Gives each port its address, unless the fabric has no use or no room for them.
pub fn assign(topology: &mut Topology) {
    if !are_wanted(topology) {
        return;
    }
    let mut addresses = Vec::new();
    for at in topology.fabric.ports() {
        match derive(topology, at) {
            Some(address) if is_free(topology, address) => addresses.push((at, address)),
            _ => return,
        }
    }
    for (at, address) in addresses {
        topology.nodes[at.node].ports[at.index].short_way = Some(address);
    }
}

/// The blocks run down from the node addresses. A cable takes its number from the node whose east port it leaves.
fn derive(topology: &Topology, at: PortRef) -> Option<Ipv4Addr> {
    let fabric = &topology.fabric;
    let segment = fabric.segment(at);
    let id = usize::from(topology.nodes[segment.ports[0].node].id);
    let number = id.checked_sub(1)? * fabric.rail_count() + segment.rail.0;
    let top = topology.node_block().network().to_bits();
    let block = top.checked_sub(BLOCK * (number as u32 + 1))?;
    let host = if fabric.is_first_end(at) { 1 } else { 2 };
    Some(Ipv4Addr::from_bits(block + host))
}

fn is_free(topology: &Topology, address: Ipv4Addr) -> bool {
    topology.subnet.contains(&address)
        && topology.nodes.iter().all(|node| node.address != address)
        && topology
            .ports()
            .all(|(_, port)| !port.address.contains(&address))
}

/// The paths that have routes to these addresses, while routes keep off an outage.
pub struct ShortWays<'a> {
    topology: &'a Topology,
    pub table: Arc<PathTable>,
}

impl<'a> ShortWays<'a> {
    pub fn new(topology: &'a Topology, outage: &Outage) -> Self {
        if outage.is_empty() {
            let table = topology.paths.clone();
            return Self { topology, table };
        }
        // A cable of rail 0 stands for those beside it.
        let fabric = &topology.fabric;
        let mut avoided = outage.clone();
        for cable in topology.cable_ids() {
            if outage.cables.contains(&fabric.on_first_rail(cable)) {
                avoided.cables.insert(cable);
            }
        }
        let table = Arc::new(PathTable::new(fabric, &avoided));
        Self { topology, table }
    }

    /// One path for each rail on which RDMA can get from the one node to the other.
    pub fn between(&self, from: NodeId, to: NodeId) -> Vec<Path> {
        self.topology
            .rails()
            .filter_map(|rail| self.table.between_on(rail, from, to))
            .filter(|path| self.topology.carries_rdma(path))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::CableId;
    use crate::fabric::testing::topology;

    fn addresses(count: usize, head: &str) -> Vec<String> {
        let topology = topology(count, head);
        let addresses = topology.ports().filter_map(|(_, port)| port.short_way);
        addresses.map(|address| address.to_string()).collect()
    }

    #[test]
    fn the_ends_of_a_cable_share_a_block_just_under_the_node_addresses() {
        let hosts = [246, 253, 254, 249, 250, 245].map(|host| format!("10.77.254.{host}"));
        assert_eq!(addresses(3, "transit: firmware"), hosts);
        assert_eq!(addresses(3, "transit: relay"), hosts);
    }

    #[test]
    fn a_fabric_without_use_or_room_for_them_has_none() {
        for head in [
            "transit: routed",
            "transit: tc",
            "layout: chain\ntransit: firmware",
            "transit: firmware\nroce: off",
            "transit: firmware\nroce: {version: v1}",
            "transit: firmware\nsubnet: 10.77.0.0/24",
        ] {
            assert!(addresses(4, head).is_empty(), "{head}");
        }
        assert!(addresses(2, "transit: firmware").is_empty());
    }

    #[test]
    fn each_pair_has_the_same_shortest_way_from_both_ends_on_each_rail() {
        for count in 3..=10 {
            let ring = topology(
                count,
                "transit: relay\nports: {west: [w0, w1], east: [e0, e1]}",
            );
            for dead in [None, Some(CableId(count - 1))] {
                let ways = ShortWays::new(&ring, &Outage::of_cables(dead));
                for (a, b) in (0..count).flat_map(|b| (0..b).map(move |a| (a, b))) {
                    let hops = match dead {
                        Some(_) => b - a,
                        None => (b - a).min(count - (b - a)),
                    };
                    let out = ways.between(NodeId(a), NodeId(b));
                    assert_eq!(out.len(), if hops <= 4 { 2 } else { 0 });
                    assert!(out.iter().all(|path| path.hops == hops && path.facing));
                    let back: Vec<Path> = out.iter().map(Path::reversed).collect();
                    assert_eq!(ways.between(NodeId(b), NodeId(a)), back);
                }
            }
        }
    }
}
