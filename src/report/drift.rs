//! How the nodes differ from the file, setting by setting.

use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::plan::change::Change;
use crate::plan::setting::{Setting, Stage};
use crate::record::finding::Code;
use crate::record::run::{NodeRecord, Run};
use crate::units::list;

/// A node that has lost its configuration lacks hundreds of settings.
const MOST_PER_NODE: usize = 8;
const MOST_NODES: usize = 8;

pub fn section(run: &Run) -> Section {
    let mut blocks = Vec::new();
    let mut unlisted = Vec::new();
    for node in &run.evidence.environment {
        let lines = differences(node);
        if lines.is_empty() || is_unapplied(run, node) {
            continue;
        }
        if blocks.len() < MOST_NODES {
            blocks.push(node_block(&node.name, lines));
        } else {
            unlisted.push(node.name.as_str());
        }
    }
    if !unlisted.is_empty() {
        blocks.push(Block::text(format!(
            "Also on {}; hopring plan --full lists it all.",
            list(&unlisted, MOST_NODES)
        )));
    }
    Section::new("Drift from the file", blocks)
}

/// Whether a finding says that this node, or the whole fabric, is not configured.
fn is_unapplied(run: &Run, node: &NodeRecord) -> bool {
    run.findings
        .iter()
        .filter(|finding| finding.code == Code::NotConfigured)
        .any(|finding| finding.node.as_ref().is_none_or(|name| *name == node.name))
}

fn node_block(name: &str, mut lines: Vec<String>) -> Block {
    if lines.len() > MOST_PER_NODE {
        let rest = lines.split_off(MOST_PER_NODE);
        lines.push(format!(
            "and {} more; hopring plan --full lists them all",
            rest.len()
        ));
    }
    Block::Item(Cell::new(Tone::Warning, format!("{name}:")), lines)
}

pub fn differences(node: &NodeRecord) -> Vec<String> {
    let Some(config) = node.config.seen() else {
        return Vec::new();
    };
    let mut lines = config.conflicts.clone();
    for setting in &config.pending {
        lines.push(format!("{setting} is {}", pending_state(setting)));
    }
    lines.extend(config.drift.iter().map(Change::as_drift));
    lines
}

/// What a setting that is stored but not yet in effect waits for.
pub fn pending_state(pending: &Setting) -> &'static str {
    if pending.stage() == Stage::Firmware {
        "pending-reboot"
    } else {
        "pending-reload"
    }
}
