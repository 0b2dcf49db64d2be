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
    let mut blocks = Vec::new();
    for ((tone, text), names) in grouped(
        evidence
            .environment
            .iter()
            .map(|node| (describe(node), node.name.as_str())),
    ) {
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
    blocks.push(Block::note(format!(
        "MTU {}; hopring {} at {}",
        evidence.topology.mtu, evidence.hopring, evidence.time
    )));
    Section::new("Ran on", blocks)
}

fn describe(node: &NodeRecord) -> (Tone, String) {
    match (&node.unreachable, node.away) {
        (Some(reason), Some(Away::Drained | Away::Back)) => {
            return (Tone::Warning, format!("not checked: {reason}"));
        }
        (Some(reason), _) => return (Tone::Bad, format!("out of reach: {reason}")),
        (None, _) => {}
    }
    // A port without a link has no speed, and is no other kind of card for that.
    let speed = node.ports.iter().find_map(|port| port.facts.speed_mbps);
    let with_speed = |port: &PortFacts| PortFacts {
        speed_mbps: port.speed_mbps.or(speed),
        ..port.clone()
    };
    let cards: BTreeSet<String> = node
        .ports
        .iter()
        .map(|port| card(&with_speed(&port.facts)))
        .collect();
    let cards = if cards.is_empty() {
        "no ports found".into()
    } else {
        Vec::from_iter(cards).join(" and ")
    };
    let guest = hypervisor(node).map(|maker| format!(", in a virtual machine ({maker})"));
    let drivers: BTreeSet<String> = node
        .ports
        .iter()
        .filter_map(|port| port.facts.devlink.as_ref())
        .map(devlink)
        .collect();
    (
        Tone::Plain,
        format!(
            "{cards}{}; Linux {}{}",
            guest.unwrap_or_default(),
            node.facts.kernel,
            String::from_iter(drivers)
        ),
    )
}

fn devlink(devlink: &Devlink) -> String {
    let version = |name: &str| Some(format!("{name} {}", devlink.versions.get(name)?));
    let eswitch = devlink
        .eswitch
        .as_ref()
        .map(|mode| format!("eswitch {mode}"));
    let failing: Vec<&String> = devlink
        .health
        .iter()
        .filter(|(_, healthy)| !**healthy)
        .map(|(name, _)| name)
        .collect();
    let health = if failing.is_empty() {
        "healthy".into()
    } else {
        format!("errors from {}", list(&failing, MOST_NAMES))
    };
    let parts = [
        version("fw.version"),
        version("fw.psid"),
        eswitch,
        Some(health).filter(|_| !devlink.health.is_empty()),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        String::new()
    } else {
        format!("; {}", parts.join(", "))
    }
}
