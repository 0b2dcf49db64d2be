//! Each node's routes: to the other nodes' ports, which keep their paths, and to their node addresses, which `heal` moves.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::short_way::{self, ShortWays};
use crate::fabric::{NodeId, Outage, Path, PathTable, PortRef, Topology, ring};
use crate::plan::setting::{MAIN_TABLE, Route};

/// The table behind a port's source rule. It is the port's address read as a number, which no
/// other port on the node can have, whichever file configured it.
pub fn table_of(address: Ipv4Addr) -> u32 {
    address.into()
}

/// The routes from one node to the others' ports, each with the port it leaves by.
pub fn to_ports(topology: &Topology, node: NodeId, outage: &Outage) -> Vec<(PortRef, Route)> {
    let mut routes = Vec::new();
    for from in topology.fabric.ports_of(node) {
        let has_own_network = !topology.is_bridged() && !topology.shares_its_network(from);
        for path in topology.paths.leaving(from) {
            // In a network of its own, the port's prefix route covers whoever shares its segment.
            if has_own_network && path.hops <= 1 {
                continue;
            }
            let gateway = next_hop(topology, &topology.paths, &path);
            let via = if gateway == address_of(topology, path.to) {
                None
            } else {
                Some(gateway)
            };
            routes.push((path.from, to_port(topology, &path, MAIN_TABLE, via, outage)));
        }
        let own_table = table_of(address_of(topology, from));
        for path in ring::same_port_paths(topology, from) {
            routes.push((path.from, to_port(topology, &path, own_table, None, outage)));
        }
    }
    routes
}

/// The route along one path. It is unreachable while `outage` has it withdrawn.
fn to_port(
    topology: &Topology,
    path: &Path,
    table: u32,
    via: Option<Ipv4Addr>,
    outage: &Outage,
) -> Route {
    let to = address_of(topology, path.to);
    if ring::is_withdrawn(topology, path, outage) {
        return withdrawn(table, to);
    }
    host_route(table, to, via, address_of(topology, path.from))
}

/// The routes from one node to the others' node addresses, which keep off what is out of use.
/// A node that is cut off keeps its usual route, and so is reached again as soon as that works.
pub fn to_nodes(topology: &Topology, node: NodeId, outage: &Outage) -> Vec<(PortRef, Route)> {
    let detours = topology.paths_round(outage);
    let source = topology.nodes[node].address;
    let mut routes = Vec::new();
    for peer in topology.node_ids() {
        let (table, path) = if let Some(path) = detours.between(node, peer) {
            (&detours, path)
        } else if let Some(path) = topology.paths.between(node, peer) {
            (&topology.paths, path)
        } else {
            continue;
        };
        let via = next_hop(topology, table, &path);
        let route = host_route(MAIN_TABLE, topology.nodes[peer].address, Some(via), source);
        routes.push((path.from, route));
    }
    routes
}

/// A route to each short-way address of the other nodes. It is withdrawn unless the shortest way ends at that port.
pub fn to_short_ways(topology: &Topology, node: NodeId, outage: &Outage) -> Vec<(PortRef, Route)> {
    let mut routes = Vec::new();
    if !short_way::exist(topology) {
        return routes;
    }
    let ways = ShortWays::new(topology, outage);
    for peer in topology.node_ids().filter(|peer| *peer != node) {
        let paths = ways.between(node, peer);
        for (at, port) in topology.ports_of(peer) {
            let Some(to) = port.short_way else { continue };
            if let Some(path) = paths.iter().find(|path| path.to == at)
                && let Some(source) = topology.port(path.from).short_way
            {
                let via = next_hop(topology, &ways.table, path);
                routes.push((path.from, host_route(MAIN_TABLE, to, Some(via), source)));
            } else {
                routes.push((at, withdrawn(MAIN_TABLE, to)));
            }
        }
    }
    routes
}

pub fn of_node(topology: &Topology, node: NodeId, outage: &Outage) -> Vec<(PortRef, Route)> {
    let mut routes = to_ports(topology, node, outage);
    routes.extend(to_nodes(topology, node, outage));
    routes
}

/// The address whose MAC a packet on this path is sent to.
fn next_hop(topology: &Topology, table: &PathTable, path: &Path) -> Ipv4Addr {
    let port = if topology.is_bridged() {
        path.to
    } else {
        table.next_hop(path)
    };
    address_of(topology, port)
}

fn address_of(topology: &Topology, port: PortRef) -> Ipv4Addr {
    topology.port(port).address.addr()
}

fn withdrawn(table: u32, to: Ipv4Addr) -> Route {
    Route {
        table,
        to: to.into(),
        via: None,
        source: None,
        unreachable: true,
    }
}

