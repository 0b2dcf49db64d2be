//! The settings of a node's cards: firmware, devlink, flow control and RoCE marking.

use std::collections::BTreeMap;

use crate::fabric::{NodeId, PortRef, RoceMode, RoceVersion, Topology, Transit, Trust};
use crate::plan::card::{CHAINING, CardSetting, ENABLE_ROCE, Ets, Knob};
use crate::plan::port_id::Binding;
use crate::plan::roce::Profile;
use crate::plan::setting::{Item, Setting};

const ETHERNET: u32 = 2;
/// The one profile reported to pass large messages through a ConnectX-7 without loss.
const HAIRPIN: [(&str, &str); 2] = [("hairpin_num_queues", "4"), ("hairpin_queue_size", "8192")];
const ROCE_SHARE: u8 = 50;

/// A setting, and whether the file asked for it. If so, a card that lacks it is an error.
pub type Asked<T> = (T, bool);

pub fn of_node(topology: &Topology, binding: &Binding, node: NodeId) -> Vec<Asked<Setting>> {
    let mut settings = Vec::new();
    for at in topology.fabric.ports_of(node) {
        // A cable without RoCE is an ordinary LAN, whose ports need not be such cards at all.
        if topology.fabric.segment(at).tcp_only {
            continue;
        }
        let mut cards = devlink(topology, at);
        cards.extend(link(topology, at));
        cards.extend(roce(topology));
        for (card, asked) in cards {
            settings.push((Setting::new(&binding[&at].name, Item::Card(card)), asked));
        }
    }
    settings.extend(firmware(topology, binding, node));
    settings
}

/// The PCI address by which each of the node's chained cards is configured: its lower function's.
pub fn chained(topology: &Topology, binding: &Binding, node: NodeId) -> Vec<String> {
    let mut cards = Vec::new();
    if topology.transit != Some(Transit::Firmware) {
        return cards;
    }
    for rail in topology.rails() {
        let functions = topology
            .ports_of(node)
            .filter(|(_, port)| port.rail == rail)
            .filter_map(|(at, _)| binding.get(&at)?.pci.clone());
        cards.extend(functions.min());
    }
    cards
}

/// None of these counts as asked for. A card that does not list chaining is refused beforehand, and one that
/// cannot be asked may be chained already.
fn firmware(topology: &Topology, binding: &Binding, node: NodeId) -> Vec<Asked<Setting>> {
    let mut settings = Vec::new();
    if !topology
        .ports_of(node)
        .any(|(at, _)| topology.passes_on(at))
    {
        // The card's other port is not hopring's.
        return settings;
    }
    for card in chained(topology, binding, node) {
        for (name, value) in [
            ("LINK_TYPE_P1", ETHERNET),
            ("LINK_TYPE_P2", ETHERNET),
            (CHAINING, 1),
        ] {
            let setting = CardSetting::Firmware {
                name: name.into(),
                value,
            };
            settings.push((Setting::new(&card, Item::Card(setting)), false));
        }
    }
    settings
}

fn devlink(topology: &Topology, port: PortRef) -> Vec<Asked<CardSetting>> {
    let mut defaults = Vec::new();
    if topology.roce.mode != RoceMode::Off && !topology.roce.soft {
        defaults.push((ENABLE_ROCE, "true"));
    }
    if passes_on_by_tc(topology, port) {
        defaults.extend(HAIRPIN);
    }
    let mut cards = Vec::new();
    for (name, value) in defaults {
        if !topology.devlink.contains_key(name) {
            cards.push((parameter(name, value), false));
        }
    }
    for (name, value) in &topology.devlink {
        cards.push((parameter(name, value), true));
    }
    cards
}

fn parameter(name: &str, value: &str) -> CardSetting {
    CardSetting::Devlink {
        name: name.into(),
        value: value.into(),
    }
}

fn passes_on_by_tc(topology: &Topology, port: PortRef) -> bool {
    matches!(topology.transit, Some(Transit::Tc | Transit::Relay)) && topology.passes_on(port)
}

fn link(topology: &Topology, port: PortRef) -> Vec<Asked<CardSetting>> {
    let mut cards = Vec::new();
    if passes_on_by_tc(topology, port) {
        cards.push((CardSetting::Offload(true), false));
    }
    if let Some(fec) = topology.fec {
        cards.push((CardSetting::Fec(vec![fec]), true));
    }
    cards
}

fn roce(topology: &Topology) -> Vec<Asked<CardSetting>> {
    if topology.roce.mode == RoceMode::Off {
        return Vec::new();
    }
    let profile = Profile::of(topology);
    let mut cards = flow_control(topology, &profile);
    cards.extend(priorities(topology, &profile));
    for (knob, value, asked) in knobs(topology, &profile) {
        cards.push((CardSetting::Knob(knob, value.into()), asked));
    }
    cards
}

fn flow_control(topology: &Topology, profile: &Profile) -> Vec<Asked<CardSetting>> {
    let file = &topology.roce;
    let mut cards = Vec::new();
    if let Some(host) = file.host_dcbx {
        cards.push((CardSetting::HostDcbx(host), true));
    } else if profile.pfc {
        cards.push((CardSetting::HostDcbx(true), false));
    }
    // Flow control that a key or a named mode turns on was asked for: lossless must never mean lossy.
    let pfc = CardSetting::Pfc(u8::from(profile.pfc) << profile.priority);
    cards.push((pfc, profile.pfc));
    let pause = CardSetting::Pause {
        rx: profile.pause,
        tx: profile.pause,
    };
    let is_pause_asked = profile.pause && (file.pause.is_some() || !file.default_mode);
    cards.push((pause, is_pause_asked));
    cards
}

