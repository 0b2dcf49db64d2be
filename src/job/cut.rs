//! Names what keeps two of a job's nodes apart.

use super::proof::Proof;
use crate::fabric::Outage;

/// `dead` is what was found not to work: cables of rail 0, and nodes that could not be asked.
pub fn explain(proof: &Proof, (a, b): (usize, usize), dead: &Outage, avoided: &Outage) -> String {
    let topology = proof.topology;
    let cable = |number: &usize| {
        let ends = topology.fabric.cables()[*number]
            .ends()
            .map(|end| topology.short_label(end));
        format!(
            "the cable at {} is dead",
            Vec::from_iter(ends).join(" and ")
        )
    };
    let node = |node: &usize| format!("{} is out of reach", proof.name(*node));
    let listed = |outage: &Outage| {
        Vec::from_iter(
            outage
                .cables
                .iter()
                .map(cable)
                .chain(outage.nodes.iter().map(node)),
        )
        .join(", and ")
    };
    let pair = format!("{} and {}", proof.name(a), proof.name(b));
    if topology.paths_round(dead).between(a, b).is_none() {
        return format!(
            "the fabric is cut between {pair}: {}. Repair that, or choose --nodes on one side.",
            listed(dead)
        );
    }
    let routes = topology.paths_round(avoided);
    let mut on_route = Outage::default();
    if let Some(path) = routes.between(a, b) {
        on_route.cables.extend(
            routes
                .cables(&path)
                .into_iter()
                .filter(|cable| dead.cables.contains(cable)),
        );
        on_route.nodes.extend(
            routes
                .nodes(&path)
                .into_iter()
                .filter(|node| dead.nodes.contains(node)),
        );
    }
    if on_route != Outage::default() {
        return format!(
            "{pair} do not reach each other: {}. Run hopring heal to route round it.",
            listed(&on_route)
        );
    }
    let mut tried = proof
        .evidence
        .node_paths
        .iter()
        .filter(|path| [[a, b], [b, a]].contains(&[path.from, path.to]));
    let reason = tried
        .find_map(|path| path.outcome.reason.as_deref())
        .unwrap_or("it was not tried");
    format!(
        "TCP between the node addresses of {pair} fails ({reason}). Run hopring validate to see why."
    )
}
