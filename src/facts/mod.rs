//! What a node reports about itself and its ports.

pub mod binding;
pub mod counters;
pub mod fact;
pub mod family;
pub mod libraries;
pub mod machine;
pub mod obstacle;
pub mod pcie_link;
pub mod phy;
pub mod products;
pub mod software;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::fabric::{Mac, NodeId, Topology};
use crate::plan::card::CardSetting;
use crate::plan::detour::Detour;
use crate::plan::port_id::PortId;
use crate::plan::roster::Peer;
use crate::plan::setting::{Item, Setting};
use crate::plan::state::{AppliedFabric, PreparedTransaction};
use crate::units::list;
use libraries::Libraries;
use phy::Phy;

const MOST_NAMED: usize = 4;

/// While this file is there, DGX OS takes the ConnectX-7 off the PCI bus whenever it sees no cable.
pub const HOTPLUG_FLAG: &str = "/etc/nvidia/cx7-hotplug-enabled";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    pub hostname: String,
    pub kernel: String,
    pub boot_id: String,
    /// The firmware's name for the maker, if the node is a virtual machine.
    pub hypervisor: Option<String>,
    /// The ssh user's hard limit on locked memory; `None` is unlimited.
    pub memlock_kib: Option<u64>,
    /// The limit of a job that does not raise it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soft_memlock_kib: Option<u64>,
    /// os-release's `ID`, then the words of its `ID_LIKE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub distribution: Vec<String>,
    /// The system's own, unless a job has asked for those that it would load.
    #[serde(skip_serializing_if = "Libraries::is_blank")]
    pub libraries: Libraries,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_nvidia_gpu: bool,
    /// Every RDMA port that is not known to be down, as `mlx5_0:1`, whether or not it is the fabric's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rdma_ports_up: Vec<String>,
    pub links: Vec<Link>,
    /// The main table's IPv4 routes that are not hopring's, less the default route.
    pub routes: Vec<ForeignRoute>,
    /// What hopring has configured here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fabrics: Vec<Held>,
    /// What a rollback could not put back.
    pub left: Vec<String>,
    pub systemd: bool,
    /// The kernel is in lockdown, as under Secure Boot.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub locked_down: bool,
    /// The node is a DGX Spark that powers its card off while no cable is in use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub card_hotplug: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The names of the jobs that run here, whoever's they are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    #[serde(skip_serializing_if = "RecordFacts::is_blank")]
    pub record: RecordFacts,
}

/// How the node's state file and journal stand. A run record keeps only the findings that follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordFacts {
    /// Each file that cannot be read, and why.
    pub damaged: Vec<String>,
    /// The change that is made here, and waits to be committed or taken back.
    pub prepared: Option<PreparedTransaction>,
    /// The numbers of the last changes that were committed.
    pub committed: Vec<u64>,
    /// A command is changing the node just now.
    pub is_busy: bool,
}

impl RecordFacts {
    fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

/// A setting that the node's service has had to put back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    pub setting: Setting,
    pub times: u32,
    /// RFC 3339, by the node's clock.
    pub last: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub ports: Vec<String>,
    pub persist: bool,
    pub detour: Detour,
    /// `None` until a fabric that the first release applied is applied again.
    pub node_device: Option<String>,
    pub roster: Vec<Peer>,
    /// The ports' addresses and the node's own, as they were applied. A run record keeps neither these nor the roster.
    pub addresses: Vec<Ipv4Net>,
    /// Whether the ports were set up for RoCE v1. A run record has that in its topology.
    pub is_roce_v1: bool,
    /// It was applied with `heal: nodes`. A run record has that in its topology too.
    pub heals_itself: bool,
    /// It was applied with `transit: tc`.
    pub has_filters: bool,
    /// Those of `addresses` that were there before hopring, and stay after it.
    pub adopted: Vec<Ipv4Net>,
    /// It has the addresses and routes by which UCX chooses its ways. An earlier release made none.
    pub guides_ucx: bool,
    /// It was applied with `transit: relay`.
    pub has_relays: bool,
    /// The relay's filters that the card would not take.
    pub refused_filters: Vec<Setting>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub name: String,
    pub altnames: Vec<String>,
    /// `None` unless the link is Ethernet.
    pub mac: Option<Mac>,
    pub infiniband: bool,
    /// The kind of a virtual link, such as `bridge` or `veth`.
    pub kind: Option<String>,
    pub pci: Option<String>,
    /// The bridge or bond that it is a member of.
    pub master: Option<String>,
    /// The link that it is stacked on, as a VLAN is.
    pub lower: Option<String>,
    pub mtu: u32,
    pub max_mtu: Option<u32>,
    pub up: bool,
    pub carrier: bool,
    pub carrier_changes: u32,
    pub addresses: Vec<Ipv4Net>,
    pub default_route: bool,
    /// The controller's own ssh connection uses it.
    pub ssh: bool,
    /// As [`PortFacts::physical_port`].
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "cage")]
    pub physical_port: Option<String>,
    /// Its card has RoCE v1 and not v2, as a ConnectX-3 has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub roce_v1_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignRoute {
    pub to: Ipv4Net,
    pub via: Option<Ipv4Addr>,
    pub port: Option<String>,
    /// A routing daemon makes and withdraws it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dynamic: bool,
}

