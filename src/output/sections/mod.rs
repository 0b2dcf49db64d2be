//! What the report of a run says, one file for each topic.

pub mod bench;
mod bench_notes;
pub mod cables;
pub mod drift;
pub mod environment;
pub mod findings;
mod latency;
mod load;
mod outlook;
mod pairs;
mod paths;
mod rows;
mod streams;
mod survivors;
mod tails;
pub mod verdict;

use super::page::Page;
use crate::analysis::run::Run;
use crate::fabric::{Layout, Topology};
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
    }
    sections.extend([
        drift::section(run),
        findings::section(&run.findings, has_rails(run)),
    ]);
    sections.retain(|section| !section.blocks.is_empty());
    Page {
        title: title(&run.evidence.topology),
        sections,
        conclusion: [vec![verdict::conclusion(run)], outlook::lines(run)].concat(),
    }
}

/// `solver: ring of 4 nodes, tc transit`.
pub fn title(topology: &Topology) -> String {
    let name = topology
        .name
        .as_ref()
        .map(|name| format!("{name}: "))
        .unwrap_or_default();
    let nodes = count(topology.nodes.len(), "node");
    match (topology.layout, topology.transit) {
        (Layout::Switch, _) | (_, None) => format!("{name}{nodes} on a switch"),
        (layout, Some(transit)) => format!("{name}{layout} of {nodes}, {transit} transit"),
    }
}
