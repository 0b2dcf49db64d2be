//! What a run ran on.

use std::collections::BTreeSet;

use super::grouped;
use crate::analysis::products;
use crate::analysis::run::{NodeRecord, Run};
use crate::output::page::{Block, Section};
use crate::output::style::Tone;
use crate::plan::facts::{Devlink, PortFacts};
use crate::units::list;

const MOST_NAMES: usize = 4;

pub fn section(run: &Run) -> Section {
    let evidence = &run.evidence;
    let mut blocks = Vec::new();
    for ((tone, text), names) in grouped(evidence.environment.iter().map(|node| (describe(node), node.name.as_str()))) {
        let label =
            if names.len() == evidence.environment.len() { "all nodes".into() } else { list(&names, MOST_NAMES) };
        blocks.push(Block::item(tone, format!("{label}:"), text));
    }
    if is_soft(run) || is_virtual(run) {
        let cause = if is_soft(run) { "Soft-RoCE is software" } else { "The nodes are virtual" };
        blocks
            .push(Block::Text(Tone::Warning, format!("{cause}: these figures are not those of a card on bare metal.")));
    }
    blocks
        .push(Block::note(format!("MTU {}; hopring {} at {}", evidence.topology.mtu, evidence.hopring, evidence.time)));
    Section::new("Ran on", blocks)
}

pub fn is_soft(run: &Run) -> bool {
    run.evidence.ports().any(|(_, port)| port.facts.rdma.as_ref().is_some_and(|rdma| rdma.soft))
}

pub fn is_virtual(run: &Run) -> bool {
    run.evidence.environment.iter().any(|node| hypervisor(node).is_some())
}

/// Only an x86 processor says that it has one; elsewhere the machine's devices tell.
fn hypervisor(node: &NodeRecord) -> Option<&str> {
    let product = || node.machine.product.as_deref().unwrap_or("a hypervisor");
    node.facts.hypervisor.as_deref().or(node.machine.virtualised.then(product))
}

/// Every different kind of port in the run.
pub fn cards(run: &Run) -> BTreeSet<String> {
    run.evidence.ports().map(|(_, port)| card(&port.facts)).collect()
}

fn describe(node: &NodeRecord) -> (Tone, String) {
    if let Some(reason) = &node.unreachable {
        return (Tone::Bad, format!("out of reach: {reason}"));
    }
    let cards: BTreeSet<String> = node.ports.iter().map(|port| card(&port.facts)).collect();
    let cards = if cards.is_empty() { "no ports found".into() } else { Vec::from_iter(cards).join(" and ") };
    let emulation = hypervisor(node).map(|maker| format!(", under emulation ({maker})"));
    let drivers: BTreeSet<String> =
        node.ports.iter().filter_map(|port| port.facts.devlink.as_ref()).map(devlink).collect();
    (
        Tone::Plain,
        format!("{cards}{}; Linux {}{}", emulation.unwrap_or_default(), node.facts.kernel, String::from_iter(drivers)),
    )
}

fn devlink(devlink: &Devlink) -> String {
    let version = |name: &str| Some(format!("{name} {}", devlink.versions.get(name)?));
    let eswitch = devlink.eswitch.as_ref().map(|mode| format!("eswitch {mode}"));
    let failing: Vec<&String> = devlink.health.iter().filter(|(_, healthy)| !**healthy).map(|(name, _)| name).collect();
    let health =
        if failing.is_empty() { "healthy".into() } else { format!("errors from {}", list(&failing, MOST_NAMES)) };
    let parts =
        [version("fw.version"), version("fw.psid"), eswitch, Some(health).filter(|_| !devlink.health.is_empty())];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { String::new() } else { format!("; {}", parts.join(", ")) }
}

fn card(port: &PortFacts) -> String {
    let driver = port.driver.as_deref().unwrap_or("an unknown driver");
    let model = port.pci_id.as_deref().map_or("unknown card".into(), |id| {
        let hex = |digits| u16::from_str_radix(digits, 16).ok();
        let numbers = id.split_once(':').and_then(|(vendor, device)| hex(vendor).zip(hex(device)));
        numbers.and_then(products::name).map_or(format!("card {id}"), Into::into)
    });
    let speed = port.speed_mbps.map(|mbps| format!(" at {} Gb/s", f64::from(mbps) / 1e3)).unwrap_or_default();
    match &port.rdma {
        Some(rdma) if rdma.soft => format!("Soft-RoCE on {driver}{speed}"),
        Some(rdma) => format!("{model}{speed} ({driver}, firmware {})", rdma.firmware.as_deref().unwrap_or("unknown")),
        None => format!("{model}{speed} ({driver}, no RDMA device)"),
    }
}
