//! What `plan`, `apply` and `down` say of a proposal, and of what came of it.

use serde_json::{Value, json};

use super::changed::{Changed, Waiting};
use super::options::Options;
use super::proposal::Proposal;
use super::{digest, firmware, listing};
use crate::fabric::FileName;
use crate::output::terminal;
use crate::plan::change::Diff;
use crate::record::finding::Finding;
use crate::report::{self, drift, grouped};
use crate::units::list;

/// The changes, the findings and the total. Unless `in_full`, what is alike is said once.
pub fn proposal(proposal: &Proposal, in_full: bool) -> String {
    let mut text = if in_full {
        listing::changes(proposal.diffs())
    } else {
        digest::digest(proposal.diffs())
    };
    if !text.is_empty() {
        text.push('\n');
    }
    text += &findings(&proposal.findings, in_full);
    text + &terminal::sentences(&[listing::total(proposal.diffs())])
}

/// The findings, with a blank line after them if there are any.
pub fn findings(findings: &[Finding], in_full: bool) -> String {
    let mut shown = findings.to_vec();
    shown.retain(|finding| in_full || !finding.is_notice());
    if shown.is_empty() {
        return String::new();
    }
    report::findings_text(&shown) + "\n"
}

pub fn needs_reboot(proposal: &Proposal) -> bool {
    let mut diffs = proposal.diffs();
    diffs.any(|(_, diff)| diff.awaits_reboot() || !firmware::changes(diff).is_empty())
}

/// What to type after `plan`.
pub fn after_plan(
    proposal: &Proposal,
    options: &Options,
    in_full: bool,
    file: &FileName,
) -> String {
    let needs_reboot = needs_reboot(proposal);
    if !proposal.has_work() && !needs_reboot {
        return format!(
            "The nodes are as the file says. To prove the fabric, run hopring validate {file}."
        );
    }
    let mut command = format!("hopring apply {file}");
    if needs_reboot {
        command += " --reboot";
    }
    if options.take_over {
        command += " --take-over";
    }
    if !options.persist {
        command += " --no-persist";
    }
    let hint = if in_full {
        ""
    } else {
        "--full lists every setting. "
    };
    format!("Nothing has been changed. {hint}To go ahead, run {command}.")
}

/// The `changes` of `--json`: one entry for each change, each pending setting and each file.
pub fn listed(proposals: &[Proposal]) -> Vec<Value> {
    let mut entries = Vec::new();
    for (name, diff) in proposals.iter().flat_map(Proposal::diffs) {
        for (action, text) in actions(diff) {
            entries.push(json!({"node": name, "action": action, "text": text}));
        }
    }
    entries
}

fn actions(diff: &Diff) -> Vec<(Value, String)> {
    let mut actions = Vec::new();
    for change in &diff.changes {
        actions.push((json!(change)["action"].take(), change.to_string()));
    }
    for setting in &diff.pending {
        actions.push((drift::pending_state(setting).into(), setting.to_string()));
    }
    for file in &diff.files {
        actions.push(("file".into(), file.clone()));
    }
    for edit in &diff.edits {
        actions.push(("edit".into(), format!("{}: {}", edit.file, edit.what)));
    }
    if diff.restart {
        actions.push(("restart".into(), listing::RESTART.into()));
    }
    actions
}

pub fn reboot_advice(why: Waiting) -> &'static str {
    match why {
        Waiting::NotAsked => "run hopring apply --reboot, or reboot it and run hopring apply again",
        Waiting::RunsTheController => {
            "hopring runs here. Reboot it yourself, then run hopring apply again"
        }
        Waiting::NeedsPowerCycle => {
            "still pending after a reboot. Power cycle it, then run hopring apply again"
        }
        Waiting::TakenDown => "everything else is put back. Reboot it to finish",
    }
}

/// Which nodes wait for a reboot, and what to do about each.
pub fn reboot_needed(changed: &Changed) -> String {
    let mut text = String::from(
        "A firmware change waits for a reboot, and until then jobs should not count on the fabric.\n",
    );
    let advised = changed
        .waiting
        .iter()
        .map(|(node, why)| (reboot_advice(*why), node));
    for (advice, nodes) in grouped(advised) {
        text += &format!("  {}: {advice}.\n", list(&nodes, 16));
    }
    text
}

/// The sentence that ends `down`.
pub fn taken_down(changed: &Changed) -> &'static str {
    if !changed.proposals.iter().any(Proposal::has_work) {
        "Nothing to take down."
    } else if changed.notes.is_empty() {
        "The ports are as they were before hopring."
    } else {
        "hopring's settings are gone. What is named above is left for you."
    }
}
