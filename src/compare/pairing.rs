//! Matches two sides' measurements by metric, size, verb and node pair, and reduces each to rounds.

use std::collections::{BTreeMap, BTreeSet};

use super::Contender;
use super::contest::LARGE_BYTES;
use super::import::NCCL_TESTS;
use super::row::{Difference, Row};
use super::series::Series;
use crate::fabric::Rail;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::stats::interval::Estimate;
use crate::record::stats::mean;
use crate::units::Quantity;

type ByVerb<'a> = BTreeMap<Option<Verb>, Vec<&'a Series>>;

/// A side's series by metric and size, and then by verb.
type Groups<'a> = BTreeMap<(Metric, usize), ByVerb<'a>>;

/// A node pair on one rail.
type Route<'a> = (&'a [String; 2], Rail);

pub fn rows(sides: [&Contender; 2]) -> Vec<Row> {
    let first = grouped(sides[0]);
    let second = grouped(sides[1]);
    let mut rows = Vec::new();
    for (&(metric, size), a) in &first {
        if let Some(b) = second.get(&(metric, size)) {
            rows.extend(rows_by_verb(sides, metric, a, b));
        }
    }
    for metric in [Metric::Bandwidth, Metric::TwoWayBandwidth] {
        if let Some((size_a, a)) = largest(&first, metric)
            && let Some((size_b, b)) = largest(&second, metric)
            && size_a != size_b
            && largest_sizes_meet(sides, metric, &rows)
        {
            rows.extend(rows_by_verb(sides, metric, a, b));
        }
    }
    rows.sort_by_key(|row| (row.metric, row.verbs, row.bytes));
    rows
}

fn grouped(side: &Contender) -> Groups<'_> {
    let mut groups = Groups::new();
    for series in &side.series {
        let by_verb = groups.entry((series.metric, series.bytes)).or_default();
        by_verb.entry(series.verb).or_default().push(series);
    }
    groups
}

/// The largest size of a metric with its series, if that size is a large one.
fn largest<'g, 'a>(groups: &'g Groups<'a>, metric: Metric) -> Option<(usize, &'g ByVerb<'a>)> {
    let (&(_, size), by_verb) = groups
        .range((metric, LARGE_BYTES)..=(metric, usize::MAX))
        .next_back()?;
    Some((size, by_verb))
}

fn rows_by_verb(sides: [&Contender; 2], metric: Metric, a: &ByVerb, b: &ByVerb) -> Vec<Row> {
    let mut rows = Vec::new();
    for [verb_a, verb_b] in verbs(metric, a, b) {
        rows.extend(row(sides, &a[&verb_a], &b[&verb_b]));
    }
    rows
}

/// By the jobs' own figures if both have one of a kind, and otherwise by their times.
pub fn job(sides: [&Contender; 2]) -> Option<Difference> {
    let a = sides[0].job.as_ref()?;
    let b = sides[1].job.as_ref()?;
    if a.figure().map(|it| it.is_rate) == b.figure().map(|it| it.is_rate) {
        return Difference::new(sides, a.quantity(), [a.estimate()?, b.estimate()?]);
    }
    Difference::new(
        sides,
        Quantity::Micros,
        [a.ranks_time(1e6)?, b.ranks_time(1e6)?],
    )
}

/// The latency of a small message on the ways that MPI takes, unless those are the shortest between all nodes on both sides.
pub fn on_mpi_ways(sides: [&Contender; 2]) -> Option<Row> {
    let mut detours = BTreeSet::new();
    for side in sides {
        detours.extend(side.mpi.as_ref()?.detours.iter().map(String::as_str));
    }
    if detours.is_empty() {
        return None;
    }
    let [a, b] = sides.map(|side| {
        side.mpi
            .iter()
            .flat_map(|it| &it.series)
            .collect::<Vec<_>>()
    });
    let mut row = row(sides, &a, &b)?;
    let detours: Vec<&str> = detours.into_iter().collect();
    row.mpi_ways = Some(detours.join(", and "));
    Some(row)
}

/// A stream's rate levels off with size, so another tool's largest size can meet a different one where none is
/// shared. NCCL's always does: its sizes are those of whole buffers, and it needs large ones to fill a link.
fn largest_sizes_meet(sides: [&Contender; 2], metric: Metric, rows: &[Row]) -> bool {
    let is_shared = rows
        .iter()
        .any(|row| row.metric == metric && row.bytes >= LARGE_BYTES);
    let has_import = sides.iter().any(|side| side.run.is_none());
    let only_one_is_nccl = (sides[0].tool == NCCL_TESTS) != (sides[1].tool == NCCL_TESTS);
    has_import && (!is_shared || only_one_is_nccl)
}

