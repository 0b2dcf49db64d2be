//! Why a port is no part of the discovered fabric.

use super::sightings::Sightings;
use crate::fabric::{PortRef, Topology};

/// The ports that are not among `used`.
pub fn ports(hosts: &Topology, sightings: &Sightings, used: &[PortRef]) -> Vec<String> {
    let why = |at: &PortRef| {
        let hearers = Vec::from_iter(sightings.flooded.get(at).into_iter().flatten());
        let shares_a_switch = |other: &&PortRef| {
            other.node == at.node
                && sightings
                    .flooded
                    .get(other)
                    .is_some_and(|its| its.iter().any(|port| hearers.contains(&port)))
        };
        match used.iter().find(shares_a_switch) {
            _ if !sightings.port(*at).link.carrier => "it has no link".into(),
            _ if hearers.is_empty() && !sightings.cabled.contains_key(at) => {
                "no listed node answers on it".into()
            }
            Some(first) => format!(
                "it is a second way to the nodes that {} reaches, and makes no rail with ports of theirs",
                sightings.port(*first).link.name
            ),
            None => "it leads to listed nodes, but is no part of the layout. A mesh can list it"
                .to_owned(),
        }
    };
    let unused = sightings.all().filter(|at| !used.contains(at));
    let unused = unused.map(|at| format!("{}: {}.", sightings.label(hosts, at), why(&at)));
    let untried = sightings
        .untried
        .iter()
        .map(|(node, why)| format!("{}: {why}", hosts.nodes[*node].name));
    unused.chain(untried).collect()
}
