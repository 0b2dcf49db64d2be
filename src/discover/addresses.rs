//! Which of the addresses that the nodes have go into the file, and as what.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::cabling::Cabling;
use super::sightings::Sightings;
use crate::fabric::{DEFAULT_SUBNET, PortRef, Segment};
use crate::facts::{Held, NodeFacts};
use crate::plan::wanted;

/// For derived addresses, in the order in which they are tried: one or two in each private range.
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
    /// Those that their ids do not give.
    pub nodes: BTreeMap<usize, Ipv4Addr>,
    pub ids: Vec<u8>,
}

impl Addresses {
    pub fn of(sightings: &Sightings, cabling: &Cabling, keep: Keep) -> Self {
        let subnet = subnet(sightings, cabling);
        let applied = applied_node_addresses(sightings, cabling);
        let ids = ids(sightings.ports.len(), &applied, subnet);
        let mut addresses = Self {
            subnet,
            ports: BTreeMap::new(),
            nodes: BTreeMap::new(),
            ids,
        };
        if keep == Keep::Ports {
            let of_segment = |segment| of_segment(sightings, cabling, segment, subnet, &applied);
            addresses.ports = cabling
                .segments
                .iter()
                .filter_map(of_segment)
                .flatten()
                .collect();
        }
        if keep != Keep::Nothing {
            addresses.nodes = node_addresses(sightings, cabling, &addresses.ports);
            addresses.nodes.extend(applied);
            addresses
                .nodes
                .retain(|node, address| id_of(*address, subnet) != Some(addresses.ids[*node]));
        }
        addresses
    }
}

/// What hopring holds on the node's ports already.
pub fn held<'a>(sightings: &'a Sightings, cabling: &Cabling, node: usize) -> Option<&'a Held> {
    let names = Vec::from_iter(
        cabling
            .ports_of(node)
            .map(|at| &sightings.port(at).link.name),
    );
    sightings.nodes[node].held_on(names.into_iter())
}

/// That of the fabric that is applied, or else the first that nothing on any node uses.
fn subnet(sightings: &Sightings, cabling: &Cabling) -> Ipv4Net {
    let nodes = || {
        sightings
            .nodes
            .iter()
            .enumerate()
            .map(|(node, facts)| (facts, held(sightings, cabling, node)))
    };
    let applied = nodes().find_map(|(_, held)| wanted::subnet_of(held?.node_device.as_ref()?));
    let is_free = |subnet: &Ipv4Net| {
        let is_in_use = |network: Ipv4Net| subnet.contains(&network) || network.contains(subnet);
        !nodes().any(|(facts, held)| networks(facts, held).any(is_in_use))
            && !sightings
                .ssh_clients
                .iter()
                .any(|client| subnet.contains(client))
    };
    applied
        .or_else(|| SUBNETS.into_iter().find(is_free))
        .unwrap_or(DEFAULT_SUBNET)
}

/// The networks that a node knows of, less those of the fabric that hopring holds there.
fn networks<'a>(
    facts: &'a NodeFacts,
    held: Option<&'a Held>,
) -> impl Iterator<Item = Ipv4Net> + 'a {
    // The first release kept the node address on `lo`.
    let is_held =
        move |name: &String| held.is_some_and(|held| held.ports.contains(name) || name == "lo");
    let links = facts.links.iter().filter(move |link| !is_held(&link.name));
    let routes = facts
        .routes
        .iter()
        .filter(move |route| !route.port.as_ref().is_some_and(is_held));
    links
        .flat_map(|link| &link.addresses)
        .map(Ipv4Net::trunc)
        .chain(routes.map(|route| route.to))
}

fn applied_node_addresses(sightings: &Sightings, cabling: &Cabling) -> BTreeMap<usize, Ipv4Addr> {
    let of_node = |(node, facts): (usize, &NodeFacts)| {
        let device = held(sightings, cabling, node)?.node_device.as_ref()?;
        let link = facts.links.iter().find(|link| link.name == *device)?;
        Some((
            node,
            link.addresses
                .iter()
                .find(|address| address.prefix_len() == 32)?
                .addr(),
        ))
    };
    sightings
        .nodes
        .iter()
        .enumerate()
        .filter_map(of_node)
        .collect()
}

