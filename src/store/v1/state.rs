//! A node's state and journal.

use serde::{Deserialize, Serialize};

use crate::fabric::{CableId, Mac};
use crate::plan::change::Goal;
use crate::plan::detour::{Avoided, Detour};
use crate::plan::port_id::PortId;
use crate::plan::roster::Peer;
use crate::plan::setting::Setting;
use crate::plan::state as model;
use crate::plan::state::{AppliedFabric, Entry, NodeState, PreparedTransaction, Taken};

#[derive(Serialize, Deserialize)]
pub struct State {
    fabrics: Vec<Fabric>,
    #[serde(default)]
    left: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct Fabric {
    ports: Vec<PortId>,
    entries: Vec<Entry>,
    declined: Vec<Setting>,
    persist: bool,
    #[serde(flatten)]
    detour: StoredDetour,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    roster: Vec<Peer>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    originals_lost: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_firewall: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    taken: Vec<Taken>,
}

#[derive(Serialize, Deserialize)]
pub struct Journal {
    previous: State,
    undo: Vec<Goal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ports: Vec<PortId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    taken: Vec<Taken>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prepared: Option<PreparedTransaction>,
}

/// The first release knew of one cable, in `avoid`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredDetour {
    avoid: Option<CableId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avoid_at: Option<Mac>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    avoid_also: Vec<Avoided>,
    /// The rest of the detour, without its cables.
    #[serde(skip_serializing_if = "Detour::is_blank")]
    detour: Detour,
}

impl From<Detour> for StoredDetour {
    fn from(mut detour: Detour) -> Self {
        let mut cables = std::mem::take(&mut detour.cables).into_iter();
        let first = cables.next();
        let avoid = first.map(|first| first.cable);
        Self {
            avoid,
            avoid_at: first.and_then(|first| first.at),
            avoid_also: cables.collect(),
            detour,
        }
    }
}

impl From<StoredDetour> for Detour {
    fn from(stored: StoredDetour) -> Self {
        let mut cables = stored.avoid_also;
        if let Some(cable) = stored.avoid {
            cables.insert(
                0,
                Avoided {
                    cable,
                    at: stored.avoid_at,
                },
            );
        }
        Self {
            cables,
            ..stored.detour
        }
    }
}

impl From<AppliedFabric> for Fabric {
    fn from(fabric: AppliedFabric) -> Self {
        Self {
            ports: fabric.ports,
            entries: fabric.entries,
            declined: fabric.declined,
            persist: fabric.persist,
            detour: fabric.detour.into(),
            roster: fabric.roster,
            originals_lost: fabric.originals_lost,
            open_firewall: fabric.open_firewall,
            taken: fabric.taken,
        }
    }
}

impl From<Fabric> for AppliedFabric {
    fn from(fabric: Fabric) -> Self {
        Self {
            ports: fabric.ports,
            entries: fabric.entries,
            declined: fabric.declined,
            persist: fabric.persist,
            detour: fabric.detour.into(),
            roster: fabric.roster,
            originals_lost: fabric.originals_lost,
            open_firewall: fabric.open_firewall,
            taken: fabric.taken,
        }
    }
}

impl From<model::Journal> for Journal {
    fn from(journal: model::Journal) -> Self {
        Self {
            previous: journal.previous.into(),
            undo: journal.undo,
            ports: journal.ports,
            taken: journal.taken,
            prepared: journal.prepared,
        }
    }
}

impl From<Journal> for model::Journal {
    fn from(journal: Journal) -> Self {
        Self {
            previous: journal.previous.into(),
            undo: journal.undo,
            ports: journal.ports,
            taken: journal.taken,
            prepared: journal.prepared,
        }
    }
}

impl From<NodeState> for State {
    fn from(state: NodeState) -> Self {
        Self {
            fabrics: state.fabrics.into_iter().map(Into::into).collect(),
            left: state.left,
            changes: state.changes,
        }
    }
}

impl From<State> for NodeState {
    fn from(state: State) -> Self {
        Self {
            fabrics: state.fabrics.into_iter().map(Into::into).collect(),
            left: state.left,
            changes: state.changes,
        }
    }
}

