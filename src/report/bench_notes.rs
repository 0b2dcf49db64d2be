//! What else a bench saw: the user's job, counters that moved, and what it could not measure.

use super::rows::{grouped, rail_suffix};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::bench::{Bench, Counters, Job};
use crate::record::run::Run;
use crate::record::stats::mean;
use crate::units::{count, micros};

const MOST_LINES: usize = 12;

pub fn section(run: &Run, bench: &Bench) -> Section {
    let mut blocks = Vec::new();
    if let Some(timed) = &bench.job {
        blocks.push(job(timed));
    }
    blocks.push(counters(run, &bench.counters));
    if !bench.failures.is_empty() {
        blocks.push(failures(&bench.failures));
    }
    if bench.interrupted {
        blocks.push(Block::item(
            Tone::Warning,
            "Interrupted:",
            "some figures have fewer rounds than others, or none",
        ));
    }
    Section::new("Bench: notes", blocks)
}

fn counters(run: &Run, ports: &[Counters]) -> Block {
    let moved: Vec<String> = ports.iter().filter_map(|port| moved(run, port)).collect();
    if !moved.is_empty() {
        return Block::Item(Cell::new(Tone::Warning, "Counters:"), capped(moved));
    }
    let any_read_twice = ports
        .iter()
        .any(|port| port.after.keys().any(|name| port.before.contains_key(name)));
    if !any_read_twice {
        return Block::item(Tone::Warning, "Counters:", "not read");
    }
    Block::item(
        Tone::Plain,
        "Counters:",
        "no error or congestion counter that was read rose",
    )
}

fn failures(failures: &[String]) -> Block {
    let mut lines = Vec::new();
    for (failure, times) in grouped(failures.iter().map(|failure| (failure, ()))) {
        lines.push(match times.len() {
            1 => failure.clone(),
            times => format!("{failure} ({times} times)"),
        });
    }
    Block::Item(Cell::new(Tone::Bad, "Not measured:"), capped(lines))
}

fn job(job: &Job) -> Block {
    let times = job.runs.iter().map(|run| run.seconds * 1e6);
    let Some(average) = mean(times.clone()) else {
        return Block::item(
            Tone::Warning,
            "Your job:",
            format!("{} never finished", job.command),
        );
    };
    let least = times.clone().fold(average, f64::min);
    let most = times.fold(average, f64::max);
    let timing = format!(
        "{} on average over {} ({} to {})",
        micros(average),
        count(job.runs.len(), "run"),
        micros(least),
        micros(most)
    );
    let (tone, rdma) = use_of_rdma(job);
    Block::Item(
        Cell::new(tone, "Your job:"),
        vec![job.command.clone(), timing, rdma],
    )
}

fn use_of_rdma(job: &Job) -> (Tone, String) {
    let counted: Vec<u64> = job.runs.iter().filter_map(|run| run.rdma_packets).collect();
    let Some(packets) = mean(counted.iter().map(|&packets| packets as f64)) else {
        let text = "Whether it used RDMA is unknown: no port counts RDMA packets.";
        return (Tone::Plain, text.into());
    };
    let idle = counted.iter().filter(|&&packets| packets == 0).count();
    if idle > 0 {
        let runs = count(counted.len(), "run");
        let text = format!("It moved no RDMA packets in {idle} of {runs}.");
        return (Tone::Warning, text);
    }
    let text = format!("The fabric sent {packets:.0} RDMA packets a run.");
    (Tone::Plain, text)
}

/// A line about those of a port's counters that moved, if any did.
fn moved(run: &Run, port: &Counters) -> Option<String> {
    let mut changes = Vec::new();
    for (name, after) in &port.after {
        let Some(before) = port.before.get(name) else {
            continue;
        };
        match after.checked_sub(*before) {
            Some(0) => {}
            Some(rise) => changes.push(format!("{name} rose by {rise}")),
            None => changes.push(format!("{name} was reset")),
        }
    }
    if changes.is_empty() {
        return None;
    }
    let place = format!("{} {}{}", port.node, port.side, rail_suffix(run, port.rail));
    Some(format!("{place}: {}", changes.join(", ")))
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let rest = lines.split_off(MOST_LINES);
        lines.push(format!("and {} more in the JSON", rest.len()));
    }
    lines
}
