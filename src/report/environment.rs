//! What a run ran on.

use std::collections::BTreeSet;

use super::rows::grouped;
use crate::facts::{Devlink, PortFacts};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::record::platform::{card, hypervisor, is_soft, is_virtual};
use crate::record::run::{Away, NodeRecord, Run};
use crate::units::list;

const MOST_NAMES: usize = 4;

pub fn section(run: &Run) -> Section {
    let evidence = &run.evidence;
    let mut blocks = machines(run);
    blocks.push(Block::note(format!(
        "MTU {}; hopring {} at {}",
        evidence.topology.mtu, evidence.hopring, evidence.time
    )));
    Section::new("Ran on", blocks)
}

/// The nodes' cards and kernels, and whether their figures are those of real cards.
pub fn machines(run: &Run) -> Vec<Block> {
    let evidence = &run.evidence;
    let mut blocks = Vec::new();
    let described = evidence
        .environment
        .iter()
        .map(|node| (describe(node), node.name.as_str()));
    for ((tone, text), names) in grouped(described) {
        let label = if names.len() == evidence.environment.len() {
            "all nodes".into()
        } else {
            list(&names, MOST_NAMES)
        };
        blocks.push(Block::item(tone, format!("{label}:"), text));
    }
    if is_soft(run) || is_virtual(run) {
        let cause = if is_soft(run) {
            "Soft-RoCE is software"
        } else {
            "The nodes are virtual"
        };
        blocks.push(Block::Text(
            Tone::Warning,
            format!("{cause}: these figures are not those of a card on bare metal."),
        ));
    }
    blocks
}

fn describe(node: &NodeRecord) -> (Tone, String) {
    match (&node.unreachable, node.away) {
        (Some(reason), Some(Away::Drained | Away::Back)) => {
            return (Tone::Warning, format!("not checked: {reason}"));
        }
        (Some(reason), _) => return (Tone::Bad, format!("out of reach: {reason}")),
        (None, _) => {}
    }
    let mut text = cards(node);
    if let Some(maker) = hypervisor(node) {
        text += &format!(", in a virtual machine ({maker})");
    }
    text += &format!("; Linux {}", node.facts.kernel);
    let drivers: BTreeSet<String> = node
        .ports
        .iter()
        .filter_map(|port| port.facts.devlink.as_ref())
        .map(devlink)
        .collect();
    text.extend(drivers);
    (Tone::Plain, text)
}

/// The kinds of card that a node has.
fn cards(node: &NodeRecord) -> String {
    if node.ports.is_empty() {
        return "no ports found".into();
    }
    // A port without a link has no speed, and is no other kind of card for that.
    let speed = node.ports.iter().find_map(|port| port.facts.speed_mbps);
    let mut cards = Vec::new();
    for port in &node.ports {
        cards.push(card(&PortFacts {
            speed_mbps: port.facts.speed_mbps.or(speed),
            ..port.facts.clone()
        }));
    }
    cards.sort();
    cards.dedup();
    cards.join(" and ")
}

fn devlink(devlink: &Devlink) -> String {
    let mut parts = Vec::new();
    for name in ["fw.version", "fw.psid"] {
        if let Some(version) = devlink.versions.get(name) {
            parts.push(format!("{name} {version}"));
        }
    }
    if let Some(mode) = &devlink.eswitch {
        parts.push(format!("eswitch {mode}"));
    }
    let failing: Vec<&String> = devlink
        .health
        .iter()
        .filter(|(_, healthy)| !**healthy)
        .map(|(name, _)| name)
        .collect();
    if !failing.is_empty() {
        parts.push(format!("errors from {}", list(&failing, MOST_NAMES)));
    } else if !devlink.health.is_empty() {
        parts.push("healthy".into());
    }
    if parts.is_empty() {
        String::new()
    } else {
        format!("; {}", parts.join(", "))
    }
}
