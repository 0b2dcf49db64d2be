//! `hopring plan`: what apply would change.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use super::output::Output;
use crate::apply::digest;
use crate::apply::proposal::{Manner, Proposal};
use crate::apply::{addressing, listing};
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::output::terminal;
use crate::plan::setting::Stage;
use crate::record::finding::Finding;
use crate::report::drift;
use crate::validate::diagnose::advice;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Contact no node; check the file, and show the addresses
    #[arg(long)]
    offline: bool,
    /// List every setting of every node
    #[arg(long)]
    full: bool,
    /// Plan for apply --no-persist
    #[arg(long, conflicts_with = "offline")]
    no_persist: bool,
    /// Plan for apply --take-over
    #[arg(long, conflicts_with_all = ["offline", "no_persist"])]
    take_over: bool,
}

#[derive(Serialize)]
struct Offline<'a> {
    nodes: &'a [addressing::Addressing],
    findings: &'a [Finding],
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let nodes = addressing::of_nodes(&topology);
    let file = args.file.display();
    if args.offline {
        let findings = advice::of(&topology);
        out.result(
            "plan",
            &Offline {
                nodes: &nodes,
                findings: &findings,
            },
            || {
                let listed = if args.full {
                    addressing::in_full(&nodes)
                } else {
                    addressing::in_brief(&nodes)
                };
                let next = format!(
                    "No node was asked. To see what would change on them, run hopring plan {file}."
                );
                listed
                    + &spaced(&findings)
                    + &addressing::summary(&topology)
                    + &terminal::sentences(&[next])
            },
        );
        return Ok(Exit::Done);
    }
    let cluster = Cluster::connect(topology).await;
    let proposal = Proposal::to_apply(
        &cluster,
        Manner {
            persist: !args.no_persist,
            take_over: args.take_over,
        },
    )
    .await?;
    let proposal = proposal.with_former_nodes(&cluster).await;
    let changes = listed(std::slice::from_ref(&proposal));
    out.result("plan", &json!({"nodes": nodes, "changes": changes, "findings": proposal.findings}), || {
        let needs_reboot = proposal.diffs().any(|(_, diff)| {
            diff.awaits_reboot() || diff.changes.iter().any(|change| change.setting().stage() == Stage::Firmware)
        });
        let flags = [(needs_reboot, " --reboot"), (args.take_over, " --take-over"), (args.no_persist, " --no-persist")];
        let flags = String::from_iter(flags.into_iter().filter(|(is_due, _)| *is_due).map(|(_, flag)| flag));
        let next = match (proposal.has_work() || needs_reboot, args.full) {
            (false, _) => format!("The nodes are as the file says. To prove the fabric, run hopring validate {file}."),
            (true, true) => format!("Nothing has been changed. To go ahead, run hopring apply {file}{flags}."),
            (true, false) => {
                format!("Nothing has been changed. --full lists every setting. To go ahead, run hopring apply {file}{flags}.")
            }
        };
        shown(&proposal, args.full) + &terminal::sentences(&[next])
    });
    Ok(Exit::Done)
}

/// Shows what there is to change, and `more`, and asks unless that was agreed in advance.
/// A yes that was typed holds for the plan that was shown, and for no other.
pub fn confirm(proposal: &Proposal, more: &str, is_agreed: bool, out: &Output) -> Result<()> {
    let outdated = proposal.outdated.join(", ");
    if !outdated.is_empty() {
        out.note(&format!("{outdated} changed after that plan was made, so it was not carried out. The plan is now:"));
    }
    let plan = shown(proposal, false) + more;
    if !outdated.is_empty() && !is_agreed {
        out.note(&plan);
        return Err(Error::could_not_run(format!(
            "{outdated} changed after the plan was shown, so nothing was changed. Run the command again for the new plan."
        )));
    }
    if proposal.has_work() || !more.is_empty() {
        out.confirm(&plan, is_agreed)
    } else {
        Ok(())
    }
}

fn shown(proposal: &Proposal, in_full: bool) -> String {
    let changes = if in_full {
        listing::changes(proposal.diffs())
    } else {
        digest::digest(proposal.diffs())
    };
    let gap = if changes.is_empty() { "" } else { "\n" };
    format!(
        "{changes}{gap}{}{}",
        spaced(&proposal.findings),
        terminal::sentences(&[listing::total(proposal.diffs())])
    )
}

fn spaced(findings: &[Finding]) -> String {
    if findings.is_empty() {
        String::new()
    } else {
        crate::report::findings_text(findings) + "\n"
    }
}

/// One entry for each change, each pending setting and each file.
pub fn listed(proposals: &[Proposal]) -> Vec<Value> {
    let mut entries = Vec::new();
    for (name, diff) in proposals.iter().flat_map(Proposal::diffs) {
        let mut add = |action: &str, text: String| {
            entries.push(json!({"node": name, "action": action, "text": text}))
        };
        diff.changes.iter().for_each(|change| {
            add(
                json!(change)["action"].as_str().unwrap_or_default(),
                change.to_string(),
            )
        });
        diff.pending
            .iter()
            .for_each(|setting| add(drift::pending_state(setting), setting.to_string()));
        diff.files.iter().for_each(|file| add("file", file.clone()));
        diff.edits
            .iter()
            .for_each(|edit| add("edit", format!("{}: {}", edit.file, edit.what)));
        if diff.restart {
            add("restart", listing::RESTART.into());
        }
    }
    entries
}
