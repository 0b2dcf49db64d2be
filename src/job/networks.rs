//! The sets of ports through which the nodes of one job could reach each other.

use std::collections::BTreeSet;

use crate::fabric::short_way::ShortWays;
use crate::fabric::{NodeId, Outage, Path, PortRef, Rail, Topology, in_order, ring};

/// Ports of one rail, and the paths between them that a job would take. Each path is listed in one direction.
#[derive(Clone, Debug)]
pub struct Network {
    pub ports: Vec<PortRef>,
    pub paths: Vec<Path>,
}

impl Network {
    fn of_paths(paths: Vec<Path>) -> Self {
        Self {
            ports: ends_of(&paths),
            paths,
        }
    }
}

/// The ports at which these paths start or end, in order and each once.
fn ends_of(paths: &[Path]) -> Vec<PortRef> {
    let mut ports = BTreeSet::new();
    for path in paths {
        ports.insert(path.from);
        ports.insert(path.to);
    }
    ports.into_iter().collect()
}

/// Every two of the items, with the earlier one first.
pub fn pairs<T: Copy>(items: &[T]) -> impl Iterator<Item = (T, T)> {
    items
        .iter()
        .enumerate()
        .flat_map(|(index, a)| items[index + 1..].iter().map(move |b| (*a, *b)))
}

/// The first two of `nodes` that none of the paths joins.
pub fn unjoined<'a>(
    nodes: &[NodeId],
    paths: impl IntoIterator<Item = &'a Path>,
) -> Option<(NodeId, NodeId)> {
    let joined: BTreeSet<[NodeId; 2]> = paths.into_iter().map(Path::end_nodes).collect();
    pairs(nodes).find(|(a, b)| !joined.contains(&in_order(*a, *b)))
}

/// The [`direct`] networks, and then the [`bridged`] ones.
pub fn all(topology: &Topology, nodes: &[NodeId]) -> Vec<Network> {
    let mut networks = direct(topology, nodes);
    networks.extend(bridged(topology, nodes));
    networks
}

/// Each cable or switch that joins two or more of the nodes.
pub fn direct(topology: &Topology, nodes: &[NodeId]) -> Vec<Network> {
    let mut networks = Vec::new();
    for segment in topology.fabric.segments() {
        let mut ports = segment.ports.to_vec();
        ports.retain(|port| nodes.contains(&port.node));
        if ports.len() < 2 {
            continue;
        }
        ports.sort();
        let paths = pairs(&ports)
            .map(|(from, to)| Path {
                from,
                to,
                rail: segment.rail,
                hops: 1,
                facing: true,
            })
            .collect();
        networks.push(Network { ports, paths });
    }
    networks
}

/// The ways, best first, in which other nodes' cards join all the nodes through one port each:
/// for two nodes the ports that face each other, and on a ring all east or all west ports.
pub fn bridged(topology: &Topology, nodes: &[NodeId]) -> Vec<Network> {
    let mut networks = Vec::new();
    if nodes.len() == 2 {
        let mut paths = facing_paths(topology, nodes);
        paths.retain(|path| path.hops > 1);
        paths.sort_by_key(|path| path.hops);
        for path in paths {
            networks.push(Network::of_paths(vec![path]));
        }
    }
    for rail in topology.rails() {
        let Some(sides) = ring::sides(topology, rail) else {
            continue;
        };
        for side in sides {
            let paths = same_port_paths(topology, nodes, &side);
            if !paths.is_empty() {
                networks.push(Network::of_paths(paths));
            }
        }
    }
    networks
}

/// For each rail, the paths that have routes between the nodes' short-way addresses.
pub fn short_ways(topology: &Topology, nodes: &[NodeId], avoided: &Outage) -> Vec<Network> {
    let ways = ShortWays::new(topology, avoided);
    let mut by_rail = vec![Vec::new(); topology.fabric.rail_count()];
    for (a, b) in pairs(nodes) {
        for path in ways.between(a.min(b), a.max(b)) {
            by_rail[path.rail.0].push(path);
        }
    }
    by_rail.retain(|paths| !paths.is_empty());
    by_rail.into_iter().map(Network::of_paths).collect()
}

/// For each rail under layer-2 transit, the ports that face each other without crossing a cable that `heal` avoids,
/// with every path between them that still has a route.
pub fn by_routes(topology: &Topology, nodes: &[NodeId], avoided: &Outage) -> Vec<Network> {
    topology
        .rails()
        .map(|rail| routed_on_rail(topology, nodes, avoided, rail))
        .filter(|network| !network.paths.is_empty())
        .collect()
}

fn routed_on_rail(topology: &Topology, nodes: &[NodeId], avoided: &Outage, rail: Rail) -> Network {
    let mut paths = facing_paths(topology, nodes);
    paths.retain(|path| path.rail == rail);

    let mut sound = paths.clone();
    sound.retain(|path| {
        !crosses_avoided_cable(topology, path, avoided)
            && !ring::is_withdrawn(topology, path, avoided)
    });
    let ports = ends_of(&sound);

    paths.extend(same_port_paths(topology, nodes, &ports));
    paths.retain(|path| {
        ports.contains(&path.from)
            && ports.contains(&path.to)
            && !ring::is_withdrawn(topology, path, avoided)
    });
    Network::of_paths(paths)
}

/// `heal` names a cable of rail 0, and avoids the cables in its place on every rail.
pub fn crosses_avoided_cable(topology: &Topology, path: &Path, avoided: &Outage) -> bool {
    let cables = topology.paths.cables(path);
    cables.into_iter().any(|cable| {
        avoided.cables.contains(&cable)
            || avoided
                .cables
                .contains(&topology.fabric.on_first_rail(cable))
    })
}

fn facing_paths(topology: &Topology, nodes: &[NodeId]) -> Vec<Path> {
    if !topology.is_bridged() && !topology.has_relays() {
        return Vec::new();
    }
    topology
        .fabric
        .ports()
        .filter(|port| nodes.contains(&port.node))
        .flat_map(|port| topology.paths.facing(port))
        .filter(|path| is_listed(nodes, path) && topology.carries_rdma(path))
        .collect()
}

fn same_port_paths(topology: &Topology, nodes: &[NodeId], ports: &[PortRef]) -> Vec<Path> {
    ports
        .iter()
        .flat_map(|port| ring::same_port_paths(topology, *port))
        .filter(|path| is_listed(nodes, path))
        .collect()
}

/// Whether the path joins two of the nodes, in the one direction in which a [`Network`] lists it.
fn is_listed(nodes: &[NodeId], path: &Path) -> bool {
    path.from.node < path.to.node
        && nodes.contains(&path.from.node)
        && nodes.contains(&path.to.node)
}
