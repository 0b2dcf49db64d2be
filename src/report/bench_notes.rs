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
    let mut blocks = Vec::from_iter(bench.job.as_ref().map(job));
    let moved: Vec<String> = bench
        .counters
        .iter()
        .filter_map(|port| moved(run, port))
        .collect();
    blocks.push(if !moved.is_empty() {
        Block::Item(Cell::new(Tone::Warning, "Counters:"), capped(moved))
    } else if bench
        .counters
        .iter()
        .any(|port| port.after.keys().any(|name| port.before.contains_key(name)))
    {
        Block::item(
            Tone::Plain,
            "Counters:",
            "no error or congestion counter that was read rose",
        )
    } else {
        Block::item(Tone::Warning, "Counters:", "not read")
    });
    if !bench.failures.is_empty() {
        let line = |(failure, times): (&String, Vec<()>)| match times.len() {
            1 => failure.clone(),
            times => format!("{failure} ({times} times)"),
        };
        let lines = grouped(bench.failures.iter().map(|failure| (failure, ())))
            .into_iter()
            .map(line);
        blocks.push(Block::Item(
            Cell::new(Tone::Bad, "Not measured:"),
            capped(lines.collect()),
        ));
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

fn job(job: &Job) -> Block {
    let times = || job.runs.iter().map(|run| run.seconds * 1e6);
    let Some(average) = mean(times()) else {
        return Block::item(
            Tone::Warning,
            "Your job:",
            format!("{} never finished", job.command),
        );
    };
    let [average, least, most] = [
        average,
        times().fold(average, f64::min),
        times().fold(average, f64::max),
    ]
    .map(micros);
    let counted: Vec<u64> = job.runs.iter().filter_map(|run| run.rdma_packets).collect();
    let (tone, rdma) = match counted.iter().filter(|&&packets| packets == 0).count() {
        _ if counted.is_empty() => (
            Tone::Plain,
            "Whether it used RDMA is unknown: no port counts RDMA packets.".into(),
        ),
        0 => {
            let packets = mean(counted.iter().map(|&packets| packets as f64)).unwrap_or(0.0);
            (
                Tone::Plain,
                format!("The fabric sent {packets:.0} RDMA packets a run."),
            )
        }
        idle => (
            Tone::Warning,
            format!(
                "It moved no RDMA packets in {idle} of {}.",
                count(counted.len(), "run")
            ),
        ),
    };
    let timing = format!(
        "{average} on average over {} ({least} to {most})",
        count(job.runs.len(), "run")
    );
    Block::Item(
        Cell::new(tone, "Your job:"),
        vec![job.command.clone(), timing, rdma],
    )
}

fn moved(run: &Run, port: &Counters) -> Option<String> {
    let change = |(name, after): (&String, &u64)| match after.checked_sub(*port.before.get(name)?) {
        Some(0) => None,
        Some(rise) => Some(format!("{name} rose by {rise}")),
        None => Some(format!("{name} was reset")),
    };
    let changes: Vec<String> = port.after.iter().filter_map(change).collect();
    let place = format!("{} {}{}", port.node, port.side, rail_suffix(run, port.rail));
    (!changes.is_empty()).then(|| format!("{place}: {}", changes.join(", ")))
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let rest = lines.split_off(MOST_LINES);
        lines.push(format!("and {} more in the JSON", rest.len()));
    }
    lines
}