fn host_route(table: u32, to: Ipv4Addr, via: Option<Ipv4Addr>, source: Ipv4Addr) -> Route {
    Route {
        table,
        to: Ipv4Net::from(to),
        via,
        source: Some(source),
        unreachable: false,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fabric::testing::topology;
    use crate::fabric::{CableId, Layout, Outage, Rail};

    /// Follows the main tables as a packet would, knowing only the cabling.
    struct Network {
        topology: Topology,
        tables: Vec<Vec<(PortRef, Route)>>,
    }

    impl Network {
        fn new(topology: Topology, dead: Option<CableId>) -> Self {
            Self::under(topology, &Outage::of_cables(dead))
        }

        fn under(topology: Topology, outage: &Outage) -> Self {
            let table = |node| {
                let routes = of_node(&topology, node, outage)
                    .into_iter()
                    .filter(|(_, route)| route.table == MAIN_TABLE);
                let connected = topology.ports_of(node).filter(|_| !topology.is_bridged());
                let connected = connected.map(|(at, port)| {
                    (
                        at,
                        Route {
                            to: port.address.trunc(),
                            ..host_route(MAIN_TABLE, port.address.addr(), None, port.address.addr())
                        },
                    )
                });
                routes.chain(connected).collect()
            };
            Self {
                tables: topology.node_ids().map(table).collect(),
                topology,
            }
        }

        fn route(&self, node: NodeId, to: Ipv4Addr) -> &(PortRef, Route) {
            let matching = self.tables[node]
                .iter()
                .filter(|(_, route)| route.to.contains(&to));
            matching
                .max_by_key(|(_, route)| route.to.prefix_len())
                .expect("a route")
        }

        fn way_out(&self, node: NodeId, to: Ipv4Addr) -> &str {
            &self.topology.port(self.route(node, to).0).name
        }

        /// The nodes visited from `start` to `end`.
        fn travel(&self, start: NodeId, end: NodeId, to: Ipv4Addr) -> Vec<NodeId> {
            self.travel_until(start, end, to, |_| false)
        }

        /// The same, but the packet is lost at a port that `is_dead`.
        fn travel_until(
            &self,
            start: NodeId,
            end: NodeId,
            to: Ipv4Addr,
            is_dead: impl Fn(PortRef) -> bool,
        ) -> Vec<NodeId> {
            let Topology { fabric, .. } = &self.topology;
            let (mut visited, mut out) = (vec![start], self.route(start, to).0);
            loop {
                assert!(
                    visited.len() < self.tables.len(),
                    "the packet loops: {visited:?}"
                );
                let gateway = self.route(out.node, to).1.via.unwrap_or(to);
                let answers = |port: &PortRef| self.topology.port(*port).address.addr() == gateway;
                let on_segment = fabric.segment(out).ports.iter().copied().find(answers);
                let arrival = if self.topology.is_bridged() {
                    fabric.peer(out)
                } else {
                    on_segment
                }
                .expect("a gateway");
                if is_dead(out) || is_dead(arrival) {
                    return visited;
                }
                visited.push(arrival.node);
                if arrival.node == end {
                    return visited;
                }
                out = if self.topology.is_bridged() {
                    fabric.siblings(arrival).next().unwrap()
                } else {
                    self.route(arrival.node, to).0
                };
            }
        }
    }

    #[test]
    fn in_a_mesh_every_route_delivers_and_its_source_is_reached_again() {
        for mesh in crate::fabric::testing::meshes() {
            let network = Network::new(mesh, None);
            let owner = |address| {
                network.topology.ports().find(|(at, port)| {
                    [port.address.addr(), network.topology.nodes[at.node].address]
                        .contains(&address)
                })
            };
            for (node, table) in network.topology.node_ids().zip(&network.tables) {
                for (_, route) in table.iter().filter(|(_, route)| route.via.is_some()) {
                    let peer = owner(route.to.addr()).unwrap().0.node;
                    assert_eq!(
                        network.travel(node, peer, route.to.addr()).last(),
                        Some(&peer)
                    );
                    assert_eq!(
                        network.travel(peer, node, route.source.unwrap()).last(),
                        Some(&node)
                    );
                }
            }
        }
    }

    fn fabrics() -> impl Strategy<Value = Topology> {
        let layouts = prop::sample::select(&["ring", "chain"][..]);
        let transits = prop::sample::select(&["firmware", "tc", "routed"][..]);
        (
            prop_oneof![4 => 2..=9usize, 1 => 10..=64usize],
            layouts,
            transits,
        )
            .prop_map(|(count, layout, transit)| {
                topology(count, &format!("layout: {layout}\ntransit: {transit}"))
            })
    }

    fn pairs(count: usize) -> impl Iterator<Item = (NodeId, NodeId)> {
        NodeId::all(count)
            .flat_map(move |a| NodeId::all(count).map(move |b| (a, b)))
            .filter(|(a, b)| a != b)
    }

    /// Cables and switches at random, on a tree that joins all nodes.
    fn meshes() -> impl Strategy<Value = Topology> {
        let index = any::<prop::sample::Index>;
        let more = prop::collection::vec(prop::collection::vec(index(), 2..=3), 0..10);
        (prop::collection::vec(index(), 2..10), more).prop_map(|(parents, more)| {
            let count = parents.len() + 1;
            let tree = parents
                .iter()
                .enumerate()
                .map(|(at, parent)| BTreeSet::from([at + 1, parent.index(at + 1)]));
            let more = more
                .iter()
                .map(|ends| BTreeSet::from_iter(ends.iter().map(|end| end.index(count))));
            let cable = |(number, ends): (usize, BTreeSet<usize>)| {
                format!(
                    "[{}]",
                    Vec::from_iter(ends.iter().map(|node| format!("n{node}:p{number}"))).join(", ")
                )
            };
            let cables = tree
                .chain(more)
                .filter(|ends| ends.len() > 1)
                .take(crate::fabric::MAX_PORTS)
                .enumerate();
            let nodes = Vec::from_iter((0..count).map(|node| format!("n{node}"))).join(", ");
            let text = format!(
                "nodes: [{nodes}]\ncables: [{}]",
                Vec::from_iter(cables.map(cable)).join(", ")
            );
            crate::fabric::parse(&text, "mesh".as_ref()).unwrap()
        })
    }

    /// The nodes that `start` reaches through working ports, and through none of `barred`, by a plain search.
    fn reached(
        topology: &Topology,
        start: NodeId,
        works: impl Fn(PortRef) -> bool,
        barred: &BTreeSet<NodeId>,
    ) -> BTreeSet<NodeId> {
        let mut reached = BTreeSet::from([start]);
        for _ in &topology.nodes {
            for segment in topology.fabric.segments() {
                let nodes = Vec::from_iter(
                    segment
                        .ports
                        .iter()
                        .filter(|port| works(**port))
                        .map(|port| port.node),
                );
                if nodes.iter().any(|node| {
                    reached.contains(node) && (*node == start || !barred.contains(node))
                }) {
                    reached.extend(nodes);
                }
            }
        }
        reached
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 400, ..Default::default() })]

        #[test]
        fn under_any_outage_every_pair_that_is_joined_has_a_route_and_no_route_loops(
            topology in prop_oneof![3 => meshes(), 1 => fabrics().prop_filter("small", |fabric| fabric.nodes.len() < 10)],
            [cables, nodes, drained] in prop::array::uniform3(prop::collection::vec(any::<prop::sample::Index>(), 0..4)),
        ) {
            let count = topology.nodes.len();
            let among = |all: &[prop::sample::Index]| BTreeSet::from_iter(all.iter().map(|one| NodeId(one.index(count))));
            let cables = cables.iter().map(|one| CableId(one.index(topology.fabric.cables().len()))).collect();
            let outage = Outage { cables, nodes: among(&nodes), drained: among(&drained), ..Outage::default() };
            let network = Network::under(topology.clone(), &outage);
            let works = |port: PortRef| !outage.nodes.contains(&port.node) && !outage.cables.contains(&topology.fabric.cable_at(port));
            for (a, b) in pairs(count).filter(|(a, _)| !outage.nodes.contains(a)) {
                let visited = network.travel_until(a, b, topology.nodes[b].address, |port| !works(port));
                prop_assert_eq!(visited.last() == Some(&b), reached(&topology, a, works, &BTreeSet::new()).contains(&b));
                if reached(&topology, a, works, &outage.drained).contains(&b) {
                    prop_assert!(!visited[1..visited.len() - 1].iter().any(|node| outage.drained.contains(node)));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 96, ..Default::default() })]

        #[test]
        fn every_facing_address_is_reached_in_the_direction_it_names(fabric in fabrics()) {
            let (count, ring) = (fabric.nodes.len(), fabric.layout == Layout::Ring);
            let network = Network::new(fabric, None);
            for (a, b) in pairs(count) {
                for (side, far, hops, exists) in [("east", "west", (b.0 + count - a.0) % count, b > a), ("west", "east", (a.0 + count - b.0) % count, b < a)] {
                    if ring || exists {
                        let to = network.topology.port(network.topology.port_named(b, far, Rail(0)).unwrap()).address.addr();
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
                let shortest = if ring { a.0.abs_diff(b.0).min(count - a.0.abs_diff(b.0)) } else { a.0.abs_diff(b.0) };
                prop_assert_eq!(out.len() - 1, shortest);
                prop_assert_eq!(out.into_iter().rev().collect::<Vec<_>>(), network.travel(b, a, to_a));
                prop_assert_ne!(network.way_out(a, to_b), network.way_out(b, to_a));
            }
        }

        #[test]
        fn node_addresses_keep_off_a_dead_cable(count in 3..=12usize, dead in 0..12usize, routed: bool) {
            let dead = dead % count;
            let network = Network::new(topology(count, if routed { "transit: routed" } else { "transit: tc" }), Some(CableId(dead)));
            let ends = [dead, (dead + 1) % count].map(NodeId);
            for (a, b) in pairs(count) {
                let visited = network.travel(a, b, network.topology.nodes[b].address);
                prop_assert!(!visited.windows(2).any(|hop| ends.contains(&hop[0]) && ends.contains(&hop[1])));
            }
        }
    }
}
