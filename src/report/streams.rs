//! What a stream reached over each cable.

use crate::fabric::Topology;
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::run::{Run, StreamRecord};
use crate::units::Quantity;

const MOST_ROWS: usize = 16;

pub fn section(run: &Run) -> Section {
    let topology = &run.evidence.topology;
    let mut streams: Vec<&StreamRecord> = run.evidence.streams.iter().collect();
    if streams.is_empty() {
        return Section::new("Bandwidth", Vec::new());
    }
    let mut notes = Vec::new();
    if streams.len() > MOST_ROWS {
        notes.push(Block::note(format!(
            "These are the slowest {MOST_ROWS} of {} streams.",
            streams.len()
        )));
        streams.sort_by(|a, b| a.gbit_s.unwrap_or(0.0).total_cmp(&b.gbit_s.unwrap_or(0.0)));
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
            "With no figure to expect, a stream is compared with the others and with the baseline.",
        ));
    }
    let mut blocks = vec![Block::Table(table)];
    blocks.extend(notes);
    Section::new("Bandwidth", blocks)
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
