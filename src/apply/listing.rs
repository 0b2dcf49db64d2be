//! Lists the changes that nodes need, and says what they do to running jobs.

use crate::output::style::Tone;
use crate::plan::change::{Change, Diff, FileEdit};
use crate::plan::setting::{Item, Stage};
use crate::report::drift::pending_state;
use crate::units::count;

pub const RESTART: &str = "~ hopring.service: start this build";

/// Every change on a line of its own.
pub fn changes<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let mut text = String::new();
    for (name, diff) in nodes {
        let summary = if !diff.has_work() {
            " no change"
        } else if !diff.has_something_to_show() && diff.pending.is_empty() {
            " only its record changes"
        } else {
            ""
        };
        text += &format!("{}:{summary}\n", Tone::Strong.paint(name));
        for line in lines(diff) {
            text += &format!("  {line}\n");
        }
    }
    text
}

fn lines(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    for change in &diff.changes {
        lines.push(marked(&change.to_string(), Some(change.setting().stage())));
    }
    for setting in &diff.pending {
        let line = format!("! {setting}: {}", pending_state(setting));
        lines.push(marked(&line, Some(setting.stage())));
    }
    for file in &diff.files {
        lines.push(Tone::Plain.paint(file));
    }
    if diff.restart {
        lines.push(RESTART.into());
    }
    for file_edit in &diff.edits {
        lines.extend(edit(file_edit));
    }
    for setting in &diff.not_applied {
        lines.push(Tone::Faint.paint(&format!("  {setting}: not applied, as the card lacks it")));
    }
    lines
}

pub fn edit(edit: &FileEdit) -> Vec<String> {
    let mut lines = vec![Tone::Warning.paint(&format!("~ {}: {}", edit.file, edit.what))];
    for line in &edit.lines {
        lines.push(Tone::Faint.paint(&format!("    | {}", line.replace('\t', "    "))));
    }
    lines
}

/// How much would change, and what that does to jobs that are running.
pub fn total<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a Diff)>) -> String {
    let diffs: Vec<&Diff> = nodes.into_iter().map(|(_, diff)| diff).collect();
    let mut changes = 0;
    let mut busy = 0;
    for diff in &diffs {
        let own =
            diff.changes.len() + diff.files.len() + diff.edits.len() + usize::from(diff.restart);
        changes += own;
        busy += usize::from(own > 0);
    }
    let effect = effect_on_jobs(&diffs);
    if changes == 0 {
        return effect.unwrap_or("No setting changes.").into();
    }
    let amount = format!(
        "That is {} on {busy} of {}.",
        count(changes, "change"),
        count(diffs.len(), "node")
    );
    match effect {
        Some(effect) => format!("{amount} {effect}"),
        None => amount,
    }
}

/// The gravest thing that the changes do to running jobs.
fn effect_on_jobs(diffs: &[&Diff]) -> Option<&'static str> {
    let mut stages = Vec::new();
    for diff in diffs {
        stages.extend(diff.changes.iter().map(|change| change.setting().stage()));
        stages.extend(diff.pending.iter().map(|setting| setting.stage()));
    }
    let removes_an_address = diffs.iter().any(|diff| loses_an_address(&diff.changes));
    match stages.into_iter().min() {
        Some(Stage::Firmware) => Some("The firmware's part takes a reboot."),
        Some(Stage::Devlink) => {
            Some("A driver may be reloaded, so stop any job on these ports first.")
        }
        _ if removes_an_address => Some("Connections to the addresses that go will end."),
        Some(Stage::Link | Stage::Qos | Stage::FlowControl) => {
            Some("Traffic on these ports may stall for a moment.")
        }
        _ => None,
    }
}

/// Whether an address leaves the node. One that only moves to another device keeps its connections.
fn loses_an_address(changes: &[Change]) -> bool {
    let mut removed = Vec::new();
    let mut kept = Vec::new();
    for change in changes {
        let Item::Address { address, .. } = change.setting().item else {
            continue;
        };
        match change {
            Change::Remove { .. } => removed.push(address.addr()),
            _ => kept.push(address.addr()),
        }
    }
    removed.iter().any(|address| !kept.contains(address))
}

/// A change's line, with a warning if its stage needs one.
pub fn marked(line: &str, stage: Option<Stage>) -> String {
    match stage {
        Some(Stage::Firmware) => Tone::Bad.paint(&format!("{line}   << FIRMWARE: needs a reboot")),
        Some(Stage::Devlink) => Tone::Warning.paint(&format!("{line}   (may reload the driver)")),
        _ => Tone::Plain.paint(line),
    }
}