/// A way by which a node now sends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteInForce {
    pub to: Ipv4Net,
    pub via: Option<Ipv4Addr>,
    pub port: String,
}

/// The fabric's addresses on a port.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PortAddresses {
    pub own: Option<Ipv4Addr>,
    pub short_way: Option<Ipv4Addr>,
}

/// How much of a port to read. On a card, its counters and its cable's EEPROM each take dozens of firmware commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// The link and its RDMA port.
    Link,
    /// Those, and its counters.
    Counters,
    /// The link and its RDMA port, and what else has a hold on it: all that is checked before a change.
    Claims,
    /// All of that, how the card is set up, and the physical layer.
    Everything,
}

/// A fabric port in detail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortFacts {
    pub link: Link,
    pub driver: Option<String>,
    /// The PCI vendor and device, as `15b3:1017`.
    pub pci_id: Option<String>,
    pub speed_mbps: Option<u32>,
    pub rdma: Option<RdmaPort>,
    /// The counters of [`crate::facts::counters`] that the link and the RDMA port have, by name.
    pub counters: BTreeMap<String, u64>,
    /// The packets that have come off the wire at each priority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_by_priority: Option<[u64; 8]>,
    /// `None` if it was not asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phy: Option<Phy>,
    /// The card's identity and the name of the physical port. The PCI functions of one physical port have the same.
    #[serde(rename = "cage")]
    pub physical_port: Option<String>,
    pub virtual_functions: u32,
    pub devlink: Option<Devlink>,
    /// Pause, PFC, trust and FEC, as far as the port has them.
    pub qos: Vec<CardSetting>,
    /// Whether the card runs hopring's passing-on filters; `None` where there are none.
    pub offloaded: Option<bool>,
    /// Why the card does not have the port's relay tags: the call that failed, and its error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags_refused: Option<String>,
    /// The files of other network managers that name this port.
    pub claimed_by: Vec<String>,
    /// What else their files have on it, such as a bridge that lists it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<obstacle::Obstacle>,
    /// The readings that failed, each as `what (why)`. Those that the port merely lacks are not among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Devlink {
    /// As `pci/0000:3b:00.0`.
    pub instance: String,
    pub driver: Option<String>,
    /// The fixed and running versions, by name.
    pub versions: BTreeMap<String, String>,
    pub eswitch: Option<String>,
    /// Each health reporter, and whether it is healthy.
    pub health: BTreeMap<String, bool>,
}

/// A card's firmware settings, as far as they bear on chaining.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Firmware {
    pub pci: String,
    /// Why the chaining settings could not be read.
    pub unreadable: Option<String>,
    /// As the tool names it: `ConnectX5`.
    pub model: Option<String>,
    /// An array's elements are named as `NAME[3]`.
    pub rows: BTreeMap<String, FirmwareRow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirmwareRow {
    pub default: Option<u32>,
    pub current: Option<u32>,
    pub next_boot: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaPort {
    pub device: String,
    pub port: u8,
    /// Soft-RoCE, not a card.
    pub soft: bool,
    pub firmware: Option<String>,
    /// Where the port's fabric address is in the GID table.
    pub gid_index: Option<u16>,
    /// No other IPv4 address comes before it there, so a library that is not told the index finds it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub first_gid: bool,
    /// Where its short-way address is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_way_gid_index: Option<u16>,
    /// It is Soft-RoCE, but sysfs has it below a PCI function as it has a card's device.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_soft_on_pci: bool,
    /// Programs can open it: its node under `/dev/infiniband` exists.
    pub device_node: bool,
    pub packets_sent: Option<u64>,
}

/// What a node has sent since its counters began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// The packets that the kernel sent through the fabric's ports.
    pub port_packets: u64,
    /// The packets that each port's RDMA device sent.
    pub rdma_packets: Vec<u64>,
    /// The packets that Soft-RoCE sent, which are among the kernel's too.
    pub soft_rdma_packets: u64,
    /// The TCP segments sent on any network.
    pub tcp_segments: u64,
}

/// The UCX that a node's Open MPI loads. The least capable comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ucx {
    Missing,
    Unknown,
    Version(u32, u32),
}

impl Ucx {
    /// The first that chooses its devices by the routes. It can also be told its GIDs by subnet.
    pub const READS_ROUTES: Self = Self::Version(1, 19);

    pub fn reads_routes(self) -> bool {
        self >= Self::READS_ROUTES
    }
}

impl Counters {
    pub fn all_rdma_packets(&self) -> u64 {
        self.rdma_packets.iter().sum()
    }
}

impl RdmaPort {
    /// Whether libraries find a PCI address for it.
    pub fn has_pci_address(&self) -> bool {
        !self.soft || self.is_soft_on_pci
    }
}

