//! The fabrics that a file can name in a word. A node's ports are its sides in order, each rail by rail.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::graph::{Fabric, Medium, PortRef, Rail, Segment};
use super::ids::NodeId;

/// The name of a port of a ring, a chain or a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    West,
    East,
    Uplink,
}

/// Each node's east port is cabled to the next one's west port, and the last node's to the first's.
pub fn ring(nodes: usize, rails: usize) -> Fabric {
    let mut segments = Vec::new();
    for rail in 0..rails {
        for position in 0..nodes {
            let east = port(position, rails + rail);
            let west = port((position + 1) % nodes, rail);
            let mut cable = Segment::new(Medium::Cable, Rail(rail), vec![east, west]);
            // Opposite nodes then go east from the earlier and west from the later.
            cable.loses_ties = position + 1 == nodes;
            segments.push(cable);
        }
    }
    Fabric::new(nodes, segments)
}

/// A ring without its closing cable. The first node has no west port, and the last no east port.
pub fn chain(nodes: usize, rails: usize) -> Fabric {
    let mut segments = Vec::new();
    for rail in 0..rails {
        for position in 0..nodes - 1 {
            let west_ports = if position == 0 { 0 } else { rails };
            let east = port(position, west_ports + rail);
            let west = port(position + 1, rail);
            segments.push(Segment::new(Medium::Cable, Rail(rail), vec![east, west]));
        }
    }
    Fabric::new(nodes, segments)
}

/// One switch for each rail, with an uplink from every node.
pub fn switch(nodes: usize, rails: usize) -> Fabric {
    let mut segments = Vec::new();
    for rail in 0..rails {
        let uplinks = (0..nodes).map(|position| port(position, rail)).collect();
        segments.push(Segment::new(Medium::Switch, Rail(rail), uplinks));
    }
    Fabric::new(nodes, segments)
}

fn port(position: usize, index: usize) -> PortRef {
    PortRef {
        node: NodeId(position),
        index,
    }
}

impl Side {
    /// The side of a port of a fabric that one of these functions made.
    pub fn of(fabric: &Fabric, port: PortRef) -> Self {
        if fabric.is_switched(port) {
            Self::Uplink
        } else if fabric.is_first_end(port) {
            Self::East
        } else {
            Self::West
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::West => "west",
            Self::East => "east",
            Self::Uplink => "uplink",
        })
    }
}
