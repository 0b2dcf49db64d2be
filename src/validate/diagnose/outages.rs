//! Findings about nodes that are dead or drained, about a fabric in parts, and about what `heal` has done.

use super::causes::Causes;
use crate::fabric::{NodeId, Outage, Topology};
use crate::health::cable::{Fault, Health};
use crate::health::{observe, outage};
use crate::record::finding::{Code, Finding};
use crate::record::outage::{named_parts, parts, take_back};
use crate::record::run::{Away, CableRecord, CableState, Evidence};

const TAKE_IT_BACK: &str = "Run hopring heal to take it back.";

/// Says of each node that is out of reach what its cables show, and whether the fabric is in parts.
pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    let cables = observe::health(evidence);
    let answering = observe::answering(evidence);
    let outage = outage::of(evidence, &Outage::default());
    for finding in &mut causes.findings {
        let Some(node) = unreachable_node(topology, finding) else {
            continue;
        };
        if outage.nodes.contains(&node) {
            finding.cause +=
                " Its neighbours get no sign of life from it either, so it seems to be off.";
            finding.fix = fix_for_a_dead_node(evidence, node).into();
        } else if !answering[node] && outage::shows_life(topology, &cables, node) {
            finding.cause += " It still answers on the fabric, so it is running.";
        }
    }
    causes.findings.extend(split(topology, &cables, outage));
}

/// The node that the finding says is out of reach, if that is what it says.
fn unreachable_node(topology: &Topology, finding: &Finding) -> Option<NodeId> {
    if finding.code != Code::NodeUnreachable {
        return None;
    }
    topology.position(finding.node.as_ref()?)
}

fn fix_for_a_dead_node(evidence: &Evidence, node: NodeId) -> &'static str {
    let topology = &evidence.topology;
    if evidence.environment[node].away.is_some() {
        if topology.heals_itself && !evidence.avoided().is_away(node) {
            return "Switch it on.";
        }
        return "Switch it on, and then run hopring heal.";
    }
    if topology.fabric.has_loop() {
        return "Switch it on, or run hopring heal to route round it. If it is still booting, validate with --wait.";
    }
    "Switch it on. If it is still booting, validate with --wait."
}

fn split(topology: &Topology, cables: &[Health], outage: Outage) -> Option<Finding> {
    // With plugs in the wrong ports, the file does not say who reaches whom.
    if cables.contains(&Health::Dead(Fault::Miscabled)) {
        return None;
    }
    let parts = parts(topology, &outage);
    if parts.len() <= 1 {
        return None;
    }
    let named = named_parts(topology, &parts);
    Some(Finding::info(
        Code::FabricSplit,
        format!("The fabric is in {} parts: {named}.", parts.len()),
        "Until that is repaired, give jobs --nodes of one part.",
    ))
}

/// A finding for each node that is away and answers or need not.
pub fn away(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for record in &evidence.environment {
        let (code, cause, fix) = match record.away {
            Some(Away::Drained) => (
                Code::NodeSetAside,
                "It is set aside, so it was not checked, and hopring run leaves it out.",
                take_back(&evidence.topology.file, &record.name),
            ),
            Some(Away::Back) => (
                Code::Healed,
                "It answers again, but the other nodes are still routed round it, so it was not checked.",
                TAKE_IT_BACK.into(),
            ),
            Some(Away::Dead) | None => continue,
        };
        findings.push(Finding::warning(code, cause, fix).on(&record.name));
    }
    findings
}

/// Findings for what the last `heal` routed round, or could not change.
pub fn detours(evidence: &Evidence, cables: &[CableRecord]) -> Vec<Finding> {
    let topology = &evidence.topology;
    let avoided = evidence.avoided();
    let health = observe::health(evidence);
    let mut findings = Vec::new();
    for (cable, place) in topology.cable_labels(&avoided.cables) {
        let cause = format!("Node addresses are routed round the cable at {place}.");
        if cables[cable].state == CableState::Up && health[cable] == Health::Sound {
            let fix = "That cable works again. Run hopring heal to use it.";
            findings.push(Finding::warning(Code::Healed, cause, fix));
        } else {
            let fix = "Run hopring heal again once it is repaired.";
            findings.push(Finding::info(Code::Healed, cause, fix));
        }
    }
    for &node in avoided.unreliable.difference(&avoided.drained) {
        let cause = "At the last heal it did not forward, or its routes could not be changed. So the others keep off it.";
        let finding = Finding::warning(Code::Healed, cause, "Run hopring heal again.");
        findings.push(finding.on(&topology.nodes[node].name));
    }
    findings
}

/// Findings for the detours that an `apply` leaves as they are.
pub fn kept(topology: &Topology, avoided: &Outage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (_, place) in topology.cable_labels(&avoided.cables) {
        let cause = format!("Node addresses stay routed round the cable at {place}.");
        let fix = "Run hopring heal once it is repaired.";
        findings.push(Finding::info(Code::Healed, cause, fix));
    }
    for &node in &avoided.drained {
        let name = &topology.nodes[node].name;
        let finding = Finding::info(
            Code::NodeSetAside,
            "It stays set aside.",
            take_back(&topology.file, name),
        );
        findings.push(finding.on(name));
    }
    for &node in avoided.nodes.difference(&avoided.drained) {
        let cause = "The other nodes stay routed round it.";
        let finding = Finding::info(Code::Healed, cause, TAKE_IT_BACK);
        findings.push(finding.on(&topology.nodes[node].name));
    }
    findings
}
