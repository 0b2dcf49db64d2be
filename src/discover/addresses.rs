//! Which of the addresses that the nodes have go into the file, and as what.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::cabling::Cabling;
use super::services;
use super::sightings::Sightings;
use crate::fabric::{DEFAULT_SUBNET, NodeId, PortRef, Segment};
use crate::facts::{Held, NodeFacts};
use crate::plan::wanted;

/// The subnets for derived addresses, in the order in which they are tried: one or two in each private range.
const SUBNETS: [Ipv4Net; 6] = [
    DEFAULT_SUBNET,
    Ipv4Net::new_assert(Ipv4Addr::new(10, 78, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(10, 177, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 30, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 29, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 224, 0), 19),
];

/// How much of the nodes' present addressing a draft keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// The ports' addresses where they fit their cables, and a node address where they do not.
    Ports,
    /// One address of each node, as its node address.
    Nodes,
    Nothing,
}

pub struct Addresses {
    pub subnet: Ipv4Net,
    pub ports: BTreeMap<PortRef, Ipv4Net>,
    /// The node addresses that the ids do not give.
    pub nodes: BTreeMap<NodeId, Ipv4Addr>,
    /// Each node's `id` in the file.
    pub ids: Vec<u8>,
}

impl Addresses {
    pub fn of(sightings: &Sightings, cabling: &Cabling, keep: Keep) -> Self {
        let subnet = subnet(sightings, cabling);
        let applied = applied_node_addresses(sightings, cabling);
        let ids = ids(sightings, &applied, subnet);
        let mut ports = BTreeMap::new();
        if keep == Keep::Ports {
            for segment in &cabling.segments {
                if let Some(ends) = of_segment(sightings, cabling, segment, subnet, &applied) {
                    ports.extend(ends);
                }
            }
        }
        let mut nodes = BTreeMap::new();
        if keep != Keep::Nothing {
            nodes = services::node_addresses(sightings, cabling, &ports);
            nodes.extend(applied);
            nodes.retain(|node, address| id_of(*address, subnet) != Some(ids[*node]));
        }
        Self {
            subnet,
            ports,
            nodes,
            ids,
        }
    }
}

/// What hopring holds on the node's ports already.
pub fn held<'a>(sightings: &'a Sightings, cabling: &Cabling, node: NodeId) -> Option<&'a Held> {
    let names: Vec<&String> = cabling
        .ports_of(node)
        .map(|at| &sightings.port(at).link.name)
        .collect();
    sightings.nodes[node].held_on(names.into_iter())
}

/// The subnet of the fabric that is applied, or else the first that nothing on any node uses.
fn subnet(sightings: &Sightings, cabling: &Cabling) -> Ipv4Net {
    let mut in_use = Vec::new();
    for (node, facts) in sightings.node_ids().zip(&sightings.nodes) {
        let held = held(sightings, cabling, node);
        if let Some(held) = held
            && let Some(device) = &held.node_device
            && let Some(applied) = wanted::subnet_of(device)
        {
            return applied;
        }
        in_use.extend(networks(facts, held));
    }
    for subnet in SUBNETS {
        let overlaps = in_use
            .iter()
            .any(|network| subnet.contains(network) || network.contains(&subnet));
        let has_client = sightings
            .ssh_clients
            .iter()
            .any(|client| subnet.contains(client));
        if !overlaps && !has_client {
            return subnet;
        }
    }
    DEFAULT_SUBNET
}

/// The networks that a node knows of, less those of the fabric that hopring holds there.
fn networks(facts: &NodeFacts, held: Option<&Held>) -> Vec<Ipv4Net> {
    let mut networks = Vec::new();
    for link in &facts.links {
        if !is_held(held, &link.name) {
            networks.extend(link.addresses.iter().map(Ipv4Net::trunc));
        }
    }
    for route in &facts.routes {
        if !route.port.as_ref().is_some_and(|port| is_held(held, port)) {
            networks.push(route.to);
        }
    }
    networks
}

fn is_held(held: Option<&Held>, link: &str) -> bool {
    let Some(held) = held else {
        return false;
    };
    // The first release kept the node address on `lo`.
    link == "lo" || held.ports.iter().any(|port| port == link)
}

