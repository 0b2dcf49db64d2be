//! How far the slowest round trips lie from the median.

use std::collections::BTreeMap;

use crate::fabric::{Hops, Transport};
use crate::output::chart::{Axis, Chart, Curve, Stroke};
use crate::output::page::{Block, Section};
use crate::record::run::{Latency, Run};
use crate::units::Quantity;

pub fn section(run: &Run) -> Section {
    let charts: Vec<Chart> = [Transport::Rdma, Transport::Tcp]
        .into_iter()
        .filter_map(|kind| chart(run, kind))
        .collect();
    let mut blocks = Vec::new();
    if !charts.is_empty() {
        blocks.push(Block::Charts(charts));
    }
    Section::new("Tails", blocks)
}

fn chart(run: &Run, transport: Transport) -> Option<Chart> {
    let mut by_hops = BTreeMap::<_, Vec<&Latency>>::new();
    for path in run
        .evidence
        .paths
        .iter()
        .filter(|path| path.transport == transport && path.facing)
    {
        if path.outcome.passed()
            && let Some(latency) = &path.latency_us
        {
            by_hops.entry(path.hops).or_default().push(latency);
        }
    }
    if by_hops.is_empty() {
        return None;
    }
    Some(Chart {
        title: format!(
            "{transport}: the worst path at each {}hop count",
            if run.hops_verified { "" } else { "unverified " }
        ),
        x: Axis::linear(Quantity::Hops),
        y: Axis::logarithmic(Quantity::Micros),
        curves: vec![
            worst("p50", &by_hops, |latency| latency.p50),
            worst("p99", &by_hops, |latency| latency.p99),
            worst("max", &by_hops, |latency| latency.max),
        ],
    })
}

/// A curve through the greatest `figure` at each hop count.
fn worst(
    name: &str,
    by_hops: &BTreeMap<Hops, Vec<&Latency>>,
    figure: fn(&Latency) -> f64,
) -> Curve {
    let mut points = Vec::new();
    for (&hops, latencies) in by_hops {
        let greatest = latencies.iter().copied().map(figure).fold(0.0, f64::max);
        points.push((hops as f64, greatest));
    }
    Curve::new(name, Stroke::Both, points)
}
