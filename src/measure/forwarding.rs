//! Spares a validation the wait for paths that a firewall drops and no job takes.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::paths::{Options, Prober};
use crate::cluster::Cluster;
use crate::fabric::{NodeId, Path, Transport};
use crate::health::outage;
use crate::plan::probe::coverage;
use crate::record::run::Evidence;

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
