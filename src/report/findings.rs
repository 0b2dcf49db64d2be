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
    let alike = grouped(sorted.into_iter().map(|one| {
        (
            (
                one.severity as u8,
                one.code.to_string(),
                &one.cause,
                &one.fix,
            ),
            one,
        )
    }));
    let block = |(_, all): (_, Vec<&Finding>)| {
        let finding = all[0];
        let places = Vec::from_iter(all.iter().map(|finding| place(finding, with_rails)));
        let heading = match all.len() {
            1 => heading(finding, with_rails),
            _ => format!("{} at {}", finding.code, list(&places, MOST_PLACES)),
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
    };
    Section::new("Findings", alike.into_iter().map(block).collect())
}

/// `mtu-mismatch at n2 east, towards n3`.
pub fn heading(finding: &Finding, with_rails: bool) -> String {
    let at = finding
        .node
        .as_ref()
        .map(|_| format!(" at {}", place(finding, with_rails)))
        .unwrap_or_default();
    let towards = finding
        .peer
        .as_ref()
        .map(|peer| format!(", towards {peer}"))
        .unwrap_or_default();
    format!("{}{at}{towards}", finding.code)
}

fn place(finding: &Finding, with_rails: bool) -> String {
    let rail = finding
        .rail
        .filter(|_| with_rails)
        .map(|rail| format!("rail {rail}"));
    Vec::from_iter(
        [finding.node.clone(), finding.side.clone(), rail]
            .into_iter()
            .flatten(),
    )
    .join(" ")
}
