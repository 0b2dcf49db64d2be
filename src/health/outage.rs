//! From the health of the cables and nodes, to what routes should keep off.
//!
//! Routes never keep off so much that a pair loses its only way. An impaired cable is therefore avoided only if every
//! pair does as well without it.

use std::collections::BTreeSet;

use super::cable::{Health, Impairment};
use super::observe;
use crate::fabric::{CableId, NodeId, Outage, PathTable, Reach, Topology};
use crate::plan::forwarding::Forwarders;
use crate::record::run::Evidence;

/// All that is known of what works.
#[derive(Clone, Default)]
pub struct Condition {
    pub cables: Vec<Health>,
    /// For each node, whether its routes can be changed.
    pub answering: Vec<bool>,
    /// The nodes that run, and were seen not to pass traffic on.
    pub not_forwarding: BTreeSet<NodeId>,
}

impl Condition {
    pub fn of(evidence: &Evidence) -> Self {
        Self {
            cables: observe::health(evidence),
            answering: observe::answering(evidence),
            not_forwarding: BTreeSet::new(),
        }
    }
}

/// [`find`], going by a run's evidence.
pub fn of(evidence: &Evidence, before: &Outage) -> Outage {
    find(&evidence.topology, &Condition::of(evidence), before)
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

/// What node addresses should keep off. What is not known stays as it was `before`, and so do the drained nodes.
pub fn find(topology: &Topology, condition: &Condition, before: &Outage) -> Outage {
    let mut outage = Outage {
        nodes: dead_nodes(topology, &condition.cables, &condition.answering, before),
        drained: before.drained.clone(),
        ..Outage::default()
    };
    for node in topology.node_ids() {
        let is_reliable = condition.answering[node] && !condition.not_forwarding.contains(&node);
        if !is_reliable && !outage.nodes.contains(&node) {
            outage.unreliable.insert(node);
        }
    }
    avoid_cables(topology, &condition.cables, before, &mut outage);
    let outage = without_what_moves_no_route(topology, condition, outage);

    // While nothing is or was routed round, the routes of a node that cannot be asked are right.
    let only_unasked = Outage {
        unreliable: &outage.unreliable - &condition.not_forwarding,
        ..Outage::default()
    };
    if outage == only_unasked && before.is_empty() {
        return Outage::default();
    }
    outage
}

/// Adds the dead cables to `outage`, and then each impaired one that no pair needs, from the worst down.
fn avoid_cables(topology: &Topology, cables: &[Health], before: &Outage, outage: &mut Outage) {
    let mut impaired = Vec::new();
    for cable in topology.cable_ids() {
        let mut ends = topology.fabric.cables()[cable].ends();
        if ends.any(|end| outage.nodes.contains(&end.node)) {
            continue;
        }
        match cables[cable] {
            Health::Impaired(impairment) => impaired.push((impairment, cable)),
            Health::Sound => {}
            Health::Unknown if !before.cables.contains(&cable) => {}
            Health::Dead(_) | Health::Unknown => {
                outage.cables.insert(cable);
            }
        }
    }
    // Of equals, one that is avoided already stays so, and no route moves.
    impaired
        .sort_by_key(|(impairment, cable)| (*impairment, before.cables.contains(cable), *cable));
    for (impairment, cable) in impaired.into_iter().rev() {
        if !is_needed(topology, outage, cable, impairment) {
            outage.cables.insert(cable);
        }
    }
}

/// Whether some pair would be worse off without the cable. A slight loss is better than a way through a node that is
/// to be switched off, and any other impairment is worse.
fn is_needed(topology: &Topology, outage: &Outage, cable: CableId, impairment: Impairment) -> bool {
    let good_enough = match impairment {
        Impairment::Lossy => Reach::Clear,
        _ => Reach::ThroughDrained,
    };
    let mut avoiding_it = outage.clone();
    avoiding_it.cables.insert(cable);
    let with = topology.paths_round(outage);
    let without = topology.paths_round(&avoiding_it);
    with.between_all().any(|path| {
        let from = path.from.node;
        let to = path.to.node;
        without.reach(from, to) < with.reach(from, to).min(good_enough)
    })
}

/// Leaves out the other rails' cables while rail 0 is enough, and nodes that do not forward while no route would cross them.
fn without_what_moves_no_route(
    topology: &Topology,
    condition: &Condition,
    mut outage: Outage,
) -> Outage {
    let mut fewer = outage.clone();
    fewer
        .unreliable
        .retain(|node| !condition.not_forwarding.contains(node) || !condition.answering[*node]);
    if fewer != outage
        && are_alike(
            &topology.paths_round(&fewer),
            &topology.paths_round(&outage),
        )
    {
        outage = fewer;
    }
    let mut fewer = outage.clone();
    fewer
        .cables
        .retain(|cable| topology.fabric.on_first_rail(*cable) == *cable);
    if fewer != outage && !topology.paths_round(&fewer).uses_other_rails() {
        outage = fewer;
    }
    outage
}

fn are_alike(a: &PathTable, b: &PathTable) -> bool {
    a.between_all().eq(b.between_all())
}

/// Whether frames cross any of the node's cables.
pub fn shows_life(topology: &Topology, cables: &[Health], node: NodeId) -> bool {
    let own = health_at(topology, cables, node);
    own.into_iter().any(Health::shows_life)
}

/// The health of each of the node's cables.
fn health_at(topology: &Topology, cables: &[Health], node: NodeId) -> Vec<Health> {
    let fabric = &topology.fabric;
    let ports = fabric.ports_of(node);
    ports.map(|port| cables[fabric.cable_at(port)]).collect()
}

/// A node is dead if neither its agent nor any of its cables shows life. One that was dead `before`
/// stays so until a cable of its does.
fn dead_nodes(
    topology: &Topology,
    cables: &[Health],
    answering: &[bool],
    before: &Outage,
) -> BTreeSet<NodeId> {
    let mut dead = BTreeSet::new();
    let mut unseen = Vec::new();
    for node in topology.node_ids() {
        if shows_life(topology, cables, node) || (answering[node] && !before.nodes.contains(&node))
        {
            continue;
        }
        let own = health_at(topology, cables, node);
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
    use crate::fabric::testing::topology;
    use crate::health::cable::Fault;

    /// On a ring, from one letter for each cable (`+`, `~`, `%`, `-` or `?`) and one for each node's agent.
    /// An `x` answers but does not forward, and a `0` does neither.
    fn judged(cables: &str, agents: &str, before: &Outage) -> [Vec<usize>; 3] {
        let cables: Vec<Health> = cables
            .chars()
            .map(|sign| match sign {
                '+' => Health::Sound,
                '~' => Health::Impaired(Impairment::Lossy),
                '%' => Health::Impaired(Impairment::DropsLargeFrames),
                '-' => Health::Dead(Fault::Silent),
                _ => Health::Unknown,
            })
            .collect();
        let not_forwarding = agents.match_indices(['x', '0']).map(|(at, _)| NodeId(at));
        let condition = Condition {
            answering: agents.chars().map(|sign| "+x".contains(sign)).collect(),
            not_forwarding: not_forwarding.collect(),
            cables,
        };
        let mut head = "transit: routed".to_owned();
        if condition.cables.len() > agents.len() {
            head += "\nports: {west: [w0, w1], east: [e0, e1]}";
        }
        let outage = find(&topology(agents.len(), &head), &condition, before);
        [
            outage.cables.iter().map(|cable| cable.0).collect(),
            outage.nodes.iter().map(|node| node.0).collect(),
            outage.unreliable.iter().map(|node| node.0).collect(),
        ]
    }

    #[test]
    fn an_impaired_cable_is_avoided_and_an_unknown_one_stays_as_it_was() {
        let before = &Outage::of_cables([CableId(1), CableId(2)]);
        assert_eq!(judged("+?+?+", "+++++", before), [vec![1], vec![], vec![]]);
        assert_eq!(judged("~++?+", "+++++", before), [vec![0], vec![], vec![]]);
    }

    #[test]
    fn the_best_impaired_cable_is_used_sooner_than_cut_a_pair_off() {
        let fresh = &Outage::default();
        assert_eq!(judged("~+-++", "+++++", fresh)[0], [2]);
        assert_eq!(judged("~+%++", "+++++", fresh)[0], [2]);
        assert_eq!(judged("%+~++", "+++++", fresh)[0], [0]);
        assert_eq!(judged("~+--+", "+++-+", fresh), [vec![], vec![3], vec![]]);
        for kept in [0, 2] {
            let before = &Outage::of_cables([CableId(kept)]);
            assert_eq!(judged("~+~++", "+++++", before)[0], [kept]);
        }
    }

    #[test]
    fn a_slight_loss_is_better_than_a_drained_node_and_any_impairment_than_an_unreliable_one() {
        let drained = &Outage {
            drained: [NodeId(3)].into(),
            ..Outage::default()
        };
        assert_eq!(judged("~++++", "+++++", drained)[0], [0; 0]);
        assert_eq!(judged("%++++", "+++++", drained)[0], [0]);
        assert_eq!(judged("%++++", "+++x+", &Outage::default())[0], [0; 0]);
    }

    #[test]
    fn a_node_that_does_not_forward_is_bypassed_only_where_a_route_would_cross_it() {
        let fresh = &Outage::default();
        assert_eq!(judged("+++", "xxx", fresh), [[0; 0]; 3]);
        assert_eq!(judged("~++", "xxx", fresh), [[0; 0]; 3]);
        assert_eq!(judged("+++++", "+x+++", fresh), [vec![], vec![], vec![1]]);
        assert_eq!(judged("+++++", "+0+++", fresh), [vec![], vec![], vec![1]]);
    }

    #[test]
    fn another_rail_counts_only_once_the_first_is_not_enough() {
        let fresh = &Outage::default();
        assert_eq!(judged("+++-++", "+++", fresh)[0], [0; 0]);
        assert_eq!(judged("-++-++", "+++", fresh)[0], [0]);
        assert_eq!(judged("--+-++", "+++", fresh)[0], [0, 1, 3]);
        assert_eq!(judged("-~++++", "+++", fresh)[0], [0, 1]);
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
        assert_eq!(judged("~-+++", "+++++", before), [vec![1], vec![], vec![]]);
    }
}
