//! Looks at the nodes and their cables, before any route is moved.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::reroute;
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric::{NodeId, PortRef};
use crate::health::cable::Health;
use crate::health::outage::Condition;
use crate::measure::{forwarding, loss};
use crate::record::finding::Code;
use crate::record::run::{Evidence, Run};
use crate::validate::{self, diagnose};

/// Returns the cabling as it is, and the nodes that ssh reached only over the fabric.
pub async fn survey(cluster: &mut Cluster) -> Result<(Run, Vec<NodeId>)> {
    let mut evidence = validate::survey::cabling_only(cluster).await;
    let over_fabric = reach_over_fabric(cluster, &evidence).await;
    if !over_fabric.is_empty() {
        evidence = validate::survey::cabling_only(cluster).await;
    }
    loss::test_cables(cluster, &mut evidence).await;
    let run = diagnose::conclude(evidence);
    refuse_wrong_plugs(&run)?;
    Ok((run, over_fabric))
}

/// Adds to what the cabling shows which nodes can be rerouted, and which of them forward.
pub async fn condition(cluster: &Cluster, evidence: &Evidence) -> Condition {
    let mut condition = Condition::of(evidence);
    for node in cluster.nodes() {
        condition.answering[node] &= reroute::can_be_rerouted(cluster, node);
    }
    condition.not_forwarding = not_forwarding(cluster, &condition.cables).await;
    condition
}

pub async fn not_forwarding(cluster: &Cluster, cables: &[Health]) -> BTreeSet<NodeId> {
    let (mut nodes, stopping) = tokio::join!(
        forwarding::not_forwarding(cluster, cables),
        forwarding::stopping_node_addresses(cluster, cables)
    );
    nodes.extend(stopping);
    nodes.extend(cluster.unaddressed_nodes());
    nodes
}

/// The nodes that lack some of what they hold, and that this `heal` will give it back to.
pub fn to_be_restored(cluster: &Cluster, evidence: &Evidence) -> BTreeSet<NodeId> {
    let mut nodes = BTreeSet::new();
    for (node, record) in evidence.nodes() {
        let has_drifted = record
            .config
            .seen()
            .is_some_and(|config| !config.drift.is_empty());
        if has_drifted && reroute::is_due_a_restore(cluster, node) {
            nodes.insert(node);
        }
    }
    nodes
}

/// With plugs in the wrong ports, the file does not say where a detour would lead.
fn refuse_wrong_plugs(run: &Run) -> Result<()> {
    for finding in &run.findings {
        if finding.code == Code::Miscabled {
            return Err(Error {
                exit: Exit::Fault,
                message: format!("{finding}\nNothing was changed."),
            });
        }
    }
    Ok(())
}

/// Connects, through a neighbour, the nodes that ssh does not reach but that answer on a cable. Returns those.
async fn reach_over_fabric(cluster: &mut Cluster, evidence: &Evidence) -> Vec<NodeId> {
    let mut tried = Vec::new();
    let mut dials = Vec::new();
    for node in cluster.nodes() {
        if !cluster.is_connected(node)
            && let Some((port, asker)) = port_that_answered(evidence, node)
        {
            tried.push(node);
            dials.push(cluster.dial_over_fabric(port, asker));
        }
    }
    let mut reached = Vec::new();
    for (node, member) in tried.into_iter().zip(join_all(dials).await) {
        // Otherwise the reason for which ssh failed in the first place stands.
        if member.is_ok() {
            cluster.admit([(node, member)]);
            reached.push(node);
        }
    }
    reached
}

/// A port of the node that answered ARP, and the port that asked.
fn port_that_answered(evidence: &Evidence, node: NodeId) -> Option<(PortRef, PortRef)> {
    for (asker, record) in evidence.ports() {
        for &(port, answered) in &record.asked {
            if answered && port.node == node {
                return Some((port, asker));
            }
        }
    }
    None
}
