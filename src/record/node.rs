//! What a run observed of one node and of its ports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fabric::{Mac, PortRef};
use crate::facts::fact::Fact;
use crate::facts::machine::Machine;
use crate::facts::{Firmware, Held, NodeFacts, PortFacts};
use crate::plan::change::Change;
use crate::plan::firewall::Firewall;
use crate::plan::flows::Block;
use crate::plan::probe::spec::Heard;
use crate::plan::router::RouterReport;
use crate::plan::setting::Setting;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeRecord {
    pub name: String,
    /// Why nothing could be learnt from this node, or why it was lost during the run.
    pub unreachable: Option<String>,
    /// Why it has no part in the verdict.
    pub away: Option<Away>,
    pub facts: NodeFacts,
    /// The ports of the file that the node does not have. With any, it is neither read nor probed.
    pub missing: Vec<MissingPort>,
    /// `ports` and `machine` are read with this, and are empty unless it is seen.
    pub config: Fact<NodeConfig>,
    pub ports: Vec<PortRecord>,
    pub machine: Machine,
    /// Under `heal: nodes`. It is not stored.
    pub router: Fact<RouterReport>,
}

/// How a node is configured, held against the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeConfig {
    pub drift: Vec<Change>,
    /// Things that are not hopring's and sit where one of its settings belongs.
    pub conflicts: Vec<String>,
    /// Settings that wait for a reload or a reboot.
    pub pending: Vec<Setting>,
    /// Defaults that the card lacks.
    pub not_applied: Vec<Setting>,
    /// The node holds a change that was never committed, and that it will undo.
    pub uncommitted: bool,
    /// hopring's settings are on the ports, but the node has no record of them. This is not stored.
    #[serde(skip)]
    pub unrecorded: bool,
    /// The node would restore the fabric at boot.
    pub persistent: bool,
    /// One for each card that is to pass frames on under `transit: firmware`.
    pub firmware: Vec<Firmware>,
    /// The firewall's chains that drop forwarded packets unless a rule accepts them.
    pub forward_drops: Vec<String>,
    /// What the node's firewalls drop, going by their rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firewall_blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Away {
    /// By `heal --without`.
    #[serde(rename = "set-aside")]
    Drained,
    /// It is dead, and the others are routed round it.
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
    /// Whose beacons arrived here. It has failed if this port could not listen, or could not send its own.
    pub heard: Fact<Vec<Heard>>,
    /// Where beacons are passed on: the port that counters show to be at the cable's other end.
    pub counted_peer: Option<PortRef>,
    /// From a second reading of the port, after the probes.
    pub activity: Fact<PortActivity>,
    /// The ports of absent nodes that it asked for by ARP, and whether each answered. This is not stored.
    pub asked: Vec<(PortRef, bool)>,
    /// The other ports that answer ARP for its address, each with the port that asked. This is not stored.
    pub impostors: Vec<(Mac, PortRef)>,
}

/// What changed at a port during the run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortActivity {
    /// How often the carrier came or went.
    pub flaps: u32,
    /// How far each error counter rose.
    pub risen: BTreeMap<String, u64>,
    /// The packets that arrived at each priority, if the driver counts them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrived_by_priority: Option<[u64; 8]>,
}

impl NodeRecord {
    /// What hopring holds on the node's fabric ports.
    pub fn held(&self) -> Option<&Held> {
        self.facts
            .held_on(self.ports.iter().map(|port| &port.facts.link.name))
    }

    /// What its firewalls drop of what it should forward, going by the rules that could be read.
    pub fn forwarding_blocks(&self) -> Vec<Block> {
        let Some(config) = self.config.seen() else {
            return Vec::new();
        };
        let mut blocks = config.firewall_blocks.clone();
        blocks.retain(|block| {
            block.is_of_forwarding() && !matches!(block.firewall, Firewall::Unread(_))
        });
        blocks
    }

    pub fn port_facts(&self) -> Vec<(PortRef, &PortFacts)> {
        self.ports
            .iter()
            .map(|port| (port.at, &port.facts))
            .collect()
    }
}

impl PortRecord {
    pub fn new(at: PortRef, facts: PortFacts) -> Self {
        Self {
            at,
            facts,
            heard: Fact::NotAsked,
            counted_peer: None,
            activity: Fact::NotAsked,
            asked: Vec::new(),
            impostors: Vec::new(),
        }
    }
}

impl PortActivity {
    pub fn between(before: &PortFacts, after: &PortFacts) -> Self {
        let mut arrived_by_priority = None;
        if let Some(first) = before.received_by_priority
            && let Some(last) = after.received_by_priority
        {
            arrived_by_priority = Some(std::array::from_fn(|priority| {
                last[priority].saturating_sub(first[priority])
            }));
        }
        let changes = after.link.carrier_changes;
        Self {
            flaps: changes.saturating_sub(before.link.carrier_changes),
            risen: after.risen_since(before),
            arrived_by_priority,
        }
    }
}