impl NodeFacts {
    /// What hopring holds on any of these ports.
    pub fn held_on<'a>(&self, ports: impl Iterator<Item = &'a String> + Clone) -> Option<&Held> {
        self.fabrics
            .iter()
            .find(|held| ports.clone().any(|port| held.ports.contains(port)))
    }
}

impl Held {
    pub fn of(fabric: &AppliedFabric) -> Self {
        let mut held = Self {
            ports: fabric.ports.iter().map(|port| port.name.clone()).collect(),
            persist: fabric.persist,
            detour: fabric.detour.clone(),
            roster: fabric.roster.clone(),
            node_device: fabric.node_device().cloned(),
            is_roce_v1: fabric.is_roce_v1(),
            ..Self::default()
        };
        for entry in &fabric.entries {
            let setting = &entry.setting;
            let is_on_node_device = Some(&setting.port) == held.node_device.as_ref();
            if setting.is_relay_filter() && fabric.declined.contains(setting) {
                held.refused_filters.push(setting.clone());
            }
            match setting.item {
                _ if setting.is_of_relay() => held.has_relays = true,
                Item::Route(_) if is_on_node_device => held.guides_ucx = true,
                // A short-way address.
                _ if setting.host_address().is_some() && held.ports.contains(&setting.port) => {}
                Item::Address { address, .. } => {
                    held.addresses.push(address);
                    if entry.original.is_some() {
                        held.adopted.push(address);
                    }
                }
                Item::Router(_) => held.heals_itself = true,
                Item::Filter(_) => held.has_filters = true,
                _ => {}
            }
        }
        held
    }

    /// Whether the first release applied it, and so put the node address on `lo`. Only `apply` and `down` work on that.
    /// A fabric of which only the firmware has been applied has no device either, but no addresses.
    pub fn needs_upgrade(&self) -> bool {
        self.node_device.is_none() && !self.addresses.is_empty()
    }

    /// Whether the file gives this node the addresses that were applied, and has the same other nodes.
    pub fn is_of(&self, topology: &Topology, node: NodeId) -> bool {
        let own = &topology.nodes[node];
        let mut described: BTreeSet<Ipv4Net> = own.ports.iter().map(|port| port.address).collect();
        described.insert(own.address.into());
        let nodes: BTreeSet<Ipv4Addr> = topology.nodes.iter().map(|node| node.address).collect();
        (self.addresses.is_empty() || described == self.addresses.iter().copied().collect())
            && (self.roster.is_empty()
                || nodes == self.roster.iter().map(|peer| peer.address).collect())
    }
}

impl PortFacts {
    /// How far each counter has risen, of those that have.
    pub fn risen_since(&self, earlier: &Self) -> BTreeMap<String, u64> {
        let mut risen = BTreeMap::new();
        for (name, count) in &self.counters {
            if let Some(before) = earlier.counters.get(name)
                && count > before
            {
                risen.insert(name.clone(), count - before);
            }
        }
        risen
    }

    pub fn add_unread(&mut self, failures: &[String]) {
        for failure in failures {
            if !self.unread.contains(failure) {
                self.unread.push(failure.clone());
            }
        }
    }

    /// Adds to `unread` what a `later` reading of the port leaves unknown. A counter that is missing from it, or that has
    /// been reset, shows no rise in [`Self::risen_since`], but may have risen all the same.
    pub fn note_unread_in(&mut self, later: &Self) {
        self.add_unread(&later.unread);
        let unknown = counters::missing_or_reset(&self.counters, &later.counters);
        if !unknown.is_empty() {
            let names = list(&unknown, MOST_NAMED);
            let failure = format!("the rise of {names} (missing or reset at the second reading)");
            self.add_unread(&[failure]);
        }
    }

    /// Whether it takes RoCE off the wire by itself, as a ConnectX does with or without its RDMA driver.
    pub fn is_rdma_card(&self) -> bool {
        let is_mellanox = self
            .pci_id
            .as_ref()
            .is_some_and(|id| id.starts_with("15b3:"));
        self.has_hardware_rdma() || is_mellanox
    }

    pub fn has_hardware_rdma(&self) -> bool {
        self.rdma.as_ref().is_some_and(|rdma| !rdma.soft)
    }
}

impl Link {
    pub fn id(&self) -> PortId {
        PortId {
            name: self.name.clone(),
            mac: self.mac.unwrap_or(Mac::NONE),
            pci: self.pci.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(counters: &[(&str, u64)]) -> PortFacts {
        let counters = counters
            .iter()
            .map(|(name, count)| (name.to_string(), *count));
        PortFacts {
            counters: counters.collect(),
            ..PortFacts::default()
        }
    }

    #[test]
    fn a_counter_that_is_missing_or_lower_later_has_an_unknown_rise() {
        let mut first = reading(&[("gone", 0), ("reset", 9), ("risen", 1), ("still", 4)]);
        let later = reading(&[("new", 3), ("reset", 2), ("risen", 6), ("still", 4)]);
        assert_eq!(later.risen_since(&first), [("risen".to_owned(), 5)].into());
        first.note_unread_in(&later);
        assert_eq!(
            first.unread,
            ["the rise of gone, reset (missing or reset at the second reading)"]
        );
    }
}
