//! One thing that hopring configures on a node. Plan, apply, undo and drift all work on this.

use std::fmt;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::card::{CHAINING, CardSetting, ENABLE_ROCE, KnobFile, on_or_off};
use super::firewall::{Firewall, Traffic};
use super::router::Router;
pub use super::slot::{MAIN_TABLE, Sysctl};
use super::slot::{PortSlot, Slot};
use super::tag::Tag;
use crate::fabric::Mac;

/// The port of settings that belong to the node as a whole.
pub const LOOPBACK: &str = "lo";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    /// The network device's name.
    pub port: String,
    pub item: Item,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Item {
    Card(CardSetting),
    Mtu(u32),
    Promiscuous(bool),
    Up(bool),
    /// Large receive offload. The kernel turns it off on a port that forwards, and never on again.
    Lro(bool),
    Sysctl(Sysctl, i32),
    SoftRoce,
    /// The virtual device that holds the node address.
    NodeDevice {
        up: bool,
    },
    Address {
        address: Ipv4Net,
        prefix_route: bool,
    },
    Neighbour {
        address: Ipv4Addr,
        mac: Mac,
    },
    Route(Route),
    /// From 0.0.0.0, it is for all packets.
    Rule {
        from: Ipv4Addr,
        table: u32,
    },
    /// A firewall lets this traffic of the port through.
    Opening(Firewall, Traffic),
    Router(Router),
    /// The queueing discipline that ingress filters hang on.
    Ingress,
    Filter(Filter),
    /// A process holds the rules by which the port's card tags its RoCE.
    Tags(Vec<Tag>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub table: u32,
    pub to: Ipv4Net,
    pub via: Option<Ipv4Addr>,
    pub source: Option<Ipv4Addr>,
    pub unreachable: bool,
}

impl Route {
    /// Where it sends packets, in the words of `ip route`.
    fn way_out(&self, port: &str) -> String {
        if self.unreachable {
            return "unreachable".into();
        }
        let mut text = match self.via {
            Some(via) => format!("via {via} dev {port}"),
            None => format!("dev {port}"),
        };
        if let Some(source) = self.source {
            text += &format!(" src {source}");
        }
        text
    }
}

/// A flower filter on a port's ingress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub priority: u16,
    pub handle: u32,
    pub frames: Frames,
    pub action: Action,
}

/// The filter priorities that are hopring's own.
pub const FILTER_PRIORITIES: std::ops::Range<u16> = 7700..7710;
/// The only priority at which mlx5 offloads on a card without `ignore_flow_level` (`mlx5_chains_get_prio_range`).
pub const OFFLOAD_PRIORITY: u16 = 1;
/// Anyone may use that priority, so hopring's filters there are known by their handles.
pub const OFFLOAD_HANDLES: std::ops::Range<u32> = 77_000..78_000;
/// A relay's filters are at these, by their tags, as on the rings that are known to work. They have such handles too.
pub const RELAY_PRIORITIES: std::ops::Range<u16> = 11..14;

impl Filter {
    /// Whether it is in the place of one of hopring's filters for a relay.
    pub fn is_of_relay(&self) -> bool {
        RELAY_PRIORITIES.contains(&self.priority) && OFFLOAD_HANDLES.contains(&self.handle)
    }

    /// Whether it is in the place of one of hopring's filters that the kernel does not run.
    pub fn is_for_card_alone(&self) -> bool {
        self.is_offload_copy() || self.is_of_relay()
    }

    /// Whether it is hopring's copy of a passing-on filter, which only the card runs.
    pub fn is_offload_copy(&self) -> bool {
        self.priority == OFFLOAD_PRIORITY && OFFLOAD_HANDLES.contains(&self.handle)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Frames {
    From(Mac),
    To(Mac),
    /// Broadcast and multicast.
    ToGroup,
    All,
    EtherType(u16),
    /// A match that hopring never writes.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Drop,
    Accept,
    /// Deliver as if the frame had arrived on this port.
    HandTo(String),
    /// Send out of this port.
    PassOn(String),
    /// Send out of this port, to this address and with this EtherType.
    Relay(String, Mac, u16),
    /// An action that hopring never writes, or a redirect to a port that is gone.
    Other,
}

/// The order in which settings are made. They are removed in the reverse order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    Firmware,
    /// A reload recreates the port, so everything about the port comes later.
    Devlink,
    Link,
    Qos,
    /// Pause and PFC exclude each other. One goes off under `Qos` before the other comes on here.
    FlowControl,
    RdmaDevice,
    RdmaTuning,
    NodeDevice,
    Address,
    Neighbour,
    Route,
    Rule,
    Firewall,
    Router,
    Ingress,
    /// Filters that stop frames. Every node has these before any node passes a frame on.
    Guard,
    Tags,
    Redirect,
}

impl Setting {
    pub fn new(port: &str, item: Item) -> Self {
        Self {
            port: port.to_owned(),
            item,
        }
    }

