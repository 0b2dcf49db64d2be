//! Each node's routes. The address picks the direction: a west address is reached by travelling
//! east, and an east address by travelling west.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::PortRef;
use crate::fabric::topology::{Topology, Transit};
use crate::plan::geometry::{self, Path};
use crate::plan::setting::{MAIN_TABLE, Route};

/// The address of a port that the topology has.
pub fn address(topology: &Topology, place: PortRef) -> Ipv4Addr {
    topology.port(place).expect("ways join ports of the topology").address.addr()
}

/// The table behind a port's source rule. It is the port's address read as a number, which no
/// other port on the node can have, whichever file configured it.
pub fn table_of(address: Ipv4Addr) -> u32 {
    address.into()
}

/// The routes of one node, each with the port it leaves by. Node addresses keep off `avoid`.
pub fn of_node(topology: &Topology, node: usize, avoid: Option<usize>) -> Vec<(PortRef, Route)> {
    let mut routes = Vec::new();
    for (from, port) in topology.ports_of(node) {
        let source = port.address.addr();
        for way in geometry::facing_ways(topology, from) {
            let to = address(topology, way.to);
            // Without layer-2 transit, the port's own prefix route covers whoever shares its link.
            if topology.is_bridged() || way.hops > 1 {
                let via = Some(next_hop(topology, &way)).filter(|via| *via != to);
                routes.push((from, host_route(MAIN_TABLE, to, via, source)));
            }
        }
        for way in geometry::same_port_ways(topology, from) {
            routes.push((from, host_route(table_of(source), address(topology, way.to), None, source)));
        }
    }
    for (peer, other) in topology.nodes.iter().enumerate() {
        if let Some(way) = geometry::node_way(topology, node, peer, avoid) {
            let via = Some(next_hop(topology, &way));
            routes.push((way.from, host_route(MAIN_TABLE, other.address, via, topology.nodes[node].address)));
        }
    }
    routes
}

/// The address whose MAC a packet on this way is sent to.
fn next_hop(topology: &Topology, way: &Path) -> Ipv4Addr {
    let neighbour = topology.peer(way.from).filter(|_| topology.transit == Some(Transit::Routed));
    address(topology, neighbour.unwrap_or(way.to))
}

fn host_route(table: u32, to: Ipv4Addr, via: Option<Ipv4Addr>, source: Ipv4Addr) -> Route {
    Route { table, to: Ipv4Net::from(to), via, source: Some(source), unreachable: false }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fabric::topology::Layout;
    use crate::fabric::{Rail, Side};
    use crate::plan::testing::topology;

    /// Follows the main tables as a packet would, knowing only the cabling.
    struct Network {
        topology: Topology,
        tables: Vec<Vec<(Ipv4Net, Side)>>,
    }

    impl Network {
        fn new(topology: Topology, avoid: Option<usize>) -> Self {
            let table = |node| {
                let routes = of_node(&topology, node, avoid).into_iter().filter(|(_, route)| route.table == MAIN_TABLE);
                let connected = topology.ports_of(node).filter(|_| !topology.is_bridged());
                let connected = connected.map(|(place, port)| (port.address.trunc(), place.side));
                routes.map(|(place, route)| (route.to, place.side)).chain(connected).collect()
            };
            Self { tables: (0..topology.nodes.len()).map(table).collect(), topology }
        }

        fn way_out(&self, node: usize, to: Ipv4Addr) -> Side {
            let matching = self.tables[node].iter().filter(|(net, _)| net.contains(&to));
            matching.max_by_key(|(net, _)| net.prefix_len()).expect("a route").1
        }

        /// The nodes visited from `start` to `end`.
        fn travel(&self, start: usize, end: usize, to: Ipv4Addr) -> Vec<usize> {
            let (mut visited, mut side, mut at) = (vec![start], self.way_out(start, to), start);
            while at != end {
                assert!(visited.len() < self.tables.len(), "the packet loops: {visited:?}");
                at = self.topology.peer(PortRef { node: at, side, rail: Rail(0) }).expect("a cable").node;
                visited.push(at);
                if at != end && !self.topology.is_bridged() {
                    side = self.way_out(at, to);
                }
            }
            visited
        }
    }

    fn fabrics() -> impl Strategy<Value = Topology> {
        let layouts = prop::sample::select(&["ring", "chain"][..]);
        let transits = prop::sample::select(&["firmware", "tc", "routed"][..]);
        (prop_oneof![4 => 2..=9usize, 1 => 10..=64usize], layouts, transits)
            .prop_map(|(count, layout, transit)| topology(count, &format!("layout: {layout}\ntransit: {transit}")))
    }

    fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..count).flat_map(move |a| (0..count).map(move |b| (a, b))).filter(|(a, b)| a != b)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 96, ..Default::default() })]

        #[test]
        fn every_facing_address_is_reached_in_the_direction_it_names(fabric in fabrics()) {
            let (count, ring) = (fabric.nodes.len(), fabric.layout == Layout::Ring);
            let network = Network::new(fabric, None);
            for (a, b) in pairs(count) {
                for (side, hops, exists) in [(Side::East, (b + count - a) % count, b > a), (Side::West, (a + count - b) % count, b < a)] {
                    if ring || exists {
                        let to = address(&network.topology, PortRef { node: b, side: side.facing(), rail: Rail(0) });
                        prop_assert_eq!(network.way_out(a, to), side);
                        prop_assert_eq!(network.travel(a, b, to).len() - 1, hops);
                    }
                }
            }
        }

        #[test]
        fn node_addresses_go_the_short_way_and_come_back_over_the_same_cables(fabric in fabrics()) {
            let (count, ring) = (fabric.nodes.len(), fabric.layout == Layout::Ring);
            let network = Network::new(fabric, None);
            for (a, b) in pairs(count) {
                let (to_a, to_b) = (network.topology.nodes[a].address, network.topology.nodes[b].address);
                let out = network.travel(a, b, to_b);
                let shortest = if ring { a.abs_diff(b).min(count - a.abs_diff(b)) } else { a.abs_diff(b) };
                prop_assert_eq!(out.len() - 1, shortest);
                prop_assert_eq!(out.into_iter().rev().collect::<Vec<_>>(), network.travel(b, a, to_a));
                prop_assert_eq!(network.way_out(a, to_b), network.way_out(b, to_a).facing());
            }
        }

        #[test]
        fn node_addresses_keep_off_a_dead_cable(count in 3..=12usize, dead in 0..12usize, routed: bool) {
            let dead = dead % count;
            let network = Network::new(topology(count, if routed { "transit: routed" } else { "transit: tc" }), Some(dead));
            let ends = [dead, (dead + 1) % count];
            for (a, b) in pairs(count) {
                let visited = network.travel(a, b, network.topology.nodes[b].address);
                prop_assert!(!visited.windows(2).any(|hop| ends.contains(&hop[0]) && ends.contains(&hop[1])));
            }
        }
    }
}
