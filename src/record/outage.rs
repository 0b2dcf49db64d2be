//! What counts as dead. `validate`, `heal` and `watch` all decide by [`Signs::outage`].

use std::collections::BTreeSet;

use super::run::{Away, CableRecord, CableState, Evidence, Run};
use crate::fabric::{Outage, PortRef, Topology};

/// The signs of life in a fabric.
pub struct Signs {
    /// For each cable of rail 0, whether frames cross it both ways. Only those cables carry node addresses.
    /// It is `None` where neither end could be asked.
    pub cables: Vec<Option<bool>>,
    /// For each node, whether its agent answers.
    pub answering: Vec<bool>,
}

impl Signs {
    pub fn of(evidence: &Evidence, cables: &[CableRecord]) -> Self {
        let is_down = |end: PortRef| evidence.port(end).is_some_and(|port| !port.facts.link.up);
        let is_gone = |end: PortRef| {
            evidence.environment[end.node]
                .missing
                .iter()
                .any(|port| port.at == end)
        };
        let works = |(cable, record): (&crate::fabric::Cable, &CableRecord)| match record.state {
            CableState::Up | CableState::Unverified => Some(true),
            // A port that is set down, or is gone, carries nothing either.
            CableState::NotChecked => cable
                .ends()
                .any(|end| is_down(end) || is_gone(end))
                .then_some(false),
            _ => Some(false),
        };
        Self {
            cables: evidence
                .topology
                .fabric
                .first_rail()
                .iter()
                .zip(cables)
                .map(works)
                .collect(),
            answering: evidence
                .environment
                .iter()
                .map(|node| !node.ports.is_empty())
                .collect(),
        }
    }

    /// A node is dead if neither its agent nor any of its cables shows life. One that was dead `before` stays so
    /// until a cable of its works. One that nobody could look at is given the benefit of a neighbour's life.
    fn dead_nodes(&self, topology: &Topology, before: &Outage) -> BTreeSet<usize> {
        let fabric = &topology.fabric;
        let signs = |node| {
            fabric
                .ports_of(node)
                .filter_map(|port| self.cables.get(fabric.cable_at(port)).copied())
        };
        let shows_life = |node: usize| {
            (self.answering[node] && !before.nodes.contains(&node))
                || signs(node).any(|sign| sign == Some(true))
        };
        let mut dead =
            BTreeSet::from_iter((0..fabric.node_count()).filter(|node| !shows_life(*node)));
        loop {
            let neighbours = |node| {
                fabric
                    .ports_of(node)
                    .flat_map(|port| &fabric.segment(port).ports)
            };
            let is_hidden = |node: &&usize| {
                signs(**node).all(|sign| sign.is_none())
                    && neighbours(**node).any(|end| !dead.contains(&end.node))
            };
            let Some(hidden) = dead.iter().find(is_hidden).copied() else {
                return dead;
            };
            dead.remove(&hidden);
        }
    }

    /// What node addresses should keep off. What is not known stays as it was `before`, and so does what is set aside.
    pub fn outage(&self, topology: &Topology, before: &Outage) -> Outage {
        let nodes = self.dead_nodes(topology, before);
        let is_dead = |cable: &usize| {
            let is_a_dead_nodes = topology.fabric.cables()[*cable]
                .ends()
                .any(|end| nodes.contains(&end.node));
            !is_a_dead_nodes
                && self.cables[*cable].map_or(before.cables.contains(cable), |works| !works)
        };
        let cables = (0..self.cables.len()).filter(is_dead).collect();
        let mut outage = Outage {
            cables,
            nodes,
            drained: before.drained.clone(),
            unasked: BTreeSet::new(),
        };
        // While nothing is or was routed round, the routes of a node that cannot be asked are right.
        if !outage.is_empty() || !before.is_empty() {
            let mute = (0..self.answering.len()).filter(|node| !self.answering[*node]);
            outage.unasked = mute.filter(|node| !outage.nodes.contains(node)).collect();
        }
        outage
    }
}

/// The nodes that are not away, in the groups that still reach each other.
pub fn parts(topology: &Topology, outage: &Outage) -> Vec<Vec<usize>> {
    topology
        .paths_round(outage)
        .parts((0..topology.nodes.len()).filter(|node| !outage.is_away(*node)))
}

/// `n1, n2; and n4`.
pub fn named_parts(topology: &Topology, parts: &[Vec<usize>]) -> String {
    Vec::from_iter(
        parts
            .iter()
            .map(|part| topology.names(part.iter().copied()).join(", ")),
    )
    .join("; and ")
}

/// The nodes that are away and the cables that are not up, if all those cables are dead and the rest is still joined.
/// Rails may share a cable, so each counts as the one beside it on rail 0.
pub fn survived(run: &Run) -> Option<Outage> {
    let Evidence {
        topology,
        environment,
        ..
    } = &run.evidence;
    let mut outage = Outage::default();
    for (node, record) in environment.iter().enumerate() {
        match record.away {
            Some(Away::Drained) => outage.drained.extend([node]),
            Some(Away::Dead | Away::Back) => outage.nodes.extend([node]),
            None => {}
        }
    }
    for (number, (cable, record)) in topology.fabric.cables().iter().zip(&run.cables).enumerate() {
        if record.state != CableState::Up && !cable.ends().any(|end| outage.is_away(end.node)) {
            outage.cables.insert(
                record
                    .state
                    .is_dead()
                    .then_some(number % topology.fabric.first_rail().len())?,
            );
        }
    }
    (!outage.is_empty() && parts(topology, &outage).len() == 1).then_some(outage)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    /// On a ring, from one letter for each cable (`+`, `-` or `?`) and one for each node's agent.
    fn judged(cables: &str, agents: &str, before: &Outage) -> [Vec<usize>; 3] {
        let signs = Signs {
            cables: cables
                .chars()
                .map(|sign| (sign != '?').then_some(sign == '+'))
                .collect(),
            answering: agents.chars().map(|sign| sign == '+').collect(),
        };
        let outage = signs.outage(&topology(agents.len(), "transit: routed"), before);
        [outage.cables, outage.nodes, outage.unasked].map(Vec::from_iter)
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
            nodes: [1].into(),
            ..Outage::default()
        };
        assert_eq!(judged("--+++", "+++++", before), [vec![], vec![1], vec![]]);
        assert_eq!(judged("+-+++", "+++++", before), [vec![1], vec![], vec![]]);
    }
}
