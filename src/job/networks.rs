//! The sets of ports through which the nodes of one job could reach each other. `nodes` is always in ascending order.

use std::collections::BTreeSet;

use crate::fabric::{Outage, Path, PortRef, Topology, ring};

/// Ports of one rail, and the paths between them that a job would take. Each path is listed in one direction.
#[derive(Clone, Debug)]
pub struct Network {
    pub ports: Vec<PortRef>,
    pub paths: Vec<Path>,
}

impl Network {
    fn of_paths(paths: Vec<Path>) -> Self {
        let ports = BTreeSet::from_iter(paths.iter().flat_map(|path| [path.from, path.to]));
        Self {
            ports: Vec::from_iter(ports),
            paths,
        }
    }
}

pub fn pairs<T: Copy>(items: &[T]) -> impl Iterator<Item = (T, T)> {
    items
        .iter()
        .enumerate()
        .flat_map(|(index, a)| items[index + 1..].iter().map(move |b| (*a, *b)))
}

/// The first two of `nodes` that none of the paths joins.
pub fn unjoined<'a>(
    nodes: &[usize],
    paths: impl IntoIterator<Item = &'a Path>,
) -> Option<(usize, usize)> {
    let joined = BTreeSet::from_iter(paths.into_iter().map(|path| (path.from.node, path.to.node)));
    pairs(nodes).find(|pair| !joined.contains(pair))
}

/// Each cable or switch that joins two or more of the nodes.
pub fn direct(topology: &Topology, nodes: &[usize]) -> Vec<Network> {
    let networks = topology.fabric.segments().iter().map(|segment| {
        let mut ports = Vec::from_iter(
            segment
                .ports
                .iter()
                .copied()
                .filter(|port| nodes.contains(&port.node)),
        );
        ports.sort();
        let path = |(from, to)| Path {
            from,
            to,
            rail: segment.rail,
            hops: 1,
            facing: true,
        };
        Network {
            paths: pairs(&ports).map(path).collect(),
            ports,
        }
    });
    networks.filter(|network| network.ports.len() > 1).collect()
}

/// The ways, best first, in which layer-2 transit joins all the nodes through one port each:
/// for two nodes the ports that face each other, and on a ring all east or all west ports.
pub fn bridged(topology: &Topology, nodes: &[usize]) -> Vec<Network> {
    let mut facing =
        Vec::from_iter(facing(topology, nodes).filter(|path| nodes.len() == 2 && path.hops > 1));
    facing.sort_by_key(|path| path.hops);
    let sides = topology
        .rails()
        .filter_map(|rail| ring::sides(topology, rail))
        .flatten();
    let sides = sides.map(|side| same_port(topology, nodes, &side).collect());
    let paths = facing.into_iter().map(|path| vec![path]).chain(sides);
    paths
        .map(Network::of_paths)
        .filter(|network| !network.paths.is_empty())
        .collect()
}

/// For each rail under layer-2 transit, the ports that face each other without crossing a cable that `heal` avoids,
/// with every path between them that still has a route.
pub fn by_routes(topology: &Topology, nodes: &[usize], avoided: &Outage) -> Vec<Network> {
    let is_avoided = |cable: &usize| {
        avoided
            .cables
            .contains(&(cable % topology.fabric.first_rail().len()))
    };
    let of_rail = |rail| {
        let on_rail = || facing(topology, nodes).filter(move |path| path.rail == rail);
        let is_sound = |path: &Path| {
            !topology.paths.cables(path).iter().any(is_avoided)
                && !ring::is_withdrawn(topology, path, avoided)
        };
        let sound = on_rail().filter(is_sound);
        let ports = Network::of_paths(sound.collect()).ports;
        let is_routed = |path: &Path| {
            ports.contains(&path.from)
                && ports.contains(&path.to)
                && !ring::is_withdrawn(topology, path, avoided)
        };
        Network::of_paths(
            on_rail()
                .chain(same_port(topology, nodes, &ports))
                .filter(is_routed)
                .collect(),
        )
    };
    topology
        .rails()
        .map(of_rail)
        .filter(|network| !network.paths.is_empty())
        .collect()
}

fn facing(topology: &Topology, nodes: &[usize]) -> impl Iterator<Item = Path> {
    let ports = topology
        .fabric
        .ports()
        .filter(|port| topology.is_bridged() && nodes.contains(&port.node));
    ports
        .flat_map(|port| topology.paths.facing(port))
        .filter(|path| is_listed(nodes, path))
}

fn same_port(
    topology: &Topology,
    nodes: &[usize],
    ports: &[PortRef],
) -> impl Iterator<Item = Path> {
    ports
        .iter()
        .flat_map(|port| ring::same_port_paths(topology, *port))
        .filter(|path| is_listed(nodes, path))
}

fn is_listed(nodes: &[usize], path: &Path) -> bool {
    path.from.node < path.to.node
        && nodes.contains(&path.from.node)
        && nodes.contains(&path.to.node)
}
