//! The run record: everything that one validation observed, and what was concluded from it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::bench::Bench;
use super::finding::Finding;
pub use super::latency::Latency;
use super::load::LoadRecord;
pub use super::node::{Away, MissingPort, NodeConfig, NodeRecord, PortActivity, PortRecord};
pub use super::stream::{DataLoss, Loss, StreamPath, StreamRecord};
use crate::fabric::{CableId, Hops, NodeId, Outage, Path, PortRef, Rail, Topology, Transport};
use crate::plan::detour::Detour;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::ProbeFailure;

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub verdict: Verdict,
    pub hops_verified: bool,
    pub findings: Vec<Finding>,
    /// Empty unless the hops are verified.
    pub chain: Vec<Fit>,
    /// One for each of the fabric's cables.
    pub cables: Vec<CableRecord>,
    pub evidence: Evidence,
    pub bench: Option<Bench>,
}

/// The observations alone.
#[derive(Clone, Debug, PartialEq)]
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
    /// RDMA between short-way addresses. Not stored: one that fails leaves a finding.
    pub short_ways: Vec<PathRecord>,
    /// TCP between node addresses.
    pub node_paths: Vec<NodePath>,
    /// False if streams were left out.
    pub is_streamed: bool,
    /// For each direction of each cable that passed its proofs, and then of each path that was streamed.
    pub streams: Vec<StreamRecord>,
    /// Empty without `--load`.
    pub loads: Vec<LoadRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// Cables are dead or nodes are away, but the rest is still joined and nothing else is wrong.
    Degraded,
    Fail,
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
    /// The kind of failure, where the probe could tell. Diagnosis reads this and never the reason. It is not stored.
    #[serde(skip)]
    pub failure: Option<ProbeFailure>,
}

