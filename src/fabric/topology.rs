//! A checked topology, with every address decided. `crate::fabric::file` builds it from a file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::file_name::FileName;
use super::graph::{Fabric, Outage, PortRef, Rail};
use super::ids::{CableId, NodeId};
use super::layouts;
use super::mac::Mac;
use super::paths::{Path, PathTable};

pub const DEFAULT_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 77, 0, 0), 16);
pub const MAX_NODES: usize = 128;
/// The datagram that every IPv4 host must take.
pub const MIN_MTU: u32 = 576;
/// What Thunderbolt networking is run at. Whether a port takes an MTU is checked on its node.
pub const MAX_MTU: u32 = 65520;
pub const MAX_RAILS: usize = 8;
/// The most ports that one node may have.
pub const MAX_PORTS: usize = 2 * MAX_RAILS;
/// The most nodes through which RDMA is known to have been relayed.
pub const MAX_RELAYS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub file: FileName,
    pub name: Option<String>,
    pub layout: Layout,
    /// `None` exactly when the layout is a switch.
    pub transit: Option<Transit>,
    pub subnet: Ipv4Net,
    /// The MTU of every port whose cable has none of its own.
    pub mtu: u32,
    pub fec: Option<Fec>,
    /// devlink parameters for every port, by name.
    pub devlink: BTreeMap<String, String>,
    pub ssh: Ssh,
    pub roce: Roce,
    pub expect: Expect,
    /// `firewall: open`: each node's firewall is to trust its fabric ports.
    pub open_firewall: bool,
    /// `heal: nodes`: a routing daemon on each node goes round faults.
    pub heals_itself: bool,
    /// At least two nodes. Those of a ring or chain are in cable order.
    pub nodes: Vec<Node>,
    pub fabric: Fabric,
    /// The paths while everything works.
    pub paths: Arc<PathTable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Ring,
    Chain,
    Switch,
    /// Any cabling, which the file lists. A word on a command line cannot describe one.
    #[value(skip)]
    Mesh,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Rdma,
    Tcp,
}

/// Who passes a neighbour's traffic on. `Relay` is as `Routed`, but the cards also carry RDMA, by tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Transit {
    Firmware,
    Tc,
    Routed,
    Relay,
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
    /// The file names no mode, so pause is on wherever it is safe. `mode` is then `Lossy`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub default_mode: bool,
    pub version: Option<RoceVersion>,
    /// The file names no version, and one of its cards was found to have only v1.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub found_v1: bool,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_mbps: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub id: u8,
    /// What ssh is told to connect to.
    pub host: String,
    /// The node address: a /32 for TCP, hostfiles and storage.
    pub address: Ipv4Addr,
    /// The cabled ports, as [`PortRef::index`] counts them.
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// `west`, `east` or `uplink`; in a mesh, the port as the file names it.
    pub name: String,
    pub rail: Rail,
    pub device: Selector,
    pub address: Ipv4Net,
    /// See [`super::short_way`]. Either all of a fabric's ports have one, or none has.
    pub short_way: Option<Ipv4Addr>,
    pub mtu: u32,
    /// RoCE is on, for the fabric and for this port's cable.
    pub rdma: bool,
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

impl Layout {
    /// The cabling that the word stands for. A mesh has none of its own.
    pub fn fabric(self, nodes: usize, rails: usize) -> Option<Fabric> {
        match self {
            Self::Ring => Some(layouts::ring(nodes, rails)),
            Self::Chain => Some(layouts::chain(nodes, rails)),
            Self::Switch => Some(layouts::switch(nodes, rails)),
            Self::Mesh => None,
        }
    }
}

impl RoceVersion {
    /// As a GID table in sysfs spells it.
    pub fn gid_type(self) -> &'static str {
        match self {
            Self::V1 => "IB/RoCE v1",
            Self::V2 => "RoCE v2",
        }
    }
}

