//! Who sends to whom in a halo exchange and in an allreduce.

use std::collections::BTreeSet;

use super::spec::{Script, Step};
use crate::fabric::{NodeId, Topology};

/// One node's steps, and the number that it must end with if each node starts with its `start`.
pub struct Part {
    pub steps: Vec<Step<NodeId>>,
    pub start: u64,
    pub end: u64,
}

/// The number that each node starts with, in the topology's order.
fn contributions(topology: &Topology) -> Vec<u64> {
    (1..=topology.nodes.len() as u64).collect()
}

/// Every node trades a message with its neighbours: on a switch, the nodes before and after it.
pub fn halo(topology: &Topology) -> Vec<Part> {
    let contributions = contributions(topology);
    let mut parts = Vec::new();
    for node in topology.node_ids() {
        let peers = neighbours(topology, node);
        let start = contributions[node];
        let mut steps: Vec<_> = peers.iter().copied().map(Step::Send).collect();
        let mut end = start;
        for peer in peers {
            steps.push(Step::Add(peer));
            end += contributions[peer];
        }
        parts.push(Part { steps, start, end });
    }
    parts
}

fn neighbours(topology: &Topology, node: NodeId) -> BTreeSet<NodeId> {
    let mut neighbours = BTreeSet::new();
    for cable in topology
        .cable_ids()
        .take(topology.fabric.first_rail().len())
    {
        let path = topology.paths.across(cable);
        if path.from.node == node {
            neighbours.insert(path.to.node);
        }
        if path.to.node == node {
            neighbours.insert(path.from.node);
        }
    }
    neighbours
}

/// Recursive doubling, as MPI does for small messages. Nodes past the largest power of two hand
/// their number to a partner first, and get the sum back last.
pub fn allreduce(topology: &Topology) -> Vec<Part> {
    let by_rank: Vec<NodeId> = topology.node_ids().collect();
    let contributions = contributions(topology);
    let end = contributions.iter().sum();
    let mut parts = Vec::new();
    for (rank, start) in contributions.into_iter().enumerate() {
        let steps = allreduce_steps(&by_rank, rank);
        parts.push(Part { steps, start, end });
    }
    parts
}

fn allreduce_steps(by_rank: &[NodeId], rank: usize) -> Vec<Step<NodeId>> {
    let doublings = by_rank.len().ilog2();
    let core = 1 << doublings;
    if rank >= core {
        let partner = by_rank[rank - core];
        return vec![Step::Send(partner), Step::Take(partner)];
    }
    let extra = by_rank.get(rank + core).copied();
    let mut steps = Vec::new();
    if let Some(extra) = extra {
        steps.push(Step::Add(extra));
    }
    for bit in 0..doublings {
        let peer = by_rank[rank ^ (1 << bit)];
        steps.push(Step::Send(peer));
        steps.push(Step::Add(peer));
    }
    if let Some(extra) = extra {
        steps.push(Step::Send(extra));
    }
    steps
}

impl Part {
    /// The peers, in the order of the connections that [`Self::script`] numbers.
    pub fn peers(&self) -> Vec<NodeId> {
        let peers: BTreeSet<NodeId> = self.steps.iter().map(|step| step.peer()).collect();
        peers.into_iter().collect()
    }

    /// The part as its node is told it.
    pub fn script(&self, bytes: usize, repeats: usize) -> Script {
        let peers = self.peers();
        let mut steps = Vec::new();
        for step in &self.steps {
            let connection = peers.partition_point(|peer| *peer < step.peer());
            steps.push(match step {
                Step::Send(_) => Step::Send(connection),
                Step::Add(_) => Step::Add(connection),
                Step::Take(_) => Step::Take(connection),
            });
        }
        Script {
            steps,
            bytes,
            repeats,
            start: self.start,
            end: self.end,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::fabric::testing::topology;

    /// Runs the parts against each other until none can move, and checks where they ended.
    fn play(parts: &[Part]) {
        let mut nodes: Vec<(usize, u64)> = (0..parts.len())
            .map(|node| (0, parts[node].start))
            .collect();
        let mut in_flight = HashMap::new();
        for node in NodeId::all(parts.len()).cycle().take(parts.len() * 64) {
            let (at, value) = nodes[node];
            let next = match parts[node].steps.get(at) {
                Some(&Step::Send(peer)) => in_flight
                    .insert((node, peer), value)
                    .is_none()
                    .then_some(value),
                Some(&Step::Add(peer)) => {
                    in_flight.remove(&(peer, node)).map(|other| value + other)
                }
                Some(&Step::Take(peer)) => in_flight.remove(&(peer, node)),
                None => None,
            };
            nodes[node] = next.map_or((at, value), |value| (at + 1, value));
        }
        assert_eq!(
            nodes,
            parts
                .iter()
                .map(|part| (part.steps.len(), part.end))
                .collect::<Vec<_>>()
        );
    }

    #[test]
    fn every_node_finishes_with_the_right_sum() {
        for count in 2..=20 {
            play(&allreduce(&topology(count, "transit: tc")));
            play(&halo(&topology(count, "transit: tc")));
            play(&halo(&topology(count, "transit: tc\nlayout: chain")));
        }
        crate::fabric::testing::meshes()
            .iter()
            .for_each(|mesh| play(&halo(mesh)));
    }
}