    /// Whether it is the firmware's switch for host chaining.
    pub fn is_chaining(&self) -> bool {
        matches!(&self.item, Item::Card(CardSetting::Firmware { name, .. }) if name == CHAINING)
    }

    pub fn is_offload_copy(&self) -> bool {
        matches!(&self.item, Item::Filter(filter) if filter.is_offload_copy())
    }

    /// Whether only `transit: relay` has such a setting.
    pub fn is_of_relay(&self) -> bool {
        self.is_relay_filter() || matches!(self.item, Item::Tags(_))
    }

    pub fn is_relay_filter(&self) -> bool {
        matches!(&self.item, Item::Filter(filter) if filter.is_of_relay())
    }

    /// Whether it is a filter that the card may refuse, and the kernel does not run.
    pub fn is_filter_for_card(&self) -> bool {
        matches!(&self.item, Item::Filter(filter) if filter.is_for_card_alone())
    }

    /// Whether it is devlink's switch for the card's RDMA device.
    pub fn is_enable_roce(&self) -> bool {
        matches!(&self.item, Item::Card(CardSetting::Devlink { name, .. }) if name == ENABLE_ROCE)
    }

    /// Whether it is a value of the port's RDMA device, and so comes and goes with that.
    pub fn is_on_rdma_device(&self) -> bool {
        match &self.item {
            Item::Card(CardSetting::Knob(knob, _)) => {
                matches!(knob.describe().1, KnobFile::RdmaCm(_))
            }
            _ => false,
        }
    }

    pub fn stage(&self) -> Stage {
        match &self.item {
            Item::Card(CardSetting::Firmware { .. }) => Stage::Firmware,
            Item::Card(CardSetting::Devlink { .. }) => Stage::Devlink,
            Item::Card(CardSetting::Pfc(1..)) => Stage::FlowControl,
            Item::Card(CardSetting::Pause { rx, tx }) if *rx || *tx => Stage::FlowControl,
            Item::Card(CardSetting::Knob(..)) => Stage::RdmaTuning,
            Item::Card(_) => Stage::Qos,
            Item::Mtu(_) | Item::Promiscuous(_) | Item::Up(_) | Item::Lro(_) | Item::Sysctl(..) => {
                Stage::Link
            }
            Item::SoftRoce => Stage::RdmaDevice,
            Item::NodeDevice { .. } => Stage::NodeDevice,
            Item::Address { .. } => Stage::Address,
            Item::Neighbour { .. } => Stage::Neighbour,
            Item::Route(_) => Stage::Route,
            Item::Rule { .. } => Stage::Rule,
            Item::Opening(..) => Stage::Firewall,
            Item::Router(_) => Stage::Router,
            Item::Ingress => Stage::Ingress,
            Item::Filter(Filter {
                action: Action::HandTo(_) | Action::PassOn(_) | Action::Relay(..),
                ..
            }) => Stage::Redirect,
            Item::Filter(_) => Stage::Guard,
            Item::Tags(_) => Stage::Tags,
        }
    }

    /// The port that it sends traffic to, if any.
    pub fn other_port(&self) -> Option<&String> {
        match &self.item {
            Item::Filter(Filter {
                action: Action::HandTo(port) | Action::PassOn(port) | Action::Relay(port, ..),
                ..
            })
            | Item::Opening(_, Traffic::Forward(port)) => Some(port),
            _ => None,
        }
    }

    /// The address, if it has no network round it, as a node address and a short-way address have not.
    pub fn host_address(&self) -> Option<Ipv4Addr> {
        match self.item {
            Item::Address { address, .. } if address.prefix_len() == 32 => Some(address.addr()),
            _ => None,
        }
    }

