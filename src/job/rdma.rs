//! The RDMA devices that a library is given on each node of a job.
//!
//! A library tries any two devices that it thinks are joined, and hangs if they are not. So it gets only
//! devices whose every pairing is proven, by the rule that it is told to pair them by.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::networks::{self, Network, pairs, unjoined};
use super::proof::Proof;
use crate::fabric::{Hops, Path, PortRef, RoceVersion, Transport};
use crate::facts::{RdmaPort, Ucx};
use crate::plan::roce::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Ucx(Ucx),
    /// Intel MPI's: UCX on ConnectX cards, and otherwise plain verbs through one device.
    Libfabric,
    Nccl,
}

/// What has to be proven for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Needs {
    NodeAddresses,
    /// TCP in any way, and RDMA for these libraries if they can have it.
    Transport(Vec<Library>),
}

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

pub struct Device<'a> {
    pub at: PortRef,
    pub address: Ipv4Addr,
    pub port: &'a RdmaPort,
    pub gid_index: u16,
}

pub struct Rdma<'a> {
    /// In the order of nodes and their ports.
    pub devices: Vec<Device<'a>>,
    pub networks: Vec<Network>,
    pub pairing: Pairing,
}

impl<'a> Device<'a> {
    pub fn at(proof: &Proof<'a>, at: PortRef) -> Option<Self> {
        let described = proof.topology.port(at);
        let port = proof.facts(at)?.rdma.as_ref().filter(|_| described.rdma)?;
        Some(Self {
            at,
            address: described.address.addr(),
            port,
            gid_index: port.gid_index?,
        })
    }

    /// As UCX and NCCL spell it: `mlx5_0:1`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.port.device, self.port.port)
    }
}

impl<'a> Rdma<'a> {
    fn new(proof: &Proof<'a>, networks: Vec<Network>, pairing: Pairing) -> Self {
        let ports = networks.iter().flat_map(|network| &network.ports);
        let mut devices = Vec::from_iter(ports.filter_map(|port| Device::at(proof, *port)));
        devices.sort_by_key(|device| device.at);
        Self {
            devices,
            networks,
            pairing,
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.networks.iter().flat_map(|network| &network.paths)
    }

    pub fn of_node(&self, node: usize) -> impl Iterator<Item = &Device<'a>> + Clone {
        self.devices
            .iter()
            .filter(move |device| device.at.node == node)
    }

    pub fn joins_all(&self, proof: &Proof) -> bool {
        unjoined(proof.nodes, self.paths()).is_none()
    }

    pub fn is_soft(&self) -> bool {
        self.devices.iter().any(|device| device.port.soft)
    }

    /// The most paths that any two nodes have between them.
    pub fn lanes(&self) -> usize {
        let mut pairs = Vec::from_iter(self.paths().map(|path| (path.from.node, path.to.node)));
        pairs.sort_unstable();
        pairs
            .chunk_by(PartialEq::eq)
            .map(<[_]>::len)
            .max()
            .unwrap_or(0)
    }

    /// The most hops that a message takes. The reply of a same-port path carries on round the ring.
    pub fn most_hops(&self, proof: &Proof) -> Hops {
        let longer = |path: &Path| {
            if path.facing {
                path.hops
            } else {
                path.hops.max(proof.topology.nodes.len() - path.hops)
            }
        };
        self.paths().map(longer).max().unwrap_or(0)
    }

    /// The one GID index of all a node's devices, if they have the same.
    pub fn gid_index(&self, node: usize) -> Option<u16> {
        let first = self.of_node(node).next()?.gid_index;
        self.of_node(node)
            .all(|device| device.gid_index == first)
            .then_some(first)
    }

    /// A node on which an old UCX would take a GID that is not the fabric's. It has one setting for all devices.
    pub fn gid_clash(&self, proof: &Proof) -> Option<usize> {
        let clashes = |node: &usize| {
            self.gid_index(*node).is_none() && !self.of_node(*node).all(|one| one.port.first_gid)
        };
        proof.nodes.iter().copied().find(clashes)
    }

    /// A node whose devices UCX would take for one when it reads the routes. It remembers a device's netdev by PCI
    /// address and GID index (`uct_ib_device_get_roce_ndev_index`, 1.20 to 1.22), and Soft-RoCE has no PCI address.
    pub fn look_alikes(&self) -> Option<usize> {
        let soft = Vec::from_iter(self.devices.iter().filter(|device| device.port.soft));
        pairs(&soft)
            .find(|(a, b)| (a.at.node, a.gid_index) == (b.at.node, b.gid_index))
            .map(|(a, _)| a.at.node)
    }
}

pub fn choose<'a>(proof: &Proof<'a>, library: Library) -> Option<Rdma<'a>> {
    match library {
        _ if proof.nodes.len() < 2 => None,
        Library::Ucx(Ucx::Missing) => None,
        Library::Ucx(ucx) => for_ucx(proof, ucx),
        Library::Libfabric if is_connectx(proof) => for_ucx(proof, Ucx::Unknown),
        Library::Libfabric => tiers(proof).find_map(|tier| one_device_each(proof, &tier)),
        Library::Nccl => for_nccl(proof),
    }
}

