//! What an outage leaves of a fabric.

use super::run::{Away, CableState, Run};
use crate::fabric::{FileName, NodeId, Outage, Topology};

/// The nodes that are not away, in the groups that still reach each other.
pub fn parts(topology: &Topology, outage: &Outage) -> Vec<Vec<NodeId>> {
    let present = topology.node_ids().filter(|node| !outage.is_away(*node));
    topology.paths_round(outage).parts(present)
}

/// `n1, n2; and n4`.
pub fn named_parts(topology: &Topology, parts: &[Vec<NodeId>]) -> String {
    let mut named = Vec::new();
    for part in parts {
        named.push(topology.names(part.iter().copied()).join(", "));
    }
    named.join("; and ")
}

/// The nodes that the run recorded as away and the cables that it recorded as not up, if all those
/// cables are dead and the rest is still joined.
pub fn survived(run: &Run) -> Option<Outage> {
    let topology = &run.evidence.topology;
    let mut outage = Outage::default();
    for (node, record) in topology.node_ids().zip(&run.evidence.environment) {
        match record.away {
            Some(Away::Drained) => outage.drained.insert(node),
            Some(Away::Dead | Away::Back) => outage.nodes.insert(node),
            None => continue,
        };
    }
    for (id, record) in topology.cable_ids().zip(&run.cables) {
        let cable = topology.fabric.cables()[id];
        if record.state == CableState::Up || cable.ends().any(|end| outage.is_away(end.node)) {
            continue;
        }
        if !record.state.is_dead() {
            return None;
        }
        outage.cables.insert(id);
    }
    if outage.is_empty() || parts(topology, &outage).len() != 1 {
        return None;
    }
    Some(outage)
}

/// The advice for nodes that are set aside, given with commas between them.
pub fn take_back(file: &FileName, names: &str) -> String {
    format!("To undo that, run hopring heal {file} --with {names}.")
}
