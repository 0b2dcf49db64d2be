//! What a run record says of one node.

use serde::{Deserialize, Serialize};

use super::names::{Checked, Place, find_port};
use super::state::StoredDetour;
use crate::fabric::{Mac, NodeId, Rail, Topology};
use crate::facts::fact::Fact;
use crate::facts::machine::Machine;
use crate::facts::{self, NodeFacts, PortFacts};
use crate::plan::probe::spec;
use crate::record::run::{Away, MissingPort, NodeConfig, NodeRecord, PortActivity, PortRecord};

/// Every release has written each field that has no default, so a list of `{}` is refused at its first entry.
#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    unreachable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    away: Option<Away>,
    facts: Facts,
    ports: Vec<Port>,
    /// The configuration is read together with the ports, so without ports it says nothing.
    #[serde(flatten)]
    config: NodeConfig,
    #[serde(default)]
    missing: Vec<Missing>,
    #[serde(default)]
    machine: Machine,
}

#[derive(Default, Serialize, Deserialize)]
struct Facts {
    /// All but the fabrics, and how the node's own files stand.
    #[serde(flatten)]
    others: NodeFacts,
    #[serde(default)]
    fabrics: Vec<Held>,
}

/// The part of [`facts::Held`] that a run keeps.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Held {
    ports: Vec<String>,
    persist: bool,
    /// Unlike the state file, a run has this even where it is null.
    avoid_at: Option<Mac>,
    #[serde(flatten)]
    detour: StoredDetour,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_device: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Port {
    side: String,
    rail: Rail,
    #[serde(flatten)]
    facts: PortFacts,
    heard: Option<Vec<Heard>>,
    /// Why `heard` is null, if beacons were tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    beacon_failure: Option<String>,
    counted_peer: Option<Place>,
    /// There was no second reading, so `activity` says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    read_once: bool,
    #[serde(flatten)]
    activity: PortActivity,
}

#[derive(Serialize, Deserialize)]
struct Heard {
    from: Place,
    beacons: u16,
}

#[derive(Serialize, Deserialize)]
struct Missing {
    side: String,
    rail: Rail,
    cause: String,
}

impl Node {
    pub fn of(topology: &Topology, record: &NodeRecord) -> Self {
        let mut missing = Vec::new();
        for port in &record.missing {
            let Place { side, rail, .. } = Place::of(topology, port.at);
            missing.push(Missing {
                side,
                rail,
                cause: port.cause.clone(),
            });
        }
        Self {
            name: record.name.clone(),
            unreachable: record.unreachable.clone(),
            away: record.away,
            facts: Facts::of(&record.facts),
            ports: record
                .ports
                .iter()
                .map(|port| Port::of(topology, port))
                .collect(),
            config: record.config.seen().cloned().unwrap_or_default(),
            missing,
            machine: record.machine.clone(),
        }
    }

    pub fn into_model(self, topology: &Topology, node: NodeId) -> Checked<NodeRecord> {
        let mut ports = Vec::new();
        for port in self.ports {
            ports.push(port.into_model(topology, node, self.unreachable.as_deref())?);
        }
        let mut missing = Vec::new();
        for port in self.missing {
            missing.push(MissingPort {
                at: find_port(topology, node, &port.side, port.rail)?,
                cause: port.cause,
            });
        }
        let config = if !ports.is_empty() {
            Fact::Seen(self.config)
        } else if let Some(why) = &self.unreachable {
            Fact::Failed(why.clone())
        } else {
            Fact::NotAsked
        };
        Ok(NodeRecord {
            name: self.name,
            unreachable: self.unreachable,
            away: self.away,
            facts: self.facts.into_model(),
            config,
            ports,
            missing,
            machine: self.machine,
            ..NodeRecord::default()
        })
    }
}

impl Port {
    fn of(topology: &Topology, record: &PortRecord) -> Self {
        let Place { side, rail, .. } = Place::of(topology, record.at);
        Self {
            side,
            rail,
            facts: record.facts.clone(),
            heard: record
                .heard
                .seen()
                .map(|senders| name_senders(topology, senders)),
            beacon_failure: record.heard.failure().map(String::from),
            counted_peer: record.counted_peer.map(|peer| Place::of(topology, peer)),
            read_once: record.activity.seen().is_none(),
            activity: record.activity.seen().cloned().unwrap_or_default(),
        }
    }

    /// `lost` is why the port's node went out of reach during the run, if it did.
    fn into_model(
        self,
        topology: &Topology,
        node: NodeId,
        lost: Option<&str>,
    ) -> Checked<PortRecord> {
        let at = find_port(topology, node, &self.side, self.rail)?;
        let mut record = PortRecord::new(at, self.facts);
        record.heard = match (self.heard, self.beacon_failure) {
            (Some(senders), _) => Fact::Seen(find_senders(topology, &senders)?),
            (None, Some(why)) => Fact::Failed(why),
            (None, None) => Fact::NotAsked,
        };
        if let Some(peer) = self.counted_peer {
            record.counted_peer = Some(peer.find(topology)?);
        }
        record.activity = if !self.read_once {
            Fact::Seen(self.activity)
        } else if let Some(why) = lost {
            Fact::Failed(why.into())
        } else {
            Fact::NotAsked
        };
        Ok(record)
    }
}

fn name_senders(topology: &Topology, senders: &[spec::Heard]) -> Vec<Heard> {
    let mut named = Vec::new();
    for sender in senders {
        named.push(Heard {
            from: Place::of(topology, sender.from),
            beacons: sender.beacons,
        });
    }
    named
}

fn find_senders(topology: &Topology, senders: &[Heard]) -> Checked<Vec<spec::Heard>> {
    let mut found = Vec::new();
    for sender in senders {
        found.push(spec::Heard {
            from: sender.from.find(topology)?,
            beacons: sender.beacons,
        });
    }
    Ok(found)
}

impl Facts {
    fn of(facts: &NodeFacts) -> Self {
        Self {
            others: NodeFacts {
                fabrics: Vec::new(),
                record: Default::default(),
                ..facts.clone()
            },
            fabrics: facts.fabrics.iter().map(Held::of).collect(),
        }
    }

    fn into_model(self) -> NodeFacts {
        NodeFacts {
            fabrics: self.fabrics.into_iter().map(Held::into_model).collect(),
            ..self.others
        }
    }
}

impl Held {
    fn of(held: &facts::Held) -> Self {
        let mut detour = StoredDetour::from(held.detour.clone());
        Self {
            ports: held.ports.clone(),
            persist: held.persist,
            avoid_at: detour.avoid_at.take(),
            detour,
            node_device: held.node_device.clone(),
        }
    }

    fn into_model(mut self) -> facts::Held {
        self.detour.avoid_at = self.avoid_at;
        facts::Held {
            ports: self.ports,
            persist: self.persist,
            detour: self.detour.into(),
            node_device: self.node_device,
            ..Default::default()
        }
    }
}
