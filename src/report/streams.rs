//! What a stream reached over each cable, and over the paths.

use std::cmp::Ordering;

use crate::fabric::Topology;
use crate::measure::bandwidth::judge;
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::run::{Evidence, Run, StreamRecord};
use crate::units::{Quantity, count, gbps};

const MOST_ROWS: usize = 16;

pub fn section(run: &Run) -> Section {
    let topology = &run.evidence.topology;
    let mut streams: Vec<&StreamRecord> = run.evidence.streams.iter().collect();
    streams.retain(|stream| stream.is_of_a_cable());
    if streams.is_empty() {
        return Section::new("Bandwidth", Vec::new());
    }
    let mut notes = Vec::new();
    if streams.len() > MOST_ROWS {
        notes.push(Block::note(format!(
            "These are the slowest {MOST_ROWS} of {} streams.",
            streams.len()
        )));
        streams.sort_by(|a, b| by_rate(a, b));
        streams.truncate(MOST_ROWS);
    }
    let mut table = Table::new(
        3,
        ["from", "to", "over", "one way", "both ways", "expected"],
    );
    for stream in &streams {
        table.row(row(topology, stream));
    }
    if streams
        .iter()
        .any(|stream| stream.expected_gbit_s.is_none())
    {
        notes.push(Block::note(
            "With no figure to expect, a stream is compared with its link's speed, the others and the baseline.",
        ));
    }
    notes.extend(paths(&run.evidence));
    notes.extend(processors(&run.evidence));
    let mut blocks = vec![Block::Table(table)];
    blocks.extend(notes);
    Section::new("Bandwidth", blocks)
}

/// The cables' rates, in one sentence.
pub fn summary(run: &Run) -> Option<Block> {
    let of_cables = run.evidence.streams.iter().filter(|it| it.is_of_a_cable());
    let rates = of_cables.filter_map(|stream| stream.gbit_s);
    let least = gbps(rates.clone().reduce(f64::min)?);
    let most = gbps(rates.reduce(f64::max)?);
    Some(Block::text(format!(
        "Each cable carried a stream of {least} to {most}, one way."
    )))
}

fn paths(evidence: &Evidence) -> Option<Block> {
    let mut streams: Vec<&StreamRecord> = evidence.streams.iter().collect();
    streams.retain(|stream| !stream.is_of_a_cable());
    let slowest = slowest(&streams)?;
    let reached = match slowest.gbit_s {
        Some(rate) => format!("reached {}", gbps(rate)),
        None => "did not finish".into(),
    };
    Some(Block::note(format!(
        "{} streams ran through nodes or between node addresses. The slowest, {} over {}, {reached}.",
        streams.len(),
        slowest.label(&evidence.topology),
        slowest.transport
    )))
}

/// The evidence for the verdict's claim that processors set the pace.
fn processors(evidence: &Evidence) -> Option<Block> {
    let mut streams: Vec<&StreamRecord> = evidence.streams.iter().collect();
    streams.retain(|stream| judge::is_held_back_by_processors(evidence, stream));
    let least = streams
        .iter()
        .filter_map(|stream| stream.processors)
        .min_by(f64::total_cmp)?;
    Some(Block::note(format!(
        "Processors held {} well under the links' speed: each kept {:.0}% of one busy, or more.",
        count(streams.len(), "stream"),
        100.0 * least
    )))
}

fn slowest<'a>(streams: &[&'a StreamRecord]) -> Option<&'a StreamRecord> {
    streams.iter().copied().min_by(|a, b| by_rate(a, b))
}

fn by_rate(a: &StreamRecord, b: &StreamRecord) -> Ordering {
    a.gbit_s.unwrap_or(0.0).total_cmp(&b.gbit_s.unwrap_or(0.0))
}

fn row(topology: &Topology, stream: &StreamRecord) -> [Cell; 6] {
    let one_way = match stream.gbit_s {
        Some(rate) => Cell::of(Quantity::Gbps, rate),
        None => Cell::new(Tone::Bad, "FAIL"),
    };
    // A stream that has a rate one way and a failure too has failed in the second test.
    let both_ways = if stream.gbit_s.is_some() && stream.failure.is_some() {
        Cell::new(Tone::Bad, "FAIL")
    } else {
        Cell::measured(Quantity::Gbps, stream.both_ways_gbit_s)
    };
    [
        Cell::plain(topology.label(stream.from)),
        Cell::plain(topology.node_name(stream.to)),
        Cell::plain(stream.transport.to_string()),
        one_way,
        both_ways,
        Cell::measured(Quantity::Gbps, stream.expected_gbit_s),
    ]
}
