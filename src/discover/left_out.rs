//! What the nodes have that a discovered file does not describe, and why.

use std::collections::BTreeSet;

use super::cabling::Cabling;
use super::choices::Choices;
use super::sightings::Sightings;
use super::unused;
use crate::fabric::{PortRef, Topology};

/// `refused` are the drafts that were tried before the one with `chosen`, each with the refusal.
pub fn all(
    hosts: &Topology,
    sightings: &Sightings,
    cabling: &Cabling,
    topology: &Topology,
    chosen: &Choices,
    refused: &[(Choices, String)],
) -> Vec<String> {
    let mut lines = concessions(chosen, refused);
    lines.extend(unused::ports(
        hosts,
        sightings,
        &Vec::from_iter(cabling.ports()),
    ));
    for at in BTreeSet::from_iter(cabling.ports()) {
        let lost = of_port(hosts, sightings, topology, at);
        lines.extend(
            lost.iter()
                .map(|line| format!("{}: {line}", sightings.label(hosts, at))),
        );
    }
    lines
}

fn concessions(chosen: &Choices, refused: &[(Choices, String)]) -> Vec<String> {
    let line = |what: &str, why: &str| {
        let why = Vec::from_iter(
            why.lines()
                .map(str::trim)
                .filter(|line| *line != "Nothing was changed."),
        );
        format!(
            "{what}, which hopring plan would refuse:\n  {}",
            why.join("\n  ")
        )
    };
    let alike = || {
        refused
            .iter()
            .filter(|(other, _)| other.keep == chosen.keep)
    };
    let addresses = refused.iter().rfind(|(other, _)| other.keep != chosen.keep);
    let soft = alike().rfind(|(other, _)| other.soft != chosen.soft);
    let transits = alike().filter(|(other, _)| other.soft == chosen.soft);
    let transits = transits
        .filter_map(|(other, why)| Some(line(&format!("`transit: {}`", other.transit?.0), why)));
    let addresses = addresses.map(|(_, why)| line("The addresses as the ports have them", why));
    addresses
        .into_iter()
        .chain(soft.map(|(_, why)| line("Soft-RoCE", why)))
        .chain(transits)
        .collect()
}

/// What a port of the fabric has, and the file does not give it.
fn of_port(
    hosts: &Topology,
    sightings: &Sightings,
    topology: &Topology,
    at: PortRef,
) -> Vec<String> {
    const STAYS: &str = "It stays, but hopring does not restore it at boot.";
    let link = &sightings.port(at).link;
    let Some(node) = topology
        .nodes
        .iter()
        .find(|node| node.name == hosts.node_name(at))
    else {
        return Vec::new();
    };
    let Some(port) = node
        .ports
        .iter()
        .find(|port| port.device.to_string() == link.name)
    else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    for address in link
        .addresses
        .iter()
        .filter(|address| **address != port.address)
    {
        if address.addr() == node.address {
            lines.push(format!(
                "the network of {address}. Its address is kept as the node address, with routes to these nodes only."
            ));
        } else if !topology.subnet.contains(address) {
            lines.push(format!(
                "the address {address}, as the file has {} there. {STAYS}",
                port.address
            ));
        }
    }
    let in_file = || {
        topology
            .ports()
            .map(|(_, port)| port.address.addr())
            .chain(topology.nodes.iter().map(|node| node.address))
    };
    for route in sightings.nodes[at.node]
        .routes
        .iter()
        .filter(|route| route.port.as_ref() == Some(&link.name))
    {
        let is_connected = link
            .addresses
            .iter()
            .any(|address| address.trunc() == route.to);
        if !is_connected && !in_file().any(|address| route.to.contains(&address)) {
            lines.push(format!(
                "the route to {}, which leads to no address in the file. {STAYS}",
                route.to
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
