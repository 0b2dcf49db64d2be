//! What the fabric did under each load.

use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::{Evidence, Run};
use crate::units::{Quantity, list};

const MOST_COUNTERS: usize = 8;

pub fn section(run: &Run) -> Section {
    let evidence = &run.evidence;
    if evidence.loads.is_empty() {
        return Section::new("Under load", Vec::new());
    }
    let mut table = Table::new(
        1,
        [
            "load", "streams", "total", "slowest", "fairness", "p50", "p99", "idle p50",
        ],
    );
    let mut notes = vec![Block::note(
        "Fairness is 1 if all streams have the same rate. One path is timed in each load.",
    )];
    for load in &evidence.loads {
        table.row(row(evidence, load));
        notes.extend(counters(evidence, load));
    }
    if evidence.loads.iter().all(|load| load.risen.is_empty()) {
        notes.push(Block::note(
            "No counter of loss, pause or congestion moved.",
        ));
    }
    Section::new("Under load", [vec![Block::Table(table)], notes].concat())
}

fn row(evidence: &Evidence, load: &LoadRecord) -> Vec<Cell> {
    let slowest = if load.flows.iter().any(|flow| flow.failure.is_some()) {
        Cell::new(Tone::Bad, "STALL")
    } else {
        let rates = load.flows.iter().map(Flow::gbit_s);
        Cell::of(Quantity::Gbps, rates.fold(load.gbit_s(), f64::min))
    };
    let fairness = match load.fairness() {
        Some(index) => Cell::figure(format!("{index:.2}"), index, ""),
        None => Cell::absent(),
    };
    let mut cells = vec![
        Cell::plain(name(evidence, load)),
        Cell::count(load.flows.len()),
        Cell::of(Quantity::Gbps, load.gbit_s()),
        slowest,
        fairness,
    ];
    cells.extend(latencies(evidence, load));
    cells
}

/// The p50 and p99 of the load's timed flow, and the p50 of the same path when it was idle.
fn latencies(evidence: &Evidence, load: &LoadRecord) -> [Cell; 3] {
    for flow in &load.flows {
        if let Some(latency) = &flow.latency_us {
            return [
                Cell::micros(latency.p50),
                Cell::micros(latency.p99),
                Cell::measured(Quantity::Micros, idle(evidence, flow)),
            ];
        }
    }
    [Cell::absent(), Cell::absent(), Cell::absent()]
}

fn name(evidence: &Evidence, load: &LoadRecord) -> String {
    match load.target {
        Some(node) => format!("many to {}", evidence.topology.nodes[node].name),
        None => "all cables".into(),
    }
}

fn idle(evidence: &Evidence, flow: &Flow) -> Option<f64> {
    let path = evidence.paths.iter().find(|path| {
        path.from == flow.from && path.to == flow.to && path.transport == flow.transport
    })?;
    Some(path.latency_us.as_ref()?.p50)
}

/// The counters that rose under a load, the greatest rise first.
fn counters(evidence: &Evidence, load: &LoadRecord) -> Option<Block> {
    if load.risen.is_empty() {
        return None;
    }
    let mut rises = Vec::new();
    for (&port, risen) in &load.risen {
        let place = evidence.topology.label(port);
        for (counter, &rise) in risen {
            rises.push((rise, format!("{counter} by {rise} at {place}")));
        }
    }
    rises.sort_by_key(|(rise, _)| std::cmp::Reverse(*rise));
    let said: Vec<String> = rises.into_iter().map(|(_, text)| text).collect();
    Some(Block::text(format!(
        "Counters that rose with {}: {}.",
        name(evidence, load),
        list(&said, MOST_COUNTERS)
    )))
}
