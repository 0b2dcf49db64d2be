//! What a setting sets, apart from its value.

use std::fmt;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::card::{CardSetting, Knob};
use super::firewall::{Firewall, Traffic};

/// The routing table that the kernel uses unless a rule says otherwise.
pub const MAIN_TABLE: u32 = 254;

/// A place on a node that holds one setting at most. Two settings with one slot exclude each other.
///
/// A slot is never stored, and nothing rests on its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Slot {
    /// On the device of this name or, for firmware, on the card at this PCI address.
    Port(String, PortSlot),
    /// Routes to one network exclude each other, whichever port they leave by.
    Route {
        table: u32,
        to: Ipv4Net,
    },
    RuleFrom(Ipv4Addr),
    /// The rule that sends all packets to this table.
    RuleToTable(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PortSlot {
    Firmware(String),
    Devlink(String),
    Offload,
    Fec,
    Dcbx,
    Pfc,
    Pause,
    Trust,
    Ets,
    Knob(Knob),
    Mtu,
    Promiscuous,
    Link,
    Lro,
    Sysctl(Sysctl),
    SoftRoce,
    NodeDevice,
    Address(Ipv4Net),
    Neighbour(Ipv4Addr),
    Router,
    /// A port is in one zone, whatever the traffic.
    FirewalldZone,
    Opening(Firewall, Traffic),
    Ingress,
    Tags,
    Filter {
        priority: u16,
        handle: u32,
    },
}

/// A key under `net.ipv4.conf.PORT`. The variant's name, in snake case, is the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sysctl {
    Forwarding,
    RpFilter,
    ArpIgnore,
    ArpAnnounce,
    PromoteSecondaries,
}

impl CardSetting {
    pub fn slot(&self) -> PortSlot {
        match self {
            Self::Firmware { name, .. } => PortSlot::Firmware(name.clone()),
            Self::Devlink { name, .. } => PortSlot::Devlink(name.clone()),
            Self::Offload(_) => PortSlot::Offload,
            Self::Fec(_) => PortSlot::Fec,
            Self::HostDcbx(_) => PortSlot::Dcbx,
            Self::Pfc(_) => PortSlot::Pfc,
            Self::Pause { .. } => PortSlot::Pause,
            Self::Trust(_) => PortSlot::Trust,
            Self::Ets(_) => PortSlot::Ets,
            Self::Knob(knob, _) => PortSlot::Knob(*knob),
        }
    }

    /// What is set, in words.
    pub fn name(&self) -> String {
        self.slot().to_string()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port, slot) => write!(f, "{port} {slot}"),
            Self::Route {
                table: MAIN_TABLE,
                to,
            } => write!(f, "route {to}"),
            Self::Route { table, to } => write!(f, "route {to} table {table}"),
            Self::RuleFrom(from) => write!(f, "rule from {from}"),
            Self::RuleToTable(table) => write!(f, "rule to table {table}"),
        }
    }
}

impl fmt::Display for PortSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Firmware(name) => write!(f, "firmware {name}"),
            Self::Devlink(name) => write!(f, "devlink {name}"),
            Self::Offload => f.write_str("hw-tc-offload"),
            Self::Fec => f.write_str("FEC"),
            Self::Dcbx => f.write_str("DCBX"),
            Self::Pfc => f.write_str("PFC"),
            Self::Pause => f.write_str("pause"),
            Self::Trust => f.write_str("trust"),
            Self::Ets => f.write_str("ETS"),
            Self::Knob(knob) => f.write_str(&knob.describe().0),
            Self::Mtu => f.write_str("mtu"),
            Self::Promiscuous => f.write_str("promiscuous"),
            Self::Link => f.write_str("link"),
            Self::Lro => f.write_str("LRO"),
            Self::Sysctl(key) => write!(f, "{key}"),
            Self::SoftRoce => f.write_str("Soft-RoCE device"),
            Self::NodeDevice => f.write_str("device"),
            Self::Address(address) => write!(f, "address {address}"),
            Self::Neighbour(address) => write!(f, "neighbour {address}"),
            Self::Router => f.write_str("routing daemon"),
            Self::FirewalldZone => f.write_str("firewalld zone"),
            Self::Opening(firewall, traffic) => write!(f, "{firewall} {traffic}"),
            Self::Ingress => f.write_str("ingress qdisc"),
            Self::Tags => f.write_str("relay tags"),
            Self::Filter { priority, handle } => write!(f, "filter {priority}:{handle}"),
        }
    }
}

impl fmt::Display for Sysctl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
