//! Each rail's cables, with their states and latencies.

use super::rows::rail_suffix;
use crate::fabric::{Cable, Layout, Medium, PortRef, Rail, Segment, Transport};
use crate::output::diagram::{Diagram, FarEnd, Plug, Wire};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::run::{CableRecord, CableState, Run};

pub fn sections(run: &Run) -> Vec<Section> {
    let topology = &run.evidence.topology;
    let transport = topology.transport();
    let reading = match topology.layout {
        Layout::Switch => "through the switch",
        Layout::Mesh
            if transport == Transport::Rdma && topology.ports().any(|(_, port)| !port.rdma) =>
        {
            "TCP where RoCE is off"
        }
        Layout::Mesh => "as the file lists them",
        Layout::Ring | Layout::Chain => "each node's east to the next one's west",
    };
    let section = |rail| {
        let title = format!(
            "Cables{} ({transport} latency; {reading})",
            rail_suffix(run, rail)
        );
        Section::new(title, vec![Block::Diagram(fabric(run, rail))])
    };
    topology.rails().map(section).collect()
}

fn fabric(run: &Run, rail: Rail) -> Diagram {
    let topology = &run.evidence.topology;
    let fabric = &topology.fabric;
    let switches: Vec<&Segment> = fabric
        .segments()
        .iter()
        .filter(|segment| segment.medium == Medium::Switch && segment.rail == rail)
        .collect();
    let plug = |at: PortRef| Plug {
        node: at.node,
        port: (topology.layout == Layout::Mesh).then(|| topology.port(at).name.clone()),
    };
    let wire = |(cable, record): (&Cable, &CableRecord)| {
        let switch = || {
            switches
                .iter()
                .position(|switch| switch.ports.contains(&cable.from))
                .map(FarEnd::Switch)
        };
        let to = cable.to.map(|to| FarEnd::Node(plug(to))).or_else(switch)?;
        Some(Wire {
            from: plug(cable.from),
            to,
            state: state(record.state),
            latency: record.latency_us.map(Cell::micros),
        })
    };
    let cables = fabric
        .cables()
        .iter()
        .zip(&run.cables)
        .filter(|(cable, _)| fabric.rail(cable.from) == rail);
    Diagram {
        layout: topology.layout,
        nodes: topology
            .nodes
            .iter()
            .map(|node| node.name.clone())
            .collect(),
        switches: (1..=switches.len())
            .map(|number| {
                if switches.len() == 1 {
                    "switch".into()
                } else {
                    format!("switch {number}")
                }
            })
            .collect(),
        cables: cables.filter_map(wire).collect(),
    }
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