impl Topology {
    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.nodes.len())
    }

    pub fn cable_ids(&self) -> impl DoubleEndedIterator<Item = CableId> + Clone + use<> {
        self.fabric.cable_ids()
    }

    pub fn rails(&self) -> impl Iterator<Item = Rail> + use<> {
        (0..self.fabric.rail_count()).map(Rail)
    }

    pub fn position(&self, name: &str) -> Option<NodeId> {
        self.node_ids().find(|node| self.nodes[*node].name == name)
    }

    pub fn port(&self, port: PortRef) -> &Port {
        &self.nodes[port.node].ports[port.index]
    }

    pub fn names(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<&str> {
        nodes
            .into_iter()
            .map(|node| self.nodes[node].name.as_str())
            .collect()
    }

    /// The end of the subnet, from which node addresses are derived.
    pub fn node_block(&self) -> Ipv4Net {
        Ipv4Net::new_assert(
            self.subnet.broadcast(),
            (self.subnet.prefix_len() + 1).clamp(24, 32),
        )
        .trunc()
    }

    /// The port of that name and rail on a node.
    pub fn port_named(&self, node: NodeId, name: &str, rail: Rail) -> Option<PortRef> {
        let index = self
            .nodes
            .get(node.0)?
            .ports
            .iter()
            .position(|port| port.name == name && port.rail == rail)?;
        Some(PortRef { node, index })
    }

    /// The ports of a node.
    pub fn ports_of(&self, node: NodeId) -> impl Iterator<Item = (PortRef, &Port)> {
        self.fabric.ports_of(node).zip(&self.nodes[node].ports)
    }

    /// Every port of every node.
    pub fn ports(&self) -> impl Iterator<Item = (PortRef, &Port)> {
        self.node_ids().flat_map(|node| self.ports_of(node))
    }

    /// The paths of node addresses, which keep off what is out of use.
    pub fn paths_round(&self, outage: &Outage) -> Arc<PathTable> {
        if outage.is_empty() {
            self.paths.clone()
        } else if self.is_routed() {
            Arc::new(PathTable::across_rails(&self.fabric, outage))
        } else {
            Arc::new(PathTable::new(&self.fabric, outage))
        }
    }

    /// What a job would use between neighbours.
    pub fn transport(&self) -> Transport {
        if self.ports().any(|(_, port)| port.rdma) {
            Transport::Rdma
        } else {
            Transport::Tcp
        }
    }

    /// The best transport that both ends of a path have.
    pub fn transport_of(&self, path: &Path) -> Transport {
        if self.port(path.from).rdma && self.port(path.to).rdma {
            Transport::Rdma
        } else {
            Transport::Tcp
        }
    }

    /// Whether frames that arrive here may be for a node further on.
    pub fn passes_on(&self, port: PortRef) -> bool {
        self.fabric.siblings(port).next().is_some()
    }

    /// Whether transit happens at layer 2, so that all ports of a rail share one network.
    pub fn is_bridged(&self) -> bool {
        matches!(self.transit, Some(Transit::Firmware | Transit::Tc))
    }

    /// Whether the kernels pass IP on, so that each cable has a network of its own.
    pub fn is_routed(&self) -> bool {
        matches!(self.transit, Some(Transit::Routed | Transit::Relay))
    }

    pub fn has_relays(&self) -> bool {
        self.transit == Some(Transit::Relay)
    }

    /// Whether the transit is meant to carry RDMA as far as this path goes. A card takes RoCE that is sent to its MAC
    /// for itself, so a kernel cannot route it.
    pub fn carries_rdma(&self, path: &Path) -> bool {
        match self.transit {
            Some(Transit::Routed) => path.hops == 1,
            Some(Transit::Relay) => path.hops <= MAX_RELAYS + 1,
            Some(Transit::Firmware | Transit::Tc) | None => true,
        }
    }

    /// Whether two ports may be PCI functions of one physical port: rails of one side or, in a mesh,
    /// ends of two cables that join the same nodes.
    pub fn may_share_a_cable(&self, a: PortRef, b: PortRef) -> bool {
        let is_parallel =
            self.layout == Layout::Mesh && self.nodes_on_segment(a) == self.nodes_on_segment(b);
        a.node == b.node && (self.port(a).name == self.port(b).name || is_parallel)
    }

    fn nodes_on_segment(&self, port: PortRef) -> BTreeSet<NodeId> {
        let ends = &self.fabric.segment(port).ports;
        ends.iter().map(|end| end.node).collect()
    }

    /// Whether another port of the node is in the same network, so that a prefix route cannot tell them apart.
    pub fn shares_its_network(&self, port: PortRef) -> bool {
        let network = self.port(port).address.trunc();
        self.ports_of(port.node)
            .any(|(at, other)| at != port && other.address.trunc() == network)
    }

    pub fn node_name(&self, port: PortRef) -> &str {
        &self.nodes[port.node].name
    }

    /// `n2 east`.
    pub fn short_label(&self, port: PortRef) -> String {
        format!("{} {}", self.node_name(port), self.port(port).name)
    }

    /// `n2 east`, or `n2 east rail 1` where there are several rails.
    pub fn label(&self, port: PortRef) -> String {
        match self.fabric.rail_count() {
            1 => self.short_label(port),
            _ => format!("{} rail {}", self.short_label(port), self.port(port).rail),
        }
    }

    /// The cable's first end, without its rail.
    pub fn cable_label(&self, cable: CableId) -> String {
        self.short_label(self.fabric.cables()[cable].from)
    }

    /// Each of these cables with its first end. Rails may share a cable, so one on rail 0 stands for those beside it.
    pub fn cable_labels(&self, cables: &BTreeSet<CableId>) -> Vec<(CableId, String)> {
        let mut labels = Vec::new();
        for &cable in cables {
            let first = self.fabric.on_first_rail(cable);
            if cable == first {
                labels.push((cable, self.cable_label(cable)));
            } else if !cables.contains(&first) {
                labels.push((cable, self.label(self.fabric.cables()[cable].from)));
            }
        }
        labels
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rdma => "RDMA",
            Self::Tcp => "TCP",
        })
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