pub fn is_connectx(proof: &Proof) -> bool {
    let mut ports = proof
        .records()
        .flat_map(|record| &record.ports)
        .filter(|port| port.facts.rdma.is_some());
    ports.all(|port| {
        port.facts.has_hardware_rdma() && port.facts.driver.as_deref() == Some("mlx5_core")
    })
}

fn for_ucx<'a>(proof: &Proof<'a>, ucx: Ucx) -> Option<Rdma<'a>> {
    let suits = |rdma: &Rdma| {
        rdma.joins_all(proof) && (ucx.reads_routes() || rdma.gid_clash(proof).is_none())
    };
    let of_tier = |tier: Vec<Network>| {
        by_subnet(proof, &tier)
            .filter(suits)
            .or_else(|| one_device_each(proof, &tier))
    };
    let can_route = |rdma: &Rdma| ucx.reads_routes() && suits(rdma) && rdma.look_alikes().is_none();
    tiers(proof)
        .find_map(of_tier)
        .or_else(|| by_route(proof).filter(can_route))
}

/// Every NCCL can keep to one device for each rail. A newer one can also choose by subnet, and for its
/// ring algorithm needs only each node's two neighbours in rank order.
fn for_nccl<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    let rails = tiers(proof).find_map(|mut tier| {
        tier.retain(|network| network.ports.len() == proof.nodes.len());
        let of_rail = |rail| {
            tier.iter()
                .find(|network| network.paths[0].rail == rail)
                .cloned()
        };
        let networks = Vec::from_iter(proof.topology.rails().filter_map(of_rail));
        (!networks.is_empty()).then(|| Rdma::new(proof, networks, Pairing::Any))
    });
    let closes_a_ring = |rdma: &Rdma| {
        let mut neighbours = proof.nodes.iter().zip(proof.nodes.iter().cycle().skip(1));
        neighbours.all(|(a, b)| unjoined(&[*a.min(b), *a.max(b)], rdma.paths()).is_none())
    };
    rails.or_else(|| by_subnet(proof, &tiers(proof).next()?).filter(closes_a_ring))
}

/// The proven networks of the nodes' own cables and switches, then those that pass through other nodes.
fn tiers(proof: &Proof) -> impl Iterator<Item = Vec<Network>> {
    [networks::direct, networks::bridged]
        .into_iter()
        .map(|tier| proven(proof, tier(proof.topology, proof.nodes)))
}

fn proven(proof: &Proof, mut networks: Vec<Network>) -> Vec<Network> {
    networks.retain(|network| {
        network
            .ports
            .iter()
            .all(|port| Device::at(proof, *port).is_some())
            && network
                .paths
                .iter()
                .all(|path| proof.crossed(Transport::Rdma, path))
    });
    networks
}

fn one_device_each<'a>(proof: &Proof<'a>, networks: &[Network]) -> Option<Rdma<'a>> {
    let whole = networks
        .iter()
        .find(|network| network.ports.len() == proof.nodes.len())?;
    Some(Rdma::new(proof, vec![whole.clone()], Pairing::Any))
}

/// As many of the networks as one prefix length tells apart. RoCE version 1 has no subnets.
fn by_subnet<'a>(proof: &Proof<'a>, networks: &[Network]) -> Option<Rdma<'a>> {
    let address = |network: &Network| proof.topology.port(network.ports[0]).address;
    let prefix = networks
        .iter()
        .map(|network| address(network).prefix_len())
        .max()?;
    let subnet = |port: &PortRef| {
        Ipv4Net::new_assert(proof.topology.port(*port).address.addr(), prefix).trunc()
    };
    let mut taken: Vec<Network> = Vec::new();
    for network in networks {
        let own = subnet(&network.ports[0]);
        if network.ports.iter().all(|port| subnet(port) == own)
            && taken.iter().all(|other| subnet(&other.ports[0]) != own)
        {
            taken.push(network.clone());
        }
    }
    let has_subnets = Profile::of(proof.topology).version == RoceVersion::V2;
    (taken.len() > 1 && has_subnets).then(|| Rdma::new(proof, taken, Pairing::Subnet(prefix)))
}

pub fn by_route<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    let networks = proven(
        proof,
        networks::by_routes(proof.topology, proof.nodes, &proof.withdrawn),
    );
    let rdma = Rdma::new(proof, networks, Pairing::Route);
    let has_foreign_route = |from: &Device, to: &Device| {
        let mut routes = proof.evidence.environment[from.at.node].facts.routes.iter();
        routes.any(|route| {
            route.port.as_deref() == Some(proof.netdev(from.at)) && route.to.contains(&to.address)
        })
    };
    let devices = Vec::from_iter(&rdma.devices);
    let is_misled =
        pairs(&devices).any(|(a, b)| has_foreign_route(a, b) || has_foreign_route(b, a));
    (!is_misled && Profile::of(proof.topology).version == RoceVersion::V2).then_some(rdma)
}
