//! Findings about host chaining, by which a card's firmware passes frames on.

use std::collections::BTreeSet;

use crate::fabric::{NodeId, PortRef, Topology, Transit};
use crate::facts::{Firmware, NodeFacts, PortFacts};
use crate::plan::card::CHAINING;
use crate::plan::port_id::pci_slot;
use crate::plan::roce::Profile;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, PathRecord};

/// The only model for which host chaining has been reported to work.
const KNOWN_TO_CHAIN: &str = "ConnectX5";
const OTHER_TRANSITS: &str =
    "Use `transit: routed`, which gives neighbours RDMA and every pair TCP.";

/// One node's fabric ports.
type Ports<'a> = [(PortRef, &'a PortFacts)];

/// What a node's cards tell before anything is changed.
pub fn before_apply(
    topology: &Topology,
    node: &NodeFacts,
    cards: &[Firmware],
    ports: &Ports<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if passes_on(topology, ports) {
        if topology.transit == Some(Transit::Firmware) {
            findings.extend(unsupported(topology, cards, ports));
        }
        findings.extend(left_as_it_is(node, cards));
    }
    for card in cards {
        findings.extend(obstacles(topology, card, ports));
    }
    findings
}

/// What a node's cards tell, together with the paths through it.
pub fn after_probes(evidence: &Evidence, node: NodeId) -> Vec<Finding> {
    let topology = &evidence.topology;
    let record = &evidence.environment[node];
    let mut findings = Vec::new();
    let Some(config) = record.config.seen() else {
        return findings;
    };
    let ports = record.port_facts();
    for card in &config.firmware {
        findings.extend(obstacles(topology, card, &ports));
    }
    if passes_on(topology, &ports) {
        findings.extend(
            config
                .firmware
                .iter()
                .find_map(|card| match why_unread(card) {
                    Some(why) => Some(by_probes_alone(evidence, node, &why)),
                    None => lacks_setting(card),
                }),
        );
    }
    findings
}

fn passes_on(topology: &Topology, ports: &Ports<'_>) -> bool {
    ports.iter().any(|(at, _)| topology.passes_on(*at))
}

/// The ports that are to be chained are not on one card, or their card cannot chain.
fn unsupported(topology: &Topology, cards: &[Firmware], ports: &Ports<'_>) -> Option<Finding> {
    for (at, port) in ports {
        if !topology.passes_on(*at) {
            continue;
        }
        let siblings: Vec<PortRef> = topology.fabric.siblings(*at).collect();
        let (_, sibling) = ports.iter().find(|(other, _)| siblings.contains(other))?;
        if card_of(port).is_none() || card_of(port) != card_of(sibling) {
            let cause = format!(
                "{} and {} are not two ports of one card, so no firmware joins them.",
                port.link.name, sibling.link.name
            );
            return Some(Finding::error(
                Code::ChainingUnsupported,
                cause,
                OTHER_TRANSITS,
            ));
        }
    }
    cards.iter().find_map(lacks_setting)
}

fn card_of(port: &PortFacts) -> Option<&str> {
    port.link.pci.as_deref().map(pci_slot)
}

/// The card was read, and has no such setting.
fn lacks_setting(card: &Firmware) -> Option<Finding> {
    if card.unreadable.is_some() || card.rows.contains_key(CHAINING) {
        return None;
    }
    let cause = format!(
        "The card at {} does not list {CHAINING}, so it has no host chaining.",
        card.pci
    );
    Some(Finding::error(
        Code::ChainingUnsupported,
        cause,
        OTHER_TRANSITS,
    ))
}

/// A card cannot be read, and so an apply will not change it.
fn left_as_it_is(node: &NodeFacts, cards: &[Firmware]) -> Option<Finding> {
    let why = cards.iter().find_map(why_unread)?;
    let cause = format!(
        "{why} hopring leaves them as they are, so the fabric works only if chaining is on already."
    );
    Some(Finding::warning(
        Code::ChainingUnread,
        cause,
        way_to_firmware(node),
    ))
}

fn why_unread(card: &Firmware) -> Option<String> {
    let why = card.unreadable.as_ref()?;
    Some(format!(
        "The firmware settings of {} cannot be read: {why}.",
        card.pci
    ))
}

