//! Gives the ports back as they were.

use futures_util::future::join_all;

use super::changed::{Changed, Waiting};
use super::firmware;
use super::former::{self, Former};
use super::proposal::{self, Confirm, Proposal, Proposed};
use super::release::{Outcome, conclude, release};
use super::transaction::{Participant, Stopped};
use crate::cluster::{Cluster, Snapshot, all_or_error};
use crate::error::{Error, Exit, Result};
use crate::fabric::{FileName, NodeId, Topology};
use crate::plan::request::Wanted;
use crate::plan::wanted;
use crate::text::printable;

/// Unlike apply, this goes ahead wherever it can: one node must not keep the others configured.
pub async fn down(cluster: &mut Cluster, confirm: Confirm<'_>) -> Result<Changed> {
    let left_out = still_configured(cluster);
    let (mut proposal, mut outcomes) = proposal::carry_out(
        cluster,
        async |cluster| Ok(propose(cluster).await),
        confirm,
        async |proposal, cluster| release(&proposal.participants(cluster)?).await,
    )
    .await?;
    for (node, outcome) in std::mem::take(&mut proposal.nodes)
        .into_iter()
        .zip(&outcomes)
    {
        if outcome.is_ok() {
            proposal.nodes.push(node);
        }
    }
    let mut waiting = Vec::new();
    for node in firmware::awaiting_reboot(cluster, &proposal).await? {
        waiting.push((cluster.name(node).into(), Waiting::TakenDown));
    }
    outcomes.extend(proposal.passed_over.drain(..).map(Err));
    outcomes.push(Ok(left_out));
    Ok(Changed {
        notes: conclude(outcomes)?,
        proposals: vec![proposal],
        waiting,
    })
}

/// A note on each machine that has the fabric, but is not in the file.
fn still_configured(snapshot: &Snapshot) -> Vec<String> {
    let mut notes = Vec::new();
    for gone in former::departed(snapshot) {
        let remedy = former::remedy(&snapshot.topology.file, &gone.host);
        let note = format!(
            "{} is not in the file, and was left as it is. {remedy}",
            gone.name
        );
        notes.push(printable(&note));
    }
    notes
}

/// Proposes to clean each node that can be cleaned.
async fn propose(cluster: &Cluster) -> Proposal {
    let mut proposal = Proposal::default();
    for read in join_all(cluster.nodes().map(|node| propose_on(cluster, node))).await {
        match read {
            Ok(node) => proposal.nodes.push(node),
            Err(refusal) => proposal.passed_over.push(refusal),
        }
    }
    proposal
}

async fn propose_on(cluster: &Cluster, node: NodeId) -> Result<Proposed> {
    let wanted = wanted::released(&cluster.topology, &cluster.binding, node);
    let proposed = Proposed::read(cluster, node, Wanted::Release(wanted))
        .await
        .map_err(|cause| Error::could_not_run(cause.to_string()))?;
    let refusals = proposed.refusals(cluster);
    if !refusals.is_empty() {
        return Err(Error::bad_input(refusals.join("\n")));
    }
    Ok(proposed)
}

/// Refuses, before any node is asked, a host that the file still has.
pub fn require_former(topology: &Topology, hosts: &[String]) -> Result<()> {
    for node in &topology.nodes {
        if hosts.contains(&node.host) {
            let host = &node.host;
            return Err(Error::bad_input(format!(
                "--former: {host} is still in the file. Take it out, and apply."
            )));
        }
    }
    Ok(())
}

/// As [`down`], on machines that the file no longer has, given as ssh hosts.
pub async fn down_former(
    cluster: &mut Cluster,
    hosts: &[String],
    confirm: Confirm<'_>,
) -> Result<Changed> {
    let (proposal, outcomes) = proposal::carry_out(
        cluster,
        async |cluster| propose_on_hosts(cluster, hosts).await,
        confirm,
        async |proposal, _| release_former(&proposal.former).await,
    )
    .await?;
    let mut notes = conclude(outcomes)?;
    notes.extend(proposal.former.iter().filter_map(reboot_note));
    Ok(Changed {
        proposals: vec![proposal],
        waiting: Vec::new(),
        notes,
    })
}

async fn propose_on_hosts(cluster: &Cluster, hosts: &[String]) -> Result<Proposal> {
    let reached = join_all(hosts.iter().map(|host| Former::at(cluster, host, host))).await;
    let named = hosts
        .iter()
        .zip(reached)
        .map(|(host, former)| former.map_err(|cause| cause.on(host)));
    let former = all_or_error(Exit::CouldNotRun, named)?;
    Ok(Proposal {
        former: former.into_iter().flatten().collect(),
        ..Proposal::default()
    })
}

async fn release_former(former: &[Former]) -> Result<Vec<Outcome>, Stopped> {
    let participants: Vec<Participant<'_>> = former.iter().map(Former::participant).collect();
    release(&participants).await
}

/// Cleans the nodes that an apply has left behind. Whatever goes wrong there is only a note, as the apply is done.
pub(super) async fn former_nodes(file: &FileName, former: &[Former]) -> Vec<String> {
    let outcomes = match release_former(former).await {
        Ok(outcomes) => outcomes,
        Err(stopped) => return vec![not_cleaned(&stopped.into(), file, "HOST")],
    };
    let mut notes = Vec::new();
    for (node, outcome) in former.iter().zip(outcomes) {
        match outcome {
            Ok(more) => {
                notes.extend(more);
                notes.extend(reboot_note(node));
            }
            Err(error) => notes.push(not_cleaned(&error, file, &node.host)),
        }
    }
    notes
}

fn not_cleaned(error: &Error, file: &FileName, host: &str) -> String {
    let mut lines: Vec<String> = error.message.lines().map(printable).collect();
    lines.push(printable(&former::remedy(file, host)));
    lines.join("\n")
}

fn reboot_note(former: &Former) -> Option<String> {
    if firmware::changes(&former.diff).is_empty() {
        return None;
    }
    let name = printable(&former.name);
    Some(format!("{name}: reboot it, to put its firmware back."))
}
