//! What a node remembers: the settings that hopring holds there, and what each replaced.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::card::{CardSetting, Knob};
use super::change::Goal;
use super::detour::Detour;
use super::firewall::Traffic;
use super::port_id::PortId;
use super::roster::Peer;
use super::setting::{Action, Filter, Item, Setting};
use crate::fabric::Mac;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeState {
    /// One for each topology file applied here. They share no port.
    pub fabrics: Vec<AppliedFabric>,
    /// What the last rollback could not put back. The next change that is committed clears it.
    pub left: Vec<String>,
    /// The numbers of the last changes made here, by which a node that missed a commit learns of it.
    pub changes: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppliedFabric {
    pub ports: Vec<PortId>,
    pub entries: Vec<Entry>,
    /// Defaults that the driver showed but would not set. Only a relay's filters are tried again.
    pub declined: Vec<Setting>,
    /// The node restores this at boot.
    pub persist: bool,
    pub detour: Detour,
    pub roster: Vec<Peer>,
    /// Whatever firewall runs here, now or later, is to trust the ports.
    pub open_firewall: bool,
    pub taken: Vec<Taken>,
    /// The record was lost once, so the values that count as original may be hopring's own.
    pub originals_lost: bool,
}

/// A port that `apply --take-over` has taken out of another manager's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    pub manager: Manager,
    pub file: PathBuf,
    pub port: Mac,
}

/// Whose file it is, and so its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(
    clippy::enum_variant_names,
    reason = "NetworkManager is a program's name"
)]
pub enum Manager {
    Netplan,
    Ifupdown,
    NetworkManager,
    Networkd,
    Ifcfg,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub setting: Setting,
    /// What the slot held before hopring: a value to put back, or someone's object to leave.
    pub original: Option<Setting>,
}

/// How to take back a transaction. It is on disk before the first change is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Journal {
    pub previous: NodeState,
    pub undo: Vec<Goal>,
    /// The ports that `undo` names, should a crash and a boot come between and rename them.
    pub ports: Vec<PortId>,
    /// What would be taken once the transaction is committed.
    pub taken: Vec<Taken>,
    /// Once this is there, the node no longer undoes the change by itself: another may have committed it.
    pub prepared: Option<PreparedTransaction>,
}

/// A change that several nodes are to commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreparedTransaction {
    pub number: u64,
    /// A port of each of those nodes.
    #[serde(rename = "parties")]
    pub participants: Vec<Mac>,
}

impl NodeState {
    /// The fabrics that share a port with these.
    pub fn fabrics_on(&self, ports: &[PortId]) -> impl Iterator<Item = &AppliedFabric> {
        self.fabrics
            .iter()
            .filter(|fabric| fabric.shares_a_port(ports))
    }

    pub fn fabrics_on_mut(&mut self, ports: &[PortId]) -> impl Iterator<Item = &mut AppliedFabric> {
        self.fabrics
            .iter_mut()
            .filter(|fabric| fabric.shares_a_port(ports))
    }

    pub fn taken(&self) -> Vec<Taken> {
        self.fabrics
            .iter()
            .flat_map(|fabric| &fabric.taken)
            .cloned()
            .collect()
    }
}

impl AppliedFabric {
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.entries.iter().map(|entry| &entry.setting)
    }

    /// Whether the ports were set up for RoCE v1.
    pub fn is_roce_v1(&self) -> bool {
        let v1 = Item::Card(CardSetting::Knob(Knob::CmVersion, 1));
        self.settings()
            .chain(&self.declined)
            .any(|setting| setting.item == v1)
    }

    /// The device that holds the node address. The first release made none, and kept the address on `lo`.
    pub fn node_device(&self) -> Option<&String> {
        self.settings()
            .find(|setting| matches!(setting.item, Item::NodeDevice { .. }))
            .map(|setting| &setting.port)
    }

    pub fn shares_a_port(&self, ports: &[PortId]) -> bool {
        self.ports
            .iter()
            .any(|own| ports.iter().any(|asked| is_same_port(own, asked)))
    }

    /// Follows ports whose names have changed, as they can with a new kernel or an added card.
    /// `present` is every port that the node has now.
    pub fn follow_renames(&mut self, present: &[PortId]) {
        let renames = Renames::of(&self.ports, present);
        for port in &mut self.ports {
            renames.follow(&mut port.name);
            if let Some(pci) = &mut port.pci {
                renames.follow(pci);
            }
        }
        for entry in &mut self.entries {
            renames.follow_in(&mut entry.setting);
            if let Some(original) = &mut entry.original {
                renames.follow_in(original);
            }
        }
        for setting in &mut self.declined {
            renames.follow_in(setting);
        }
    }
}

