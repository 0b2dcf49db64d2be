//! `plan`, `apply` and `down`. Start at [`apply`]: it has [`propose`] say what would change, asks
//! the user, and has [`transaction`] make the change on all nodes or none.

pub mod addressing;
pub mod changed;
mod checks;
mod digest;
pub mod down;
mod firmware;
mod former;
mod listing;
mod options;
mod packages;
pub mod proposal;
pub mod propose;
mod release;
pub mod text;
pub mod transaction;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::{Cluster, routers};
use crate::error::Result;
use crate::fabric::NodeId;
use crate::node::protocol::calls;
use crate::validate::wait;
use changed::Changed;
pub use options::Options;
use proposal::Proposal;

/// A 100G link can take ten seconds to train after it is bounced.
const LINK_TIMEOUT: Duration = Duration::from_secs(20);

/// What the user is told on the way. An error in answer stops the command there.
pub enum Step<'a> {
    /// This is about to be done. After a reboot, it is part of what was agreed to before.
    Change {
        proposal: &'a Proposal,
        after_reboot: bool,
    },
    NothingToChange,
    Reboot(Vec<&'a str>),
}

/// Configures the nodes, through as many reboots as their firmware needs.
pub async fn apply(
    cluster: &mut Cluster,
    options: &Options,
    tell: impl Fn(Step<'_>) -> Result<()>,
) -> Result<Changed> {
    let mut changed = Changed::default();
    let mut rebooted = BTreeSet::new();
    loop {
        let after_reboot = !rebooted.is_empty();
        let (proposal, notes) = proposal::carry_out(
            cluster,
            async |cluster| propose::with_former_nodes(cluster, options).await,
            &|proposal| announce(proposal, options, after_reboot, &tell),
            async |proposal, cluster| proposal.commit(cluster, "apply").await,
        )
        .await?;
        changed.notes.extend(notes);
        changed
            .notes
            .extend(down::former_nodes(&cluster.topology.file, &proposal.former).await);
        forget_repairs(cluster).await?;
        let waiting = firmware::awaiting_reboot(cluster, &proposal).await?;
        let was_disturbed = proposal.has_work() || after_reboot;
        changed.proposals.push(proposal);

        if waiting.is_empty() {
            firmware::require_ethernet(cluster)?;
            if was_disturbed {
                routers::revive(cluster).await;
            }
            if options.is_validated && was_disturbed {
                wait::for_links(cluster, LINK_TIMEOUT).await;
            }
            return Ok(changed);
        }

        let mut to_reboot = Vec::new();
        let mut left_waiting = Vec::new();
        for node in waiting {
            match firmware::why_not_reboot(cluster, node, options, &rebooted) {
                Some(why) => left_waiting.push((cluster.name(node).into(), why)),
                None => to_reboot.push(node),
            }
        }
        if to_reboot.is_empty() {
            changed.waiting = left_waiting;
            return Ok(changed);
        }
        tell(Step::Reboot(
            cluster.topology.names(to_reboot.iter().copied()),
        ))?;
        firmware::reboot(cluster, &to_reboot).await?;
        rebooted.extend(to_reboot);
    }
}

fn announce(
    proposal: &Proposal,
    options: &Options,
    after_reboot: bool,
    tell: impl Fn(Step<'_>) -> Result<()>,
) -> Result<()> {
    let reboots = options.reboot && proposal.nodes.iter().any(|node| node.diff.awaits_reboot());
    if proposal.has_work() || reboots {
        tell(Step::Change {
            proposal,
            after_reboot,
        })
    } else if after_reboot {
        Ok(())
    } else {
        tell(Step::NothingToChange)
    }
}

/// What a node's service has had to put back is reported until the next apply.
async fn forget_repairs(cluster: &mut Cluster) -> Result<()> {
    let repaired: Vec<NodeId> = cluster
        .nodes()
        .filter(|node| {
            cluster
                .facts(*node)
                .is_ok_and(|facts| !facts.repairs.is_empty())
        })
        .collect();
    if repaired.is_empty() {
        return Ok(());
    }
    cluster
        .each(repaired, async |node| {
            cluster.ask(node, calls::ForgetRepairs).await
        })
        .await?;
    cluster.refresh().await;
    Ok(())
}
