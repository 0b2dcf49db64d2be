//! What a bench measures.

use serde::{Deserialize, Serialize};

use crate::fabric::{Hops, Rail, Transport};
use crate::units::Quantity;

/// What was measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub metric: Metric,
    pub verb: Verb,
    pub bytes: usize,
    pub rail: Rail,
    /// `None` for what all nodes do together, and for registration.
    pub pair: Option<Pair>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub from: String,
    pub to: String,
    pub hops: Hops,
    /// No path between these two nodes is shorter. Layouts are compared on best paths only.
    pub best: bool,
    /// The port that it leaves by, in a mesh, where several cables may join one pair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_side: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Median µs: half a round trip, but a whole one for a read, as perftest counts.
    Latency,
    /// The same while other pairs stream.
    LoadedLatency,
    /// Gb/s one way.
    Bandwidth,
    /// Gb/s, both directions at once, summed.
    TwoWayBandwidth,
    /// Median µs, on the slowest node, for all nodes to trade a message with both neighbours.
    Halo,
    /// Median µs, on the slowest node, for all nodes to sum a number.
    Allreduce,
    /// Median µs to allocate, register and release a buffer.
    Registration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Send,
    Write,
    Read,
    Tcp,
}

impl Metric {
    pub fn quantity(self) -> Quantity {
        if matches!(self, Self::Bandwidth | Self::TwoWayBandwidth) {
            Quantity::Gbps
        } else {
            Quantity::Micros
        }
    }
}

impl Verb {
    pub fn transport(self) -> Transport {
        if self == Self::Tcp {
            Transport::Tcp
        } else {
            Transport::Rdma
        }
    }
}
