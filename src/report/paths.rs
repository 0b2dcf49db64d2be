//! What the matrices leave out: the other checks, and why paths did not pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::rows::grouped;
use crate::fabric::Transport;
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::record::run::{Outcome, PathRecord, Run, Status};
use crate::units::count;

/// Reasons name nodes and addresses, so a large fabric can have as many as it has paths.
const MOST_REASONS: usize = 3;

pub fn section(run: &Run) -> Section {
    let evidence = &run.evidence;
    let mut blocks = unpassed(&evidence.paths);

    let mut tallies = Vec::new();
    for transport in [Transport::Rdma, Transport::Tcp] {
        let same_port = evidence
            .paths
            .iter()
            .filter(|path| !path.facing && path.transport == transport);
        if let Some(text) = tally(same_port.map(|path| &path.outcome)) {
            tallies.push(format!("{transport} {text}"));
        }
    }
    if !tallies.is_empty() {
        blocks.push(Block::item(
            Tone::Plain,
            "Same-port paths (for MPI, not required):",
            tallies.join("; "),
        ));
    }
    let connections = evidence
        .paths
        .iter()
        .filter_map(|path| path.rdma_cm.as_ref());
    if let Some(text) = tally(connections) {
        blocks.push(Block::item(Tone::Plain, "rdma_cm connections:", text));
    }
    if let Some(text) = tally(evidence.node_paths.iter().map(|path| &path.outcome)) {
        blocks.push(Block::item(Tone::Plain, "Node addresses (TCP):", text));
    }
    if evidence.sampled {
        let text =
            "only a sample of the longer paths was probed. The verdict says nothing of the others.";
        blocks.push(Block::item(Tone::Warning, "Sampled:", text));
    }
    Section::new("Paths", blocks)
}

/// A way in which paths did not pass. The gravest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shortfall {
    optional: bool,
    unchecked: bool,
    transport: Transport,
}

/// The facing paths that did not pass, by kind, the gravest first.
fn unpassed(paths: &[PathRecord]) -> Vec<Block> {
    let mut kinds = BTreeMap::<Shortfall, Vec<&Outcome>>::new();
    for path in paths {
        if !path.facing || path.outcome.passed() {
            continue;
        }
        let kind = Shortfall {
            optional: !path.required,
            unchecked: path.outcome.status == Status::NotChecked,
            transport: path.transport,
        };
        kinds.entry(kind).or_default().push(&path.outcome);
    }
    let mut blocks = Vec::new();
    for (kind, outcomes) in kinds {
        let label = format!(
            "{} {}{}:",
            count(outcomes.len(), &format!("{} path", kind.transport)),
            if kind.unchecked {
                "not checked"
            } else {
                "failed"
            },
            if kind.optional { ", not required" } else { "" },
        );
        let tone = if kind.optional {
            Tone::Warning
        } else {
            Tone::Bad
        };
        blocks.push(Block::item(tone, label, reasons(&outcomes, MOST_REASONS)));
    }
    blocks
}

/// `10 of 12 passed, 2 failed (no reply)`; `None` if there was no such check.
fn tally<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<String> {
    let outcomes: Vec<&Outcome> = outcomes.collect();
    if outcomes.is_empty() {
        return None;
    }
    let passed = outcomes.iter().filter(|outcome| outcome.passed()).count();
    let mut text = format!("{passed} of {} passed", outcomes.len());
    for (status, verb) in [
        (Status::Fail, "failed"),
        (Status::NotChecked, "not checked"),
    ] {
        let mut others = outcomes.clone();
        others.retain(|outcome| outcome.status == status);
        if !others.is_empty() {
            text += &format!(", {} {verb} ({})", others.len(), reasons(&others, 1));
        }
    }
    Some(text)
}

/// The commonest reasons, each once.
fn reasons(outcomes: &[&Outcome], most: usize) -> String {
    let mut groups = grouped(
        outcomes
            .iter()
            .map(|outcome| (outcome.reason.as_deref().unwrap_or("no reason given"), ())),
    );
    groups.sort_by_key(|(_, times)| Reverse(times.len()));
    if let [(only, _)] = groups[..] {
        return only.into();
    }
    let mut parts: Vec<String> = groups
        .iter()
        .take(most)
        .map(|(reason, times)| format!("{}× {reason}", times.len()))
        .collect();
    if groups.len() > most {
        parts.push(format!(
            "{} in the JSON",
            count(groups.len() - most, "other reason")
        ));
    }
    parts.join("; ")
}
