//! What the report of a run says, one file for each topic.

pub mod bench;
mod bench_notes;
pub mod cables;
pub mod drift;
pub mod environment;
pub mod findings;
mod latency;
mod pairs;
mod paths;
mod survivors;
mod tails;
pub mod verdict;

use std::collections::BTreeSet;

use super::page::Page;
use crate::analysis::run::Run;
use crate::fabric::topology::{Layout, Topology};
use crate::fabric::{Hops, Rail};
use crate::units::count;

const MOST_HOP_COUNTS: usize = 16;

pub fn page(run: &Run) -> Page {
    let mut sections = vec![environment::section(run)];
    sections.extend(cables::sections(run));
    sections.extend(pairs::sections(run));
    sections.extend([paths::section(run), latency::section(run), tails::section(run), survivors::section(run)]);
    if let Some(measured) = &run.bench {
        sections.extend(bench::sections(run, measured));
        sections.push(bench_notes::section(run, measured));
    }
    sections.extend([drift::section(run), findings::section(&run.findings, has_rails(run))]);
    sections.retain(|section| !section.blocks.is_empty());
    Page { title: title(&run.evidence.topology), sections, conclusion: vec![verdict::conclusion(run)] }
}

/// `solver: ring of 4 nodes, tc transit`.
pub fn title(topology: &Topology) -> String {
    let name = topology.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let nodes = count(topology.nodes.len(), "node");
    match (topology.layout, topology.transit) {
        (Layout::Switch, _) | (_, None) => format!("{name}{nodes} on a switch"),
        (layout, Some(transit)) => format!("{name}{layout} of {nodes}, {transit} transit"),
    }
}

fn has_rails(run: &Run) -> bool {
    run.evidence.topology.rails().count() > 1
}

/// ` rail 1`, or nothing where there is only one.
fn rail_suffix(run: &Run, rail: Rail) -> String {
    if has_rails(run) { format!(" rail {rail}") } else { String::new() }
}

/// The hop counts worth a row: all of a few; of many, the powers of two and the longest.
fn shown_hops(counts: impl IntoIterator<Item = Hops>) -> BTreeSet<Hops> {
    let counts: BTreeSet<Hops> = counts.into_iter().collect();
    let shown =
        |hops: &&Hops| counts.len() <= MOST_HOP_COUNTS || hops.is_power_of_two() || Some(*hops) == counts.last();
    counts.iter().filter(shown).copied().collect()
}

/// The values that share each key, with the keys in the order in which they first occur.
pub fn grouped<K: Clone + Eq + std::hash::Hash, V>(items: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut positions = std::collections::HashMap::new();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in items {
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        if position == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[position].1.push(value);
    }
    groups
}
