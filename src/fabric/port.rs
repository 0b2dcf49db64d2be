//! Where a port is in a fabric: its node, side and rail.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The number of cables between two nodes of a ring or chain. Through a switch it is 1.
pub type Hops = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    West,
    East,
    Uplink,
}

impl Side {
    /// The side at which a frame that left by this one arrives.
    pub fn facing(self) -> Self {
        match self {
            Self::West => Self::East,
            Self::East => Self::West,
            Self::Uplink => Self::Uplink,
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

/// Which of a port's functions is meant, counted from 0. Each rail is a network of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rail(pub usize);

impl fmt::Display for Rail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One port function. `node` is the node's position in the topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortRef {
    pub node: usize,
    pub side: Side,
    pub rail: Rail,
}

impl PortRef {
    /// The same node's port on the other side.
    pub fn sibling(self) -> Self {
        Self { side: self.side.facing(), ..self }
    }
}
