//! What a node remembers: the settings that hopring holds there, and what each replaced.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::card::{CardSetting, Knob};
use super::change::Goal;
use super::detour::Detour;
use super::firewall::Traffic;
use super::flows::{self, Flow};
use super::port_id::PortId;
use super::roster::Peer;
use super::setting::{Action, Filter, Item, Setting};
use super::slot::Slot;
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
    /// Defaults that the driver showed but would not set. They are not tried again.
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

/// What a controller asks of a node. With no settings, it gives the ports back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub ports: Vec<PortId>,
    pub settings: Vec<Setting>,
    /// The slots of those settings that the file did not ask for, and that a card may lack.
    pub defaults: BTreeSet<Slot>,
    pub persist: bool,
    pub detour: Detour,
    pub roster: Vec<Peer>,
    /// The node adds the settings that open its firewalls, since it alone knows which it runs.
    pub open_firewall: bool,
    /// Take the ports out of other managers' files.
    pub take_over: bool,
    /// Change these settings only, and leave whatever else hopring holds on the ports.
    pub amend: bool,
    /// With `amend`, also put back whatever has gone of the addresses, routes and filters that hopring holds there.
    pub restore: bool,
    /// When the ports are given back: what the file would have set, by which to know hopring's work with no record.
    pub recognised: Vec<Setting>,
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
    pub fn taken(&self) -> Vec<Taken> {
        self.fabrics
            .iter()
            .flat_map(|fabric| &fabric.taken)
            .cloned()
            .collect()
    }
}

impl Wanted {
    /// Whether it gives the ports back.
    pub fn is_release(&self) -> bool {
        self.settings.is_empty() && !self.amend
    }

    pub fn port_names(&self) -> Vec<&str> {
        self.ports.iter().map(|port| port.name.as_str()).collect()
    }

    pub fn flows(&self) -> Vec<Flow> {
        flows::flows(&self.port_names(), &self.settings)
    }
}

impl AppliedFabric {
    /// Whether the ports were set up for RoCE v1.
    pub fn is_roce_v1(&self) -> bool {
        let v1 = Item::Card(CardSetting::Knob(Knob::CmVersion, 1));
        self.entries.iter().any(|entry| entry.setting.item == v1)
            || self.declined.iter().any(|setting| setting.item == v1)
    }

    /// The device that holds the node address. The first release made none, and kept the address on `lo`.
    pub fn node_device(&self) -> Option<&String> {
        let mut settings = self.entries.iter().map(|entry| &entry.setting);
        settings
            .find(|setting| matches!(setting.item, Item::NodeDevice { .. }))
            .map(|setting| &setting.port)
    }

    /// A port that is gone has no name, and is known by its MAC or PCI address.
    pub fn shares_a_port(&self, ports: &[PortId]) -> bool {
        let is = |own: &PortId, port: &PortId| match port.name.as_str() {
            "" => {
                (port.mac != Mac::NONE && port.mac == own.mac)
                    || (port.pci.is_some() && port.pci == own.pci)
            }
            name => name == own.name,
        };
        self.ports
            .iter()
            .any(|own| ports.iter().any(|port| is(own, port)))
    }

    /// Follows ports whose names have changed, as they can with a new kernel or an added card.
    /// `present` is every port that the node has now.
    pub fn follow_renames(&mut self, present: &[PortId]) {
        let renames = Renames::of(&self.ports, present);
        let names = self
            .ports
            .iter_mut()
            .flat_map(|port| std::iter::once(&mut port.name).chain(&mut port.pci));
        names.for_each(|name| renames.follow(name));
        let held = self
            .entries
            .iter_mut()
            .flat_map(|entry| std::iter::once(&mut entry.setting).chain(&mut entry.original));
        held.chain(&mut self.declined)
            .for_each(|setting| renames.follow_in(setting));
    }
}

impl Journal {
    /// As [`AppliedFabric::follow_renames`], for the goals that take the transaction back.
    pub fn follow_renames(&mut self, present: &[PortId]) {
        let held = self
            .previous
            .fabrics
            .iter()
            .flat_map(|fabric| &fabric.ports);
        let renames = Renames::of(self.ports.iter().chain(held), present);
        for Goal::Present(setting) | Goal::Absent(setting) in &mut self.undo {
            renames.follow_in(setting);
        }
    }
}

/// Old names with their new ones. Firmware settings name their card by its PCI address, which moves as well.
struct Renames(Vec<(String, String)>);

impl Renames {
    fn of<'a>(known: impl IntoIterator<Item = &'a PortId>, present: &[PortId]) -> Self {
        let mut renames = Vec::new();
        for port in known {
            let is_it = |other: &&PortId| match port.mac == Mac::NONE || other.mac == Mac::NONE {
                true => other.pci.is_some() && other.pci == port.pci,
                false => other.mac == port.mac,
            };
            if let Some(now) = present
                .iter()
                .filter(is_it)
                .max_by_key(|other| other.name == port.name)
            {
                renames.push((port.name.clone(), now.name.clone()));
                renames.extend(port.pci.clone().zip(now.pci.clone()));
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
            action: Action::HandTo(port) | Action::PassOn(port),
            ..
        })
        | Item::Opening(_, Traffic::Forward(port)) = &mut setting.item
        {
            self.follow(port);
        }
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
