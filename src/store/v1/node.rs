//! What a run record says of one node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::StoredDetour;
use super::topology::{Checked, Place};
use crate::fabric::{Mac, Rail, Topology};
use crate::facts::fact::Fact;
use crate::facts::machine::Machine;
use crate::facts::{self, Firmware, ForeignRoute, Link, NodeFacts, PortFacts, Repair};
use crate::plan::change::Change;
use crate::plan::flows::Block;
use crate::plan::probe::spec;
use crate::plan::setting::Setting;
use crate::record::run::{Away, MissingPort, NodeConfig, NodeRecord, PortActivity, PortRecord};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: String,
    unreachable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    away: Option<Away>,
    facts: Facts,
    ports: Vec<Port>,
    drift: Vec<Change>,
    conflicts: Vec<String>,
    pending: Vec<Setting>,
    not_applied: Vec<Setting>,
    uncommitted: bool,
    persistent: bool,
    missing: Vec<Missing>,
    firmware: Vec<Firmware>,
    forward_drops: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    firewall_blocks: Vec<Block>,
    machine: Machine,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Facts {
    hostname: String,
    kernel: String,
    boot_id: String,
    hypervisor: Option<String>,
    memlock_kib: Option<u64>,
    links: Vec<Link>,
    routes: Vec<ForeignRoute>,
    fabrics: Vec<Held>,
    left: Vec<String>,
    systemd: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    locked_down: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    card_hotplug: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    repairs: Vec<Repair>,
}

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
    /// There was no second reading, so `flaps` and `risen` say nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    read_once: bool,
    #[serde(default)]
    flaps: u32,
    #[serde(default)]
    risen: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arrived_by_priority: Option<[u64; 8]>,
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
    pub fn of(topology: &Topology, record: NodeRecord) -> Self {
        let place = |at| Place::of(topology, at);
        let port = |PortRecord {
                        at,
                        facts,
                        heard,
                        counted_peer,
                        activity,
                        ..
                    }| {
            let Place { side, rail, .. } = place(at);
            let read_once = activity.seen().is_none();
            let PortActivity {
                flaps,
                risen,
                arrived_by_priority,
            } = activity.seen().cloned().unwrap_or_default();
            let beacon_failure = heard.failure().map(String::from);
            let heard = heard.seen().map(|all| {
                all.iter()
                    .map(|one| Heard {
                        from: place(one.from),
                        beacons: one.beacons,
                    })
                    .collect()
            });
            Port {
                side,
                rail,
                facts,
                heard,
                beacon_failure,
                read_once,
                counted_peer: counted_peer.map(place),
                flaps,
                risen,
                arrived_by_priority,
            }
        };
        let missing = |MissingPort { at, cause }| Missing {
            side: place(at).side,
            rail: place(at).rail,
            cause,
        };
        let config = record.config.seen().cloned().unwrap_or_default();
        Self {
            name: record.name,
            unreachable: record.unreachable,
            away: record.away,
            facts: record.facts.into(),
            ports: record.ports.into_iter().map(port).collect(),
            drift: config.drift,
            conflicts: config.conflicts,
            pending: config.pending,
            not_applied: config.not_applied,
            uncommitted: config.uncommitted,
            persistent: config.persistent,
            missing: record.missing.into_iter().map(missing).collect(),
            firmware: config.firmware,
            forward_drops: config.forward_drops,
            firewall_blocks: config.firewall_blocks,
            machine: record.machine,
        }
    }

    pub fn into_model(self, topology: &Topology, node: usize) -> Checked<NodeRecord> {
        let own = |side, rail| Place { node, side, rail }.find(topology);
        let sender = |Heard { from, beacons }| {
            Ok(spec::Heard {
                from: from.find(topology)?,
                beacons,
            })
        };
        let port = |Port {
                        side,
                        rail,
                        facts,
                        heard,
                        beacon_failure,
                        read_once,
                        counted_peer,
                        flaps,
                        risen,
                        arrived_by_priority,
                    }| {
            let heard = heard
                .map(|all| all.into_iter().map(sender).collect::<Checked<_>>())
                .transpose()?;
            let counted_peer = counted_peer.map(|peer| peer.find(topology)).transpose()?;
            let heard = match (heard, beacon_failure) {
                (Some(heard), _) => Fact::Seen(heard),
                (None, Some(why)) => Fact::Failed(why),
                (None, None) => Fact::NotAsked,
            };
            let activity = match &self.unreachable {
                Some(why) => Fact::Failed(why.clone()),
                None if read_once => Fact::NotAsked,
                None => Fact::Seen(PortActivity {
                    flaps,
                    risen,
                    arrived_by_priority,
                }),
            };
            Ok(PortRecord {
                heard,
                counted_peer,
                activity,
                ..PortRecord::new(own(side, rail)?, facts)
            })
        };
        let missing = |Missing { side, rail, cause }| {
            Ok(MissingPort {
                at: own(side, rail)?,
                cause,
            })
        };
        let ports: Vec<PortRecord> = self.ports.into_iter().map(port).collect::<Checked<_>>()?;
        // The ports are read together with the configuration.
        let config = match &self.unreachable {
            _ if !ports.is_empty() => Fact::Seen(NodeConfig {
                drift: self.drift,
                conflicts: self.conflicts,
                pending: self.pending,
                not_applied: self.not_applied,
                uncommitted: self.uncommitted,
                unrecorded: false,
                persistent: self.persistent,
                firmware: self.firmware,
                forward_drops: self.forward_drops,
                firewall_blocks: self.firewall_blocks,
            }),
            Some(why) => Fact::Failed(why.clone()),
            None => Fact::NotAsked,
        };
        Ok(NodeRecord {
            name: self.name,
            unreachable: self.unreachable,
            away: self.away,
            facts: self.facts.into(),
            config,
            ports,
            missing: self
                .missing
                .into_iter()
                .map(missing)
                .collect::<Checked<_>>()?,
            machine: self.machine,
            ..NodeRecord::default()
        })
    }
}

