//! Findings, the gravest first, each with its place, cause and fix. Those that differ only in place are said once.

use super::rows::grouped;
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Finding, Severity};
use crate::units::list;

const MOST_PLACES: usize = 16;

pub fn section(findings: &[Finding], with_rails: bool) -> Section {
    let mut sorted: Vec<&Finding> = findings.iter().collect();
    sorted.sort_by_key(|finding| finding.severity);
    let mut blocks = Vec::new();
    for (_, alike) in grouped(
        sorted
            .into_iter()
            .map(|finding| (wording(finding), finding)),
    ) {
        blocks.push(block(&alike, with_rails));
    }
    Section::new("Findings", blocks)
}

/// All that a finding says, apart from its place.
fn wording(finding: &Finding) -> (u8, String, &str, &str) {
    (
        finding.severity as u8,
        finding.code.to_string(),
        &finding.cause,
        &finding.fix,
    )
}

/// One block for findings that differ only in place.
fn block(alike: &[&Finding], with_rails: bool) -> Block {
    let finding = alike[0];
    let heading = if alike.len() == 1 {
        heading(finding, with_rails)
    } else {
        let places: Vec<String> = alike
            .iter()
            .map(|finding| place(finding, with_rails))
            .collect();
        format!("{} at {}", finding.code, list(&places, MOST_PLACES))
    };
    let label = match finding.severity {
        Severity::Error => Cell::new(Tone::Bad, "error:"),
        Severity::Warning => Cell::new(Tone::Warning, "warning:"),
        Severity::Info => Cell::new(Tone::Strong, "info:"),
    };
    let mut lines = vec![heading, finding.cause.clone()];
    if !finding.fix.is_empty() {
        lines.extend(format!("Fix: {}", finding.fix).lines().map(Into::into));
    }
    Block::Item(label, lines)
}

/// `mtu-mismatch at n2 east, towards n3`.
pub fn heading(finding: &Finding, with_rails: bool) -> String {
    let mut heading = finding.code.to_string();
    if finding.node.is_some() {
        heading += &format!(" at {}", place(finding, with_rails));
    }
    if let Some(peer) = &finding.peer {
        heading += &format!(", towards {peer}");
    }
    heading
}

fn place(finding: &Finding, with_rails: bool) -> String {
    let mut parts = Vec::new();
    parts.extend(finding.node.clone());
    parts.extend(finding.side.clone());
    if with_rails && let Some(rail) = finding.rail {
        parts.push(format!("rail {rail}"));
    }
    parts.join(" ")
}