/// A port that is gone is asked for without a name, and is known by its MAC or PCI address.
fn is_same_port(own: &PortId, asked: &PortId) -> bool {
    if !asked.name.is_empty() {
        return asked.name == own.name;
    }
    let same_mac = asked.mac != Mac::NONE && asked.mac == own.mac;
    let same_pci = asked.pci.is_some() && asked.pci == own.pci;
    same_mac || same_pci
}

impl Journal {
    /// While a transaction lasts, the ports of both the old state and the new are out of their managers' files.
    pub fn taken_meanwhile(&self) -> Vec<Taken> {
        let mut taken = self.previous.taken();
        taken.extend(self.taken.iter().cloned());
        taken
    }

    /// As [`AppliedFabric::follow_renames`], for the goals that take the transaction back.
    pub fn follow_renames(&mut self, present: &[PortId]) {
        let mut known = self.ports.clone();
        for fabric in &self.previous.fabrics {
            known.extend(fabric.ports.iter().cloned());
        }
        let renames = Renames::of(&known, present);
        for Goal::Present(setting) | Goal::Absent(setting) in &mut self.undo {
            renames.follow_in(setting);
        }
    }
}

/// Old names with their new ones. Firmware settings name their card by its PCI address, which moves as well.
struct Renames(Vec<(String, String)>);

impl Renames {
    fn of(known: &[PortId], present: &[PortId]) -> Self {
        let mut renames = Vec::new();
        for port in known {
            // Of several with its address, the one that has kept its name is the port.
            let now = present
                .iter()
                .filter(|other| is_same_device(port, other))
                .max_by_key(|other| other.name == port.name);
            let Some(now) = now else { continue };
            renames.push((port.name.clone(), now.name.clone()));
            if let (Some(old), Some(new)) = (&port.pci, &now.pci) {
                renames.push((old.clone(), new.clone()));
            }
        }
        Self(renames)
    }

    fn follow(&self, name: &mut String) {
        if let Some((_, new)) = self.0.iter().find(|(old, _)| old == name) {
            name.clone_from(new);
        }
    }

    fn follow_in(&self, setting: &mut Setting) {
        self.follow(&mut setting.port);
        if let Item::Filter(Filter {
            action: Action::HandTo(port) | Action::PassOn(port) | Action::Relay(port, ..),
            ..
        })
        | Item::Opening(_, Traffic::Forward(port)) = &mut setting.item
        {
            self.follow(port);
        }
    }
}

/// A port in InfiniBand mode has no MAC address, and is known by its PCI address.
fn is_same_device(known: &PortId, present: &PortId) -> bool {
    if known.mac == Mac::NONE || present.mac == Mac::NONE {
        present.pci.is_some() && present.pci == known.pci
    } else {
        present.mac == known.mac
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_firmware_setting_follows_its_card_to_another_pci_address() {
        let port = |pci: &str, last| PortId {
            name: "eth0".into(),
            mac: Mac([2, 0, 0, 0, 0, last]),
            pci: Some(pci.into()),
        };
        let entries = vec![Entry {
            setting: Setting::new("0000:01:00.0", Item::Mtu(0)),
            original: None,
        }];
        let mut fabric = AppliedFabric {
            ports: vec![port("0000:01:00.0", 1)],
            entries,
            ..AppliedFabric::default()
        };
        fabric.follow_renames(&[port("0000:01:00.0", 9), port("0000:02:00.0", 1)]);
        assert_eq!(fabric.entries[0].setting.port, "0000:02:00.0");
    }

    #[test]
    fn settings_follow_two_ports_that_traded_names() {
        let port = |name: &str, last| PortId {
            name: name.into(),
            mac: Mac([2, 0, 0, 0, 0, last]),
            pci: None,
        };
        let entry = |name| Entry {
            setting: Setting::new(name, Item::Mtu(9000)),
            original: Some(Setting::new(name, Item::Mtu(1500))),
        };
        let mut fabric = AppliedFabric {
            ports: vec![port("eth0", 1), port("eth1", 2)],
            entries: vec![entry("eth0")],
            declined: vec![entry("eth0").setting],
            ..AppliedFabric::default()
        };
        fabric.follow_renames(&[port("eth0", 2), port("eth1", 1)]);
        assert_eq!(fabric.declined, [entry("eth1").setting]);
        assert_eq!(
            (fabric.ports, fabric.entries),
            (vec![port("eth1", 1), port("eth0", 2)], vec![entry("eth1")])
        );
    }
}
