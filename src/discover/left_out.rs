//! What the nodes have that a discovered file does not describe, and why.

use ipnet::Ipv4Net;

use super::cabling::{self, Cabling};
use super::choices::{Choices, Roce};
use super::sightings::Sightings;
use super::{services, unused};
use crate::fabric::{Node, Port, PortRef, Topology};

const STAYING: &str = "These are no part of the fabric. They stay on their ports, but hopring does not restore them at boot:";

/// An entry for each thing left out. `refused` are the drafts that were tried before the one with `chosen`, each with the refusal.
pub fn all(
    hosts: &Topology,
    sightings: &Sightings,
    cabling: &Cabling,
    topology: &Topology,
    chosen: &Choices,
    refused: &[(Choices, String)],
) -> Vec<String> {
    let mut lines = concessions(chosen, refused);
    let mut used: Vec<PortRef> = cabling.ports().collect();
    lines.extend(unused::ports(hosts, sightings, &used));
    lines.extend(cabling::ssh_in_the_way(hosts, sightings));
    used.sort();
    used.dedup();
    let mut staying = String::new();
    for at in used {
        let sighted = &sightings.port(at).link;
        let Some((node, port)) = find_port(topology, hosts.node_name(at), &sighted.name) else {
            continue;
        };
        let label = sightings.label(hosts, at);
        for line in replaced(sightings, at, node, port) {
            lines.push(format!("{label}: {line}"));
        }
        let mut things = other_addresses(sightings, topology, at, node, port);
        things.extend(other_routes(sightings, topology, at));
        if !things.is_empty() {
            staying += &format!("\n  {label}: {}", things.join(", "));
        }
    }
    if !staying.is_empty() {
        lines.push(format!("{STAYING}{staying}"));
    }
    lines.extend(off_ports(hosts, sightings, cabling, topology));
    lines
}

/// The addresses on `lo` and on dummy devices that do not become node addresses.
fn off_ports(
    hosts: &Topology,
    sightings: &Sightings,
    cabling: &Cabling,
    topology: &Topology,
) -> Vec<String> {
    let mut lines = Vec::new();
    for node in sightings.node_ids() {
        for (link, address) in services::off_ports(sightings, node) {
            if topology
                .nodes
                .iter()
                .any(|node| node.address == address.addr())
            {
                continue;
            }
            let why = if !services::routes_to(sightings, cabling, node, address.addr()).is_empty() {
                "Other nodes reach it over the fabric's ports, by routes that hopring does not make. Leave those routes, or their daemon, in place"
            } else {
                "No other node has a route to it over the fabric's ports. If a service needs one, make it this node's `address`"
            };
            lines.push(format!(
                "{} {}: the address {address}. {why}.",
                hosts.nodes[node].name, link.name
            ));
        }
    }
    lines
}

/// The better choices that `plan` would refuse, each with its last refusal.
fn concessions(chosen: &Choices, refused: &[(Choices, String)]) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((_, why)) = refused.iter().rfind(|(other, _)| other.keep != chosen.keep) {
        lines.push(concession("The addresses as the ports have them", why));
    }
    let mut alike: Vec<&(Choices, String)> = refused.iter().collect();
    alike.retain(|(other, _)| other.keep == chosen.keep);
    if let Some((other, why)) = alike.iter().rfind(|(other, _)| other.roce != chosen.roce) {
        let what = match other.roce {
            Roce::Soft => "Soft-RoCE",
            Roce::Cards | Roce::Off => "RDMA",
        };
        lines.push(concession(what, why));
    }
    alike.retain(|(other, _)| other.roce == chosen.roce);
    for (other, why) in alike {
        if other.transit == chosen.transit {
            lines.push(concession(
                "The failover that a routing daemon gives now. It takes `heal: nodes`",
                why,
            ));
        } else if let Some((transit, _)) = other.transit {
            lines.push(concession(&format!("`transit: {transit}`"), why));
        }
    }
    lines
}

fn concession(what: &str, refusal: &str) -> String {
    let why: Vec<&str> = refusal
        .lines()
        .map(str::trim)
        .filter(|line| *line != "Nothing was changed.")
        .collect();
    format!(
        "{what}, which hopring plan would refuse:\n  {}",
        why.join("\n  ")
    )
}

/// What the file changes on a port of the fabric.
fn replaced(sightings: &Sightings, at: PortRef, node: &Node, port: &Port) -> Vec<String> {
    let link = &sightings.port(at).link;
    let mut lines = Vec::new();
    for address in &link.addresses {
        if *address != port.address && address.addr() == node.address && address.prefix_len() < 32 {
            lines.push(format!(
                "the network of {address}. Its address is kept as the node address, with routes to these nodes only."
            ));
        }
    }
    if link.mtu > port.mtu {
        lines.push(format!(
            "its MTU of {}, as other ports have or take only {}.",
            link.mtu, port.mtu
        ));
    }
    lines
}

/// A port's addresses that are not the fabric's.
fn other_addresses(
    sightings: &Sightings,
    topology: &Topology,
    at: PortRef,
    node: &Node,
    port: &Port,
) -> Vec<String> {
    let mut addresses = Vec::new();
    for address in &sightings.port(at).link.addresses {
        let is_in_file = *address == port.address || address.addr() == node.address;
        if !is_in_file && !topology.subnet.contains(address) {
            addresses.push(address.to_string());
        }
    }
    addresses
}

/// A port's routes that lead to no address in the file.
fn other_routes(sightings: &Sightings, topology: &Topology, at: PortRef) -> Vec<String> {
    let link = &sightings.port(at).link;
    let mut routes = Vec::new();
    for route in &sightings.nodes[at.node].routes {
        if route.port.as_ref() != Some(&link.name) {
            continue;
        }
        let is_connected = link
            .addresses
            .iter()
            .any(|address| address.trunc() == route.to);
        if !is_connected && !has_address_in(topology, route.to) {
            routes.push(format!("the route to {}", route.to));
        }
    }
    routes
}

/// Finds a port by name, since the file has its nodes and ports in another order than the sightings.
fn find_port<'a>(topology: &'a Topology, node: &str, device: &str) -> Option<(&'a Node, &'a Port)> {
    let node = &topology.nodes[topology.position(node)?];
    let port = node
        .ports
        .iter()
        .find(|port| port.device.to_string() == device)?;
    Some((node, port))
}

fn has_address_in(topology: &Topology, network: Ipv4Net) -> bool {
    topology
        .ports()
        .any(|(_, port)| network.contains(&port.address.addr()))
        || topology
            .nodes
            .iter()
            .any(|node| network.contains(&node.address))
}
