//! What the matrices leave out: the other checks, and why paths did not pass.

use std::cmp::Reverse;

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

    let same_port = |transport| {
        let paths = evidence
            .paths
            .iter()
            .filter(|path| !path.facing && path.transport == transport);
        Some(format!(
            "{transport} {}",
            tally(paths.map(|path| &path.outcome))?
        ))
    };
    let tallies: Vec<String> = [Transport::Rdma, Transport::Tcp]
        .into_iter()
        .filter_map(same_port)
        .collect();
    if !tallies.is_empty() {
        blocks.push(Block::item(
            Tone::Plain,
            "Same-port paths (for MPI):",
            tallies.join("; "),
        ));
    }
    let connections = tally(
        evidence
            .paths
            .iter()
            .filter_map(|path| path.rdma_cm.as_ref()),
    );
    blocks.extend(connections.map(|text| Block::item(Tone::Plain, "rdma_cm connections:", text)));
    let node_paths = tally(evidence.node_paths.iter().map(|path| &path.outcome));
    blocks.extend(node_paths.map(|text| Block::item(Tone::Plain, "Node addresses (TCP):", text)));
    if evidence.sampled {
        let text =
            "only a sample of the longer paths was probed. The verdict says nothing of the others.";
        blocks.push(Block::item(Tone::Warning, "Sampled:", text));
    }
    Section::new("Paths", blocks)
}

/// The facing paths that did not pass, by kind, the gravest first.
fn unpassed(paths: &[PathRecord]) -> Vec<Block> {
    let unpassed = paths
        .iter()
        .filter(|path| path.facing && !path.outcome.passed());
    let kind = |path: &PathRecord| {
        (
            !path.required,
            path.outcome.status == Status::NotChecked,
            path.transport,
        )
    };
    let mut kinds = grouped(unpassed.map(|path| (kind(path), &path.outcome)));
    kinds.sort_by_key(|(kind, _)| *kind);
    let block = |((optional, unchecked, transport), outcomes): (_, Vec<&Outcome>)| {
        let label = format!(
            "{} {}{}:",
            count(outcomes.len(), &format!("{transport} path")),
            if unchecked { "not checked" } else { "failed" },
            if optional { ", not required" } else { "" },
        );
        Block::item(
            if optional { Tone::Warning } else { Tone::Bad },
            label,
            reasons(&outcomes, MOST_REASONS),
        )
    };
    kinds.into_iter().map(block).collect()
}

/// `10 of 12 passed, 2 failed (no reply)`; `None` if there was no such check.
fn tally<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<String> {
    let outcomes: Vec<&Outcome> = outcomes.collect();
    let with = |status| {
        outcomes
            .iter()
            .copied()
            .filter(|outcome| outcome.status == status)
            .collect::<Vec<_>>()
    };
    let mut text = format!("{} of {} passed", with(Status::Pass).len(), outcomes.len());
    for (others, verb) in [
        (with(Status::Fail), "failed"),
        (with(Status::NotChecked), "not checked"),
    ] {
        if !others.is_empty() {
            text += &format!(", {} {verb} ({})", others.len(), reasons(&others, 1));
        }
    }
    (!outcomes.is_empty()).then_some(text)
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