/// One direction between two ports, over one transport.
///
/// A run file has names in place of the skipped fields, from which `store` works them out again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathRecord {
    #[serde(skip)]
    pub from: PortRef,
    #[serde(skip)]
    pub to: PortRef,
    #[serde(skip)]
    pub rail: Rail,
    /// On the way out. The reply of a same-port path carries on round the rest of the ring.
    pub hops: Hops,
    /// The reply comes back over the same cables.
    #[serde(skip)]
    pub facing: bool,
    /// Every cable that a round trip crosses.
    pub cables: Vec<CableId>,
    pub transport: Transport,
    pub required: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Half the round trip; `None` unless the path passed.
    pub latency_us: Option<Latency>,
    /// A connection through the RDMA connection manager, tried once for each cable.
    pub rdma_cm: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePath {
    pub from: NodeId,
    pub to: NodeId,
    /// The cables that its routes use.
    pub cables: Vec<CableId>,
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

/// What was found of one rail of one cable.
#[derive(Clone, Debug, PartialEq)]
pub struct CableRecord {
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

    pub fn is_dead(self) -> bool {
        matches!(self, Self::NoCarrier | Self::Silent)
    }
}

impl Outcome {
    pub const PASS: Self = Self {
        status: Status::Pass,
        reason: None,
        failure: None,
    };

    pub fn fail(reason: impl Into<String>) -> Self {
        Self {
            status: Status::Fail,
            reason: Some(reason.into()),
            failure: None,
        }
    }

    pub fn not_checked(reason: impl Into<String>) -> Self {
        Self {
            status: Status::NotChecked,
            reason: Some(reason.into()),
            failure: None,
        }
    }

    pub fn passed(&self) -> bool {
        self.status == Status::Pass
    }
}

impl PathRecord {
    /// A path's record before it is probed.
    pub fn unchecked(topology: &Topology, path: &Path, transport: Transport) -> Self {
        let Path {
            from,
            to,
            rail,
            hops,
            facing,
        } = *path;
        Self {
            from,
            to,
            rail,
            hops,
            facing,
            cables: topology.paths.cables(path),
            transport,
            required: coverage::is_required(topology, path, transport),
            outcome: Outcome::not_checked("it was not probed"),
            latency_us: None,
            rdma_cm: None,
        }
    }

    pub fn path(&self) -> Path {
        Path {
            from: self.from,
            to: self.to,
            rail: self.rail,
            hops: self.hops,
            facing: self.facing,
        }
    }

    /// `RDMA from n1 east to n2 west`.
    pub fn label(&self, topology: &Topology) -> String {
        format!(
            "{} from {} to {}",
            self.transport,
            topology.short_label(self.from),
            topology.short_label(self.to)
        )
    }
}

impl NodePath {
    /// Whether its routes pass through `node`.
    pub fn crosses(&self, topology: &Topology, node: NodeId) -> bool {
        let cables = topology.fabric.cables();
        let mut ends = self.cables.iter().flat_map(|cable| cables[*cable].ends());
        node != self.from && node != self.to && ends.any(|end| end.node == node)
    }
}

impl Evidence {
    pub fn has_gpus(&self) -> bool {
        self.environment
            .iter()
            .any(|node| node.facts.has_nvidia_gpu)
    }

    /// Records, on each of the node's ports, a reading that failed.
    pub fn note_unread(&mut self, node: NodeId, failure: String) {
        for port in &mut self.environment[node].ports {
            port.facts.add_unread(std::slice::from_ref(&failure));
        }
    }

    /// The evidence of this moment, with nothing observed yet.
    pub fn blank(topology: &Topology) -> Self {
        Self {
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            hopring: env!("CARGO_PKG_VERSION").into(),
            topology: topology.clone(),
            environment: vec![NodeRecord::default(); topology.nodes.len()],
            sampled: false,
            paths: Vec::new(),
            short_ways: Vec::new(),
            node_paths: Vec::new(),
            is_streamed: false,
            streams: Vec::new(),
            loads: Vec::new(),
        }
    }

    pub fn port(&self, at: PortRef) -> Option<&PortRecord> {
        self.environment[at.node]
            .ports
            .iter()
            .find(|port| port.at == at)
    }

    pub fn port_mut(&mut self, at: PortRef) -> Option<&mut PortRecord> {
        self.environment[at.node]
            .ports
            .iter_mut()
            .find(|port| port.at == at)
    }

    /// Every port that was observed.
    pub fn ports(&self) -> impl Iterator<Item = (PortRef, &PortRecord)> {
        self.environment
            .iter()
            .flat_map(|node| &node.ports)
            .map(|port| (port.at, port))
    }

    /// Each node with its record.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &NodeRecord)> {
        self.topology.node_ids().zip(&self.environment)
    }

    /// What the nodes say that `heal` has routed round.
    pub fn avoided(&self) -> Outage {
        let held = self.environment.iter().filter_map(NodeRecord::held);
        let binding = self
            .ports()
            .map(|(at, port)| (at, port.facts.link.id()))
            .collect();
        Detour::newest(held.map(|held| &held.detour)).outage(&self.topology, &binding)
    }

    /// The first node on the path that has no part in the verdict.
    pub fn away_on(&self, path: &Path) -> Option<&NodeRecord> {
        if self.environment.iter().all(|node| node.away.is_none()) {
            return None;
        }
        self.topology
            .paths
            .nodes(path)
            .into_iter()
            .map(|node| &self.environment[node])
            .find(|node| node.away.is_some())
    }

    /// Paths passed, and none was timed.
    pub fn is_untimed(&self) -> bool {
        self.paths.iter().any(|path| path.outcome.passed())
            && self.paths.iter().all(|path| path.latency_us.is_none())
    }

    /// What makes a path the same one in another run, whose nodes may be in another order.
    pub fn identity(&self, path: &PathRecord) -> ([(&str, &str); 2], Rail, Transport) {
        let ends = [self.names(path.from), self.names(path.to)];
        (ends, path.rail, path.transport)
    }

    /// The names of a port's node and of the port.
    fn names(&self, at: PortRef) -> (&str, &str) {
        (self.topology.node_name(at), &self.topology.port(at).name)
    }

    /// Whether a facing path passed. One that a sample left out counts if all paths like it did.
    pub fn proves(&self, path: &Path, transport: Transport) -> bool {
        let alike: Vec<&PathRecord> = self
            .paths
            .iter()
            .filter(|other| other.transport == transport && other.facing)
            .filter(|other| (other.hops > 1) == (path.hops > 1))
            .collect();
        if let Some(probed) = alike.iter().find(|other| other.path() == *path) {
            return probed.outcome.passed();
        }
        if transport == Transport::Rdma && self.topology.transport_of(path) == Transport::Tcp {
            return false;
        }
        !alike.is_empty() && alike.iter().all(|other| other.outcome.passed())
    }
}
