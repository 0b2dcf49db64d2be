//! The RDMA paths that still work on a degraded fabric.

use super::rows::{grouped, rail_suffix};
use crate::fabric::{RoceMode, Transport};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::record::run::{Run, Verdict};

pub fn section(run: &Run) -> Section {
    let (title, topology) = ("RDMA paths that still work", &run.evidence.topology);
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
        let nodes = topology.nodes.iter().enumerate();
        let names: Vec<_> = nodes
            .map(|(position, node)| ends.contains(&position).then_some(node.name.as_str()))
            .collect();
        let label = format!("{}{}", topology.short_label(from), rail_suffix(run, rail));
        blocks.push(Block::item(
            Tone::Plain,
            label,
            format!("reaches the {far_side} of {}", spans(&names)),
        ));
    }
    if blocks.is_empty() {
        blocks.push(Block::Text(Tone::Bad, "None.".into()));
    }
    Section::new(title, blocks)
}

/// The names that are present, with a long unbroken stretch as `n3 to n9`.
fn spans(names: &[Option<&str>]) -> String {
    let stretches = names
        .split(Option::is_none)
        .map(|stretch| stretch.iter().flatten().copied().collect::<Vec<_>>());
    let span = |stretch: Vec<&str>| match stretch[..] {
        [first, _, _, .., last] => format!("{first} to {last}"),
        _ => stretch.join(", "),
    };
    stretches
        .filter(|stretch| !stretch.is_empty())
        .map(span)
        .collect::<Vec<_>>()
        .join(", ")
}
