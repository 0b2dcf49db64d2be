//! The addresses that carry a job's TCP.
//!
//! MPI libraries, Gloo and NCCL take an interface, advertise its first address, and never consult routes.

use std::net::Ipv4Addr;

use super::networks::{self, Network};
use super::proof::Proof;
use crate::error::{Error, Exit, Result};
use crate::fabric::{Path, PortRef, Rail, Transport, ring};
use crate::record::run::NodeRecord;

/// Each list is in the order of the job's nodes.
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
        if let (Some(netdevs), None) = (node_devices(proof), proof.unjoined()) {
            let addresses = node_addresses(proof)?;
            return Ok(Self {
                netdevs,
                addresses,
                ports: Vec::new(),
                paths: Vec::new(),
                may_bind: true,
            });
        }
        if let Some((Network { ports, paths }, may_bind)) = through_ports(proof) {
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
    let [a, b] = [a, b].map(|node| proof.name(node));
    let message = format!(
        "TCP between the node addresses of {a} and {b} is not proven, and a job could hang on it. \
         Run hopring validate to see why."
    );
    Err(Error {
        exit: Exit::Fault,
        message,
    })
}

/// NCCL and UCX pass over a device that has no carrier.
fn node_devices<'a>(proof: &Proof<'a>) -> Option<Vec<&'a str>> {
    let device = |record: &'a NodeRecord| {
        let name = record.held()?.node_device.as_ref()?;
        record
            .facts
            .links
            .iter()
            .any(|link| link.name == *name && link.carrier)
            .then_some(name.as_str())
    };
    proof.records().map(device).collect()
}

/// One port on each node that all the others reach, and whether sockets may be bound to it.
fn through_ports(proof: &Proof) -> Option<(Network, bool)> {
    let Proof {
        topology, nodes, ..
    } = proof;
    if let [node] = nodes {
        return Some((
            Network {
                ports: Vec::from_iter(topology.fabric.ports_of(*node).take(1)),
                paths: Vec::new(),
            },
            true,
        ));
    }
    let is_proven = |network: &Network| {
        network
            .paths
            .iter()
            .all(|path| proof.crossed(Transport::Tcp, path))
    };
    let whole = [
        networks::direct(topology, nodes),
        networks::bridged(topology, nodes),
    ]
    .concat()
    .into_iter();
    let mut whole =
        whole.filter(|network| network.ports.len() == nodes.len() && is_proven(network));
    let one_port = whole.next();
    if one_port
        .as_ref()
        .is_some_and(|network| network.paths.iter().all(|path| path.facing))
    {
        return one_port.map(|network| (network, true));
    }
    // A socket that is not bound reaches an east address of a ring from a west port.
    let [mut east, _] = ring::sides(topology, Rail(0))?;
    east.retain(|port| nodes.contains(&port.node));
    let facing = east
        .iter()
        .flat_map(|port| topology.paths.facing(*port))
        .filter(|path| nodes.contains(&path.to.node));
    let facing = Network {
        paths: facing.collect(),
        ports: east,
    };
    is_proven(&facing).then(|| match one_port {
        Some(Network { ports, paths }) => (
            Network {
                ports,
                paths: [paths, facing.paths].concat(),
            },
            true,
        ),
        None => (facing, !topology.is_bridged()),
    })
}
