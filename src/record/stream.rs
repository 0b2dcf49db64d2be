//! What one stream reached, and what it lost.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fabric::{CableId, NodeId, Path, PortRef, Topology, Transport};

/// This share of packets is a fault, if they are at least so many.
const FAULTY_SHARE: f64 = 0.0005;
const FAULTY_COUNT: u64 = 3;

/// One direction over a cable, through a switch to the next port there, or over a path. Rates are of payload, and the
/// best of their readings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamRecord {
    /// A run file has the ends by name.
    #[serde(skip)]
    pub from: PortRef,
    #[serde(skip)]
    pub to: PortRef,
    /// `None` for the stream that tests a cable.
    #[serde(skip)]
    pub path: Option<StreamPath>,
    pub transport: Transport,
    pub gbit_s: Option<f64>,
    /// While the other direction streamed too. It is not read on a path, or on a cable that is slow one way.
    pub both_ways_gbit_s: Option<f64>,
    /// By the file, or else by the hardware.
    pub expected_gbit_s: Option<f64>,
    /// At most this much other traffic left one of its nodes. It is read only beside a slow or lossy reading.
    pub background_gbit_s: Option<f64>,
    /// How many processors it kept busy at its two ends together, of the time that it could have them.
    /// It is not read where cards move the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processors: Option<f64>,
    /// The least share of a reading's time for which its ends waited for a processor, one way and both ways. It is not stored.
    #[serde(skip)]
    pub starved: [Option<f64>; 2],
    /// It is not stored: the finding has its figures.
    #[serde(skip)]
    pub loss: Loss,
    /// Whether one of its readings ended with next to nothing resent. It is not stored.
    #[serde(skip)]
    pub has_run_clean: bool,
    /// Whether one of them resent more than that, or failed. It is not stored.
    #[serde(skip)]
    pub has_resent: bool,
    /// Why a reading is missing.
    pub failure: Option<String>,
}

/// The way of a stream that tests more than a cable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamPath {
    /// In the order in which it crosses them.
    pub cables: Vec<CableId>,
    pub through: Option<NodeId>,
    /// It runs between the node addresses, and not the ports' own.
    pub node_addresses: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loss {
    #[default]
    NoneSeen,
    /// It resent packets at full speed, which a full queue may explain.
    Suspected,
    /// A gentle stream lost packets too.
    Confirmed(DataLoss),
    /// The same, but other traffic may have filled the queues.
    BesideTraffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataLoss {
    pub lost: u64,
    /// All that were sent, the lost ones included.
    pub packets: u64,
}

impl DataLoss {
    pub fn share(self) -> f64 {
        self.lost as f64 / self.packets.max(1) as f64
    }

    pub fn is_suspect(self) -> bool {
        self.share() >= FAULTY_SHARE
    }

    pub fn is_faulty(self) -> bool {
        self.lost >= FAULTY_COUNT && self.is_suspect()
    }
}

impl fmt::Display for DataLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} full-size frames", self.lost, self.packets)
    }
}

impl StreamRecord {
    pub fn new(path: &Path, transport: Transport) -> Self {
        let Path { from, to, .. } = *path;
        Self {
            from,
            to,
            path: None,
            transport,
            gbit_s: None,
            both_ways_gbit_s: None,
            expected_gbit_s: None,
            background_gbit_s: None,
            processors: None,
            starved: [None; 2],
            loss: Loss::NoneSeen,
            has_run_clean: false,
            has_resent: false,
            failure: None,
        }
    }

    /// The record for the way back, of a stream that has not run yet.
    pub fn reversed(&self) -> Self {
        let mut back = Self {
            from: self.to,
            to: self.from,
            ..self.clone()
        };
        if let Some(path) = &mut back.path {
            path.cables.reverse();
        }
        back
    }

    /// Its two ports, as a connection is made between them.
    pub fn ends(&self, topology: &Topology) -> Path {
        Path::direct(self.from, self.to, topology.fabric.rail(self.from))
    }

    pub fn is_of_a_cable(&self) -> bool {
        self.path.is_none()
    }

    pub fn through(&self) -> Option<NodeId> {
        self.path.as_ref()?.through
    }

    pub fn joins_node_addresses(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.node_addresses)
    }

    pub fn cables(&self, topology: &Topology) -> Vec<CableId> {
        if let Some(path) = &self.path {
            return path.cables.clone();
        }
        let mut cables = vec![
            topology.fabric.cable_at(self.from),
            topology.fabric.cable_at(self.to),
        ];
        cables.dedup();
        cables
    }

    /// The nodes that it touches.
    pub fn nodes(&self) -> Vec<NodeId> {
        let mut nodes = vec![self.from.node, self.to.node];
        nodes.extend(self.through());
        nodes
    }

    pub fn lossy(&self) -> Option<DataLoss> {
        match self.loss {
            Loss::Confirmed(loss) => Some(loss),
            _ => None,
        }
    }

    /// `from n1 through n2 to n3`.
    pub fn label(&self, topology: &Topology) -> String {
        let from = topology.node_name(self.from);
        let to = topology.node_name(self.to);
        match self.through() {
            Some(node) => format!("from {from} through {} to {to}", topology.nodes[node].name),
            None if self.joins_node_addresses() => format!("from {from}'s node address to {to}'s"),
            None => format!("from {from} to {to}"),
        }
    }
}
