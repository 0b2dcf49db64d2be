//! The addresses by which the nodes' services know each other, apart from those of the cables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::cabling::Cabling;
use super::sightings::Sightings;
use crate::fabric::{NodeId, PortRef};
use crate::facts::{ForeignRoute, Link};

/// For each node, the address that becomes its node address. `kept` are those that stay the ports' own.
pub fn node_addresses(
    sightings: &Sightings,
    cabling: &Cabling,
    kept: &BTreeMap<PortRef, Ipv4Net>,
) -> BTreeMap<NodeId, Ipv4Addr> {
    let mut on_ports = Vec::new();
    for at in cabling.ports() {
        for address in sightings.addresses(at) {
            on_ports.push((at.node, address));
        }
    }
    let mut spare = on_ports.clone();
    for node in sightings.node_ids() {
        for (_, address) in off_ports(sightings, node) {
            spare.push((node, address));
        }
    }
    for list in [&mut on_ports, &mut spare] {
        list.retain(|(_, address)| !kept.values().any(|port| port.addr() == address.addr()));
    }
    spare.sort_by_key(|(node, address)| (*node, address.addr().is_link_local(), *address));

    let mut in_use = Vec::new();
    for &(node, address) in &spare {
        let is_anothers_too = spare
            .iter()
            .any(|(other, theirs)| *other != node && theirs.addr() == address.addr());
        // Proxmox's routed mesh has a node's one address on all its ports.
        let shares_a_network = on_ports.contains(&(node, address))
            && on_ports
                .iter()
                .any(|(other, theirs)| *other != node && address.contains(&theirs.addr()));
        let askers = nodes_that_route_to(sightings, cabling, node, address.addr());
        if (shares_a_network || askers > 0) && !is_anothers_too {
            in_use.push((node, address.addr(), askers));
        }
    }

    // A mesh's addresses are routed to by every node, and are near each other. A service's own may be neither.
    let mut ranked = in_use.clone();
    ranked.sort_by_key(|&(node, address, askers)| {
        let near = in_use.iter().filter(|(other, theirs, _)| {
            *other != node && theirs.octets()[..3] == address.octets()[..3]
        });
        (
            address.is_link_local(),
            Reverse(askers),
            Reverse(near.count()),
        )
    });
    let mut chosen = BTreeMap::new();
    for (node, address, _) in ranked {
        chosen.entry(node).or_insert(address);
    }
    chosen
}

fn nodes_that_route_to(
    sightings: &Sightings,
    cabling: &Cabling,
    owner: NodeId,
    address: Ipv4Addr,
) -> usize {
    let mut nodes = BTreeSet::new();
    for (node, route) in routes_to(sightings, cabling, owner, address) {
        if route.to.prefix_len() == 32 {
            nodes.insert(node);
        }
    }
    nodes.len()
}

/// The addresses that a node keeps on `lo` or on a dummy device, as a routing daemon's mesh has them.
pub fn off_ports(sightings: &Sightings, node: NodeId) -> Vec<(&Link, Ipv4Net)> {
    let facts = &sightings.nodes[node];
    let mut found = Vec::new();
    for link in &facts.links {
        // Where the kernel has no dummy devices, a bridge without ports serves as one.
        let has_members = facts
            .links
            .iter()
            .any(|other| other.master.as_ref() == Some(&link.name));
        let is_empty_bridge = link.kind.as_deref() == Some("bridge") && !has_members;
        let is_dummy = link.name == "lo" || link.kind.as_deref() == Some("dummy");
        let is_hoprings = facts
            .fabrics
            .iter()
            .any(|held| held.node_device.as_ref() == Some(&link.name));
        for &address in &link.addresses {
            let stands_alone = is_dummy || (is_empty_bridge && address.prefix_len() == 32);
            if stands_alone && !is_hoprings && !address.addr().is_loopback() {
                found.push((link, address));
            }
        }
    }
    found
}

/// The other nodes' routes that lead over the fabric's ports to an address of `owner`, each with its node.
pub fn routes_to<'a>(
    sightings: &'a Sightings,
    cabling: &Cabling,
    owner: NodeId,
    address: Ipv4Addr,
) -> Vec<(NodeId, &'a ForeignRoute)> {
    let mut routes = Vec::new();
    for at in cabling.ports().filter(|at| at.node != owner) {
        let port = &sightings.port(at).link.name;
        for route in &sightings.nodes[at.node].routes {
            if route.to.contains(&address) && route.port.as_ref() == Some(port) {
                routes.push((at.node, route));
            }
        }
    }
    routes
}

/// Whether a routing daemon leads to any of these addresses, and so round a dead cable.
pub fn are_routed_by_a_daemon(
    sightings: &Sightings,
    cabling: &Cabling,
    addresses: &BTreeMap<NodeId, Ipv4Addr>,
) -> bool {
    addresses.iter().any(|(node, address)| {
        routes_to(sightings, cabling, *node, *address)
            .iter()
            .any(|(_, route)| route.is_dynamic)
    })
}
