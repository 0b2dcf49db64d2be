//! Chooses the streams that test more than a cable: one through each node that passes a job's traffic on, and enough
//! between node addresses to cross every cable that their routes do.

use std::collections::BTreeSet;

use crate::fabric::{CableId, NodeId, Outage, Path, PathTable, Transport};
use crate::plan::forwarding::Forwarders;
use crate::plan::probe::coverage;
use crate::record::run::{Evidence, StreamPath, StreamRecord};

/// One direction of each, over paths that have passed their proofs.
pub fn streams(evidence: &Evidence, avoided: &Outage) -> Vec<StreamRecord> {
    let topology = &evidence.topology;
    let routes = topology.paths_round(avoided);
    let mut pairs: Vec<Path> = routes.between_all().collect();
    pairs.retain(|pair| pair.hops <= 2 && is_joined(evidence, avoided, pair));

    let mut streams = Vec::new();
    let mut transit_nodes = BTreeSet::new();
    for pair in pairs.iter().filter(|pair| pair.hops == 2) {
        if transit_nodes.insert(routes.next_hop(pair).node) {
            streams.push(stream(&routes, pair, Transport::Tcp, true));
        }
    }
    let covered: BTreeSet<CableId> = streams
        .iter()
        .flat_map(|stream| stream.cables(topology))
        .collect();
    streams.extend(between_neighbours(&routes, &pairs, covered));

    let forwarders = Forwarders::of(topology, avoided);
    for node in topology.node_ids() {
        let mut through = between_ports(evidence, &forwarders, node, Transport::Rdma);
        if through.is_empty() && !transit_nodes.contains(&node) {
            through = between_ports(evidence, &forwarders, node, Transport::Tcp);
        }
        // Each rail has a relay of its own, whose queue may overflow where the other's does not.
        if !topology.has_relays() {
            through.truncate(1);
        }
        streams.extend(through);
    }
    streams
}

/// A pair that a sample left out counts if all that were probed passed.
fn is_joined(evidence: &Evidence, avoided: &Outage, pair: &Path) -> bool {
    let ends = [pair.from.node, pair.to.node];
    for probed in &evidence.node_paths {
        if ends.contains(&probed.from) && ends.contains(&probed.to) {
            return probed.outcome.passed();
        }
    }
    let all_passed = evidence.node_paths.iter().all(|path| path.outcome.passed());
    evidence.sampled && all_passed && !ends.iter().any(|end| avoided.is_away(*end))
}

fn between_neighbours(
    routes: &PathTable,
    pairs: &[Path],
    mut covered: BTreeSet<CableId>,
) -> Vec<StreamRecord> {
    let mut streams = Vec::new();
    // On a switch every pair is one hop apart. Those with two new cables come first, so that few share one.
    for least_new in [2, 1] {
        for pair in pairs.iter().filter(|pair| pair.hops == 1) {
            let mut cables = routes.cables(pair);
            cables.retain(|cable| !covered.contains(cable));
            if cables.len() >= least_new {
                covered.extend(cables);
                streams.push(stream(routes, pair, Transport::Tcp, true));
            }
        }
    }
    streams
}

/// For each rail, a stream between the ports on either side of a node.
fn between_ports(
    evidence: &Evidence,
    forwarders: &Forwarders,
    node: NodeId,
    transport: Transport,
) -> Vec<StreamRecord> {
    let topology = &evidence.topology;
    let mut rails = BTreeSet::new();
    let mut streams = Vec::new();
    for entry in topology.fabric.ports_of(node) {
        for path in coverage::through(topology, entry) {
            if !rails.contains(&path.rail)
                && coverage::is_required(topology, &path, transport)
                && !forwarders.is_spare(topology, &path)
                && evidence.proves(&path, transport)
                && evidence.proves(&path.reversed(), transport)
            {
                rails.insert(path.rail);
                streams.push(stream(&topology.paths, &path, transport, false));
            }
        }
    }
    streams
}

pub fn stream(
    table: &PathTable,
    path: &Path,
    transport: Transport,
    node_addresses: bool,
) -> StreamRecord {
    let next = table.next_hop(path).node;
    StreamRecord {
        path: Some(StreamPath {
            cables: table.cables(path),
            through: if next == path.to.node {
                None
            } else {
                Some(next)
            },
            node_addresses,
        }),
        ..StreamRecord::new(path, transport)
    }
}
