//! The user's job in a bench: its times over each transport, and what RDMA gains it.

use super::judgement::judgement;
use crate::output::chart::{Bar, Bars};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::bench::Bench;
use crate::record::job::Job;
use crate::record::stats::mean;
use crate::units::{Quantity, count};

pub fn section(bench: &Bench) -> Section {
    let title = "Bench: your job";
    let Some(first) = bench.job.as_ref().filter(|job| !job.runs.is_empty()) else {
        return Section::new(title, Vec::new());
    };
    let mut table = Table::new(1, ["over", "mean", "least", "most", "in MPI", "rounds"]);
    let mut bars = Vec::new();
    let mut notes = Vec::new();
    for job in bench.jobs() {
        let Some(estimate) = job.estimate() else {
            continue;
        };
        let name = job
            .transport()
            .map_or("its own choice".into(), |it| it.to_string());
        let values = job.values().into_iter();
        table.row([
            Cell::plain(&name),
            Cell::of(job.quantity(), estimate.mean),
            Cell::measured(job.quantity(), values.clone().reduce(f64::min)),
            Cell::measured(job.quantity(), values.reduce(f64::max)),
            job.mpi_share().map_or_else(Cell::absent, Cell::share),
            Cell::count(estimate.count),
        ]);
        bars.push(Bar::measured(format!("Over {name}"), estimate));
        notes.extend(use_of_rdma(job));
    }
    let mut blocks = vec![
        Block::text(description(first)),
        Block::Table(table),
        Block::Bars(bars_of(first.quantity(), bars)),
    ];
    blocks.extend(notes);
    Section::new(title, blocks)
}

pub fn bars_of(quantity: Quantity, bars: Vec<Bar>) -> Bars {
    let what = if quantity.is_more_better() {
        "The job's rate; longer is better"
    } else {
        "The job's time; shorter is better"
    };
    Bars {
        title: format!("{what}. Lines show 95% intervals."),
        quantity,
        bars,
    }
}

/// What ran, and what its figures are.
pub fn description(job: &Job) -> String {
    let command = &job.command;
    let Some(setup) = &job.setup else {
        return format!("{command}, timed whole on the controller.");
    };
    let ranks = count(setup.ranks(), "rank");
    let timing = match &setup.figure {
        Some(_) => "by its own figure",
        None if job.is_timed_without_mpi_start() => "timed without MPI's own start and end",
        None => "timed from their start to their end",
    };
    format!(
        "{command}, as {ranks} on {}, {timing}.",
        setup.nodes.join(", ")
    )
}

/// The closing sentence about the job.
pub fn conclusion(bench: &Bench) -> Option<(Cell, String)> {
    let job = bench.job.as_ref()?;
    let first = job.estimate()?;
    let text = match bench.tcp_job.as_ref().and_then(Job::estimate) {
        Some(_) if bench.jobs().any(Job::took_other_transport) => {
            "RDMA and TCP are not compared, since it did not keep to the transport that it was given.".into()
        }
        Some(tcp) => judgement(["RDMA", "TCP"], job.quantity(), [first, tcp], None),
        None => {
            let over = job.transport().map_or(String::new(), |it| format!(" over {it}"));
            let rounds = count(first.count, "round");
            format!("{}{over}, in {rounds}.", job.quantity().show(first.mean))
        }
    };
    Some((Cell::new(Tone::Strong, "Your job:"), text))
}

fn use_of_rdma(job: &Job) -> Option<Block> {
    if let Some(transport) = job.transport() {
        if !job.took_other_transport() {
            return None;
        }
        let text =
            format!("It was set up for {transport}, but the counters show the other transport.");
        return Some(Block::Text(Tone::Warning, text));
    }
    let counted: Vec<u64> = job.runs.iter().filter_map(|run| run.rdma_packets).collect();
    let Some(packets) = mean(counted.iter().map(|&packets| packets as f64)) else {
        let text = "Whether it used RDMA is unknown: no port counts RDMA packets.";
        return Some(Block::text(text));
    };
    let idle = counted.iter().filter(|&&packets| packets == 0).count();
    if idle > 0 {
        let runs = count(counted.len(), "run");
        let text = format!("It moved no RDMA packets in {idle} of {runs}.");
        return Some(Block::Text(Tone::Warning, text));
    }
    let text = format!("The fabric sent {packets:.0} RDMA packets a run.");
    Some(Block::text(text))
}
