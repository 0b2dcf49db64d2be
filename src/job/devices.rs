//! Sets of RDMA devices whose paths are proven, and the rules by which a library can pair them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::networks::{self, Network, pairs, unjoined};
use super::proof::Proof;
use crate::fabric::{Hops, NodeId, Path, PortRef, RoceVersion, Transport};
use crate::facts::RdmaPort;
use crate::measure::connection::Addresses;
use crate::plan::roce::Profile;

/// How a library decides which of two nodes' devices are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// Each node has one.
    Any,
    /// Their addresses share a prefix of this length.
    Subnet(u8),
    /// The one has a route to the other.
    Route,
}

/// The RDMA device of one fabric port.
pub struct Device<'a> {
    pub at: PortRef,
    pub address: Ipv4Addr,
    pub port: &'a RdmaPort,
    pub gid_index: u16,
    /// No other IPv4 address comes before it in the GID table.
    pub is_first_gid: bool,
}

/// The devices that a library is given, and the networks that join them.
pub struct Rdma<'a> {
    /// In the order of nodes and their ports.
    pub devices: Vec<Device<'a>>,
    pub networks: Vec<Network>,
    pub pairing: Pairing,
    pub addresses: Addresses,
}

impl<'a> Device<'a> {
    /// `None` if the port is not for RDMA, or has no device with the fabric's address.
    pub fn at(proof: &Proof<'a>, at: PortRef) -> Option<Self> {
        let described = proof.topology.port(at);
        if !described.rdma {
            return None;
        }
        let port = proof.facts(at)?.rdma.as_ref()?;
        let (gid_index, is_first_gid) = if proof.addresses == Addresses::ShortWay {
            (port.short_way_gid_index?, false)
        } else {
            (port.gid_index?, port.first_gid)
        };
        Some(Self {
            at,
            address: proof.address(at)?.addr(),
            port,
            gid_index,
            is_first_gid,
        })
    }

    /// The device's name as UCX and NCCL spell it: `mlx5_0:1`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.port.device, self.port.port)
    }
}

impl<'a> Rdma<'a> {
    pub(super) fn new(proof: &Proof<'a>, networks: Vec<Network>, pairing: Pairing) -> Self {
        let mut devices: Vec<Device> = networks
            .iter()
            .flat_map(|network| &network.ports)
            .filter_map(|port| Device::at(proof, *port))
            .collect();
        devices.sort_by_key(|device| device.at);
        Self {
            devices,
            networks,
            pairing,
            addresses: proof.addresses,
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.networks.iter().flat_map(|network| &network.paths)
    }

    pub fn of_node(&self, node: NodeId) -> impl Iterator<Item = &Device<'a>> + Clone {
        self.devices
            .iter()
            .filter(move |device| device.at.node == node)
    }

    pub fn joins_all(&self, proof: &Proof) -> bool {
        unjoined(proof.nodes, self.paths()).is_none()
    }

    /// Each two nodes that it joins, in the file's order, with the hops of the way out.
    pub fn joined_pairs(&self) -> BTreeMap<[NodeId; 2], Hops> {
        self.paths()
            .map(|path| (path.end_nodes(), path.hops))
            .collect()
    }

    pub fn is_soft(&self) -> bool {
        self.devices.iter().any(|device| device.port.soft)
    }

    /// The most paths that any two nodes have between them.
    pub fn lanes(&self) -> usize {
        let mut lanes: HashMap<(NodeId, NodeId), usize> = HashMap::new();
        for path in self.paths() {
            *lanes.entry((path.from.node, path.to.node)).or_default() += 1;
        }
        lanes.into_values().max().unwrap_or(0)
    }

    /// Whether a message may go round the ring one way, though the other is shorter.
    pub fn is_one_way(&self) -> bool {
        self.paths().any(|path| !path.facing)
    }

    /// The most hops that a message takes. The reply of a same-port path carries on round the ring.
    pub fn most_hops(&self, proof: &Proof) -> Hops {
        let mut most = 0;
        for path in self.paths() {
            most = most.max(path.hops);
            if !path.facing {
                most = most.max(proof.topology.nodes.len() - path.hops);
            }
        }
        most
    }

    /// The one GID index of all a node's devices, if they have the same.
    pub fn gid_index(&self, node: NodeId) -> Option<u16> {
        let first = self.of_node(node).next()?.gid_index;
        if self.of_node(node).any(|device| device.gid_index != first) {
            return None;
        }
        Some(first)
    }

