//! Names what keeps two of a job's nodes apart.

use super::proof::Proof;
use crate::fabric::{NodeId, Outage, Topology};

/// `dead` is what was found not to work: cables of rail 0, and nodes that could not be asked.
pub fn explain(proof: &Proof, (a, b): (NodeId, NodeId), dead: &Outage, avoided: &Outage) -> String {
    let topology = proof.topology;
    let pair = format!("{} and {}", proof.name(a), proof.name(b));
    if topology.paths_round(dead).between(a, b).is_none() {
        return format!(
            "the fabric is cut between {pair}: {}. Repair that, or choose --nodes on one side.",
            listed(topology, dead)
        );
    }
    let on_route = dead_on_route(topology, (a, b), dead, avoided);
    if on_route != Outage::default() {
        return format!(
            "{pair} do not reach each other: {}. Run hopring heal to route round it.",
            listed(topology, &on_route)
        );
    }
    let reason = proof
        .evidence
        .node_paths
        .iter()
        .filter(|path| (path.from == a && path.to == b) || (path.from == b && path.to == a))
        .find_map(|path| path.outcome.reason.as_deref())
        .unwrap_or("it was not tried");
    format!(
        "TCP between the node addresses of {pair} fails ({reason}). Run hopring validate to see why."
    )
}

/// The part of `dead` that the present route between two nodes crosses.
fn dead_on_route(
    topology: &Topology,
    (a, b): (NodeId, NodeId),
    dead: &Outage,
    avoided: &Outage,
) -> Outage {
    let routes = topology.paths_round(avoided);
    let mut on_route = Outage::default();
    let Some(path) = routes.between(a, b) else {
        return on_route;
    };
    for cable in routes.cables(&path) {
        if dead.cables.contains(&cable) {
            on_route.cables.insert(cable);
        }
    }
    for node in routes.nodes(&path) {
        if dead.nodes.contains(&node) {
            on_route.nodes.insert(node);
        }
    }
    on_route
}

fn listed(topology: &Topology, dead: &Outage) -> String {
    let mut clauses = Vec::new();
    for &cable in &dead.cables {
        let ends: Vec<String> = topology.fabric.cables()[cable]
            .ends()
            .map(|end| topology.short_label(end))
            .collect();
        clauses.push(format!("the cable at {} is dead", ends.join(" and ")));
    }
    for &node in &dead.nodes {
        clauses.push(format!("{} is out of reach", topology.nodes[node].name));
    }
    clauses.join(", and ")
}