    /// Whether the port always has some value for this, to be put back afterwards.
    /// Anything else is an object, which exists or does not.
    pub fn is_value(&self) -> bool {
        self.stage() == Stage::Link || matches!(self.item, Item::Card(_))
    }

    pub fn slot(&self) -> Slot {
        let slot = match &self.item {
            Item::Route(route) => {
                return Slot::Route {
                    table: route.table,
                    to: route.to,
                };
            }
            Item::Rule { from, table } if from.is_unspecified() => {
                return Slot::RuleToTable(*table);
            }
            Item::Rule { from, .. } => return Slot::RuleFrom(*from),
            Item::Card(card) => card.slot(),
            Item::Mtu(_) => PortSlot::Mtu,
            Item::Promiscuous(_) => PortSlot::Promiscuous,
            Item::Up(_) => PortSlot::Link,
            Item::Lro(_) => PortSlot::Lro,
            Item::Sysctl(key, _) => PortSlot::Sysctl(*key),
            Item::SoftRoce => PortSlot::SoftRoce,
            Item::NodeDevice { .. } => PortSlot::NodeDevice,
            Item::Address { address, .. } => PortSlot::Address(*address),
            Item::Neighbour { address, .. } => PortSlot::Neighbour(*address),
            Item::Router(_) => PortSlot::Router,
            Item::Opening(Firewall::Firewalld, _) => PortSlot::FirewalldZone,
            Item::Opening(firewall, traffic) => {
                PortSlot::Opening(firewall.clone(), traffic.clone())
            }
            Item::Ingress => PortSlot::Ingress,
            Item::Tags(_) => PortSlot::Tags,
            Item::Filter(filter) => PortSlot::Filter {
                priority: filter.priority,
                handle: filter.handle,
            },
        };
        Slot::Port(self.port.clone(), slot)
    }

    /// What the slot holds, in words; empty where existing is all there is to say.
    pub fn value(&self) -> String {
        match &self.item {
            Item::Card(card) => card.value(),
            Item::Mtu(mtu) => mtu.to_string(),
            Item::Promiscuous(on) | Item::Lro(on) => on_or_off(*on).into(),
            Item::Up(true) | Item::NodeDevice { up: true } => "up".into(),
            Item::Up(false) | Item::NodeDevice { up: false } => "down".into(),
            Item::Sysctl(_, value) => value.to_string(),
            Item::Address {
                address,
                prefix_route: false,
            } if address.prefix_len() < 32 => "noprefixroute".into(),
            Item::SoftRoce | Item::Ingress | Item::Address { .. } => String::new(),
            Item::Neighbour { mac, .. } => mac.to_string(),
            Item::Route(route) => route.way_out(&self.port),
            Item::Rule { from, .. } if from.is_unspecified() => String::new(),
            Item::Rule { table, .. } => format!("lookup {table}"),
            Item::Router(router) => router.to_string(),
            Item::Opening(Firewall::Firewalld, _) => "trusted".into(),
            Item::Opening(..) => "allowed".into(),
            Item::Tags(tags) => {
                let addresses: Vec<String> = tags.iter().map(|tag| tag.to.to_string()).collect();
                format!("for {}", addresses.join(", "))
            }
            Item::Filter(filter) if filter.is_for_card_alone() => {
                format!("{}: {}, in the card", filter.frames, filter.action)
            }
            Item::Filter(filter) => format!("{}: {}", filter.frames, filter.action),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.slot(), self.value()).trim_end())
    }
}

impl fmt::Display for Frames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::From(mac) => write!(f, "from {mac}"),
            Self::To(mac) => write!(f, "to {mac}"),
            Self::ToGroup => f.write_str("broadcast and multicast"),
            Self::All => f.write_str("anything else"),
            Self::EtherType(ethertype) => write!(f, "EtherType {ethertype:#06x}"),
            Self::Other => f.write_str("another match"),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drop => f.write_str("drop"),
            Self::Accept => f.write_str("accept"),
            Self::HandTo(port) => write!(f, "hand to {port}"),
            Self::PassOn(port) => write!(f, "pass on through {port}"),
            Self::Relay(port, mac, ethertype) => {
                write!(f, "relay through {port} to {mac} as {ethertype:#06x}")
            }
            Self::Other => f.write_str("another action"),
        }
    }
}
