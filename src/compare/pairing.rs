//! Matches two sides' measurements by metric, size, verb and node pair, and reduces each to rounds.

use std::collections::{BTreeMap, BTreeSet};

use super::Contender;
use super::contest::LARGE_BYTES;
use super::import::NCCL_TESTS;
use super::row::{Difference, Row};
use super::series::Series;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::stats::interval::Estimate;
use crate::record::stats::mean;
use crate::units::Quantity;

type ByVerb<'a> = BTreeMap<Option<Verb>, Vec<&'a Series>>;

pub fn rows(sides: [&Contender; 2]) -> Vec<Row> {
    let [first, second] = sides.map(|side| {
        let mut groups = BTreeMap::<(Metric, usize), ByVerb>::new();
        for series in &side.series {
            groups
                .entry((series.metric, series.bytes))
                .or_default()
                .entry(series.verb)
                .or_default()
                .push(series);
        }
        groups
    });
    let rows_of = |metric, a: &ByVerb, b: &ByVerb| {
        Vec::from_iter(
            verbs(metric, a, b)
                .into_iter()
                .filter_map(|[of_a, of_b]| row(sides, [&a[&of_a], &b[&of_b]])),
        )
    };
    let mut rows = Vec::new();
    for (key, a) in &first {
        rows.extend(
            second
                .get(key)
                .into_iter()
                .flat_map(|b| rows_of(key.0, a, b)),
        );
    }
    for metric in [Metric::Bandwidth, Metric::TwoWayBandwidth] {
        let large = (metric, LARGE_BYTES)..=(metric, usize::MAX);
        if let [Some((key_a, a)), Some((key_b, b))] =
            [&first, &second].map(|side| side.range(large.clone()).next_back())
            && key_a != key_b
            && largest_sizes_meet(sides, metric, &rows)
        {
            rows.extend(rows_of(metric, a, b));
        }
    }
    rows.sort_by_key(|row| (row.metric, row.verbs, row.bytes));
    rows
}

pub fn job(sides: [&Contender; 2]) -> Option<Difference> {
    let [a, b] = sides.map(|side| {
        Estimate::of(
            &side
                .job
                .as_ref()?
                .runs
                .iter()
                .map(|run| run.seconds * 1e6)
                .collect::<Vec<_>>(),
        )
    });
    Difference::new(sides, Quantity::Micros, [a?, b?])
}

/// A stream's rate levels off with size, so another tool's largest size can meet a different one where none is
/// shared. NCCL's always does: its sizes are those of whole buffers, and it needs large ones to fill a link.
fn largest_sizes_meet(sides: [&Contender; 2], metric: Metric, rows: &[Row]) -> bool {
    let is_shared = rows
        .iter()
        .any(|row| row.metric == metric && row.bytes >= LARGE_BYTES);
    let has_import = sides.iter().any(|side| side.run.is_none());
    let [a_is_nccl, b_is_nccl] = sides.map(|side| side.tool == NCCL_TESTS);
    has_import && (!is_shared || a_is_nccl != b_is_nccl)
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
    let usual = |side: &ByVerb| side.keys().copied().find(|&verb| verb != Some(Verb::Read));
    let meets_any =
        |verb| metric.quantity() == Quantity::Gbps || matches!(verb, None | Some(Verb::Tcp));
    match usual(a).zip(usual(b)) {
        Some((a, b)) if shared.is_empty() && (meets_any(a) || meets_any(b)) => vec![[a, b]],
        _ => shared,
    }
}

fn row(sides: [&Contender; 2], series: [&[&Series]; 2]) -> Option<Row> {
    let ports = series.map(|series| {
        BTreeSet::from_iter(
            series
                .iter()
                .filter_map(|one| Some((one.pair.as_ref()?, one.rail))),
        )
    });
    let shared: BTreeSet<_> = ports[0].intersection(&ports[1]).copied().collect();
    // On one cluster, different pairs are different distances: setting them against each other would mislead.
    if shared.is_empty() && ports.iter().all(|ports| !ports.is_empty()) && same_cluster(sides) {
        return None;
    }
    let pairs = shared
        .iter()
        .map(|port| port.0)
        .collect::<BTreeSet<_>>()
        .len();
    let all_pairs = ports
        .iter()
        .flatten()
        .map(|port| port.0)
        .collect::<BTreeSet<_>>()
        .len();
    let counts = |one: &&Series| {
        shared.is_empty()
            || one
                .pair
                .as_ref()
                .is_some_and(|pair| shared.contains(&(pair, one.rail)))
    };
    let [a, b] = [0, 1].map(|side| {
        estimate(
            &Vec::from_iter(series[side].iter().copied().filter(counts)),
            sides[side].rounds,
        )
    });
    let Series { metric, bytes, .. } = *series[0][0];
    Some(Row {
        metric,
        verbs: series.map(|series| series[0].verb),
        bytes,
        b_bytes: Some(series[1][0].bytes).filter(|other| *other != bytes),
        pairs,
        unmatched_pairs: if pairs > 0 { all_pairs - pairs } else { 0 },
        breadth: if pairs > 0 { pairs } else { all_pairs },
        figures: Difference::new(sides, metric.quantity(), [a?, b?])?,
    })
}

/// Whether the sides have two nodes in common.
fn same_cluster(sides: [&Contender; 2]) -> bool {
    let [Some(a), Some(b)] = sides.map(|side| side.run.as_ref().map(|run| &run.evidence.topology))
    else {
        return false;
    };
    a.nodes
        .iter()
        .filter(|node| b.position(&node.name).is_some())
        .count()
        > 1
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
        let of_pair = |pair: &[&Series], round: usize| {
            pair.iter().map(|one| one.rounds[round]).sum::<f64>() / pair.len() as f64
        };
        let of_round = |round| mean(by_pair.values().map(|pair| of_pair(pair, round)));
        return Estimate::of(&(0..rounds).filter_map(of_round).collect::<Vec<_>>());
    }
    // A record does not say which rounds a short series missed, so the rounds cannot be lined up.
    let of_pair = |pair: &Vec<&Series>| {
        Estimate::pooled(&Vec::from_iter(
            pair.iter().filter_map(|one| Estimate::of(&one.rounds)),
        ))
    };
    Estimate::pooled(&by_pair.values().filter_map(of_pair).collect::<Vec<_>>())
}
