//! Which paths carry each load of `validate --load`.

use super::coverage;
use crate::fabric::{NodeId, Path, Topology, Transport};

/// More senders would not fill the target's cables any further, and more targets would show nothing new.
const MOST_SENDERS: usize = 8;
const MOST_TARGETS: usize = 8;

pub struct Load {
    /// The node that all send to. Without one, each cable carries a stream each way.
    pub target: Option<NodeId>,
    pub flows: Vec<(Path, Transport)>,
}

/// All cables at once, then many to one.
pub fn loads(topology: &Topology) -> Vec<Load> {
    let mut loads = vec![all_cables(topology)];
    let stride = topology.nodes.len().div_ceil(MOST_TARGETS);
    for target in topology.node_ids().step_by(stride) {
        let load = many_to_one(topology, target);
        if load.flows.len() > 1 {
            loads.push(load);
        }
    }
    loads
}

fn all_cables(topology: &Topology) -> Load {
    let mut flows = Vec::new();
    for (path, transport) in coverage::streams(topology) {
        flows.push((path, transport));
        flows.push((path.reversed(), transport));
    }
    Load {
        target: None,
        flows,
    }
}

/// The nearest nodes send, each over what a job would use.
fn many_to_one(topology: &Topology, target: NodeId) -> Load {
    let mut paths: Vec<Path> = topology
        .node_ids()
        .filter(|node| *node != target)
        .filter_map(|node| topology.paths.between(node, target))
        .collect();
    paths.sort_by_key(|path| path.hops);
    let mut flows = Vec::new();
    for path in paths.into_iter().take(MOST_SENDERS) {
        let best = topology.transport_of(&path);
        if coverage::is_required(topology, &path, best) {
            flows.push((path, best));
        } else {
            flows.push((path, Transport::Tcp));
        }
    }
    Load {
        target: Some(target),
        flows,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    #[test]
    fn every_cable_is_loaded_each_way_and_the_rest_does_not_grow_with_the_ring() {
        for (count, targets, senders) in [(2, 0, 0), (4, 4, 3), (9, 5, 8), (128, 8, 8)] {
            let loads = loads(&topology(count, "transit: tc"));
            assert_eq!(
                (loads[0].target, loads[0].flows.len(), loads.len() - 1),
                (None, 2 * count, targets)
            );
            for load in &loads[1..] {
                assert_eq!(
                    load.flows
                        .iter()
                        .filter(|(path, _)| Some(path.to.node) == load.target)
                        .count(),
                    senders
                );
            }
        }
    }

    #[test]
    fn a_routed_ring_has_rdma_from_the_neighbours_and_tcp_from_the_rest() {
        let flows = &loads(&topology(4, "transit: routed"))[1].flows;
        let seen = Vec::from_iter(
            flows
                .iter()
                .map(|(path, transport)| (path.hops, *transport)),
        );
        assert_eq!(
            seen,
            [
                (1, Transport::Rdma),
                (1, Transport::Rdma),
                (2, Transport::Tcp)
            ]
        );
    }
}
