//! The run record: everything that one validation observed, and what was concluded from it.

use std::collections::BTreeMap;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::bench::Bench;
use super::finding::Finding;
pub use super::latency::Latency;
use super::load::LoadRecord;
use crate::fabric::{Hops, Outage, Path, PortRef, Rail, Topology, Transport};
use crate::facts::machine::Machine;
use crate::facts::{Firmware, Held, NodeFacts, PortFacts};
use crate::plan::change::Change;
use crate::plan::detour::Detour;
use crate::plan::flows::Block;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::{Heard, ProbeFailure};
use crate::plan::router::RouterReport;
use crate::plan::setting::Setting;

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
    /// TCP between node addresses.
    pub node_paths: Vec<NodePath>,
    /// False if streams were left out.
    pub is_streamed: bool,
    /// For each direction of each cable that passed its proofs.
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeRecord {
    pub name: String,
    /// Why nothing could be learnt from this node.
    pub unreachable: Option<String>,
    /// Why it has no part in the verdict.
    pub away: Option<Away>,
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
    /// What its firewalls drop, going by their rules.
    pub firewall_blocks: Vec<Block>,
    pub machine: Machine,
    /// hopring's settings are on its ports, but it has no record of them. This is not stored.
    pub unrecorded: bool,
    /// Under `heal: nodes`. It is not stored.
    pub router: Option<RouterReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Away {
    /// By `heal --without`.
    #[serde(rename = "set-aside")]
    Drained,
    /// And the others are routed round it.
    Dead,
    /// It answers again, but the others are still routed round it.
    Back,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingPort {
    pub at: PortRef,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortRecord {
    pub at: PortRef,
    pub facts: PortFacts,
    /// Whose beacons arrived here; `None` if the port was not listened on.
    pub heard: Option<Vec<Heard>>,
    /// Where beacons are passed on: the port that counters show to be at the cable's other end.
    pub counted_peer: Option<PortRef>,
    /// How often the carrier came or went during the run.
    pub flaps: u32,
    /// How far each error counter rose during the run.
    pub risen: BTreeMap<String, u64>,
    /// The packets that arrived at each priority during the run, if the driver counts them.
    pub arrived_by_priority: Option<[u64; 8]>,
    /// The ports of absent nodes that it asked for by ARP, and whether each answered. This is not stored.
    pub asked: Vec<(PortRef, bool)>,
}

impl PortRecord {
    pub fn new(at: PortRef, facts: PortFacts) -> Self {
        Self {
            at,
            facts,
            heard: None,
            counted_peer: None,
            flaps: 0,
            risen: BTreeMap::new(),
            arrived_by_priority: None,
            asked: Vec::new(),
        }
    }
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
#[derive(Clone, Debug, PartialEq)]
pub struct PathRecord {
    pub from: PortRef,
    pub to: PortRef,
    pub rail: Rail,
    /// On the way out. The reply of a same-port path carries on round the rest of the ring.
    pub hops: Hops,
    /// The reply comes back over the same cables.
    pub facing: bool,
    /// Positions in [`Run::cables`] of every cable that a round trip crosses.
    pub cables: Vec<usize>,
    pub transport: Transport,
    pub required: bool,
    pub outcome: Outcome,
    /// Half the round trip; `None` unless the path passed.
    pub latency_us: Option<Latency>,
    /// A connection through the RDMA connection manager, tried once for each cable.
    pub rdma_cm: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePath {
    pub from: usize,
    pub to: usize,
    /// Positions in [`Run::cables`] of the cables that its routes use.
    pub cables: Vec<usize>,
    pub outcome: Outcome,
}

/// One direction over a cable, or through a switch to the next port there. Rates are of payload, and the best of their readings.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamRecord {
    pub from: PortRef,
    pub to: PortRef,
    pub transport: Transport,
    pub gbit_s: Option<f64>,
    /// While the other direction streamed too. It is not read on a cable that is slow one way.
    pub both_ways_gbit_s: Option<f64>,
    /// By the file, or else by the hardware.
    pub expected_gbit_s: Option<f64>,
    /// At most this much other traffic left one of its nodes. It is read only beside a slow reading.
    pub background_gbit_s: Option<f64>,
    /// The least share of a reading's time for which its ends waited for a processor, one way and both ways. It is not stored.
    pub starved: [Option<f64>; 2],
    /// Why a reading is missing.
    pub failure: Option<String>,
}

impl StreamRecord {
    pub fn new(path: &Path, transport: Transport) -> Self {
        let Path { from, to, .. } = *path;
        Self {
            from,
            to,
            transport,
            gbit_s: None,
            both_ways_gbit_s: None,
            expected_gbit_s: None,
            background_gbit_s: None,
            starved: [None; 2],
            failure: None,
        }
    }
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

impl NodeRecord {
    /// What hopring holds on the node's fabric ports.
    pub fn held(&self) -> Option<&Held> {
        self.facts
            .held_on(self.ports.iter().map(|port| &port.facts.link.name))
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

impl Evidence {
    /// The evidence of this moment, with nothing observed yet.
    pub fn blank(topology: &Topology) -> Self {
        Self {
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            hopring: env!("CARGO_PKG_VERSION").into(),
            topology: topology.clone(),
            environment: vec![NodeRecord::default(); topology.nodes.len()],
            sampled: false,
            paths: Vec::new(),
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

    /// What the nodes say that `heal` has routed round.
    pub fn avoided(&self) -> Outage {
        let held = self.environment.iter().filter_map(NodeRecord::held);
        let binding = self
            .ports()
            .map(|(at, port)| (at, port.facts.link.id()))
            .collect();
        Detour::newest(held.map(|held| &held.detour)).outage(&self.topology, &binding)
    }

    /// The outage across which `heal` has withdrawn the routes between ports. The first release withdrew none.
    pub fn withdrawn_across(&self) -> Outage {
        let mut held = self.environment.iter().filter_map(NodeRecord::held);
        if held.any(|held| held.node_device.is_some()) {
            self.avoided()
        } else {
            Outage::default()
        }
    }

    /// The first node on the path that has no part in the verdict.
    pub fn away_on(&self, path: &Path) -> Option<&NodeRecord> {
        self.environment.iter().find(|node| node.away.is_some())?;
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
        let named = |end| {
            (
                self.topology.node_name(end),
                self.topology.port(end).name.as_str(),
            )
        };
        ([path.from, path.to].map(named), path.rail, path.transport)
    }

    /// Whether a facing path passed. One that a sample left out counts if all paths like it did.
    pub fn proves(&self, path: &Path, transport: Transport) -> bool {
        let is_alike = |other: &&PathRecord| {
            other.transport == transport && other.facing && (other.hops > 1) == (path.hops > 1)
        };
        let mut alike = self.paths.iter().filter(is_alike).peekable();
        match alike.clone().find(|other| other.path() == *path) {
            Some(probed) => probed.outcome.passed(),
            None if transport == Transport::Rdma
                && self.topology.transport_of(path) == Transport::Tcp =>
            {
                false
            }
            None => alike.peek().is_some() && alike.all(|other| other.outcome.passed()),
        }
    }
}
