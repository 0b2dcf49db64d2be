//! What is shown by default of a fabric that has passed. For four nodes, the whole report then fits in 30 lines.

use super::{cables, environment, latency, load, streams};
use crate::fabric::Rail;
use crate::output::page::Section;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::run::Run;
use crate::units::list;

const MOST_CODES: usize = 4;

/// The first rail stands for all.
pub fn sections(run: &Run) -> Vec<Section> {
    let mut cables = cables::section(run, Rail(0));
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

/// Names the advice that is not shown.
pub fn advice(run: &Run) -> Option<(Cell, String)> {
    let mut codes = Vec::new();
    for finding in &run.findings {
        let code = finding.code.to_string();
        if finding.is_advice() && !finding.is_notice() && !codes.contains(&code) {
            codes.push(code);
        }
    }
    if codes.is_empty() {
        return None;
    }
    let text = format!("--full has advice on {}.", list(&codes, MOST_CODES));
    Some((Cell::new(Tone::Strong, "Also:"), text))
}
