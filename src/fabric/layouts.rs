//! The fabrics that a file can name in a word. A node's ports are its sides in order, each rail by rail.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::graph::{Fabric, Medium, PortRef, Rail, Segment};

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
    let cable = |rail, node| {
        let ends = vec![
            PortRef {
                node,
                index: rails + rail,
            },
            PortRef {
                node: (node + 1) % nodes,
                index: rail,
            },
        ];
        // Opposite nodes then go east from the earlier and west from the later.
        Segment {
            loses_ties: node + 1 == nodes,
            ..Segment::new(Medium::Cable, Rail(rail), ends)
        }
    };
    Fabric::new(
        nodes,
        (0..rails)
            .flat_map(|rail| (0..nodes).map(move |node| cable(rail, node)))
            .collect(),
    )
}

/// A ring without its closing cable. The first node has no west port, and the last no east port.
pub fn chain(nodes: usize, rails: usize) -> Fabric {
    let cable = |rail, node| {
        let east = PortRef {
            node,
            index: if node == 0 { rail } else { rails + rail },
        };
        Segment::new(
            Medium::Cable,
            Rail(rail),
            vec![
                east,
                PortRef {
                    node: node + 1,
                    index: rail,
                },
            ],
        )
    };
    Fabric::new(
        nodes,
        (0..rails)
            .flat_map(|rail| (0..nodes - 1).map(move |node| cable(rail, node)))
            .collect(),
    )
}

/// One switch for each rail, with an uplink from every node.
pub fn switch(nodes: usize, rails: usize) -> Fabric {
    let uplinks = |index| (0..nodes).map(|node| PortRef { node, index }).collect();
    Fabric::new(
        nodes,
        (0..rails)
            .map(|rail| Segment::new(Medium::Switch, Rail(rail), uplinks(rail)))
            .collect(),
    )
}

impl Side {
    /// The side of a port of a fabric that one of these functions made.
    pub fn of(fabric: &Fabric, port: PortRef) -> Self {
        match (fabric.is_switched(port), fabric.is_first_end(port)) {
            (true, _) => Self::Uplink,
            (false, true) => Self::East,
            (false, false) => Self::West,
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
