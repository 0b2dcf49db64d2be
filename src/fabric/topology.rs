//! A checked topology, with every address decided. `crate::fabric::file` builds it from a file.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::{Mac, PortRef, Rail, Side};
use crate::analysis::run::Transport;

pub const MAX_NODES: usize = 128;
pub const MAX_RAILS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    pub name: Option<String>,
    pub layout: Layout,
    /// `None` exactly when the layout is a switch.
    pub transit: Option<Transit>,
    pub subnet: Ipv4Net,
    pub mtu: u32,
    pub fec: Option<Fec>,
    /// devlink parameters for every port, by name.
    pub devlink: BTreeMap<String, String>,
    pub ssh: Ssh,
    pub roce: Roce,
    pub expect: Expect,
    /// In cable order; at least two.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Ring,
    Chain,
    Switch,
}

/// Who passes a neighbour's traffic on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Transit {
    Firmware,
    Tc,
    Routed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ssh {
    pub user: Option<String>,
    /// Already resolved against the topology file's folder.
    pub config: Option<PathBuf>,
}

/// The `roce` section. `None` means that the file leaves the key to the mode's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roce {
    pub mode: RoceMode,
    pub version: Option<RoceVersion>,
    /// The 802.1p priority, 0 to 7.
    pub priority: Option<u8>,
    pub dscp: Option<Dscp>,
    pub trust: Option<Trust>,
    pub ecn: Option<bool>,
    pub pfc: Option<bool>,
    pub pause: Option<bool>,
    /// The percentage of a congested link that ETS keeps for RoCE.
    pub share: Option<u8>,
    /// The host, not the firmware's DCBX agent, decides PFC and ETS.
    pub host_dcbx: Option<bool>,
    pub cnp_dscp: Option<Dscp>,
    pub cnp_priority: Option<u8>,
    /// Make Soft-RoCE devices on the ports.
    pub soft: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RoceMode {
    #[default]
    Lossy,
    Pause,
    Lossless,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RoceVersion {
    V1,
    V2,
}

/// A differentiated services code point, 0 to 63.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dscp(pub u8);

/// Which header field a card believes when it gives a packet a priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Pcp,
    Dscp,
}

/// Forward error correction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fec {
    Auto,
    Off,
    Rs,
    Baser,
    Llrs,
}

/// Limits outside which a fabric fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expect {
    pub speed_mbps: Option<u32>,
    pub neighbour_latency_us: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub id: u8,
    /// What ssh is told to connect to.
    pub host: String,
    /// The node address: a /32 for TCP, hostfiles and storage.
    pub address: Ipv4Addr,
    /// The cabled ports, west before east, each by rail. A chain's two end ports are absent.
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub side: Side,
    pub rail: Rail,
    pub device: Selector,
    pub address: Ipv4Net,
}

/// How a file names a network device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    Name(String),
    Mac(Mac),
    /// As sysfs spells it: `0000:3b:00.1`.
    Pci(String),
}

impl Topology {
    pub fn rails(&self) -> impl Iterator<Item = Rail> + use<> {
        let highest = self.nodes[0].ports.iter().map(|port| port.rail.0).max();
        (0..=highest.unwrap_or(0)).map(Rail)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name)
    }

    pub fn port(&self, place: PortRef) -> Option<&Port> {
        let ports = &self.nodes.get(place.node)?.ports;
        ports.iter().find(|port| port.side == place.side && port.rail == place.rail)
    }

    /// The ports of the node at this position.
    pub fn ports_of(&self, node: usize) -> impl Iterator<Item = (PortRef, &Port)> {
        let ports = self.nodes[node].ports.iter();
        ports.map(move |port| (PortRef { node, side: port.side, rail: port.rail }, port))
    }

    /// Every port of every node.
    pub fn ports(&self) -> impl Iterator<Item = (PortRef, &Port)> {
        (0..self.nodes.len()).flat_map(|node| self.ports_of(node))
    }

    /// The port at the other end of the cable; none on a switch or at a chain's end.
    pub fn peer(&self, place: PortRef) -> Option<PortRef> {
        let count = self.nodes.len();
        let node = match place.side {
            Side::East => (place.node + 1) % count,
            Side::West => (place.node + count - 1) % count,
            Side::Uplink => return None,
        };
        let peer = PortRef { node, ..place.sibling() };
        self.port(peer).map(|_| peer)
    }

    /// What a job would use between neighbours.
    pub fn transport(&self) -> Transport {
        if self.roce.mode == RoceMode::Off { Transport::Tcp } else { Transport::Rdma }
    }

    /// Whether frames that arrive here may be for a node further on.
    pub fn passes_on(&self, place: PortRef) -> bool {
        self.layout != Layout::Switch && self.port(place.sibling()).is_some()
    }

    /// Whether transit happens at layer 2, so that all ports of a rail share one network.
    pub fn is_bridged(&self) -> bool {
        matches!(self.transit, Some(Transit::Firmware | Transit::Tc))
    }

    /// `n2 east`, or `n2 east rail 1` where there are several rails.
    pub fn label(&self, place: PortRef) -> String {
        let name = &self.nodes[place.node].name;
        match self.rails().count() {
            1 => format!("{name} {}", place.side),
            _ => format!("{name} {} rail {}", place.side, place.rail),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(text) | Self::Pci(text) => f.write_str(text),
            Self::Mac(mac) => mac.fmt(f),
        }
    }
}

/// Shows each of these as a file spells it.
macro_rules! display_in_lower_case {
    ($($word:ty),*) => {$(
        impl fmt::Display for $word {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }
    )*};
}
display_in_lower_case!(Layout, Transit, RoceVersion, Fec);
