//! What holds only for a ring or a chain.

use super::graph::{Outage, PortRef, Rail};
use super::ids::NodeId;
use super::paths::Path;
use super::topology::{Layout, Topology};

/// The paths from a port to the other nodes' ports of the same side. They need a ring with layer-2 transit,
/// since the reply leaves by that side too and has to get round to the sender.
pub fn same_port_paths(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    let mut paths = Vec::new();
    if topology.is_bridged() && topology.layout == Layout::Ring {
        for facing in topology.paths.facing(from) {
            if let Some(other_side) = topology.fabric.siblings(facing.to).next() {
                paths.push(Path {
                    to: other_side,
                    facing: false,
                    ..facing
                });
            }
        }
    }
    paths.into_iter()
}

/// Whether `heal` withdraws the route of this path between two ports. On a layer-2 ring UCX chooses its ports by
/// the routes, so none may cross a node that is away, nor a dead cable unless it tests it. All rails may share that cable.
pub fn is_withdrawn(topology: &Topology, path: &Path, outage: &Outage) -> bool {
    let is_test = path.facing && path.hops == 1;
    if outage.is_empty() || !topology.is_bridged() || is_test {
        return false;
    }
    for cable in topology.paths.cables(path) {
        if outage
            .cables
            .contains(&topology.fabric.on_first_rail(cable))
        {
            return true;
        }
    }
    let ends = [path.from.node, path.to.node];
    let nodes = topology.paths.nodes(path);
    nodes
        .iter()
        .any(|node| outage.is_away(*node) && !ends.contains(node))
}

/// All east ports of a ring's rail, then all west ports, each in the nodes' order.
pub fn sides(topology: &Topology, rail: Rail) -> Option<[Vec<PortRef>; 2]> {
    if topology.layout != Layout::Ring {
        return None;
    }
    let fabric = &topology.fabric;
    let (east, west) = fabric
        .ports()
        .filter(|port| fabric.rail(*port) == rail)
        .partition(|port| fabric.is_first_end(*port));
    Some([east, west])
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
    let chosen = west_end.0 % count.div_ceil(4) == 0
        && (path.hops.is_power_of_two() || path.hops == count - 1);
    if path.facing {
        path.hops == 1 || chosen
    } else {
        path.from.node == NodeId::FIRST && path.hops.is_power_of_two()
    }
}

/// The mean length of a best path over all pairs, had the ring or chain so many nodes.
pub fn mean_hops(layout: Layout, nodes: usize) -> f64 {
    match layout {
        Layout::Chain => (nodes + 1) as f64 / 3.0,
        _ => (nodes * nodes / 4) as f64 / (nodes - 1) as f64,
    }
}

/// The length of the longest best path, had the ring or chain so many nodes.
pub fn most_hops(layout: Layout, nodes: usize) -> f64 {
    match layout {
        Layout::Chain => (nodes - 1) as f64,
        _ => (nodes / 2) as f64,
    }
}