fn way_to_firmware(node: &NodeFacts) -> &'static str {
    if node.locked_down {
        "To let hopring read and set them, install NVIDIA's MFT with its signed kernel modules and run `mst start`, \
         or turn Secure Boot off."
    } else {
        "To let hopring read and set them, install mstflint or NVIDIA's MFT, and see that its query works."
    }
}

/// What the probes showed of a card that cannot be read, for the reason `why`.
fn by_probes_alone(evidence: &Evidence, node: NodeId, why: &str) -> Finding {
    let topology = &evidence.topology;
    let fix = way_to_firmware(&evidence.environment[node].facts);
    let through: Vec<&PathRecord> = evidence
        .paths
        .iter()
        .filter(|path| path.required && passes_through(topology, path, node))
        .collect();
    if through.is_empty() && topology.nodes.len() > 2 {
        let cause = format!(
            "{why} No path through the node was probed either, so nothing shows that it chains."
        );
        return Finding::error(Code::ChainingUnread, cause, "Validate with --all-paths.");
    }
    if !through.is_empty() && through.iter().all(|path| path.outcome.passed()) {
        let cause = format!(
            "{why} The paths through the node pass, so it chains now. Its setting for the next boot was not checked."
        );
        return Finding::info(Code::ChainingUnread, cause, fix);
    }
    let cause = format!("{why} The probes have not shown that chaining is on.");
    Finding::warning(Code::ChainingUnread, cause, fix)
}

fn passes_through(topology: &Topology, path: &PathRecord, node: NodeId) -> bool {
    path.from.node != node
        && path.to.node != node
        && topology.paths.nodes(&path.path()).contains(&node)
}

/// What is said, or known, to stand in the way of host chaining. None of it is sure enough to refuse on.
fn obstacles(topology: &Topology, card: &Firmware, ports: &Ports<'_>) -> Vec<Finding> {
    let pci = &card.pci;
    let mut findings = Vec::new();
    if next_boot(card, CHAINING).is_none() {
        return findings;
    }
    if let Some(model) = &card.model
        && !model.replace('-', "").starts_with(KNOWN_TO_CHAIN)
    {
        let cause = format!(
            "The {model} at {pci} lists host chaining, but it is known to work only on ConnectX-5."
        );
        let fix = "The probes will tell. If they fail, use `transit: routed`.";
        findings.push(Finding::warning(Code::ChainingUnproven, cause, fix));
    }
    let has_virtual_functions = ports.iter().any(|(_, port)| port.virtual_functions > 0);
    if next_boot(card, "SRIOV_EN") == Some(1) || has_virtual_functions {
        let cause = "SR-IOV is on, which is said to stop host chaining.";
        let fix = format!("If transit fails, run `mstconfig -d {pci} set SRIOV_EN=0` and reboot.");
        findings.push(Finding::warning(Code::ChainingSriov, cause, fix));
    }
    let is_bonded = ports.iter().any(|(_, port)| port.link.master.is_some());
    if next_boot(card, "LAG_RESOURCE_ALLOCATION") == Some(1) || is_bonded {
        let cause = "The card is set up for LAG, which is said to stop host chaining.";
        let fix = "If transit fails, take the ports out of their bond, and set LAG_RESOURCE_ALLOCATION=0.";
        findings.push(Finding::warning(Code::ChainingLag, cause, fix));
    }
    findings.extend(no_buffer(topology, card));
    findings
}

fn no_buffer(topology: &Topology, card: &Firmware) -> Option<Finding> {
    let mut zeros = Vec::new();
    for priority in BTreeSet::from([0, Profile::of(topology).priority]) {
        for array in ["DESCRIPTORS", "TOTAL_BUFFER_SIZE"] {
            let element = format!("HOST_CHAINING_{array}[{priority}]");
            if next_boot(card, &element) == Some(0) {
                zeros.push(element);
            }
        }
    }
    if zeros.is_empty() {
        return None;
    }
    let cause = format!(
        "At {}, {} is 0, which drops that priority's chained traffic.",
        card.pci,
        zeros.join(" and ")
    );
    let fix = "Give it a size with mstconfig (both are powers of two), and reboot.";
    Some(Finding::warning(Code::ChainingNoBuffer, cause, fix))
}

/// The value that a firmware setting will have at the next boot.
fn next_boot(card: &Firmware, name: &str) -> Option<u32> {
    card.rows.get(name)?.next_boot
}
