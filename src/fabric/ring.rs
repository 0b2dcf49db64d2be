//! What holds only for a ring or a chain.

use super::graph::{Outage, PortRef, Rail};
use super::paths::Path;
use super::topology::{Layout, Topology};

/// The paths from a port to the other nodes' ports of the same side. They need a ring with layer-2 transit,
/// since the reply leaves by that side too and has to get round to the sender.
pub fn same_port_paths(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    let facing = (topology.is_bridged() && topology.layout == Layout::Ring)
        .then(|| topology.paths.facing(from));
    let turned = |path: Path| {
        Some(Path {
            to: topology.fabric.siblings(path.to).next()?,
            facing: false,
            ..path
        })
    };
    facing.into_iter().flatten().filter_map(turned)
}

/// Whether `heal` withdraws the route of this path between two ports. On a layer-2 ring UCX chooses its ports by
/// the routes, so none may cross a node that is away, nor a dead cable unless it tests it. All rails may share that cable.
pub fn is_withdrawn(topology: &Topology, path: &Path, outage: &Outage) -> bool {
    let is_test = path.facing && path.hops == 1;
    if outage.is_empty() || !topology.is_bridged() || is_test {
        return false;
    }
    let is_dead = |cable: &usize| {
        outage
            .cables
            .contains(&(cable % topology.fabric.first_rail().len()))
    };
    let is_in_the_way =
        |node: &usize| outage.is_away(*node) && ![path.from.node, path.to.node].contains(node);
    topology.paths.cables(path).iter().any(is_dead)
        || topology.paths.nodes(path).iter().any(is_in_the_way)
}

/// All east ports of a ring's rail, then all west ports, each in the nodes' order.
pub fn sides(topology: &Topology, rail: Rail) -> Option<[Vec<PortRef>; 2]> {
    let ports = topology
        .fabric
        .ports()
        .filter(|port| topology.fabric.rail(*port) == rail);
    (topology.layout == Layout::Ring).then(|| {
        ports
            .partition(|port| topology.fabric.is_first_end(*port))
            .into()
    })
}

/// Whether a sampled run probes this path: every cable, and from four nodes spread round the ring,
/// the paths whose length is a power of two or the longest there is.
pub fn in_sample(topology: &Topology, path: &Path) -> bool {
    let count = topology.nodes.len();
    let west_end = if topology.fabric.is_first_end(path.from) {
        path.from.node
    } else {
        path.to.node
    };
    let chosen = west_end % count.div_ceil(4) == 0
        && (path.hops.is_power_of_two() || path.hops == count - 1);
    if path.facing {
        path.hops == 1 || chosen
    } else {
        path.from.node == 0 && path.hops.is_power_of_two()
    }
}

/// The mean length of a best path over all pairs, had the ring or chain so many nodes.
pub fn mean_hops(layout: Layout, nodes: usize) -> f64 {
    match layout {
        Layout::Chain => (nodes + 1) as f64 / 3.0,
        _ => (nodes * nodes / 4) as f64 / (nodes - 1) as f64,
    }
}

/// The length of the longest best path, likewise.
pub fn most_hops(layout: Layout, nodes: usize) -> f64 {
    (if layout == Layout::Chain {
        nodes - 1
    } else {
        nodes / 2
    }) as f64
}
