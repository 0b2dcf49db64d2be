//! Groups probes into rounds, so that those which run together cannot disturb each other.

use super::coverage::is_large;

/// Splits jobs into rounds in which no node is used more than `share` times. Each job lists the
/// nodes that it uses, out of `node_count`. The result holds positions in `jobs`.
///
/// A cable's two nodes are both on any path that crosses it, so with a share of 1 the jobs of a
/// round have no cable in common either.
pub fn rounds(jobs: &[Vec<usize>], node_count: usize, share: usize) -> Vec<Vec<usize>> {
    let mut rounds: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
    for (job, nodes) in jobs.iter().enumerate() {
        let fits = rounds
            .iter()
            .position(|(_, load)| nodes.iter().all(|&node| load[node] < share));
        let round = fits.unwrap_or_else(|| {
            rounds.push((Vec::new(), vec![0; node_count]));
            rounds.len() - 1
        });
        rounds[round].0.push(job);
        nodes.iter().for_each(|&node| rounds[round].1[node] += 1);
    }
    rounds.into_iter().map(|(jobs, _)| jobs).collect()
}

/// The rounds in which to time jobs. Nodes can share more than they show, such as one host's cores or
/// a switch, so jobs run together only where there are too many to take one at a time.
pub fn timing_rounds(jobs: &[Vec<usize>], node_count: usize) -> Vec<Vec<usize>> {
    match is_large(node_count) {
        true => rounds(jobs, node_count, 1),
        false => (0..jobs.len()).map(|job| vec![job]).collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fabric::testing::topology;
    use crate::fabric::{Path, PathTable, ring};

    #[test]
    fn only_a_large_ring_is_timed_in_several_places_at_once() {
        let jobs = [vec![0, 1], vec![1, 2], vec![2, 3]];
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
                for used in [PathTable::nodes, PathTable::cables] {
                    let used: Vec<usize> = round
                        .iter()
                        .flat_map(|&job| used(&fabric.paths, &paths[job]))
                        .collect();
                    assert_eq!(used.iter().collect::<HashSet<_>>().len(), used.len());
                }
            }
        }
    }
}
