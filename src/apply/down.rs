//! Gives the ports back as they were.

use std::cell::RefCell;

use futures_util::future::join_all;

use super::changed::{Changed, Waiting};
use super::former::{self, Former};
use super::proposal::{self, Confirm, Proposal, Proposed};
use super::transaction::{self, Party, Stopped};
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::node::protocol::calls;
use crate::plan::change::Diff;
use crate::plan::roster::Peer;
use crate::plan::setting::Stage;
use crate::plan::wanted;
use crate::text::printable;
use crate::units::list;

/// Unlike apply, this goes ahead wherever it can: one node must not keep the others configured.
pub async fn down(cluster: &mut Cluster, confirm: Confirm<'_>) -> Result<Changed> {
    let still_configured = |gone: &Peer| {
        let note = format!(
            "{} is not in the file, and was left as it is. {}",
            gone.name,
            former::remedy(&gone.host)
        );
        printable(&note)
    };
    let left_out = Vec::from_iter(former::departed(cluster).into_iter().map(still_configured));
    let refusals = RefCell::new(Vec::new());
    let propose = async |cluster: &Cluster| {
        let (nodes, refused) = read(cluster).await;
        refusals.replace(refused);
        Ok(Proposal {
            nodes,
            ..Proposal::default()
        })
    };
    let commit =
        async |proposal: &Proposal, cluster: &Cluster| release(&proposal.parties(cluster)?).await;
    let (mut proposal, results) = proposal::carry_out(cluster, propose, confirm, commit).await?;
    let mut done = results.iter();
    proposal
        .nodes
        .retain(|_| done.next().is_some_and(Result::is_ok));
    let waiting = proposal.awaiting_reboot(cluster).await?;
    let waiting = waiting
        .into_iter()
        .map(|node| (cluster.name(node).into(), Waiting::TakenDown))
        .collect();
    let notes = conclude(
        results
            .into_iter()
            .chain(refusals.take().into_iter().map(Err))
            .chain([Ok(left_out)]),
    )?;
    Ok(Changed {
        proposals: vec![proposal],
        waiting,
        notes,
    })
}

/// The same on machines that the file no longer has, given as ssh hosts.
pub async fn down_former(
    cluster: &mut Cluster,
    hosts: &[String],
    confirm: Confirm<'_>,
) -> Result<Changed> {
    let propose = async |cluster: &Cluster| {
        let reach = async |host: &String| {
            Former::at(cluster, host, host)
                .await
                .map_err(|cause| cause.on(host))
        };
        let former = crate::cluster::all_or_error(
            Exit::CouldNotRun,
            join_all(hosts.iter().map(reach)).await,
        )?;
        Ok(Proposal {
            former: former.into_iter().flatten().collect(),
            ..Proposal::default()
        })
    };
    let commit = async |proposal: &Proposal, _: &Cluster| {
        release(&Vec::from_iter(proposal.former.iter().map(Former::party))).await
    };
    let (proposal, results) = proposal::carry_out(cluster, propose, confirm, commit).await?;
    let notes = [conclude(results)?, reboots(&proposal.former)].concat();
    Ok(Changed {
        proposals: vec![proposal],
        waiting: Vec::new(),
        notes,
    })
}

/// Cleans the nodes that an apply has left behind. Whatever goes wrong there is only a note, as the apply is done.
pub(super) async fn former_nodes(former: &[Former]) -> Vec<String> {
    let results = release(&Vec::from_iter(former.iter().map(Former::party)))
        .await
        .map_err(Error::from);
    match results.and_then(conclude) {
        Ok(notes) => [notes, reboots(former)].concat(),
        Err(error) => {
            vec![format!(
                "{}\n{}",
                printable(error.message.lines().next().unwrap_or_default()),
                former::remedy("HOST")
            )]
        }
    }
}

fn reboots(former: &[Former]) -> Vec<String> {
    let changes_firmware = |one: &&Former| {
        one.diff
            .changes
            .iter()
            .any(|change| change.setting().stage() == Stage::Firmware)
    };
    former
        .iter()
        .filter(changes_firmware)
        .map(|one| {
            format!(
                "{}: reboot it, to put its firmware back.",
                printable(&one.name)
            )
        })
        .collect()
}

/// The nodes that can be cleaned, and why each other one cannot.
async fn read(cluster: &Cluster) -> (Vec<Proposed>, Vec<Error>) {
    let read = async |node: usize| {
        let wanted = wanted::released(&cluster.topology, &cluster.binding, node);
        let proposed = Proposed::read(cluster, node, &wanted).await;
        let proposed = proposed
            .map_err(|cause| Error::could_not_run(cause.on(cluster.name(node)).to_string()))?;
        let refusals = proposed.refusals(cluster);
        if refusals.is_empty() {
            Ok(proposed)
        } else {
            Err(Error::bad_input(refusals.join("\n")))
        }
    };
    let (mut nodes, mut refusals) = (Vec::new(), Vec::new());
    for result in join_all(cluster.nodes().map(read)).await {
        result.map_or_else(|refusal| refusals.push(refusal), |node| nodes.push(node));
    }
    (nodes, refusals)
}

/// For each party, what the user must see to, or why it is as it was.
async fn release(parties: &[Party<'_>]) -> Result<Vec<Result<Vec<String>>>, Stopped> {
    let results = transaction::each_alone(parties, "down").await?;
    let leave = async |(party, notes): (&Party<'_>, Result<Vec<String>>)| {
        let mut notes = notes?;
        notes.extend(
            party
                .shown
                .and_then(unknown)
                .map(|note| format!("{}: {}", party.name, printable(&note))),
        );
        let left = party.remote.ask(calls::Leave).await;
        notes.extend(
            left.err()
                .map(|cause| printable(&cause.on(party.name).to_string())),
        );
        Ok(notes)
    };
    Ok(join_all(parties.iter().zip(results).map(leave)).await)
}

fn unknown(diff: &Diff) -> Option<String> {
    let left = Vec::from_iter(diff.unknown.iter().map(ToString::to_string));
    let lost =
        "its record was lost, so hopring could not know what its ports and cards were like before";
    (!left.is_empty()).then(|| {
        format!(
            "{lost}. It has left these as they are: {}.",
            list(&left, 24)
        )
    })
}

fn conclude(results: impl IntoIterator<Item = Result<Vec<String>>>) -> Result<Vec<String>> {
    let (mut notes, mut errors) = (Vec::new(), Vec::new());
    results.into_iter().for_each(|result| {
        result.map_or_else(|error| errors.push(error), |more| notes.extend(more))
    });
    let Some(exit) = errors
        .iter()
        .map(|error| error.exit)
        .max_by_key(|exit| *exit as u8)
    else {
        return Ok(notes);
    };
    let advice = "Any other node is done. Run hopring down again for these.".into();
    let lines = errors
        .into_iter()
        .map(|error| error.message)
        .chain([advice])
        .chain(notes);
    Err(Error {
        exit,
        message: Vec::from_iter(lines).join("\n"),
    })
}
