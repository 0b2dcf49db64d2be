//! Finds the nodes that do not pass traffic on: for routes to keep off, and to spare a validation the wait for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::time::timeout;

use super::paths::{Options, Prober};
use crate::cluster::Cluster;
use crate::fabric::{NodeId, Path, PathTable, Transport};
use crate::health::cable::Health;
use crate::health::outage;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::ProbeFailure;
use crate::record::run::{Evidence, NodePath, Outcome, PathRecord};

/// Far less than a proof waits. To give up too soon costs only a warning, which the node's rules bear out.
const TRIAL_TIMEOUT: Duration = Duration::from_millis(600);

/// The nodes that need not forward, whose rules say that they will not, and through which a trial does not get either.
pub async fn blocked_spare_nodes(cluster: &Cluster, evidence: &Evidence) -> BTreeSet<NodeId> {
    let mut suspects = Vec::new();
    for (node, record) in evidence.nodes() {
        if !record.forwarding_blocks().is_empty() {
            suspects.push(node);
        }
    }
    if suspects.is_empty() {
        return BTreeSet::new();
    }
    let forwarders = outage::forwarders(evidence);
    suspects.retain(|node| !forwarders.contains(*node));

    let topology = &evidence.topology;
    let mut nodes = Vec::new();
    let mut trials = Vec::new();
    for (path, _) in coverage::paths(topology, evidence.sampled) {
        let node = topology.paths.next_hop(&path).node;
        if path.hops == 2 && suspects.contains(&node) && !nodes.contains(&node) {
            nodes.push(node);
            trials.push(passes_at_once(cluster, path));
        }
    }
    let mut blocked = BTreeSet::new();
    for (node, passed) in nodes.into_iter().zip(join_all(trials).await) {
        if !passed {
            blocked.insert(node);
        }
    }
    blocked
}

async fn passes_at_once(cluster: &Cluster, path: Path) -> bool {
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    match timeout(TRIAL_TIMEOUT, prober.prove_one(&path, Transport::Tcp)).await {
        Ok(record) => record.outcome.passed(),
        Err(_) => false,
    }
}

/// Tries TCP through each node, over cables that work. Returns the nodes that stopped it.
pub async fn not_forwarding(cluster: &Cluster, cables: &[Health]) -> BTreeSet<NodeId> {
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let mut nodes = Vec::new();
    let mut trials = Vec::new();
    for node in cluster.nodes() {
        if let Some(path) = trial_path(cluster, cables, node) {
            nodes.push(node);
            trials.push(is_stopped(cluster, &prober, path));
        }
    }
    let mut stopping = BTreeSet::new();
    for (node, is_stopped) in nodes.into_iter().zip(join_all(trials).await) {
        if is_stopped {
            stopping.insert(node);
        }
    }
    stopping
}

fn trial_path(cluster: &Cluster, cables: &[Health], node: NodeId) -> Option<Path> {
    let topology = &cluster.topology;
    for entry in topology.fabric.ports_of(node) {
        for path in coverage::through(topology, entry) {
            let crossed = topology.paths.cables(&path);
            if crossed.iter().all(|cable| cables[*cable].is_usable())
                && cluster.has_its_addresses(path.from.node)
                && cluster.has_its_addresses(path.to.node)
            {
                return Some(path);
            }
        }
    }
    None
}

/// Whether a path of two hops fails twice, in either direction, though each end can be reached from the node between.
async fn is_stopped(cluster: &Cluster, prober: &Prober<'_>, path: Path) -> bool {
    let both_ways = [path, path.reversed()].map(|path| (path, Transport::Tcp));
    let failures = count_failures(&prober.prove_all(&both_ways).await);
    if failures == 0 || (failures == 1 && count_failures(&prober.prove_all(&both_ways).await) == 0)
    {
        return false;
    }
    let halves = both_ways.map(|(path, transport)| {
        let middle = cluster.topology.paths.next_hop(&path);
        (Path::direct(middle, path.from, path.rail), transport)
    });
    let controls = prober.prove_all(&halves).await;
    controls.iter().all(|half| half.outcome.passed())
}

fn count_failures(records: &[PathRecord]) -> usize {
    records
        .iter()
        .filter(|record| failed_on_the_way(&record.outcome))
        .count()
}

fn failed_on_the_way(outcome: &Outcome) -> bool {
    matches!(
        outcome.failure,
        Some(
            ProbeFailure::NoAnswer
                | ProbeFailure::Rejected
                | ProbeFailure::LargeFramesLost
                | ProbeFailure::Translated(_)
        )
    )
}

/// The nodes that stop TCP between the node addresses on either side of them. A firewall may pass the ports' addresses and
/// not those. Only a node that routes cross now can be tried.
pub async fn stopping_node_addresses(cluster: &Cluster, cables: &[Health]) -> BTreeSet<NodeId> {
    let routes = cluster.topology.paths_round(&cluster.avoided());
    let mut trials = BTreeMap::new();
    for path in routes.between_all().filter(|path| path.hops == 2) {
        let is_usable = routes
            .cables(&path)
            .iter()
            .all(|cable| cables[*cable].is_usable());
        if is_usable
            && routes
                .nodes(&path)
                .iter()
                .all(|node| cluster.has_its_addresses(*node))
        {
            trials
                .entry(routes.next_hop(&path).node)
                .or_insert([path.from.node, path.to.node]);
        }
    }
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let trying = trials
        .iter()
        .map(|(node, ends)| stops(&prober, &routes, *node, *ends));
    let mut stopping = BTreeSet::new();
    for (node, stops) in trials.keys().zip(join_all(trying).await) {
        if stops {
            stopping.insert(*node);
        }
    }
    stopping
}

/// Whether two nodes fail twice to reach each other, though both talk to the one between them.
async fn stops(
    prober: &Prober<'_>,
    routes: &PathTable,
    middle: NodeId,
    [a, b]: [NodeId; 2],
) -> bool {
    for _ in 0..2 {
        let across = both_ways(prober, routes, a, b).await;
        if !across.iter().any(|path| failed_on_the_way(&path.outcome)) {
            return false;
        }
    }
    let (near, far) = join(
        both_ways(prober, routes, a, middle),
        both_ways(prober, routes, middle, b),
    )
    .await;
    near.iter().chain(&far).all(|half| half.outcome.passed())
}

async fn both_ways(prober: &Prober<'_>, routes: &PathTable, a: NodeId, b: NodeId) -> Vec<NodePath> {
    let paths = [routes.between(a, b), routes.between(b, a)]
        .into_iter()
        .flatten();
    join_all(paths.map(|path| prober.node_path(path, routes.cables(&path)))).await
}