/// A verb meets itself where both sides have it. Otherwise TCP or an unknown verb meets the other side's send or
/// else its write, and a stream of sends meets one of writes. A read, whose latency is a whole round trip, meets
/// no other verb.
fn verbs(metric: Metric, a: &ByVerb, b: &ByVerb) -> Vec<[Option<Verb>; 2]> {
    let shared: Vec<_> = a
        .keys()
        .filter(|verb| b.contains_key(verb))
        .map(|&verb| [verb; 2])
        .collect();
    if shared.is_empty()
        && let Some(verb_a) = usual_verb(a)
        && let Some(verb_b) = usual_verb(b)
        && (meets_other_verbs(metric, verb_a) || meets_other_verbs(metric, verb_b))
    {
        return vec![[verb_a, verb_b]];
    }
    shared
}

fn usual_verb(side: &ByVerb) -> Option<Option<Verb>> {
    side.keys().copied().find(|&verb| verb != Some(Verb::Read))
}

fn meets_other_verbs(metric: Metric, verb: Option<Verb>) -> bool {
    metric.quantity() == Quantity::Gbps || matches!(verb, None | Some(Verb::Tcp))
}

fn row(sides: [&Contender; 2], a: &[&Series], b: &[&Series]) -> Option<Row> {
    let routes_a = routes(a);
    let routes_b = routes(b);
    let shared = &routes_a & &routes_b;
    // On one cluster, different pairs are different distances: setting them against each other would mislead.
    if shared.is_empty() && !routes_a.is_empty() && !routes_b.is_empty() && same_cluster(sides) {
        return None;
    }
    let pairs = count_pairs(&shared);
    let all_pairs = count_pairs(&(&routes_a | &routes_b));
    let estimates = [
        estimate(&on_shared_routes(a, &shared), sides[0].rounds)?,
        estimate(&on_shared_routes(b, &shared), sides[1].rounds)?,
    ];
    let Series { metric, bytes, .. } = *a[0];
    Some(Row {
        metric,
        verbs: [a[0].verb, b[0].verb],
        bytes,
        b_bytes: if b[0].bytes == bytes {
            None
        } else {
            Some(b[0].bytes)
        },
        pairs,
        unmatched_pairs: if pairs > 0 { all_pairs - pairs } else { 0 },
        breadth: if pairs > 0 { pairs } else { all_pairs },
        mpi_ways: None,
        figures: Difference::new(sides, metric.quantity(), estimates)?,
    })
}

fn route(series: &Series) -> Option<Route<'_>> {
    Some((series.pair.as_ref()?, series.rail))
}

fn routes<'a>(series: &[&'a Series]) -> BTreeSet<Route<'a>> {
    series.iter().copied().filter_map(route).collect()
}

fn count_pairs(routes: &BTreeSet<Route>) -> usize {
    let pairs: BTreeSet<_> = routes.iter().map(|(pair, _)| pair).collect();
    pairs.len()
}

/// The series on the routes that both sides measured, or all of them if there is no such route.
fn on_shared_routes<'a>(series: &[&'a Series], shared: &BTreeSet<Route>) -> Vec<&'a Series> {
    let mut kept = series.to_vec();
    if !shared.is_empty() {
        kept.retain(|one| route(one).is_some_and(|route| shared.contains(&route)));
    }
    kept
}

/// Whether the sides have two nodes in common.
fn same_cluster(sides: [&Contender; 2]) -> bool {
    let theirs: Vec<&String> = sides[1].aliases.values().collect();
    let in_both = sides[0]
        .aliases
        .values()
        .filter(|name| theirs.contains(name));
    in_both.count() > 1
}

/// The mean over node pairs. Pairs measured in one round share that round's conditions, so they are
/// averaged first and the interval comes from the rounds alone.
fn estimate(series: &[&Series], rounds: usize) -> Option<Estimate> {
    // A pair counts once, however many directions, ways and rails it was measured in.
    let mut by_pair = BTreeMap::<_, Vec<&Series>>::new();
    for one in series {
        by_pair.entry(&one.pair).or_default().push(one);
    }
    if series.iter().all(|one| one.rounds.len() == rounds) {
        let mut means = Vec::new();
        for round in 0..rounds {
            means.extend(mean(
                by_pair.values().map(|pair| mean_in_round(pair, round)),
            ));
        }
        return Estimate::of(&means);
    }
    // A record does not say which rounds a short series missed, so the rounds cannot be lined up.
    let mut of_pairs = Vec::new();
    for pair in by_pair.values() {
        let of_series: Vec<Estimate> = pair
            .iter()
            .filter_map(|one| Estimate::of(&one.rounds))
            .collect();
        of_pairs.extend(Estimate::pooled(&of_series));
    }
    Estimate::pooled(&of_pairs)
}

fn mean_in_round(series: &[&Series], round: usize) -> f64 {
    let sum: f64 = series.iter().map(|one| one.rounds[round]).sum();
    sum / series.len() as f64
}
