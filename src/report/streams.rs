//! What a stream reached over each cable.

use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::run::{Run, StreamRecord};
use crate::units::Quantity;

const MOST_ROWS: usize = 16;

pub fn section(run: &Run) -> Section {
    let topology = &run.evidence.topology;
    let rate = |gbit_s: Option<f64>| {
        gbit_s.map_or_else(Cell::absent, |rate| Cell::of(Quantity::Gbps, rate))
    };
    let mut streams = Vec::from_iter(&run.evidence.streams);
    let mut notes = Vec::new();
    if streams.len() > MOST_ROWS {
        notes.push(Block::note(format!(
            "These are the slowest {MOST_ROWS} of {} streams.",
            streams.len()
        )));
        let slowness = |stream: &StreamRecord| stream.gbit_s.unwrap_or(0.0);
        streams.sort_by(|a, b| slowness(a).total_cmp(&slowness(b)));
        streams.truncate(MOST_ROWS);
    }
    let mut table = Table::new(
        3,
        ["from", "to", "over", "one way", "both ways", "expected"],
    );
    for stream in &streams {
        let [from, to] = [
            topology.label(stream.from),
            topology.node_name(stream.to).into(),
        ]
        .map(Cell::plain);
        let failed = || Cell::new(Tone::Bad, "FAIL");
        let one_way = if stream.gbit_s.is_none() {
            failed()
        } else {
            rate(stream.gbit_s)
        };
        let both_ways = if stream.gbit_s.and(stream.failure.as_ref()).is_some() {
            failed()
        } else {
            rate(stream.both_ways_gbit_s)
        };
        table.row([
            from,
            to,
            Cell::plain(stream.transport.to_string()),
            one_way,
            both_ways,
            rate(stream.expected_gbit_s),
        ]);
    }
    if streams
        .iter()
        .any(|stream| stream.expected_gbit_s.is_none())
    {
        notes.push(Block::note(
            "With no figure to expect, a stream is compared with the others and with the baseline.",
        ));
    }
    let blocks = if streams.is_empty() {
        Vec::new()
    } else {
        [vec![Block::Table(table)], notes].concat()
    };
    Section::new("Bandwidth", blocks)
}
