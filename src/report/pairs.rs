//! The pair matrices: one for each transport and rail, over the facing paths.

use std::collections::{BTreeMap, HashMap};

use super::rows::rail_suffix;
use crate::fabric::Layout;
use crate::output::page::{Block, Entry, Mark, Matrix, Section};
use crate::record::run::{PathRecord, Run, Status};
use crate::record::stats::median;

pub fn sections(run: &Run) -> Vec<Section> {
    let mut groups = BTreeMap::<_, Vec<&PathRecord>>::new();
    for path in run.evidence.paths.iter().filter(|path| path.facing) {
        groups
            .entry((path.transport, path.rail))
            .or_default()
            .push(path);
    }
    let reading = if run.evidence.topology.layout == Layout::Ring {
        "; the short way round"
    } else {
        ""
    };
    let shown = if run.evidence.is_untimed() {
        "not timed"
    } else {
        "median, half the round trip"
    };
    let mut sections = Vec::new();
    for ((transport, rail), paths) in groups {
        let title = format!(
            "{transport} pairs{} ({shown}{reading})",
            rail_suffix(run, rail)
        );
        sections.push(Section::new(
            title,
            vec![Block::Matrix(matrix(run, &paths))],
        ));
    }
    sections
}

/// On a ring, each pair also has a path the long way round. Its fate says little of the two nodes' own cables.
fn matrix(run: &Run, paths: &[&PathRecord]) -> Matrix {
    let topology = &run.evidence.topology;
    let mut short = Vec::new();
    let mut long = Vec::new();
    for &path in paths {
        if topology.layout == Layout::Ring && 2 * path.hops > topology.nodes.len() {
            long.push(path);
        } else {
            short.push(path);
        }
    }
    let mut matrix = entries(run, &short);
    if !long.is_empty() {
        matrix.long_way = Some(Box::new(entries(run, &long)));
    }
    matrix
}

fn entries(run: &Run, paths: &[&PathRecord]) -> Matrix {
    let topology = &run.evidence.topology;
    let mut by_pair = HashMap::<_, Vec<&PathRecord>>::new();
    for path in paths {
        by_pair
            .entry((path.from.node, path.to.node))
            .or_default()
            .push(path);
    }
    let nodes: Vec<String> = topology
        .nodes
        .iter()
        .map(|node| node.name.clone())
        .collect();
    let mut entries = Vec::new();
    for from in topology.node_ids() {
        let mut row = Vec::new();
        for to in topology.node_ids() {
            row.push(match by_pair.get(&(from, to)) {
                Some(paths) => entry(paths),
                None if from == to => without_latency(Mark::SameNode),
                None => without_latency(Mark::NotProbed),
            });
        }
        entries.push(row);
    }
    Matrix {
        nodes,
        entries,
        long_way: None,
    }
}

/// The gravest result among a pair's paths, with their latency if all of them passed.
fn entry(paths: &[&PathRecord]) -> Entry {
    let mark = paths
        .iter()
        .map(|path| mark(path))
        .max()
        .unwrap_or(Mark::NotProbed);
    if mark != Mark::Pass {
        return without_latency(mark);
    }
    let latencies = paths
        .iter()
        .filter_map(|path| Some(path.latency_us.as_ref()?.p50));
    Entry {
        mark,
        latency_us: median(latencies),
    }
}

fn without_latency(mark: Mark) -> Entry {
    Entry {
        mark,
        latency_us: None,
    }
}

fn mark(path: &PathRecord) -> Mark {
    match path.outcome.status {
        Status::Pass => Mark::Pass,
        Status::NotChecked => Mark::NotChecked,
        Status::Fail if path.required => Mark::Fail,
        Status::Fail => Mark::FailNotRequired,
    }
}