/// Pins what versions 1 and 2 can hold. If a test here fails or no longer compiles, the files have grown: raise the
/// versions in `store::document`, so that an earlier hopring says why it refuses them, and keep reading version 1.
#[cfg(test)]
mod tests {
    use serde::de::value::Error;
    use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};

    use super::*;
    use crate::fabric::Fec;
    use crate::plan::card::{CardSetting, Ets, Knob};
    use crate::plan::firewall::{Firewall, Traffic};
    use crate::plan::router::{Router, Session};
    use crate::plan::setting::{Action, Filter, Frames, Item, Route, Sysctl};
    use crate::store::document::{JOURNAL, STATE};

    const EVERYTHING: &str = include_str!("../../../tests/fixtures/journal-v1-everything.json");
    const ADDED_IN_2: &str = include_str!("../../../tests/fixtures/journal-v2.json");

    /// Fails every read, with the stored names of the type's fields or variants as the message.
    struct Names;

    impl<'de> Deserializer<'de> for Names {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("neither a struct nor an enumeration"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            fields: &[&str],
            _: V,
        ) -> Result<V::Value, Error> {
            Err(Error::custom(fields.join(" ")))
        }

        fn deserialize_enum<V: Visitor<'de>>(
            self,
            _: &str,
            variants: &[&str],
            _: V,
        ) -> Result<V::Value, Error> {
            Err(Error::custom(variants.join(" ")))
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map identifier ignored_any
        }
    }

    #[track_caller]
    fn assert_names<T: DeserializeOwned>(expected: &str) {
        assert_eq!(T::deserialize(Names).err().unwrap().to_string(), expected);
        for name in expected.split(' ') {
            assert!(
                [EVERYTHING, ADDED_IN_2]
                    .concat()
                    .contains(&format!("\"{name}\"")),
                "the fixture lacks {name}"
            );
        }
    }

    #[test]
    fn version_2_has_these_kinds_and_fields_and_no_others() {
        assert_eq!([STATE.version, JOURNAL.version], [2, 2]);
        assert_names::<State>("fabrics left changes");
        assert_names::<Journal>("previous undo ports taken prepared");
        assert_names::<StoredDetour>("avoid avoid_at avoid_also detour");
        assert_names::<Avoided>("cable at");
        assert_names::<PreparedTransaction>("number parties");
        assert_names::<Goal>("present absent");
        assert_names::<PortId>("name mac pci");
        assert_names::<Peer>("name host address macs");
        assert_names::<Taken>("manager file port");
        assert_names::<model::Manager>("netplan ifupdown network-manager networkd ifcfg");
        assert_names::<Entry>("setting original");
        assert_names::<Setting>("port item");
        assert_names::<Item>(
            "card mtu promiscuous up lro sysctl soft-roce node-device address neighbour route rule \
             opening router ingress filter tags",
        );
        assert_names::<CardSetting>(
            "firmware devlink offload fec host-dcbx pfc pause trust ets knob",
        );
        assert_names::<Fec>("auto off rs baser llrs");
        assert_names::<Ets>("classes algorithms shares");
        assert_names::<Knob>(
            "ecn-notify ecn-react cnp-dscp cnp-priority cnp-priority-mode cm-version cm-tos",
        );
        assert_names::<Sysctl>("forwarding rp_filter arp_ignore arp_announce promote_secondaries");
        assert_names::<Route>("table to via source unreachable");
        assert_names::<Firewall>("firewalld ufw iptables iptables-legacy nftables unread");
        assert_names::<Traffic>("input output forward");
        assert_names::<Router>("address id others sessions bypassed bfd");
        assert_names::<Session>("from to id planned tcp_only avoided");
        assert_names::<Filter>("priority handle frames action");
        assert_names::<Frames>("from to to-group all ether-type other");
        assert_names::<crate::plan::tag::Tag>("to relays");
        assert_names::<Action>("drop accept hand-to pass-on relay other");
        assert_eq!(
            Detour::deserialize(Names).unwrap_err().to_string(),
            "cables dead aside unasked generation"
        );
    }

    /// serde gives no names for these, so each is built with all its fields and must be what the fixture has.
    #[test]
    fn a_fabric_and_the_variants_with_fields_have_no_others() {
        let journal: Journal = serde_json::from_str(EVERYTHING).unwrap();
        let Fabric {
            entries,
            ports: _,
            declined: _,
            persist: _,
            detour: _,
            roster: _,
            originals_lost: _,
            open_firewall: _,
            taken: _,
        } = &journal.previous.fabrics[0];
        for item in [
            Item::Card(CardSetting::Firmware {
                name: "HOST_CHAINING_MODE".into(),
                value: 1,
            }),
            Item::Card(CardSetting::Devlink {
                name: "enable_roce".into(),
                value: "true".into(),
            }),
            Item::Card(CardSetting::Pause {
                rx: true,
                tx: false,
            }),
            Item::NodeDevice { up: true },
            Item::Address {
                address: "10.77.0.1/31".parse().unwrap(),
                prefix_route: true,
            },
            Item::Neighbour {
                address: [10, 77, 0, 2].into(),
                mac: Mac([0x52, 0x54, 0, 0x77, 2, 1]),
            },
            Item::Rule {
                from: [10, 77, 0, 1].into(),
                table: 172_818_433,
            },
        ] {
            assert!(
                entries.iter().any(|entry| entry.setting.item == item),
                "{item:?}"
            );
        }
    }
}
