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
        let slowest = match load.flows.iter().any(|flow| flow.failure.is_some()) {
            true => Cell::new(Tone::Bad, "STALL"),
            false => Cell::of(
                Quantity::Gbps,
                load.flows
                    .iter()
                    .map(Flow::gbit_s)
                    .fold(load.gbit_s(), f64::min),
            ),
        };
        let fairness = load.fairness().map_or_else(Cell::absent, |index| {
            Cell::figure(format!("{index:.2}"), index, "")
        });
        let timed = load
            .flows
            .iter()
            .find_map(|flow| Some((flow, flow.latency_us.as_ref()?)));
        let latencies = [
            timed.map(|(_, latency)| latency.p50),
            timed.map(|(_, latency)| latency.p99),
            timed.and_then(|(flow, _)| idle(evidence, flow)),
        ];
        let rates = [
            Cell::count(load.flows.len()),
            Cell::of(Quantity::Gbps, load.gbit_s()),
            slowest,
            fairness,
        ];
        let latencies = latencies.map(|us| us.map_or_else(Cell::absent, Cell::micros));
        table.row(
            [Cell::plain(name(evidence, load))]
                .into_iter()
                .chain(rates)
                .chain(latencies),
        );
        notes.extend(counters(evidence, load));
    }
    if evidence.loads.iter().all(|load| load.risen.is_empty()) {
        notes.push(Block::note(
            "No counter of loss, pause or congestion moved.",
        ));
    }
    Section::new("Under load", [vec![Block::Table(table)], notes].concat())
}

fn name(evidence: &Evidence, load: &LoadRecord) -> String {
    load.target.map_or("all cables".into(), |node| {
        format!("many to {}", evidence.topology.nodes[node].name)
    })
}

fn idle(evidence: &Evidence, flow: &Flow) -> Option<f64> {
    let own = (flow.from, flow.to, flow.transport);
    Some(
        evidence
            .paths
            .iter()
            .find(|path| (path.from, path.to, path.transport) == own)?
            .latency_us
            .as_ref()?
            .p50,
    )
}

fn counters(evidence: &Evidence, load: &LoadRecord) -> Option<Block> {
    let mut rises = Vec::from_iter(
        load.risen
            .iter()
            .flat_map(|(port, risen)| risen.iter().map(move |rise| (port, rise))),
    );
    rises.sort_by_key(|(_, (_, rise))| std::cmp::Reverse(**rise));
    let said = rises.into_iter().map(|(port, (name, rise))| {
        format!("{name} by {rise} at {}", evidence.topology.label(*port))
    });
    let said = list(&Vec::from_iter(said), MOST_COUNTERS);
    (!load.risen.is_empty()).then(|| {
        Block::text(format!(
            "Counters that rose with {}: {said}.",
            name(evidence, load)
        ))
    })
}
