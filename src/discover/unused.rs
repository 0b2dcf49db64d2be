//! Why a port is no part of the discovered fabric.

use super::sightings::Sightings;
use crate::fabric::{PortRef, Topology};

/// A sentence for each port that is not among `used`.
pub fn ports(hosts: &Topology, sightings: &Sightings, used: &[PortRef]) -> Vec<String> {
    let mut lines = Vec::new();
    for at in sightings.all() {
        if !used.contains(&at) {
            let why = why_unused(sightings, used, at);
            lines.push(format!("{}: {why}.", sightings.label(hosts, at)));
        }
    }
    for (node, why) in &sightings.untried {
        lines.push(format!("{}: {why}", hosts.nodes[*node].name));
    }
    lines
}

fn why_unused(sightings: &Sightings, used: &[PortRef], at: PortRef) -> String {
    if !sightings.port(at).link.carrier {
        return "it has no link".into();
    }
    let physical_port = &sightings.port(at).physical_port;
    for &other in sightings.looped.get(&at).into_iter().flatten() {
        let other = sightings.port(other);
        if physical_port.is_none() || *physical_port != other.physical_port {
            return format!(
                "its cable leads back to {} on the same node",
                other.link.name
            );
        }
    }
    let hearers = sightings.flood_hearers(at);
    if hearers.is_empty() && !sightings.cabled.contains_key(&at) {
        return "no listed node answers on it".into();
    }
    for &other in used.iter().filter(|other| other.node == at.node) {
        let shares_a_switch = sightings
            .flood_hearers(other)
            .iter()
            .any(|port| hearers.contains(port));
        if shares_a_switch {
            return format!(
                "it is a second way to the nodes that {} reaches, and makes no rail with ports of theirs",
                sightings.port(other).link.name
            );
        }
    }
    "it leads to listed nodes, but is no part of the layout. A mesh can list it".into()
}
