//! Each rail's cables, with their states and latencies.

use super::rail_suffix;
use crate::analysis::run::{CableState, Run};
use crate::fabric::Rail;
use crate::fabric::topology::Layout;
use crate::output::page::{Block, Diagram, Section, Wire};
use crate::output::style::Tone;
use crate::output::table::Cell;

pub fn sections(run: &Run) -> Vec<Section> {
    let topology = &run.evidence.topology;
    let transport = topology.transport();
    let reading = match topology.layout {
        Layout::Switch => "through the switch",
        _ => "each node's east to the next one's west",
    };
    let section = |rail| {
        let title = format!("Cables{} ({transport} latency; {reading})", rail_suffix(run, rail));
        Section::new(title, vec![Block::Diagram(fabric(run, rail))])
    };
    topology.rails().map(section).collect()
}

fn fabric(run: &Run, rail: Rail) -> Diagram {
    let topology = &run.evidence.topology;
    let nodes: Vec<String> = topology.nodes.iter().map(|node| node.name.clone()).collect();
    let wire = |node: &String| {
        let cable = run.cables.iter().find(|cable| cable.rail == rail && cable.from == *node);
        Wire {
            state: state(cable.map_or(CableState::NotChecked, |cable| cable.state)),
            latency: cable.and_then(|cable| cable.latency_us).map(Cell::micros),
        }
    };
    let count = nodes.len() - usize::from(topology.layout == Layout::Chain);
    Diagram { layout: topology.layout, cables: nodes.iter().take(count).map(wire).collect(), nodes }
}

pub fn state(state: CableState) -> Cell {
    match state {
        CableState::Up => Cell::new(Tone::Good, "up"),
        CableState::Lossy => Cell::new(Tone::Bad, "LOSSY"),
        CableState::NoCarrier => Cell::new(Tone::Bad, "NO CARRIER"),
        CableState::Silent => Cell::new(Tone::Bad, "SILENT"),
        CableState::Miscabled => Cell::new(Tone::Bad, "MISCABLED"),
        CableState::Unverified => Cell::new(Tone::Warning, "unverified"),
        CableState::NotChecked => Cell::new(Tone::Warning, "not checked"),
    }
}
