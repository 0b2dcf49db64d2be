//! From what beacons showed to a topology file. It does no I/O.

mod file;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::fabric::topology::Topology;
use crate::fabric::{PortRef, Rail, Side};
use crate::plan::facts::{Firmware, PortFacts};

/// A port as beacons name it, before its side is known: its node, and its position among that node's.
pub fn place(node: usize, index: usize) -> PortRef {
    PortRef { node, side: Side::Uplink, rail: Rail(index) }
}

#[derive(Default)]
pub struct Sightings {
    /// For each node, the ports that were tried, in PCI order.
    pub ports: Vec<Vec<PortFacts>>,
    /// The ports at the other end of each port's cable: several where a socket has several functions.
    pub cabled: BTreeMap<PortRef, Vec<PortRef>>,
    /// The ports that heard each port's flooded beacons.
    pub flooded: BTreeMap<PortRef, Vec<PortRef>>,
    pub firmware: Vec<Firmware>,
}

impl Sightings {
    fn port(&self, place: PortRef) -> &PortFacts {
        &self.ports[place.node][place.rail.0]
    }
}

/// `hosts` supplies the nodes' names and the way to them. The error explains the cabling.
pub fn topology_file(hosts: &Topology, sightings: &Sightings) -> Result<String, String> {
    let shape = shape::of(sightings).map_err(|why| {
        let label = |place: &PortRef| format!("{} {}", hosts.nodes[place.node].name, sightings.port(*place).link.name);
        let cables = sightings.cabled.iter().flat_map(|(near, far)| far.iter().map(move |far| (near, far)));
        let cables: String =
            cables.filter(|(near, far)| near < far).map(|(a, b)| format!("\n  {} - {}", label(a), label(b))).collect();
        let all = sightings
            .ports
            .iter()
            .enumerate()
            .flat_map(|(node, ports)| (0..ports.len()).map(move |index| place(node, index)));
        let loose: Vec<String> =
            all.filter(|port| !sightings.cabled.contains_key(port)).map(|port| label(&port)).collect();
        let loose = if loose.is_empty() {
            String::new()
        } else {
            format!("\nNo listed node answers on: {}.", loose.join(", "))
        };
        let why = match why {
            shape::Misfit::Neighbours(node, count) => format!("{} has {count} neighbours", hosts.nodes[node].name),
            shape::Misfit::Apart(node) => {
                format!("no cable leads from {} to {}", hosts.nodes[0].name, hosts.nodes[node].name)
            }
            shape::Misfit::Other(why) => why.into(),
        };
        format!(
            "the cabling is no ring, chain or switch: {why}.{}{cables}{loose}",
            if cables.is_empty() { "" } else { " The cables:" }
        )
    })?;
    file::write(hosts, sightings, &shape)
}
