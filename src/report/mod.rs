//! What the report of a run says, one file for each topic.

pub mod bench;
mod bench_notes;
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

use crate::fabric::{Layout, Topology};
use crate::output::page::Page;
use crate::output::terminal;
use crate::record::finding::Finding;
use crate::record::run::Run;
use crate::units::count;
pub use rows::grouped;
use rows::has_rails;

pub fn page(run: &Run) -> Page {
    let mut sections = vec![environment::section(run)];
    sections.extend(cables::sections(run));
    sections.extend(pairs::sections(run));
    sections.extend([
        paths::section(run),
        latency::section(run),
        tails::section(run),
        streams::section(run),
        load::section(run),
        survivors::section(run),
    ]);
    if let Some(measured) = &run.bench {
        sections.extend(bench::sections(run, measured));
        sections.push(bench_notes::section(run, measured));
        sections.push(job::section(measured));
    }
    sections.extend([
        drift::section(run),
        findings::section(&run.findings, has_rails(run)),
    ]);
    sections.retain(|section| !section.blocks.is_empty());
    let mut conclusion = vec![verdict::conclusion(run)];
    conclusion.extend(run.bench.as_ref().and_then(job::conclusion));
    conclusion.extend(outlook::lines(run));
    Page {
        title: title(&run.evidence.topology),
        opening: None,
        sections,
        conclusion,
    }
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

/// The whole report, for a terminal.
pub fn text(run: &Run) -> String {
    terminal::page(&page(run))
}

/// The findings alone, for a terminal and without a heading. It is empty if there are none.
pub fn findings_text(findings: &[Finding]) -> String {
    let with_rails = findings
        .iter()
        .any(|finding| finding.rail.is_some_and(|rail| rail.0 > 0));
    terminal::blocks(&findings::section(findings, with_rails).blocks)
}