/// The id from which this node address would be derived.
fn id_of(address: Ipv4Addr, subnet: Ipv4Net) -> Option<u8> {
    let block =
        Ipv4Net::new_assert(subnet.broadcast(), (subnet.prefix_len() + 1).clamp(24, 32)).trunc();
    let id = block
        .contains(&address)
        .then(|| address.to_bits() - block.addr().to_bits())?;
    u8::try_from(id).ok().filter(|id| (1..u8::MAX).contains(id))
}

/// A node that has been applied keeps its id. The others take the lowest that are free.
fn ids(count: usize, applied: &BTreeMap<usize, Ipv4Addr>, subnet: Ipv4Net) -> Vec<u8> {
    let owners: BTreeMap<u8, usize> = applied
        .iter()
        .filter_map(|(node, address)| Some((id_of(*address, subnet)?, *node)))
        .collect();
    let mut free = (1..u8::MAX).filter(|id| !owners.contains_key(id));
    let own = |node| {
        owners
            .iter()
            .find(|(_, owner)| **owner == node)
            .map(|(id, _)| *id)
    };
    (0..count)
        .filter_map(|node| own(node).or_else(|| free.next()))
        .collect()
}

/// An address for each end, if all have one of their own in one network.
fn of_segment(
    sightings: &Sightings,
    cabling: &Cabling,
    segment: &Segment,
    subnet: Ipv4Net,
    node_addresses: &BTreeMap<usize, Ipv4Addr>,
) -> Option<Vec<(PortRef, Ipv4Net)>> {
    let own = |at: PortRef| {
        let is_its_own = move |address: &Ipv4Net| {
            let has_it = |other: &PortRef| {
                sightings
                    .addresses(*other)
                    .any(|had| had.addr() == address.addr())
            };
            cabling.ports_of(at.node).filter(has_it).count() == 1
                && node_addresses.get(&at.node) != Some(&address.addr())
        };
        sightings
            .addresses(at)
            .filter(|address| address.prefix_len() < 32)
            .filter(is_its_own)
    };
    let mut networks = Vec::from_iter(own(segment.ports[0]).map(|address| address.trunc()));
    networks.sort_by_key(|network| (network.addr().is_link_local(), !subnet.contains(network)));
    networks.into_iter().find_map(|network| {
        segment
            .ports
            .iter()
            .map(|at| Some((*at, own(*at).find(|address| address.trunc() == network)?)))
            .collect()
    })
}

/// For each node, an address that no port keeps and by which it is evidently known to another node: a /32, or one
/// in a network where another node has such an address. Proxmox's routed mesh has it on all of a node's ports.
fn node_addresses(
    sightings: &Sightings,
    cabling: &Cabling,
    kept: &BTreeMap<PortRef, Ipv4Net>,
) -> BTreeMap<usize, Ipv4Addr> {
    let all = cabling.ports().flat_map(|at| {
        sightings
            .addresses(at)
            .map(move |address| (at.node, address))
    });
    let mut spare = Vec::from_iter(
        all.filter(|(_, address)| !kept.values().any(|port| port.addr() == address.addr())),
    );
    spare.sort_by_key(|(node, address)| (*node, address.addr().is_link_local(), *address));
    let mut chosen = BTreeMap::new();
    for (node, address) in &spare {
        let others = || {
            spare
                .iter()
                .filter(|(other, _)| other != node)
                .map(|(_, theirs)| theirs.addr())
        };
        let is_known =
            address.prefix_len() == 32 || others().any(|theirs| address.contains(&theirs));
        if is_known && others().all(|theirs| theirs != address.addr()) {
            chosen.entry(*node).or_insert(address.addr());
        }
    }
    chosen
}