impl From<NodeFacts> for Facts {
    fn from(facts: NodeFacts) -> Self {
        let NodeFacts {
            hostname,
            kernel,
            boot_id,
            hypervisor,
            memlock_kib,
            links,
            routes,
            fabrics,
            left,
            systemd,
            locked_down,
            card_hotplug,
            repairs,
            record: _,
        } = facts;
        let held = |facts::Held {
                        ports,
                        persist,
                        detour,
                        node_device,
                        ..
                    }| {
            let mut detour = StoredDetour::from(detour);
            Held {
                ports,
                persist,
                avoid_at: detour.avoid_at.take(),
                detour,
                node_device,
            }
        };
        let fabrics = fabrics.into_iter().map(held).collect();
        Self {
            hostname,
            kernel,
            boot_id,
            hypervisor,
            memlock_kib,
            links,
            routes,
            fabrics,
            left,
            systemd,
            locked_down,
            card_hotplug,
            repairs,
        }
    }
}

impl From<Facts> for NodeFacts {
    fn from(facts: Facts) -> Self {
        let Facts {
            hostname,
            kernel,
            boot_id,
            hypervisor,
            memlock_kib,
            links,
            routes,
            fabrics,
            left,
            systemd,
            locked_down,
            card_hotplug,
            repairs,
        } = facts;
        let held = |Held {
                        ports,
                        persist,
                        avoid_at,
                        mut detour,
                        node_device,
                    }| {
            detour.avoid_at = avoid_at;
            facts::Held {
                ports,
                persist,
                detour: detour.into(),
                node_device,
                ..Default::default()
            }
        };
        let fabrics = fabrics.into_iter().map(held).collect();
        Self {
            hostname,
            kernel,
            boot_id,
            hypervisor,
            memlock_kib,
            links,
            routes,
            fabrics,
            left,
            systemd,
            locked_down,
            card_hotplug,
            repairs,
            record: Default::default(),
        }
    }
}
