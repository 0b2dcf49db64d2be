//! Configures the nodes, through as many reboots as their firmware needs.

pub mod addressing;
pub mod changed;
pub mod digest;
pub mod down;
pub mod former;
pub mod listing;
pub mod packages;
pub mod proposal;
pub mod transaction;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::{Cluster, routers};
use crate::error::{Error, Result};
use crate::node::protocol::calls;
use crate::ssh::remote::NodeError;
use crate::validate::survey;
use changed::{Changed, Waiting};
use proposal::{Manner, Proposal};

/// A 100G link can take ten seconds to train after it is bounced.
const LINK_PATIENCE: Duration = Duration::from_secs(20);
/// Servers take minutes over their memory test alone.
const REBOOT_PATIENCE: Duration = Duration::from_secs(900);

pub struct Options {
    pub manner: Manner,
    pub reboot: bool,
    /// Wait for the ports to come up after a change, as probes are to follow.
    pub settle: bool,
}

/// What the user is told on the way. An error in answer stops the job there.
pub enum Step<'a> {
    /// This is about to be done. After a reboot, it is part of what was agreed to before.
    Change {
        proposal: &'a Proposal,
        after_reboot: bool,
    },
    NothingToChange,
    Reboot(Vec<&'a str>),
}

pub async fn apply(
    cluster: &mut Cluster,
    options: &Options,
    tell: impl Fn(Step<'_>) -> Result<()>,
) -> Result<Changed> {
    let mut proposals = Vec::new();
    let mut notes = Vec::new();
    let mut rebooted = BTreeSet::new();
    loop {
        let after_reboot = !rebooted.is_empty();
        let propose = async |cluster: &Cluster| {
            Ok(Proposal::to_apply(cluster, options.manner)
                .await?
                .with_former_nodes(cluster)
                .await)
        };
        let confirm = |proposal: &Proposal| {
            let reboots =
                options.reboot && proposal.nodes.iter().any(|node| node.diff.awaits_reboot());
            match proposal.has_work() || reboots {
                true => tell(Step::Change {
                    proposal,
                    after_reboot,
                }),
                false if after_reboot => Ok(()),
                false => tell(Step::NothingToChange),
            }
        };
        let commit =
            async |proposal: &Proposal, cluster: &Cluster| proposal.commit(cluster, "apply").await;
        let (proposal, new_notes) = proposal::carry_out(cluster, propose, &confirm, commit).await?;
        let has_work = proposal.has_work();
        notes.extend(new_notes);
        notes.extend(down::former_nodes(&proposal.former).await);
        forget_repairs(cluster).await?;
        let waiting = proposal.awaiting_reboot(cluster).await?;
        proposals.push(proposal);
        if waiting.is_empty() {
            require_ethernet(cluster)?;
            if options.settle && (has_work || after_reboot) {
                routers::revive(cluster).await;
                survey::settle(cluster, LINK_PATIENCE, false).await;
            }
            return Ok(Changed {
                proposals,
                waiting: Vec::new(),
                notes,
            });
        }

        let obstacle = |node: usize| match () {
            () if rebooted.contains(&node) => Some(Waiting::NeedsPowerCycle),
            () if is_own_machine(cluster, node) => Some(Waiting::RunsTheController),
            () => (!options.reboot).then_some(Waiting::NotAsked),
        };
        let next: Vec<usize> = waiting
            .iter()
            .copied()
            .filter(|node| obstacle(*node).is_none())
            .collect();
        if next.is_empty() {
            let waiting = waiting
                .into_iter()
                .filter_map(|node| Some((cluster.name(node).into(), obstacle(node)?)));
            return Ok(Changed {
                proposals,
                waiting: waiting.collect(),
                notes,
            });
        }
        tell(Step::Reboot(
            next.iter().map(|node| cluster.name(*node)).collect(),
        ))?;
        reboot(cluster, &next).await?;
        rebooted.extend(next);
    }
}

/// What a node's service has had to put back is reported until the next apply.
async fn forget_repairs(cluster: &mut Cluster) -> Result<()> {
    let has_some = |node: &usize| {
        cluster
            .facts(*node)
            .is_ok_and(|facts| !facts.repairs.is_empty())
    };
    let nodes: Vec<usize> = cluster.nodes().filter(has_some).collect();
    cluster
        .each(nodes.clone(), async |node| {
            cluster.ask(node, calls::ForgetRepairs).await
        })
        .await?;
    if !nodes.is_empty() {
        cluster.refresh().await;
    }
    Ok(())
}

fn require_ethernet(cluster: &Cluster) -> Result<()> {
    proposal::infiniband_nodes(cluster).first().map_or(Ok(()), |node| {
        let name = cluster.name(*node);
        Err(Error::could_not_run(format!(
            "{name}: its firmware says Ethernet, but a port is still InfiniBand. Power cycle it."
        )))
    })
}

/// Whether the controller runs on this node.
fn is_own_machine(cluster: &Cluster, node: usize) -> bool {
    let own = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    cluster
        .facts(node)
        .is_ok_and(|facts| facts.boot_id == own.trim())
}

/// Reboots `nodes`, and returns when they are back.
async fn reboot(cluster: &mut Cluster, nodes: &[usize]) -> Result<()> {
    let boot = |node| {
        cluster
            .facts(node)
            .map(|facts| facts.boot_id.clone())
            .unwrap_or_default()
    };
    let before: Vec<String> = cluster.nodes().map(boot).collect();
    // The shutdown may cut the connection before the answer is out.
    let ask = async |node| {
        let refusal: Option<String> = cluster.ask(node, calls::Reboot).await.unwrap_or_default();
        refusal.map(NodeError::Unusable).map_or(Ok(()), Err)
    };
    cluster.each(nodes.iter().copied(), ask).await?;
    nodes.iter().for_each(|node| {
        cluster.disconnect(*node, NodeError::Unreachable("it is rebooting".into()))
    });
    cluster
        .reconnect(nodes, REBOOT_PATIENCE, |node, facts| {
            facts.boot_id != before[node]
        })
        .await;
    cluster.refresh().await;
    cluster.require_all()
}