fn applied_node_addresses(sightings: &Sightings, cabling: &Cabling) -> BTreeMap<NodeId, Ipv4Addr> {
    let mut addresses = BTreeMap::new();
    for (node, facts) in sightings.node_ids().zip(&sightings.nodes) {
        if let Some(held) = held(sightings, cabling, node)
            && let Some(address) = applied_node_address(facts, held)
        {
            addresses.insert(node, address);
        }
    }
    addresses
}

fn applied_node_address(facts: &NodeFacts, held: &Held) -> Option<Ipv4Addr> {
    let device = held.node_device.as_ref()?;
    let link = facts.links.iter().find(|link| link.name == *device)?;
    let address = link
        .addresses
        .iter()
        .find(|address| address.prefix_len() == 32)?;
    Some(address.addr())
}

/// The id from which this node address would be derived.
fn id_of(address: Ipv4Addr, subnet: Ipv4Net) -> Option<u8> {
    let block =
        Ipv4Net::new_assert(subnet.broadcast(), (subnet.prefix_len() + 1).clamp(24, 32)).trunc();
    if !block.contains(&address) {
        return None;
    }
    let id = address.to_bits() - block.addr().to_bits();
    u8::try_from(id).ok().filter(|id| (1..u8::MAX).contains(id))
}

/// A node that has been applied keeps its id. The others take the lowest that are free.
fn ids(sightings: &Sightings, applied: &BTreeMap<NodeId, Ipv4Addr>, subnet: Ipv4Net) -> Vec<u8> {
    let mut owners = BTreeMap::new();
    for (node, address) in applied {
        if let Some(id) = id_of(*address, subnet) {
            owners.insert(id, *node);
        }
    }
    let mut free = (1..u8::MAX).filter(|id| !owners.contains_key(id));
    let mut ids = Vec::new();
    for node in sightings.node_ids() {
        match owners.iter().find(|(_, owner)| **owner == node) {
            Some((id, _)) => ids.push(*id),
            None => ids.extend(free.next()),
        }
    }
    ids
}

/// An address for each end, if all have one of their own in one network.
fn of_segment(
    sightings: &Sightings,
    cabling: &Cabling,
    segment: &Segment,
    subnet: Ipv4Net,
    node_addresses: &BTreeMap<NodeId, Ipv4Addr>,
) -> Option<Vec<(PortRef, Ipv4Net)>> {
    let mut ends = Vec::new();
    for &at in &segment.ports {
        let node_address = node_addresses.get(&at.node).copied();
        ends.push((at, own_addresses(sightings, cabling, at, node_address)));
    }
    let (_, of_first_end) = &ends[0];
    let mut networks: Vec<Ipv4Net> = of_first_end.iter().map(Ipv4Net::trunc).collect();
    networks.sort_by_key(|network| (network.addr().is_link_local(), !subnet.contains(network)));
    networks
        .into_iter()
        .find_map(|network| all_in(network, &ends))
}

/// The port's addresses that have a network, and are neither on another of the node's ports nor its node address.
fn own_addresses(
    sightings: &Sightings,
    cabling: &Cabling,
    at: PortRef,
    node_address: Option<Ipv4Addr>,
) -> Vec<Ipv4Net> {
    let mut own = Vec::new();
    for address in sightings.addresses(at) {
        let holders = cabling
            .ports_of(at.node)
            .filter(|port| {
                sightings
                    .addresses(*port)
                    .any(|had| had.addr() == address.addr())
            })
            .count();
        if address.prefix_len() < 32 && holders == 1 && node_address != Some(address.addr()) {
            own.push(address);
        }
    }
    own
}

/// Each end's address in `network`, unless one has none there.
fn all_in(network: Ipv4Net, ends: &[(PortRef, Vec<Ipv4Net>)]) -> Option<Vec<(PortRef, Ipv4Net)>> {
    let mut chosen = Vec::new();
    for (at, addresses) in ends {
        let address = addresses
            .iter()
            .find(|address| address.trunc() == network)?;
        chosen.push((*at, *address));
    }
    Some(chosen)
}
