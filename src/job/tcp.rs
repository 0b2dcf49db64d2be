//! The addresses that carry a job's TCP.
//!
//! MPI libraries, Gloo and NCCL take an interface, advertise its first address, and never consult routes.

use std::net::Ipv4Addr;

use super::networks::{self, Network};
use super::proof::Proof;
use crate::error::{Error, Exit, Result};
use crate::fabric::{NodeId, Path, PortRef, Rail, Topology, Transport, ring};
use crate::record::run::NodeRecord;

/// The devices and addresses for a job's TCP. Each list is in the order of the job's nodes.
pub struct Tcp<'a> {
    pub netdevs: Vec<&'a str>,
    pub addresses: Vec<Ipv4Addr>,
    /// The ports that have those addresses, and the paths between them. Empty for node addresses.
    pub ports: Vec<PortRef>,
    pub paths: Vec<Path>,
    /// Whether a socket may be bound to its address before it connects. At a port of a layer-2 ring that
    /// selects the same-port path; an unbound socket takes a facing one.
    pub may_bind: bool,
}

impl<'a> Tcp<'a> {
    /// The node addresses. Ports stand in where their device is down, or their routes cross a dead cable.
    pub fn of(proof: &Proof<'a>) -> Result<Self> {
        if proof.unjoined().is_none()
            && let Some(netdevs) = node_devices(proof)
        {
            let addresses = node_addresses(proof)?;
            return Ok(Self {
                netdevs,
                addresses,
                ports: Vec::new(),
                paths: Vec::new(),
                may_bind: true,
            });
        }
        if let Some((Network { mut ports, paths }, may_bind)) = through_ports(proof) {
            ports.sort_by_key(|port| proof.nodes.iter().position(|node| *node == port.node));
            let netdevs = ports.iter().map(|port| proof.netdev(*port)).collect();
            let addresses = ports
                .iter()
                .map(|port| proof.topology.port(*port).address.addr())
                .collect();
            return Ok(Self {
                netdevs,
                addresses,
                ports,
                paths,
                may_bind,
            });
        }
        node_addresses(proof)?;
        let message = "these nodes can be joined only by their node addresses, which are not all on a device of their \
                       own that is up. Run hopring apply, which puts them there.";
        Err(Error {
            exit: Exit::Fault,
            message: message.into(),
        })
    }

    /// What mpirun is given as its hosts.
    pub fn hosts(&self, proof: &Proof) -> Vec<Ipv4Addr> {
        node_addresses(proof).unwrap_or_else(|_| self.addresses.clone())
    }
}

/// The node addresses in order, provided that TCP joined every pair.
pub fn node_addresses(proof: &Proof) -> Result<Vec<Ipv4Addr>> {
    let Some((a, b)) = proof.unjoined() else {
        return Ok(proof
            .nodes
            .iter()
            .map(|node| proof.topology.nodes[*node].address)
            .collect());
    };
    let a = proof.name(a);
    let b = proof.name(b);
    let message = format!(
        "TCP between the node addresses of {a} and {b} is not proven, and a job could hang on it. \
         Run hopring validate to see why."
    );
    Err(Error {
        exit: Exit::Fault,
        message,
    })
}

/// The device of each node's address, if they all have one that is up.
fn node_devices<'a>(proof: &Proof<'a>) -> Option<Vec<&'a str>> {
    proof.records().map(node_device).collect()
}

/// NCCL and UCX pass over a device that has no carrier.
fn node_device(record: &NodeRecord) -> Option<&str> {
    let name = record.held()?.node_device.as_ref()?;
    let links = &record.facts.links;
    let link = links
        .iter()
        .find(|link| link.name == *name && link.carrier)?;
    Some(&link.name)
}

/// One port on each node that all the others reach, and whether sockets may be bound to it.
fn through_ports(proof: &Proof) -> Option<(Network, bool)> {
    let Proof {
        topology, nodes, ..
    } = proof;
    if let [node] = nodes {
        let alone = Network {
            ports: topology.fabric.ports_of(*node).take(1).collect(),
            paths: Vec::new(),
        };
        return Some((alone, true));
    }
    let one_port = networks::all(topology, nodes)
        .into_iter()
        .find(|network| network.ports.len() == nodes.len() && is_proven(proof, network));
    if let Some(network) = &one_port
        && network.paths.iter().all(|path| path.facing)
    {
        return Some((network.clone(), true));
    }
    let facing = east_ports(topology, nodes)?;
    if !is_proven(proof, &facing) {
        return None;
    }
    let Some(mut network) = one_port else {
        return Some((facing, !topology.is_bridged()));
    };
    network.paths.extend(facing.paths);
    Some((network, true))
}

/// A ring's east ports, with their facing paths: a socket that is not bound reaches an east address from a west port.
fn east_ports(topology: &Topology, nodes: &[NodeId]) -> Option<Network> {
    let [mut ports, _] = ring::sides(topology, Rail(0))?;
    ports.retain(|port| nodes.contains(&port.node));
    let paths = ports
        .iter()
        .flat_map(|port| topology.paths.facing(*port))
        .filter(|path| nodes.contains(&path.to.node))
        .collect();
    Some(Network { ports, paths })
}

fn is_proven(proof: &Proof, network: &Network) -> bool {
    network
        .paths
        .iter()
        .all(|path| proof.crossed(Transport::Tcp, path))
}