    /// A node on which an old UCX would take a GID that is not the fabric's. It has one setting for all devices.
    pub fn gid_clash(&self, proof: &Proof) -> Option<NodeId> {
        for &node in proof.nodes {
            let finds_own_gids = self.of_node(node).all(|device| device.is_first_gid);
            if self.gid_index(node).is_none() && !finds_own_gids {
                return Some(node);
            }
        }
        None
    }

    /// A node whose devices UCX would take for one when it reads the routes. It remembers a device's netdev by PCI
    /// address and GID index (`uct_ib_device_get_roce_ndev_index`, 1.20 to 1.22), and Soft-RoCE has no PCI address.
    pub fn look_alikes(&self) -> Option<NodeId> {
        let soft: Vec<&Device> = self
            .devices
            .iter()
            .filter(|device| !device.port.has_pci_address())
            .collect();
        pairs(&soft)
            .find(|(a, b)| a.at.node == b.at.node && a.gid_index == b.gid_index)
            .map(|(a, _)| a.at.node)
    }
}

/// The proven networks of the nodes' own cables and switches, then those that pass through other nodes.
pub fn tiers(proof: &Proof) -> impl Iterator<Item = Vec<Network>> {
    [networks::direct, networks::bridged]
        .into_iter()
        .map(|tier| proven(proof, tier(proof.topology, proof.nodes)))
}

pub fn proven(proof: &Proof, mut networks: Vec<Network>) -> Vec<Network> {
    networks.retain(|network| is_proven(proof, network));
    networks
}

fn is_proven(proof: &Proof, network: &Network) -> bool {
    let has_devices = network
        .ports
        .iter()
        .all(|port| Device::at(proof, *port).is_some());
    let is_relayed = proof.topology.has_relays() && network.paths.iter().any(|path| path.hops > 1);
    has_devices
        && !(is_relayed && proof.has_slow_relay)
        && network
            .paths
            .iter()
            .all(|path| proof.crossed(Transport::Rdma, path))
}

pub fn reaches_every_node(proof: &Proof, network: &Network) -> bool {
    network.ports.len() == proof.nodes.len()
}

/// The first of the networks that reaches every node.
pub fn one_device_each<'a>(proof: &Proof<'a>, networks: &[Network]) -> Option<Rdma<'a>> {
    let whole = networks
        .iter()
        .find(|network| reaches_every_node(proof, network))?;
    Some(Rdma::new(proof, vec![whole.clone()], Pairing::Any))
}

/// As many of the networks as one prefix length tells apart, if that is more than one.
pub fn by_subnet<'a>(proof: &Proof<'a>, networks: &[Network]) -> Option<Rdma<'a>> {
    one_or_more_by_subnet(proof, networks).filter(|rdma| rdma.networks.len() > 1)
}

pub fn one_or_more_by_subnet<'a>(proof: &Proof<'a>, networks: &[Network]) -> Option<Rdma<'a>> {
    if !has_ip(proof) {
        return None;
    }
    let shortest = networks
        .iter()
        .filter_map(|network| Some(proof.address(network.ports[0])?.prefix_len()))
        .max()?;
    // Rails that share a subnet may still differ in a longer prefix, as NVIDIA's script for two Sparks has them.
    let mut prefix = shortest;
    let mut taken = Vec::new();
    for length in shortest..32 {
        let apart = told_apart(proof, networks, length);
        if apart.len() > taken.len() {
            prefix = length;
            taken = apart;
        }
        // On a bridged fabric, which addresses are near each other is chance.
        if taken.len() == networks.len() || proof.topology.is_bridged() {
            break;
        }
    }
    if taken.is_empty() {
        return None;
    }
    Some(Rdma::new(proof, taken, Pairing::Subnet(prefix)))
}

/// The networks that each lie in one subnet of this length, and in another than those before them.
fn told_apart(proof: &Proof, networks: &[Network], prefix: u8) -> Vec<Network> {
    let mut taken = Vec::new();
    let mut subnets = HashSet::new();
    for network in networks {
        let own = subnet(proof, network.ports[0], prefix);
        let is_one_subnet = network
            .ports
            .iter()
            .all(|port| subnet(proof, *port, prefix) == own);
        if is_one_subnet && subnets.insert(own) {
            taken.push(network.clone());
        }
    }
    taken
}

fn subnet(proof: &Proof, port: PortRef, prefix: u8) -> Option<Ipv4Net> {
    Some(Ipv4Net::new_assert(proof.address(port)?.addr(), prefix).trunc())
}

/// RoCE version 1 has neither subnets nor routes.
pub fn has_ip(proof: &Proof) -> bool {
    Profile::of(proof.topology).version == RoceVersion::V2
}
