//! The RDMA paths that still work on a degraded fabric.

use super::rows::{grouped, rail_suffix};
use crate::fabric::{NodeId, RoceMode, Topology, Transport};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::record::run::{Run, Verdict};

pub fn section(run: &Run) -> Section {
    let title = "RDMA paths that still work";
    let topology = &run.evidence.topology;
    if run.verdict != Verdict::Degraded || topology.roce.mode == RoceMode::Off {
        return Section::new(title, Vec::new());
    }
    let rdma = run
        .evidence
        .paths
        .iter()
        .filter(|path| path.transport == Transport::Rdma && path.facing);
    let mut working: Vec<_> = rdma.filter(|path| path.outcome.passed()).collect();
    working.sort_by_key(|path| (path.rail, path.from));
    let mut blocks = Vec::new();
    let ports = working.iter().map(|path| {
        (
            (path.from, path.rail, &topology.port(path.to).name),
            path.to.node,
        )
    });
    for ((from, rail, far_side), ends) in grouped(ports) {
        let label = format!("{}{}", topology.short_label(from), rail_suffix(run, rail));
        blocks.push(Block::item(
            Tone::Plain,
            label,
            format!("reaches the {far_side} of {}", spans(topology, &ends)),
        ));
    }
    if blocks.is_empty() {
        blocks.push(Block::Text(Tone::Bad, "None.".into()));
    }
    Section::new(title, blocks)
}

/// The names of these nodes in the file's order, with a long unbroken stretch as `n3 to n9`.
fn spans(topology: &Topology, nodes: &[NodeId]) -> String {
    let all: Vec<NodeId> = topology.node_ids().collect();
    let mut parts = Vec::new();
    for stretch in all.split(|node| !nodes.contains(node)) {
        let names = topology.names(stretch.iter().copied());
        match names[..] {
            [] => {}
            [first, _, _, .., last] => parts.push(format!("{first} to {last}")),
            _ => parts.push(names.join(", ")),
        }
    }
    parts.join(", ")
}
