//! Who sends to whom in a halo exchange and in an allreduce.

use std::collections::BTreeSet;

use super::spec::Step;
use crate::fabric::Topology;

/// One node's steps, naming peers by their position in the topology, and the number that it must
/// end with if each node starts with its [`contribution`].
pub struct Part {
    pub steps: Vec<Step>,
    pub end: u64,
}

pub fn contribution(node: usize) -> u64 {
    node as u64 + 1
}

/// Every node trades a message with its neighbours: on a switch, the nodes before and after it.
pub fn halo(topology: &Topology) -> Vec<Part> {
    let count = topology.nodes.len();
    let part = |node: usize| {
        let cables =
            (0..topology.fabric.first_rail().len()).map(|cable| topology.paths.across(cable));
        let pairs = cables.flat_map(|path| {
            [
                [path.from.node, path.to.node],
                [path.to.node, path.from.node],
            ]
        });
        let peers: BTreeSet<usize> = pairs
            .filter(|[near, _]| *near == node)
            .map(|[_, far]| far)
            .collect();
        let steps = peers
            .iter()
            .copied()
            .map(Step::Send)
            .chain(peers.iter().copied().map(Step::Add))
            .collect();
        Part {
            steps,
            end: peers.into_iter().chain([node]).map(contribution).sum(),
        }
    };
    (0..count).map(part).collect()
}

/// Recursive doubling, as MPI does for small messages. Nodes past the largest power of two hand
/// their number to a partner first, and get the sum back last.
pub fn allreduce(count: usize) -> Vec<Part> {
    let core = 1 << count.ilog2();
    let steps = |node: usize| {
        if node >= core {
            return vec![Step::Send(node - core), Step::Take(node - core)];
        }
        let extra = Some(node + core).filter(|extra| *extra < count);
        let doubling = (0..count.ilog2())
            .map(|bit| node ^ (1 << bit))
            .flat_map(|peer| [Step::Send(peer), Step::Add(peer)]);
        extra
            .map(Step::Add)
            .into_iter()
            .chain(doubling)
            .chain(extra.map(Step::Send))
            .collect()
    };
    (0..count)
        .map(|node| Part {
            steps: steps(node),
            end: (0..count).map(contribution).sum(),
        })
        .collect()
}

impl Part {
    /// The peers, in the order of the connections that [`Self::by_connection`] numbers.
    pub fn peers(&self) -> Vec<usize> {
        let peer = |step: &Step| match *step {
            Step::Send(peer) | Step::Add(peer) | Step::Take(peer) => peer,
        };
        self.steps
            .iter()
            .map(peer)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub fn by_connection(&self) -> Vec<Step> {
        let peers = self.peers();
        let connection = |peer| peers.partition_point(|other| *other < peer);
        let renumbered = |step: &Step| match *step {
            Step::Send(peer) => Step::Send(connection(peer)),
            Step::Add(peer) => Step::Add(connection(peer)),
            Step::Take(peer) => Step::Take(connection(peer)),
        };
        self.steps.iter().map(renumbered).collect()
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
            .map(|node| (0, contribution(node)))
            .collect();
        let mut in_flight = HashMap::new();
        for node in (0..parts.len()).cycle().take(parts.len() * 64) {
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
            play(&allreduce(count));
            play(&halo(&topology(count, "transit: tc")));
            play(&halo(&topology(count, "transit: tc\nlayout: chain")));
        }
        crate::fabric::testing::meshes()
            .iter()
            .for_each(|mesh| play(&halo(mesh)));
    }
}