/// How the port gives a frame its priority, and shares the link among the priorities.
fn priorities(topology: &Topology, profile: &Profile) -> Vec<Asked<CardSetting>> {
    let file = &topology.roce;
    let mut cards = Vec::new();
    if profile.trust == Trust::Dscp {
        let map_matters = file.trust.is_some() || file.priority.is_some() || profile.pfc;
        cards.push((CardSetting::Trust(dscp_map(profile)), map_matters));
    } else {
        cards.push((CardSetting::Trust(Vec::new()), false));
    }
    if file.share.is_some() || (profile.pfc && profile.priority != 0) {
        let share = file.share.unwrap_or(ROCE_SHARE);
        cards.push((CardSetting::Ets(ets(profile, share)), file.share.is_some()));
    }
    cards
}

/// Each knob with its value, and whether the file asked for it.
fn knobs(topology: &Topology, profile: &Profile) -> Vec<(Knob, u8, bool)> {
    let file = &topology.roce;
    let version = if profile.version == RoceVersion::V1 {
        1
    } else {
        2
    };
    let mut knobs = vec![(Knob::CmVersion, version, file.version.is_some())];
    if profile.version == RoceVersion::V2 {
        // Unmarked, rdma_cm's connections would run at priority 0, where there is no PFC.
        let needs_marking =
            profile.trust == Trust::Dscp && (profile.pfc || file.priority.is_some());
        let is_tos_asked = file.dscp.is_some() || needs_marking;
        knobs.push((Knob::CmTos, profile.traffic_class(), is_tos_asked));
        let ecn = u8::from(profile.ecn);
        knobs.push((Knob::EcnNotify(profile.priority), ecn, file.ecn.is_some()));
        knobs.push((Knob::EcnReact(profile.priority), ecn, file.ecn.is_some()));
    }
    if profile.ecn || file.cnp_dscp.is_some() {
        knobs.push((Knob::CnpDscp, profile.cnp_dscp.0, file.cnp_dscp.is_some()));
    }
    if file.cnp_priority.is_some() {
        knobs.push((Knob::CnpPriority, profile.cnp_priority, true));
        // mlx5 clears the mode whenever the priority is written, so it is restored afterwards.
        knobs.push((Knob::CnpPriorityMode, 0, false));
    }
    knobs
}

/// Only the entries that RoCE uses. mlx5 sends a deleted entry's DSCP to priority 0 and not back to its default,
/// so each one that hopring adds leaves a trace in the card after `down`.
fn dscp_map(profile: &Profile) -> Vec<(u8, u8)> {
    let entries = [
        (profile.cnp_dscp.0, profile.cnp_priority),
        (profile.dscp.0, profile.priority),
    ];
    BTreeMap::from(entries).into_iter().collect()
}

/// Class 1 for RoCE, class 0 for the rest, and a strict class above both for CNPs.
fn ets(profile: &Profile, share: u8) -> Ets {
    let mut ets = Ets {
        classes: [0; 8],
        algorithms: [Ets::STRICT; 8],
        shares: [0; 8],
    };
    ets.classes[usize::from(profile.cnp_priority)] = 2;
    ets.classes[usize::from(profile.priority)] = 1;
    ets.algorithms[..2].fill(Ets::SHARED);
    ets.shares[..2].copy_from_slice(&[100 - share, share]);
    ets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;
    use crate::plan::testing::binding;

    fn listed(head: &str, node: usize) -> String {
        let topology = topology(3, head);
        let line = |(setting, asked): Asked<Setting>| {
            format!("{setting}{}\n", if asked { " (asked for)" } else { "" })
        };
        of_node(&topology, &binding(&topology), NodeId(node))
            .into_iter()
            .map(line)
            .collect()
    }

    #[test]
    fn lossless_on_a_switch_asks_for_pfc_and_its_dscp_map() {
        insta::assert_snapshot!(listed(
            "layout: switch\nroce: {mode: lossless, priority: 4}",
            0
        ));
    }

    #[test]
    fn a_card_may_lack_the_default_pause_but_not_one_that_the_file_names() {
        let pause = |roce| {
            listed(&format!("transit: routed\n{roce}"), 0)
                .lines()
                .find(|l| l.contains("pause"))
                .unwrap()
                .to_owned()
        };
        assert_eq!(pause(""), "west0 pause on");
        assert_eq!(
            ["roce: pause", "roce: {pause: true}"].map(pause),
            ["west0 pause on (asked for)"; 2]
        );
    }

    #[test]
    fn only_a_node_with_two_cables_is_chained() {
        let head = "layout: chain\ntransit: firmware\nroce: off";
        assert!(listed(head, 1).contains("0000:01:00.0 firmware HOST_CHAINING_MODE 1\n"));
        assert_eq!(listed(head, 0), "");
    }

    #[test]
    fn the_devlink_map_overrides_a_default() {
        let listed = listed("transit: tc\ndevlink: {hairpin_queue_size: 2048}", 0);
        assert!(
            listed.contains("west0 devlink hairpin_queue_size 2048 (asked for)")
                && !listed.contains("8192")
        );
    }
}
