//! What else a bench saw: counters that moved, and what it could not measure.

use super::rows::{grouped, rail_suffix};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::bench::{Bench, Counters};
use crate::record::run::Run;

const MOST_LINES: usize = 12;

pub fn section(run: &Run, bench: &Bench) -> Section {
    let mut blocks = vec![counters(run, &bench.counters)];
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
