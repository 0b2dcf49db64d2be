//! The reboots that a change of firmware needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::changed::Waiting;
use super::options::Options;
use super::proposal::Proposal;
use crate::cluster::{Cluster, Snapshot};
use crate::error::{Error, Result};
use crate::fabric::{Mac, NodeId};
use crate::node::protocol::calls;
use crate::plan::change::{Change, Diff};
use crate::plan::request::Wanted;
use crate::plan::setting::{Setting, Stage};
use crate::ssh::remote::{Answer, NodeError};

/// Servers take minutes over their memory test alone.
const REBOOT_TIMEOUT: Duration = Duration::from_secs(900);

/// The firmware settings that `diff` changes.
pub fn changes(diff: &Diff) -> Vec<Setting> {
    let settings = diff.changes.iter().map(Change::setting);
    settings
        .filter(|setting| setting.stage() == Stage::Firmware)
        .cloned()
        .collect()
}

/// The nodes whose firmware waits for a reboot, now that `proposal` is committed.
pub async fn awaiting_reboot(cluster: &Cluster, proposal: &Proposal) -> Result<Vec<NodeId>> {
    let mut waiting = Vec::new();
    for proposed in &proposal.nodes {
        let mut settings = changes(&proposed.diff);
        for pending in &proposed.diff.pending {
            if pending.stage() == Stage::Firmware {
                settings.push(pending.clone());
            }
        }
        if settings.is_empty() {
            continue;
        }
        let adjust = Wanted::Adjust(settings);
        let now = Proposal::new(cluster, vec![(proposed.node, adjust)]).await?;
        if now.nodes[0].diff.awaits_reboot() {
            waiting.push(proposed.node);
        }
    }
    Ok(waiting)
}

pub fn why_not_reboot(
    snapshot: &Snapshot,
    node: NodeId,
    options: &Options,
    rebooted: &BTreeSet<NodeId>,
) -> Option<Waiting> {
    if rebooted.contains(&node) {
        Some(Waiting::NeedsPowerCycle)
    } else if runs_the_controller(snapshot, node) {
        Some(Waiting::RunsTheController)
    } else if !options.reboot {
        Some(Waiting::NotAsked)
    } else {
        None
    }
}

fn runs_the_controller(snapshot: &Snapshot, node: NodeId) -> bool {
    let own = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    snapshot
        .facts(node)
        .is_ok_and(|facts| facts.boot_id == own.trim())
}

/// Reboots `nodes`, and returns when they are back.
pub async fn reboot(cluster: &mut Cluster, nodes: &[NodeId]) -> Result<()> {
    let mut boots = BTreeMap::new();
    for &node in nodes {
        if let Ok(facts) = cluster.facts(node) {
            boots.insert(node, facts.boot_id.clone());
        }
    }
    cluster
        .each(nodes.iter().copied(), async |node| {
            ask_to_reboot(cluster, node).await
        })
        .await?;
    for &node in nodes {
        cluster.disconnect(node, NodeError::Unreachable("it is rebooting".into()));
    }
    cluster
        .reconnect(nodes, REBOOT_TIMEOUT, |node, facts| {
            boots.get(&node) != Some(&facts.boot_id)
        })
        .await;
    cluster.refresh().await;
    cluster.require_all()
}

async fn ask_to_reboot(cluster: &Cluster, node: NodeId) -> Answer<()> {
    match cluster.ask(node, calls::Reboot).await {
        Ok(Some(refusal)) => Err(NodeError::Unusable(refusal)),
        // The shutdown may cut the connection before the answer is out.
        Ok(None) | Err(_) => Ok(()),
    }
}

/// The nodes that have a port in InfiniBand mode. Such a port has no MAC address.
pub fn infiniband_nodes(snapshot: &Snapshot) -> BTreeSet<NodeId> {
    let ports = snapshot.binding.iter();
    ports
        .filter(|(_, port)| port.mac == Mac::NONE)
        .map(|(at, _)| at.node)
        .collect()
}

pub fn require_ethernet(snapshot: &Snapshot) -> Result<()> {
    let Some(&node) = infiniband_nodes(snapshot).first() else {
        return Ok(());
    };
    let name = snapshot.name(node);
    Err(Error::could_not_run(format!(
        "{name}: its firmware says Ethernet, but a port is still InfiniBand. Power cycle it."
    )))
}
