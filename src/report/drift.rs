//! How the nodes differ from the file, setting by setting.

use crate::output::page::{Block, Section};
use crate::output::plan;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::plan::change::Change;
use crate::record::finding::{Code, Finding};
use crate::record::run::{NodeRecord, Run};
use crate::units::list;

/// A node that has lost its configuration lacks hundreds of settings.
const MOST_PER_NODE: usize = 8;
const MOST_NODES: usize = 8;

pub fn section(run: &Run) -> Section {
    let is_unapplied = |node: &NodeRecord| {
        let is_about_it =
            |finding: &&Finding| finding.node.as_ref().is_none_or(|name| *name == node.name);
        run.findings
            .iter()
            .filter(is_about_it)
            .any(|finding| finding.code == Code::NotConfigured)
    };
    let drifted: Vec<(&str, Vec<String>)> = (run.evidence.environment.iter())
        .filter(|node| !is_unapplied(node))
        .map(|node| (node.name.as_str(), differences(node)))
        .filter(|(_, lines)| !lines.is_empty())
        .collect();
    let (shown, rest) = drifted.split_at(drifted.len().min(MOST_NODES));
    let block = |(name, lines): &(&str, Vec<String>)| {
        let mut shown: Vec<String> = lines.iter().take(MOST_PER_NODE).cloned().collect();
        if lines.len() > MOST_PER_NODE {
            shown.push(format!(
                "and {} more; hopring plan --full lists them all",
                lines.len() - MOST_PER_NODE
            ));
        }
        Block::Item(Cell::new(Tone::Warning, format!("{name}:")), shown)
    };
    let mut blocks: Vec<Block> = shown.iter().map(block).collect();
    if !rest.is_empty() {
        let names: Vec<&str> = rest.iter().map(|(name, _)| *name).collect();
        blocks.push(Block::text(format!(
            "Also on {}; hopring plan --full lists it all.",
            list(&names, MOST_NODES)
        )));
    }
    Section::new("Drift from the file", blocks)
}

pub fn differences(node: &NodeRecord) -> Vec<String> {
    let Some(node) = node.config.seen() else {
        return Vec::new();
    };
    let pending = node
        .pending
        .iter()
        .map(|setting| format!("{setting} is {}", plan::state(setting)));
    node.conflicts
        .iter()
        .cloned()
        .chain(pending)
        .chain(node.drift.iter().map(Change::as_drift))
        .collect()
}
