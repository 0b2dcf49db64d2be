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
    let section = |(metric, rows): (Metric, Rows)| {
        let blocks = vec![
            Block::Table(table(run, metric, &rows)),
            Block::Charts(charts(metric, &rows)),
        ];
        Section::new(format!("Bench: {}", title(metric)), blocks)
    };
    metrics.into_iter().map(section).collect()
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

fn table(run: &Run, metric: Metric, rows: &Rows) -> Table {
    let (verbs, shown) = (verbs(rows), shown_hops(rows.keys().filter_map(|key| key.1)));
    let has_tail = |verb: &Verb| {
        rows.values()
            .any(|row| average(row, *verb, |round| round.p99).is_some())
    };
    let tails: Vec<Verb> = [Verb::Send, Verb::Tcp]
        .into_iter()
        .filter(has_tail)
        .collect();

    let hops = (!shown.is_empty()).then_some(if run.hops_verified {
        "hops"
    } else {
        "unverified hops"
    });
    let keys: Vec<&str> = has_rails(run)
        .then_some("rail")
        .into_iter()
        .chain(hops)
        .chain(["size"])
        .collect();
    let mut table = Table::new(keys.len(), keys);
    table
        .header
        .extend(verbs.iter().map(|&verb| heading(metric, verb).into()));
    table.header.extend(
        tails
            .iter()
            .map(|&verb| format!("{} p99", heading(metric, verb))),
    );
    table.header.push("rounds".into());

    for (&(rail, count, bytes), row) in rows
        .iter()
        .filter(|(key, _)| key.1.is_none_or(|hops| shown.contains(&hops)))
    {
        let cell = |value: Option<f64>| {
            value.map_or_else(Cell::absent, |value| Cell::of(metric.quantity(), value))
        };
        let mut cells = Vec::from_iter(has_rails(run).then(|| Cell::count(rail.0)));
        cells.extend(hops.map(|_| count.map_or_else(Cell::absent, Cell::count)));
        cells.push(Cell::of(Quantity::Bytes, bytes as f64));
        cells.extend(
            verbs
                .iter()
                .map(|&verb| cell(average(row, verb, |round| Some(round.value)))),
        );
        cells.extend(
            tails
                .iter()
                .map(|&verb| cell(average(row, verb, |round| round.p99))),
        );
        let rounds: BTreeSet<usize> = row
            .iter()
            .map(|measurement| measurement.rounds.len())
            .collect();
        cells.push(match (rounds.first(), rounds.last()) {
            (Some(least), Some(most)) if least < most => Cell::plain(format!("{least} to {most}")),
            (only, _) => Cell::count(only.copied().unwrap_or(0)),
        });
        table.row(cells);
    }
    table
}

/// On the first rail: every verb at the fewest hops, and the first verb at several hop counts.
fn charts(metric: Metric, rows: &Rows) -> Vec<Chart> {
    let Some(&(rail, fewest, _)) = rows.keys().next() else {
        return Vec::new();
    };
    let curve = |name: String, hops, verb| {
        let own = rows.range((rail, hops, 0)..=(rail, hops, usize::MAX));
        let points = own.filter_map(|(key, row)| {
            Some((key.2 as f64, average(row, verb, |round| Some(round.value))?))
        });
        Curve::new(name, Stroke::Both, points)
    };
    let (verbs, hops_name) = (verbs(rows), |hops| Quantity::Hops.show(hops as f64));
    let title = fewest.map_or("By size".into(), |hops| {
        format!("By size, at {}", hops_name(hops))
    });
    let by_verb = verbs
        .iter()
        .map(|&verb| curve(heading(metric, verb).into(), fewest, verb));
    let mut charts = Vec::from_iter(Chart::by_size(title, metric.quantity(), by_verb));

    let counts = shown_hops(rows.keys().filter_map(|key| key.1));
    if let Some(&verb) = verbs.first().filter(|_| counts.len() > 1) {
        let spaced = counts.iter().step_by(counts.len().div_ceil(MOST_CURVES));
        let by_hops = spaced.map(|&hops| curve(hops_name(hops), Some(hops), verb));
        charts.extend(Chart::by_size(
            format!("{} by size and hops", heading(metric, verb)),
            metric.quantity(),
            by_hops,
        ));
    }
    charts
}
