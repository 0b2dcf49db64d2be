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
    let section = |((transport, rail), paths): (_, Vec<&PathRecord>)| {
        let title = format!(
            "{transport} pairs{} ({shown}{reading})",
            rail_suffix(run, rail)
        );
        Section::new(title, vec![Block::Matrix(matrix(run, &paths))])
    };
    groups.into_iter().map(section).collect()
}

/// On a ring, each pair also has a path the long way round. Its fate says little of the two nodes' own cables.
fn matrix(run: &Run, paths: &[&PathRecord]) -> Matrix {
    let topology = &run.evidence.topology;
    let is_long = |path: &&PathRecord| {
        topology.layout == Layout::Ring && 2 * path.hops > topology.nodes.len()
    };
    let (long, short): (Vec<_>, Vec<_>) = paths.iter().copied().partition(is_long);
    Matrix {
        long_way: (!long.is_empty()).then(|| Box::new(entries(run, &long))),
        ..entries(run, &short)
    }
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
    let entry = |from: usize, to: usize| {
        let paths = by_pair.get(&(from, to)).map_or(&[][..], Vec::as_slice);
        let none = if from == to {
            Mark::SameNode
        } else {
            Mark::NotProbed
        };
        let mark = paths.iter().map(|path| mark(path)).max().unwrap_or(none);
        let latencies = paths
            .iter()
            .filter_map(|path| Some(path.latency_us.as_ref()?.p50));
        Entry {
            mark,
            latency_us: median(latencies).filter(|_| mark == Mark::Pass),
        }
    };
    let entries = (0..nodes.len())
        .map(|from| (0..nodes.len()).map(|to| entry(from, to)).collect())
        .collect();
    Matrix {
        nodes,
        entries,
        long_way: None,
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
