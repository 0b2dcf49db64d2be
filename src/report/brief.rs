//! What is shown by default of a fabric that has passed. For four nodes, the whole report then fits in 30 lines.

use super::{cables, environment, latency, load, streams};
use crate::fabric::Rail;
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Finding, Severity};
use crate::record::run::{Run, Verdict};
use crate::units::{list, micros};

const MOST_CODES: usize = 4;

/// Only the first rail is drawn.
pub fn sections(run: &Run) -> Vec<Section> {
    let mut cables = cables::section(run, Rail(0));
    cables.blocks.extend(other_rails(run));
    cables.blocks.extend(streams::summary(run));
    let mut fits = run.chain.clone();
    fits.retain(|fit| fit.rail == Rail(0));
    vec![
        Section::new("Ran on", environment::machines(run)),
        cables,
        latency::section(run, &fits),
        load::section(run),
    ]
}

fn other_rails(run: &Run) -> Option<Block> {
    let fabric = &run.evidence.topology.fabric;
    let mut latencies = Vec::new();
    for (cable, record) in fabric.cables().iter().zip(&run.cables) {
        if fabric.rail(cable.from) != Rail(0) {
            latencies.extend(record.latency_us);
        }
    }
    let slowest = micros(latencies.into_iter().reduce(f64::max)?);
    Some(Block::text(format!(
        "That is the first rail. On the others, the slowest cable takes {slowest}."
    )))
}

/// Whether a report without `--full` has this finding.
pub fn shows(run: &Run, finding: &Finding) -> bool {
    if finding.severity != Severity::Info || finding.code.is_of_the_trial_job() {
        return true;
    }
    let has_passed = run.verdict == Verdict::Pass;
    if finding.code.is_a_change() {
        // A new kernel, say, asks nothing of the user until it may be the cause of something.
        let has_regressed = run.findings.iter().any(Finding::is_regression);
        return !finding.is_notice() || !has_passed || has_regressed;
    }
    !finding.is_notice() && !has_passed
}

/// Names the advice that is not shown.
pub fn advice(run: &Run) -> Option<(Cell, String)> {
    let mut codes = Vec::new();
    for finding in &run.findings {
        let code = finding.code.to_string();
        if !shows(run, finding) && !finding.is_notice() && !codes.contains(&code) {
            codes.push(code);
        }
    }
    if codes.is_empty() {
        return None;
    }
    let text = format!("--full has advice on {}.", list(&codes, MOST_CODES));
    Some((Cell::new(Tone::Strong, "Also:"), text))
}
