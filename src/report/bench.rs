//! A bench's figures: for each metric, a table by hop count and size.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{has_rails, shown_hops};
use crate::fabric::{Hops, Rail};
use crate::output::chart::{Chart, Curve, Stroke};
use crate::output::page::{Block, Section};
use crate::output::table::{Cell, Table};
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::bench::{Bench, Measurement, Round};
use crate::record::run::Run;
use crate::record::stats::mean;
use crate::units::Quantity;

/// More curves than this cannot be told apart.
const MOST_CURVES: usize = 6;

/// One metric's measurements by rail, hop count and size.
type Rows<'a> = BTreeMap<(Rail, Option<Hops>, usize), Vec<&'a Measurement>>;

pub fn sections(run: &Run, bench: &Bench) -> Vec<Section> {
    let mut metrics = BTreeMap::<Metric, Rows>::new();
    for measurement in bench
        .measurements
        .iter()
        .filter(|measurement| !measurement.rounds.is_empty())
    {
        let subject = &measurement.subject;
        let key = (
            subject.rail,
            subject.pair.as_ref().map(|pair| pair.hops),
            subject.bytes,
        );
        metrics
            .entry(subject.metric)
            .or_default()
            .entry(key)
            .or_default()
            .push(measurement);
    }
    let mut sections = Vec::new();
    for (metric, rows) in metrics {
        let blocks = vec![
            Block::Table(table(run, metric, &rows)),
            Block::Charts(charts(metric, &rows)),
        ];
        sections.push(Section::new(format!("Bench: {}", title(metric)), blocks));
    }
    sections
}

pub fn title(metric: Metric) -> &'static str {
    match metric {
        Metric::Latency => "latency (half the round trip; a whole one for a read)",
        Metric::LoadedLatency => "latency while other pairs stream",
        Metric::Bandwidth => "bandwidth, one way",
        Metric::TwoWayBandwidth => "bandwidth, both ways at once, summed",
        Metric::Halo => "halo exchange over all nodes",
        Metric::Allreduce => "allreduce over all nodes",
        Metric::Registration => "memory registration",
    }
}

fn heading(metric: Metric, verb: Verb) -> &'static str {
    match verb {
        Verb::Tcp => "TCP",
        _ if metric == Metric::Registration => "time",
        Verb::Send => "RDMA send",
        Verb::Write => "RDMA write",
        Verb::Read => "RDMA read",
    }
}

fn verbs(rows: &Rows) -> BTreeSet<Verb> {
    rows.values()
        .flatten()
        .map(|measurement| measurement.subject.verb)
        .collect()
}

/// The mean over the pairs of each pair's mean over its rounds.
fn average(row: &[&Measurement], verb: Verb, figure: fn(&Round) -> Option<f64>) -> Option<f64> {
    let own = row
        .iter()
        .filter(|measurement| measurement.subject.verb == verb);
    mean(own.filter_map(|measurement| mean(measurement.rounds.iter().filter_map(figure))))
}

fn hop_counts(rows: &Rows) -> BTreeSet<Hops> {
    shown_hops(rows.keys().filter_map(|&(_, hops, _)| hops))
}

/// The verbs that get a column for their 99th percentile.
fn verbs_with_tails(rows: &Rows) -> Vec<Verb> {
    let mut verbs = vec![Verb::Send, Verb::Tcp];
    verbs.retain(|&verb| {
        rows.values()
            .any(|row| average(row, verb, |round| round.p99).is_some())
    });
    verbs
}

fn table(run: &Run, metric: Metric, rows: &Rows) -> Table {
    let verbs = verbs(rows);
    let tails = verbs_with_tails(rows);
    let shown = hop_counts(rows);

    let mut keys = Vec::new();
    if has_rails(run) {
        keys.push("rail");
    }
    if !shown.is_empty() {
        keys.push(if run.hops_verified {
            "hops"
        } else {
            "unverified hops"
        });
    }
    keys.push("size");
    let mut table = Table::new(keys.len(), keys);
    for &verb in &verbs {
        table.header.push(heading(metric, verb).into());
    }
    for &verb in &tails {
        table.header.push(format!("{} p99", heading(metric, verb)));
    }
    table.header.push("rounds".into());
    table.may_be_folded = true;

    for (&(rail, hops, bytes), row) in rows {
        if hops.is_some_and(|hops| !shown.contains(&hops)) {
            continue;
        }
        let mut cells = Vec::new();
        if has_rails(run) {
            cells.push(Cell::count(rail.0));
        }
        if !shown.is_empty() {
            cells.push(hops.map_or_else(Cell::absent, Cell::count));
        }
        cells.push(Cell::of(Quantity::Bytes, bytes as f64));
        for &verb in &verbs {
            let value = average(row, verb, |round| Some(round.value));
            cells.push(Cell::measured(metric.quantity(), value));
        }
        for &verb in &tails {
            let p99 = average(row, verb, |round| round.p99);
            cells.push(Cell::measured(metric.quantity(), p99));
        }
        cells.push(rounds(row));
        table.row(cells);
    }
    table
}

/// How many rounds a row's measurements have, as a range if they differ.
fn rounds(row: &[&Measurement]) -> Cell {
    let counts = row.iter().map(|measurement| measurement.rounds.len());
    let least = counts.clone().min().unwrap_or(0);
    let most = counts.max().unwrap_or(0);
    if least < most {
        Cell::plain(format!("{least} to {most}"))
    } else {
        Cell::count(least)
    }
}

/// On the first rail: every verb at the fewest hops, and the first verb at several hop counts.
fn charts(metric: Metric, rows: &Rows) -> Vec<Chart> {
    let Some(&(rail, fewest, _)) = rows.keys().next() else {
        return Vec::new();
    };
    let mut charts = Vec::new();
    charts.extend(chart_by_verb(metric, rows, rail, fewest));
    charts.extend(chart_by_hops(metric, rows, rail));
    charts
}

fn chart_by_verb(metric: Metric, rows: &Rows, rail: Rail, hops: Option<Hops>) -> Option<Chart> {
    let title = match hops {
        Some(hops) => format!("By size, at {}", Quantity::Hops.show(hops as f64)),
        None => "By size".into(),
    };
    let mut curves = Vec::new();
    for verb in verbs(rows) {
        curves.push(Curve::new(
            heading(metric, verb),
            Stroke::Both,
            points(rows, rail, hops, verb),
        ));
    }
    Chart::by_size(title, metric.quantity(), curves)
}

fn chart_by_hops(metric: Metric, rows: &Rows, rail: Rail) -> Option<Chart> {
    let verb = *verbs(rows).first()?;
    let counts = hop_counts(rows);
    if counts.len() < 2 {
        return None;
    }
    let mut curves = Vec::new();
    for &hops in counts.iter().step_by(counts.len().div_ceil(MOST_CURVES)) {
        let name = Quantity::Hops.show(hops as f64);
        curves.push(Curve::new(
            name,
            Stroke::Both,
            points(rows, rail, Some(hops), verb),
        ));
    }
    let title = format!("{} by size and hops", heading(metric, verb));
    Chart::by_size(title, metric.quantity(), curves)
}

/// Each size with its figure, for one rail, hop count and verb.
fn points(rows: &Rows, rail: Rail, hops: Option<Hops>, verb: Verb) -> Vec<(f64, f64)> {
    let mut points = Vec::new();
    for (&(_, _, bytes), row) in rows.range((rail, hops, 0)..=(rail, hops, usize::MAX)) {
        if let Some(value) = average(row, verb, |round| Some(round.value)) {
            points.push((bytes as f64, value));
        }
    }
    points
}
