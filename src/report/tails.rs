//! How far the slowest round trips lie from the median.

use std::collections::BTreeMap;

use crate::fabric::Transport;
use crate::output::chart::{Axis, Chart, Curve, Stroke};
use crate::output::page::{Block, Section};
use crate::record::run::{Latency, Run};
use crate::units::Quantity;

pub fn section(run: &Run) -> Section {
    let charts: Vec<Chart> = [Transport::Rdma, Transport::Tcp]
        .into_iter()
        .filter_map(|kind| chart(run, kind))
        .collect();
    Section::new(
        "Tails",
        if charts.is_empty() {
            Vec::new()
        } else {
            vec![Block::Charts(charts)]
        },
    )
}

fn chart(run: &Run, transport: Transport) -> Option<Chart> {
    let mut by_hops = BTreeMap::<_, Vec<&Latency>>::new();
    for path in run
        .evidence
        .paths
        .iter()
        .filter(|path| path.transport == transport && path.facing)
    {
        if let Some(latency) = path.latency_us.as_ref().filter(|_| path.outcome.passed()) {
            by_hops.entry(path.hops).or_default().push(latency);
        }
    }
    let curve = |name, figure: fn(&Latency) -> f64| {
        let worst = |latencies: &[&Latency]| {
            latencies
                .iter()
                .map(|latency| figure(latency))
                .fold(0.0, f64::max)
        };
        Curve::new(
            name,
            Stroke::Both,
            by_hops
                .iter()
                .map(|(&hops, latencies)| (hops as f64, worst(latencies))),
        )
    };
    (!by_hops.is_empty()).then(|| Chart {
        title: format!(
            "{transport}: the worst path at each {}hop count",
            if run.hops_verified { "" } else { "unverified " }
        ),
        x: Axis::linear(Quantity::Hops),
        y: Axis::logarithmic(Quantity::Micros),
        curves: vec![
            curve("p50", |of| of.p50),
            curve("p99", |of| of.p99),
            curve("max", |of| of.max),
        ],
    })
}
