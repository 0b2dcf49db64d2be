//! What the report of a run says, one file for each topic.

pub mod bench;
mod bench_notes;
mod brief;
pub mod cables;
pub mod drift;
pub mod environment;
pub mod findings;
pub mod job;
pub mod judgement;
pub mod junit;
mod latency;
mod load;
mod outlook;
mod pairs;
mod paths;
mod rows;
mod streams;
mod survivors;
mod tails;
#[cfg(test)]
mod terminal_tests;
pub mod verdict;

use std::path::Path;

use crate::fabric::{Layout, Topology};
use crate::output::page::{Page, Section};
use crate::output::terminal;
use crate::record::finding::Finding;
use crate::record::run::{Run, Verdict};
use crate::units::count;
pub use rows::grouped;
use rows::has_rails;

/// How a run is shown.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// It leaves out the notices and, of a fabric that has passed, all but the chief figures.
    pub is_brief: bool,
    /// The file that has the run.
    pub saved_as: Option<&'a Path>,
}

pub fn page(run: &Run, view: View) -> Page {
    let is_summary = view.is_brief && run.verdict == Verdict::Pass;
    let mut sections = if is_summary {
        brief::sections(run)
    } else {
        of_the_fabric(run)
    };
    if let Some(measured) = &run.bench {
        sections.extend(bench::sections(run, measured));
        sections.push(bench_notes::section(run, measured));
        sections.push(job::section(measured));
    }
    let mut shown = run.findings.clone();
    shown.retain(|finding| !view.is_brief || brief::shows(run, finding));
    sections.extend([
        drift::section(run),
        findings::section(&shown, has_rails(run)),
    ]);
    sections.retain(|section| !section.blocks.is_empty());
    let mut conclusion = vec![verdict::conclusion(run)];
    conclusion.extend(run.bench.as_ref().and_then(job::conclusion));
    if is_summary {
        conclusion.extend(brief::advice(run));
    }
    conclusion.extend(outlook::lines(run, view.saved_as));
    Page {
        title: title(&run.evidence.topology),
        opening: None,
        sections,
        conclusion,
    }
}

fn of_the_fabric(run: &Run) -> Vec<Section> {
    let mut sections = vec![environment::section(run)];
    for rail in run.evidence.topology.rails() {
        sections.push(cables::section(run, rail));
    }
    sections.extend(pairs::sections(run));
    sections.extend([
        paths::section(run),
        latency::section(run, &run.chain),
        tails::section(run),
        streams::section(run),
        load::section(run),
        survivors::section(run),
    ]);
    sections
}

/// `solver: ring of 4 nodes, tc transit`.
pub fn title(topology: &Topology) -> String {
    let name = match &topology.name {
        Some(name) => format!("{name}: "),
        None => String::new(),
    };
    let nodes = count(topology.nodes.len(), "node");
    match (topology.layout, topology.transit) {
        (Layout::Switch, _) | (_, None) => format!("{name}{nodes} on a switch"),
        (layout, Some(transit)) => format!("{name}{layout} of {nodes}, {transit} transit"),
    }
}

/// The report, for a terminal.
pub fn text(run: &Run, view: View) -> String {
    terminal::page(&page(run, view))
}

/// The findings alone, for a terminal and without a heading. It is empty if there are none.
pub fn findings_text(findings: &[Finding]) -> String {
    let with_rails = findings
        .iter()
        .any(|finding| finding.rail.is_some_and(|rail| rail.0 > 0));
    terminal::blocks(&findings::section(findings, with_rails).blocks)
}
