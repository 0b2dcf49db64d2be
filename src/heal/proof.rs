//! Probes between the node addresses, before routes move and after.

use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::fabric::{CableId, NodeId, Outage, Path};
use crate::health::outage::Condition;
use crate::measure::paths::{Options, Prober};
use crate::plan::forwarding;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::TcpPort;
use crate::record::outage;
use crate::record::run::NodePath;

pub fn pair(path: &NodePath) -> [NodeId; 2] {
    [path.from.min(path.to), path.from.max(path.to)]
}

/// The pairs that talk now, and whose routes would move for `planned`. One whose way is known to be bad is not waited for.
pub async fn at_risk(
    cluster: &Cluster,
    condition: &Condition,
    planned: &Outage,
) -> BTreeSet<[NodeId; 2]> {
    let topology = &cluster.topology;
    let present = topology.paths_round(&cluster.avoided());
    let mut paths = Vec::new();
    for (next, next_cables) in in_use(cluster, planned) {
        let Some(path) = present.between(next.from.node, next.to.node) else {
            continue;
        };
        let cables = present.cables(&path);
        let mut crossed = forwarding::crossed(&present, &path).into_iter();
        let may_work = cables
            .iter()
            .all(|cable| condition.cables[*cable].is_usable())
            && !crossed.any(|node| condition.not_forwarding.contains(&node));
        if may_work && cables != next_cables {
            paths.push((path, cables));
        }
    }
    let tried = probe(cluster, paths).await;
    tried
        .iter()
        .filter(|path| path.outcome.passed())
        .map(pair)
        .collect()
}

/// The pairs that should reach each other, and fail twice. Once is not enough where a lossy cable is the only way.
pub async fn failing(cluster: &Cluster, avoided: &Outage) -> Vec<NodePath> {
    let paths = in_use(cluster, avoided);
    let first = probe(cluster, paths.clone()).await;
    let mut doubtful = Vec::new();
    for (path, tried) in paths.into_iter().zip(first) {
        if !tried.outcome.passed() {
            doubtful.push(path);
        }
    }
    let mut failed = probe(cluster, doubtful).await;
    failed.retain(|path| !path.outcome.passed());
    failed
}

/// The paths between the node addresses within each part, or a sample of them.
fn in_use(cluster: &Cluster, avoided: &Outage) -> Vec<(Path, Vec<CableId>)> {
    let topology = &cluster.topology;
    let parts = outage::parts(topology, avoided);
    let mut paths =
        coverage::node_paths(topology, coverage::is_large(topology.nodes.len()), avoided);
    paths.retain(|(path, _)| {
        let ends = [path.from.node, path.to.node];
        let is_in_one_part = parts
            .iter()
            .any(|part| ends.iter().all(|end| part.contains(end)));
        is_in_one_part && ends.iter().all(|end| cluster.has_its_addresses(*end))
    });
    paths
}

async fn probe(cluster: &Cluster, paths: Vec<(Path, Vec<CableId>)>) -> Vec<NodePath> {
    let options = Options::default();
    Prober::new(cluster, &options)
        .node_paths(paths, &[TcpPort::Ephemeral])
        .await
}
