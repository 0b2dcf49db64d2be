//! The run record: everything that one validation observed, and what was concluded from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bench::Bench;
use super::finding::Finding;
use super::machine::Machine;
use crate::fabric::topology::Topology;
use crate::fabric::{Hops, PortRef, Rail, Side};
use crate::plan::change::Change;
use crate::plan::facts::{Firmware, Held, NodeFacts, PortFacts};
use crate::plan::probe::spec::Heard;
use crate::plan::setting::Setting;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub verdict: Verdict,
    pub hops_verified: bool,
    pub findings: Vec<Finding>,
    /// Empty unless the hops are verified.
    pub chain: Vec<Fit>,
    pub cables: Vec<CableRecord>,
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bench: Option<Bench>,
}

/// The observations alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// RFC 3339, in UTC.
    pub time: String,
    /// The version of hopring that made the record.
    pub hopring: String,
    pub topology: Topology,
    /// In the topology's order.
    pub environment: Vec<NodeRecord>,
    /// Only a sample of the paths longer than one cable was probed.
    pub sampled: bool,
    pub paths: Vec<PathRecord>,
    /// TCP between node addresses.
    pub node_paths: Vec<NodePath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// A ring with one dead cable, and nothing else wrong.
    Degraded,
    Fail,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeRecord {
    pub name: String,
    /// Why nothing could be learnt from this node.
    pub unreachable: Option<String>,
    pub facts: NodeFacts,
    pub ports: Vec<PortRecord>,
    pub drift: Vec<Change>,
    /// Things that are not hopring's and sit where one of its settings belongs.
    pub conflicts: Vec<String>,
    /// Settings that wait for a reload or a reboot.
    pub pending: Vec<Setting>,
    /// Defaults that the card lacks.
    pub not_applied: Vec<Setting>,
    /// It holds a change that was never committed, and that it will undo.
    pub uncommitted: bool,
    /// The node would restore the fabric at boot.
    pub persistent: bool,
    /// The ports of the file that the node does not have. With any, it is not probed.
    pub missing: Vec<MissingPort>,
    /// Read only under `transit: firmware`.
    pub firmware: Vec<Firmware>,
    /// The firewall's chains that drop forwarded packets unless a rule accepts them.
    pub forward_drops: Vec<String>,
    pub machine: Machine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissingPort {
    pub side: Side,
    pub rail: Rail,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortRecord {
    pub side: Side,
    pub rail: Rail,
    #[serde(flatten)]
    pub facts: PortFacts,
    /// Whose beacons arrived here; `None` if the port was not listened on.
    pub heard: Option<Vec<Heard>>,
    /// Where beacons are passed on: the port that counters show to be at the cable's other end.
    pub counted_peer: Option<PortRef>,
    /// How often the carrier came or went during the run.
    #[serde(default)]
    pub flaps: u32,
    /// How far each error counter rose during the run.
    #[serde(default)]
    pub risen: BTreeMap<String, u64>,
}

impl PortRecord {
    pub fn new(place: PortRef, facts: PortFacts) -> Self {
        let PortRef { side, rail, .. } = place;
        Self { side, rail, facts, heard: None, counted_peer: None, flaps: 0, risen: BTreeMap::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Rdma,
    Tcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pass,
    Fail,
    NotChecked,
}

/// How a check ended. Anything but a pass has a reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<String>,
}

/// One direction between two ports, over one transport.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathRecord {
    pub from: String,
    pub from_side: Side,
    pub to: String,
    pub to_side: Side,
    pub rail: Rail,
    /// On the way out. The reply of a same-port path carries on round the rest of the ring.
    pub hops: Hops,
    /// Positions in [`Run::cables`] of every cable that a round trip crosses.
    pub cables: Vec<usize>,
    pub transport: Transport,
    pub required: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Half the round trip; `None` unless the path passed.
    pub latency_us: Option<Latency>,
    /// A connection through the RDMA connection manager, tried once for each cable.
    pub rdma_cm: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub min: f64,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
    /// `send` for RDMA, `tcp` otherwise.
    pub verb: String,
    pub bytes: usize,
    pub samples: usize,
    /// The probe polled for completions instead of sleeping until they came.
    pub polled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePath {
    pub from: String,
    pub to: String,
    /// Positions in [`Run::cables`] of the cables that its routes use.
    pub cables: Vec<usize>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Median latency as `base + per_hop * hops`. The figures are `None` with only one hop count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    pub transport: Transport,
    pub rail: Rail,
    pub base_us: Option<f64>,
    pub per_hop_us: Option<f64>,
    /// Half the width of the 95% confidence interval.
    pub base_margin_us: Option<f64>,
    pub per_hop_margin_us: Option<f64>,
    pub by_hops: Vec<HopLatency>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HopLatency {
    pub hops: Hops,
    pub paths: usize,
    /// The medians, over those paths, of each path's own figure.
    pub p50_us: f64,
    pub p99_us: f64,
}

/// One rail of one cable, as the file describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CableRecord {
    /// An east port, or an uplink.
    pub from: String,
    pub from_side: Side,
    /// `None` for a switch.
    pub to: Option<String>,
    pub to_side: Option<Side>,
    pub rail: Rail,
    pub state: CableState,
    /// The median over the cable's own paths: RDMA, or TCP where RoCE is off.
    pub latency_us: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CableState {
    /// It joins the ports that the file says, and carries frames both ways.
    Up,
    Lossy,
    NoCarrier,
    /// There is carrier, but frames do not arrive.
    Silent,
    Miscabled,
    /// Frames arrive, but which port is at the other end could not be proven.
    Unverified,
    NotChecked,
}

impl CableState {
    /// Known to be wrong, and not merely unproven.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Up | Self::Unverified | Self::NotChecked)
    }
}

impl NodeRecord {
    /// What hopring holds on the node's fabric ports.
    pub fn held(&self) -> Option<&Held> {
        self.facts.held_on(self.ports.iter().map(|port| &port.facts.link.name))
    }
}

impl Outcome {
    pub const PASS: Self = Self { status: Status::Pass, reason: None };

    pub fn fail(reason: impl Into<String>) -> Self {
        Self { status: Status::Fail, reason: Some(reason.into()) }
    }

    pub fn not_checked(reason: impl Into<String>) -> Self {
        Self { status: Status::NotChecked, reason: Some(reason.into()) }
    }

    pub fn passed(&self) -> bool {
        self.status == Status::Pass
    }
}

impl PathRecord {
    /// What makes it the same path in another run.
    pub fn identity(&self) -> (&str, Side, &str, Side, Rail, Transport) {
        (&self.from, self.from_side, &self.to, self.to_side, self.rail, self.transport)
    }

    /// Whether it ends at the port that faces the sender, so that the reply takes the same cables.
    pub fn is_facing(&self) -> bool {
        self.to_side == self.from_side.facing()
    }
}

impl Evidence {
    pub fn port(&self, place: PortRef) -> Option<&PortRecord> {
        let ports = &self.environment.get(place.node)?.ports;
        ports.iter().find(|port| port.side == place.side && port.rail == place.rail)
    }

    pub fn port_mut(&mut self, place: PortRef) -> Option<&mut PortRecord> {
        let ports = &mut self.environment.get_mut(place.node)?.ports;
        ports.iter_mut().find(|port| port.side == place.side && port.rail == place.rail)
    }

    /// Every port that was observed.
    pub fn ports(&self) -> impl Iterator<Item = (PortRef, &PortRecord)> {
        self.topology.ports().filter_map(|(place, _)| Some((place, self.port(place)?)))
    }

    /// Paths passed, and none was timed.
    pub fn is_untimed(&self) -> bool {
        self.paths.iter().any(|path| path.outcome.passed()) && self.paths.iter().all(|path| path.latency_us.is_none())
    }

    /// The two ports of a path.
    pub fn ends(&self, path: &PathRecord) -> Option<[PortRef; 2]> {
        let place = |name, side| Some(PortRef { node: self.topology.position(name)?, side, rail: path.rail });
        Some([place(&path.from, path.from_side)?, place(&path.to, path.to_side)?])
    }
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Rdma => "RDMA",
            Self::Tcp => "TCP",
        })
    }
}
