//! The settings of a node's cards: firmware, devlink, flow control and RoCE marking.

use std::collections::BTreeMap;

use crate::fabric::{PortRef, RoceMode, RoceVersion, Topology, Transit, Trust};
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

pub fn of_node(topology: &Topology, binding: &Binding, node: usize) -> Vec<Asked<Setting>> {
    let mut settings = Vec::new();
    // A cable without RoCE is an ordinary LAN, whose ports need not be such cards at all.
    for at in topology
        .fabric
        .ports_of(node)
        .filter(|port| !topology.fabric.segment(*port).tcp_only)
    {
        let cards = devlink(topology, at)
            .into_iter()
            .chain(link(topology, at))
            .chain(roce(topology));
        settings.extend(
            cards.map(|(card, asked)| (Setting::new(&binding[&at].name, Item::Card(card)), asked)),
        );
    }
    settings.extend(firmware(topology, binding, node));
    settings
}

/// The PCI address by which each of the node's chained cards is configured: its lower function's.
pub fn chained(topology: &Topology, binding: &Binding, node: usize) -> Vec<String> {
    let address = |at: PortRef| binding.get(&at)?.pci.clone();
    let of_rail = |rail| {
        topology
            .ports_of(node)
            .filter(|(_, port)| port.rail == rail)
            .filter_map(|(p, _)| address(p))
            .min()
    };
    topology
        .rails()
        .filter(|_| topology.transit == Some(Transit::Firmware))
        .filter_map(of_rail)
        .collect()
}

fn firmware(topology: &Topology, binding: &Binding, node: usize) -> Vec<Asked<Setting>> {
    let mut values = vec![
        ("LINK_TYPE_P1", ETHERNET, false),
        ("LINK_TYPE_P2", ETHERNET, false),
    ];
    if topology
        .ports_of(node)
        .any(|(port, _)| topology.passes_on(port))
    {
        // A card that does not list it is refused beforehand. One that cannot be asked may be chained already.
        values.push((CHAINING, 1, false));
    } else {
        // The card's other port is not hopring's.
        values.clear();
    }
    let on = |card: &String, &(name, value, asked): &(&str, u32, bool)| {
        (
            Setting::new(
                card,
                Item::Card(CardSetting::Firmware {
                    name: name.into(),
                    value,
                }),
            ),
            asked,
        )
    };
    chained(topology, binding, node)
        .iter()
        .flat_map(|card| values.iter().map(move |value| on(card, value)))
        .collect()
}

fn devlink(topology: &Topology, port: PortRef) -> Vec<Asked<CardSetting>> {
    let mut defaults = Vec::new();
    if topology.roce.mode != RoceMode::Off && !topology.roce.soft {
        defaults.push((ENABLE_ROCE, "true"));
    }
    if topology.transit == Some(Transit::Tc) && topology.passes_on(port) {
        defaults.extend(HAIRPIN);
    }
    let defaults = defaults
        .into_iter()
        .filter(|(name, _)| !topology.devlink.contains_key(*name));
    let asked = topology
        .devlink
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str(), true));
    let all = defaults
        .map(|(name, value)| (name, value, false))
        .chain(asked);
    all.map(|(name, value, asked)| {
        (
            CardSetting::Devlink {
                name: name.into(),
                value: value.into(),
            },
            asked,
        )
    })
    .collect()
}

fn link(topology: &Topology, port: PortRef) -> impl Iterator<Item = Asked<CardSetting>> {
    let offload = topology.transit == Some(Transit::Tc) && topology.passes_on(port);
    let fec = topology.fec.map(|fec| (CardSetting::Fec(vec![fec]), true));
    offload
        .then_some((CardSetting::Offload(true), false))
        .into_iter()
        .chain(fec)
}

fn roce(topology: &Topology) -> Vec<Asked<CardSetting>> {
    let (file, profile) = (&topology.roce, Profile::of(topology));
    let mut cards = Vec::new();
    if file.mode == RoceMode::Off {
        return cards;
    }
    if let Some(host) = file.host_dcbx.or(profile.pfc.then_some(true)) {
        cards.push((CardSetting::HostDcbx(host), file.host_dcbx.is_some()));
    }
    // Flow control that a key or a named mode turns on was asked for: lossless must never mean lossy.
    cards.push((
        CardSetting::Pfc(u8::from(profile.pfc) << profile.priority),
        profile.pfc,
    ));
    let is_pause_asked = profile.pause && (file.pause.is_some() || !file.default_mode);
    cards.push((
        CardSetting::Pause {
            rx: profile.pause,
            tx: profile.pause,
        },
        is_pause_asked,
    ));
    let by_dscp = profile.trust == Trust::Dscp;
    let map_matters = file.trust.is_some() || file.priority.is_some() || profile.pfc;
    cards.push((
        CardSetting::Trust(if by_dscp {
            dscp_map(&profile)
        } else {
            Vec::new()
        }),
        by_dscp && map_matters,
    ));
    if file.share.is_some() || (profile.pfc && profile.priority != 0) {
        cards.push((
            CardSetting::Ets(ets(&profile, file.share.unwrap_or(ROCE_SHARE))),
            file.share.is_some(),
        ));
    }
    let mut knob =
        |knob, value: u8, asked| cards.push((CardSetting::Knob(knob, value.into()), asked));
    knob(
        Knob::CmVersion,
        if profile.version == RoceVersion::V1 {
            1
        } else {
            2
        },
        file.version.is_some(),
    );
    if profile.version == RoceVersion::V2 {
        // Unmarked, rdma_cm's connections would run at priority 0, where there is no PFC.
        let needs_marking = by_dscp && (profile.pfc || file.priority.is_some());
        knob(
            Knob::CmTos,
            profile.traffic_class(),
            file.dscp.is_some() || needs_marking,
        );
        knob(
            Knob::EcnNotify(profile.priority),
            profile.ecn.into(),
            file.ecn.is_some(),
        );
        knob(
            Knob::EcnReact(profile.priority),
            profile.ecn.into(),
            file.ecn.is_some(),
        );
    }
    if profile.ecn || file.cnp_dscp.is_some() {
        knob(Knob::CnpDscp, profile.cnp_dscp.0, file.cnp_dscp.is_some());
    }
    if file.cnp_priority.is_some() {
        knob(Knob::CnpPriority, profile.cnp_priority, true);
        // mlx5 clears the mode whenever the priority is written, so it is restored afterwards.
        knob(Knob::CnpPriorityMode, 0, false);
    }
    cards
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
        of_node(&topology, &binding(&topology), node)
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
