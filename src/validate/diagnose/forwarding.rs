//! Warns of nodes that do not forward, where no job asks that of them yet.

use super::causes::Causes;
use super::firewalls;
use crate::fabric::{NodeId, Transport};
use crate::plan::forwarding;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, PathRecord, Status};

pub fn diagnose(evidence: &Evidence, causes: &Causes) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (node, record) in evidence.nodes() {
        if causes.nodes.contains(&node)
            || record.away.is_some()
            || !forwarding::may_be_needed(&evidence.topology, node)
        {
            continue;
        }
        for finding in of_node(evidence, node, causes) {
            findings.push(finding.on(&record.name));
        }
    }
    findings
}

fn of_node(evidence: &Evidence, node: NodeId, causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    let paths = paths_through(evidence, node);
    let forwards = paths.iter().any(|path| path.outcome.passed())
        || evidence
            .node_paths
            .iter()
            .any(|path| path.outcome.passed() && path.crosses(topology, node));
    if forwards {
        return Vec::new();
    }
    let blocks = evidence.environment[node].forwarding_blocks();
    if !blocks.is_empty() {
        return firewalls::spare_findings(topology, &blocks);
    }
    let Some(failed) = paths.iter().find(|path| is_unexplained(path, causes)) else {
        return Vec::new();
    };
    let cause = format!(
        "It does not forward: {} fails. {}",
        failed.label(topology),
        firewalls::cost_of_not_forwarding(topology)
    );
    let fix =
        "Check `nft list ruleset`, `ip rule` and `tc filter show` there for what is not hopring's.";
    vec![Finding::warning(Code::TransitFailed, cause, fix)]
}

/// The TCP paths that cross this node and no other.
fn paths_through(evidence: &Evidence, node: NodeId) -> Vec<&PathRecord> {
    let mut paths = Vec::new();
    for path in &evidence.paths {
        if path.transport == Transport::Tcp
            && path.hops == 2
            && evidence.topology.paths.next_hop(&path.path()).node == node
        {
            paths.push(path);
        }
    }
    paths
}

/// Whether the path failed, and has no error to show for it.
fn is_unexplained(path: &PathRecord, causes: &Causes) -> bool {
    path.outcome.status == Status::Fail
        && !path.required
        && !causes.nodes.contains(&path.from.node)
        && !causes.nodes.contains(&path.to.node)
}
