//! Groups probes into rounds, so that those which run together cannot disturb each other.

use super::coverage::is_large;
use crate::fabric::NodeId;

/// Splits jobs into rounds in which no node is used more than `share` times. Each job lists the
/// nodes that it uses, out of `node_count`. The result holds positions in `jobs`.
///
/// A cable's two nodes are both on any path that crosses it, so with a share of 1 the jobs of a
/// round have no cable in common either. Jobs may list their cables in place of their nodes.
pub fn rounds<T: Copy + Into<usize>>(
    jobs: &[Vec<T>],
    node_count: usize,
    share: usize,
) -> Vec<Vec<usize>> {
    let mut rounds: Vec<Round> = Vec::new();
    for (job, nodes) in jobs.iter().enumerate() {
        match rounds.iter_mut().find(|round| round.has_room(nodes, share)) {
            Some(round) => round.add(job, nodes),
            None => {
                let mut round = Round {
                    jobs: Vec::new(),
                    uses: vec![0; node_count],
                };
                round.add(job, nodes);
                rounds.push(round);
            }
        }
    }
    rounds.into_iter().map(|round| round.jobs).collect()
}

struct Round {
    jobs: Vec<usize>,
    /// How many of the jobs use each node.
    uses: Vec<usize>,
}

impl Round {
    fn has_room<T: Copy + Into<usize>>(&self, nodes: &[T], share: usize) -> bool {
        nodes.iter().all(|&node| self.uses[node.into()] < share)
    }

    fn add<T: Copy + Into<usize>>(&mut self, job: usize, nodes: &[T]) {
        self.jobs.push(job);
        for &node in nodes {
            self.uses[node.into()] += 1;
        }
    }
}

/// The rounds in which to time jobs. Nodes can share more than they show, such as one host's cores or
/// a switch, so jobs run together only where there are too many to take one at a time.
pub fn timing_rounds(jobs: &[Vec<NodeId>], node_count: usize) -> Vec<Vec<usize>> {
    if is_large(node_count) {
        rounds(jobs, node_count, 1)
    } else {
        (0..jobs.len()).map(|job| vec![job]).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fabric::testing::topology;
    use crate::fabric::{Path, ring};

    #[test]
    fn only_a_large_ring_is_timed_in_several_places_at_once() {
        let jobs = [[0, 1], [1, 2], [2, 3]].map(|job| job.map(NodeId).to_vec());
        assert_eq!(timing_rounds(&jobs, 16), [[0], [1], [2]]);
        assert_eq!(timing_rounds(&jobs, 17), [vec![0, 2], vec![1]]);
    }

    #[test]
    fn every_probe_runs_once_and_a_round_shares_no_node_or_cable() {
        for (count, head) in (2..=9).flat_map(|n| {
            [
                "transit: tc",
                "layout: chain\ntransit: tc",
                "layout: switch",
            ]
            .map(|h| (n, h))
        }) {
            let fabric = topology(count, head);
            let from = |port| {
                fabric
                    .paths
                    .facing(port)
                    .chain(ring::same_port_paths(&fabric, port))
            };
            let paths: Vec<Path> = fabric.ports().flat_map(|(port, _)| from(port)).collect();
            let rounds = rounds(
                &paths
                    .iter()
                    .map(|path| fabric.paths.nodes(path))
                    .collect::<Vec<_>>(),
                count,
                1,
            );
            let mut all = rounds.concat();
            all.sort_unstable();
            assert_eq!(all, (0..paths.len()).collect::<Vec<_>>());
            assert!(
                count < 4 || rounds.len() < paths.len(),
                "nothing runs together"
            );
            for round in rounds {
                let mut nodes = HashSet::new();
                let mut cables = HashSet::new();
                for job in round {
                    for node in fabric.paths.nodes(&paths[job]) {
                        assert!(nodes.insert(node), "{node:?} is used twice");
                    }
                    for cable in fabric.paths.cables(&paths[job]) {
                        assert!(cables.insert(cable), "{cable:?} is used twice");
                    }
                }
            }
        }
    }
}
