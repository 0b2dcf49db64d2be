//! From the health of the cables, to the cables and nodes that routes should keep off.

use std::collections::BTreeSet;

use super::cable::Health;
use super::observe;
use crate::fabric::{NodeId, Outage, Topology};
use crate::plan::forwarding::Forwarders;
use crate::record::run::Evidence;

/// [`find`], going by a run's evidence.
pub fn of(evidence: &Evidence, before: &Outage) -> Outage {
    let cables = observe::health(evidence);
    let answering = observe::answering(evidence);
    find(&evidence.topology, &cables, &answering, before)
}

/// The nodes that forward a job's traffic now, or will once routes keep off what is found not to work.
pub fn forwarders(evidence: &Evidence) -> Forwarders {
    let avoided = evidence.avoided();
    let found = of(evidence, &avoided);
    let now = Forwarders::of(&evidence.topology, &avoided);
    if found == avoided {
        return now;
    }
    now.union(Forwarders::of(&evidence.topology, &found))
}

/// What node addresses should keep off, given each cable's health and whether each node's agent answers.
///
/// What is not known stays as it was `before`, and so do the drained nodes.
pub fn find(topology: &Topology, cables: &[Health], answering: &[bool], before: &Outage) -> Outage {
    let mut outage = Outage {
        nodes: dead_nodes(topology, cables, answering, before),
        drained: before.drained.clone(),
        ..Outage::default()
    };
    for cable in topology.routed_cables() {
        let mut ends = topology.fabric.cables()[cable].ends();
        if ends.any(|end| outage.nodes.contains(&end.node)) {
            continue;
        }
        let is_avoided = match cables[cable] {
            Health::Sound => false,
            Health::Impaired(_) | Health::Dead(_) => true,
            Health::Unknown => before.cables.contains(&cable),
        };
        if is_avoided {
            outage.cables.insert(cable);
        }
    }
    // While nothing is or was routed round, the routes of a node that cannot be asked are right.
    if outage.is_empty() && before.is_empty() {
        return outage;
    }
    for node in topology.node_ids() {
        if !answering[node] && !outage.nodes.contains(&node) {
            outage.unasked.insert(node);
        }
    }
    outage
}

pub fn has_sound_cable(topology: &Topology, cables: &[Health], node: NodeId) -> bool {
    health_at(topology, cables, node).contains(&Health::Sound)
}

/// The health of each of the node's cables on rail 0.
fn health_at(topology: &Topology, cables: &[Health], node: NodeId) -> Vec<Health> {
    let mut own = Vec::new();
    for cable in topology.routed_cables() {
        let mut ends = topology.fabric.cables()[cable].ends();
        if ends.any(|end| end.node == node) {
            own.push(cables[cable]);
        }
    }
    own
}

/// A node is dead if neither its agent nor any of its cables shows life. One that was dead `before`
/// stays so until a cable of its is sound.
fn dead_nodes(
    topology: &Topology,
    cables: &[Health],
    answering: &[bool],
    before: &Outage,
) -> BTreeSet<NodeId> {
    let mut dead = BTreeSet::new();
    let mut unseen = Vec::new();
    for node in topology.node_ids() {
        let own = health_at(topology, cables, node);
        if own.contains(&Health::Sound) || (answering[node] && !before.nodes.contains(&node)) {
            continue;
        }
        dead.insert(node);
        if own.iter().all(|cable| *cable == Health::Unknown) {
            unseen.push(node);
        }
    }
    // A node that nobody could look at is given the benefit of a neighbour's life.
    while let Some(at) = unseen
        .iter()
        .position(|node| has_living_neighbour(topology, *node, &dead))
    {
        dead.remove(&unseen.remove(at));
    }
    dead
}

fn has_living_neighbour(topology: &Topology, node: NodeId, dead: &BTreeSet<NodeId>) -> bool {
    let fabric = &topology.fabric;
    fabric
        .ports_of(node)
        .flat_map(|port| &fabric.segment(port).ports)
        .any(|end| !dead.contains(&end.node))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::CableId;
    use crate::fabric::testing::topology;
    use crate::health::cable::{Fault, Impairment};

    /// On a ring, from one letter for each cable (`+`, `~`, `-` or `?`) and one for each node's agent.
    fn judged(cables: &str, agents: &str, before: &Outage) -> [Vec<usize>; 3] {
        let cables: Vec<Health> = cables
            .chars()
            .map(|sign| match sign {
                '+' => Health::Sound,
                '~' => Health::Impaired(Impairment::Lossy),
                '-' => Health::Dead(Fault::Silent),
                _ => Health::Unknown,
            })
            .collect();
        let answering: Vec<bool> = agents.chars().map(|sign| sign == '+').collect();
        let ring = topology(agents.len(), "transit: routed");
        let outage = find(&ring, &cables, &answering, before);
        [
            outage.cables.iter().map(|cable| cable.0).collect(),
            outage.nodes.iter().map(|node| node.0).collect(),
            outage.unasked.iter().map(|node| node.0).collect(),
        ]
    }

    #[test]
    fn an_impaired_cable_is_avoided_and_an_unknown_one_stays_as_it_was() {
        let before = &Outage::of_cables([CableId(1), CableId(2)]);
        assert_eq!(
            judged("~?+?+", "+++++", before),
            [vec![0, 1], vec![], vec![]]
        );
    }

    #[test]
    fn a_node_is_dead_only_if_neither_its_agent_nor_a_cable_shows_life() {
        let fresh = &Outage::default();
        assert_eq!(judged("--+++", "+-+++", fresh), [vec![], vec![1], vec![]]);
        assert_eq!(
            judged("--+++", "+++++", fresh),
            [vec![0, 1], vec![], vec![]]
        );
        assert_eq!(judged("+++++", "+-+++", fresh), [[0; 0]; 3]);
        assert_eq!(judged("+++-+", "+-+++", fresh), [vec![3], vec![], vec![1]]);
    }

    #[test]
    fn a_node_that_nobody_can_see_is_as_its_neighbours_are() {
        assert_eq!(
            judged("-??-+", "+---+", &Outage::default()),
            [vec![], vec![1, 2, 3], vec![]]
        );
        assert_eq!(
            judged("+??+-", "+---+", &Outage::default()),
            [vec![4], vec![], vec![1, 2, 3]]
        );
    }

    #[test]
    fn a_dead_node_is_back_only_once_a_cable_of_its_works() {
        let before = &Outage {
            nodes: [NodeId(1)].into(),
            ..Outage::default()
        };
        assert_eq!(judged("--+++", "+++++", before), [vec![], vec![1], vec![]]);
        assert_eq!(judged("+-+++", "+++++", before), [vec![1], vec![], vec![]]);
    }
}
