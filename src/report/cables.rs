//! Each rail's cables, with their states and latencies.

use super::rows::rail_suffix;
use crate::fabric::{Layout, Medium, PortRef, Rail, Segment, Topology, Transport};
use crate::output::diagram::{Diagram, FarEnd, Plug, Wire};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::run::{CableState, Run};

pub fn section(run: &Run, rail: Rail) -> Section {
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
    let title = format!(
        "Cables{} ({transport} latency; {reading})",
        rail_suffix(run, rail)
    );
    Section::new(title, vec![Block::Diagram(diagram(run, rail))])
}

fn diagram(run: &Run, rail: Rail) -> Diagram {
    let topology = &run.evidence.topology;
    let fabric = &topology.fabric;
    let switches: Vec<&Segment> = fabric
        .segments()
        .iter()
        .filter(|segment| segment.medium == Medium::Switch && segment.rail == rail)
        .collect();
    let mut wires = Vec::new();
    for (cable, record) in fabric.cables().iter().zip(&run.cables) {
        if fabric.rail(cable.from) != rail {
            continue;
        }
        let switch = switches
            .iter()
            .position(|switch| switch.ports.contains(&cable.from));
        let to = match (cable.to, switch) {
            (Some(to), _) => FarEnd::Node(plug(topology, to)),
            (None, Some(switch)) => FarEnd::Switch(switch),
            (None, None) => continue,
        };
        wires.push(Wire {
            from: plug(topology, cable.from),
            to,
            state: state(record.state),
            latency: record.latency_us.map(Cell::micros),
        });
    }
    Diagram {
        layout: topology.layout,
        nodes: topology
            .nodes
            .iter()
            .map(|node| node.name.clone())
            .collect(),
        switches: switch_names(switches.len()),
        cables: wires,
    }
}

fn plug(topology: &Topology, at: PortRef) -> Plug {
    let port = match topology.layout {
        Layout::Mesh => Some(topology.port(at).name.clone()),
        Layout::Ring | Layout::Chain | Layout::Switch => None,
    };
    Plug {
        node: at.node,
        port,
    }
}

fn switch_names(count: usize) -> Vec<String> {
    if count == 1 {
        return vec!["switch".into()];
    }
    (1..=count)
        .map(|number| format!("switch {number}"))
        .collect()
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
