//! From what beacons showed to a topology file. It does no I/O.

mod file;
mod mesh;
mod shape;
mod sightings;
#[cfg(test)]
mod tests;

use crate::fabric::{Medium, PortRef, Segment, Topology};

pub use sightings::Sightings;

/// `hosts` supplies the nodes' names and the way to them. The error explains the cabling.
pub fn topology_file(hosts: &Topology, sightings: &Sightings) -> Result<String, String> {
    if let Some(shape) = shape::of(sightings) {
        return file::of_shape(hosts, sightings, &shape);
    }
    let segments = mesh::segments(sightings);
    let why = match mesh::cut_off(hosts.nodes.len(), &segments) {
        _ if sightings.is_chained() && segments.iter().any(|segment| segment.medium == Medium::Switch) => {
            "host chaining is on, and port counters did not show the order. Try again while the fabric is idle".into()
        }
        Some(node) => format!("no cable leads from {} to {}", hosts.nodes[0].name, hosts.nodes[node].name),
        None => return file::of_mesh(hosts, sightings, &segments),
    };
    let label = |port: &PortRef| format!("{} {}", hosts.node_name(*port), sightings.port(*port).link.name);
    let line = |segment: &Segment| format!("\n  {}", Vec::from_iter(segment.ports.iter().map(label)).join(" - "));
    let mut message = format!("the cabling makes no fabric: {why}.");
    if !segments.is_empty() {
        message += &format!(" The cables:{}", String::from_iter(segments.iter().map(line)));
    }
    let all = sightings
        .ports
        .iter()
        .enumerate()
        .flat_map(|(node, ports)| (0..ports.len()).map(move |index| PortRef { node, index }));
    let loose: Vec<String> = all
        .filter(|port| !segments.iter().any(|segment| segment.ports.contains(port)))
        .map(|port| label(&port))
        .collect();
    if !loose.is_empty() {
        message += &format!("\nNo listed node answers on: {}.", loose.join(", "));
    }
    Err(message)
}
