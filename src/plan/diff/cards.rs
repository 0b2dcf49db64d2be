//! How the wanted settings are fitted to the cards that a node has.

use std::collections::{BTreeMap, HashSet};

use crate::plan::card::{CHAINING, CardSetting, KnobFile};
use crate::plan::change::Live;
use crate::plan::port_id::{PortId, pci_slot};
use crate::plan::setting::{FILTER_PRIORITIES, Item, Setting, Stage};
use crate::plan::state::Entry;

/// Whether a firmware setting's card has been taken out. Whatever has its PCI address now is someone else's.
pub fn is_on_a_removed_card(setting: &Setting, ports: &[PortId]) -> bool {
    if setting.stage() != Stage::Firmware {
        return false;
    }
    let card = pci_slot(&setting.port);
    !ports
        .iter()
        .any(|port| !port.name.is_empty() && port.pci.as_deref().map(pci_slot) == Some(card))
}

/// The ports whose cards may be given filters at the first priority: those that offload tc, unless someone has a
/// filter there that comes before hopring's, and must go on doing so.
pub fn offloading_ports(live: &Live) -> HashSet<&String> {
    let mut capable = HashSet::new();
    let mut taken = HashSet::new();
    for found in live.values() {
        match &found.setting.item {
            Item::Card(CardSetting::Offload(_)) => {
                capable.insert(&found.setting.port);
            }
            Item::Filter(filter) if !found.marked && filter.priority < FILTER_PRIORITIES.start => {
                taken.insert(&found.setting.port);
            }
            _ => {}
        }
    }
    &capable - &taken
}

/// The firmware settings that stay hopring's, though the file no longer has them.
///
/// Leaving `firmware` for another layout turns chaining off, even if it was on before hopring.
/// The link type stays, as the other layout needs Ethernet too. Giving the ports back keeps none.
pub fn unchained(old: &[&Entry], wanted: &[Setting]) -> Vec<Setting> {
    let mut kept = Vec::new();
    if wanted.is_empty() {
        return kept;
    }
    for Entry { setting, .. } in old {
        if setting.stage() != Stage::Firmware
            || wanted.iter().any(|new| new.slot() == setting.slot())
        {
            continue;
        }
        if setting.is_chaining() {
            let off = CardSetting::Firmware {
                name: CHAINING.into(),
                value: 0,
            };
            kept.push(Setting::new(&setting.port, Item::Card(off)));
        } else {
            kept.push(setting.clone());
        }
    }
    kept
}

/// A wanted DSCP map, together with the entries that the port has for other DSCPs. Any other setting stays as it is.
pub fn with_other_dscps(wanted: &Setting, live: &Live) -> Setting {
    if let Item::Card(CardSetting::Trust(ours)) = &wanted.item
        && !ours.is_empty()
        && let Some(found) = live.get(&wanted.slot())
        && let Item::Card(CardSetting::Trust(present)) = &found.setting.item
    {
        let mut map: BTreeMap<u8, u8> = present.iter().copied().collect();
        map.extend(ours.iter().copied());
        let merged = CardSetting::Trust(map.into_iter().collect());
        return Setting::new(&wanted.port, Item::Card(merged));
    }
    wanted.clone()
}

/// Whether the wanted settings will give the port an RDMA device that it does not have yet.
pub fn gains_rdma_device(port: &str, wanted: &[Setting], live: &Live) -> bool {
    let mut own = wanted.iter().filter(|setting| setting.port == port);
    own.any(|setting| match live.get(&setting.slot()) {
        Some(found) => setting.is_enable_roce() && (found.pending || found.setting != *setting),
        None => setting.item == Item::SoftRoce,
    })
}

/// The conflict for a setting that the port lacks.
pub fn lacking(setting: &Setting) -> String {
    format!(
        "{} cannot be read or set. {}",
        setting.slot(),
        remedy(setting)
    )
}

fn remedy(setting: &Setting) -> &'static str {
    const NOT_OFFERED: &str =
        "Its driver does not offer that; take the key or the mode that asks for it out of the file";
    match &setting.item {
        Item::Card(CardSetting::Firmware { .. }) => {
            "Check that mstconfig or mlxconfig is installed and lists it. Under Secure Boot, that takes NVIDIA's mlxconfig"
        }
        Item::Card(CardSetting::Devlink { .. }) => {
            "Check the name against `devlink dev param`. One that needs a reload also needs a port with no VLAN or virtual function on it \
             and a devlink instance of its own"
        }
        Item::Card(CardSetting::Knob(knob, _)) => match knob.describe().1 {
            KnobFile::RdmaCm(_) => {
                "It is kept in configfs. Run `modprobe rdma_cm`, and mount configfs at /sys/kernel/config"
            }
            KnobFile::EcnOrDebugfs(..) => {
                "Only mlx5 offers it, in debugfs, which must be mounted and is closed under Secure Boot. \
                 Take the key out of the file"
            }
            KnobFile::Ecn(_) => NOT_OFFERED,
        },
        _ => NOT_OFFERED,
    }
}
