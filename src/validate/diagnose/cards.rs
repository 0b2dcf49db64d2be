//! Findings about the cards: their health, RoCE version, offload and slots.

use std::collections::{BTreeMap, BTreeSet};

use super::chaining;
use crate::fabric::{RoceVersion, Topology, Trust};
use crate::facts::{HOTPLUG_FLAG, Link, NodeFacts, PortFacts};
use crate::inspect::fabric_findings;
use crate::plan::card::{CardSetting, KnobFile};
use crate::plan::setting::{Item, Stage};
use crate::record::finding::{Code, Finding, NOTHING_TO_DO};
use crate::record::run::{Evidence, NodeRecord};
use crate::units::list;

const MOST_NAMED: usize = 4;

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let topology = &evidence.topology;
    let mut findings = Vec::new();
    for (node, record) in evidence.nodes() {
        for finding in chaining::after_probes(evidence, node) {
            findings.push(finding.on(&record.name));
        }
        for port in &record.ports {
            if let Some(finding) = unhealthy(&port.facts) {
                findings.push(finding.at(topology, port.at));
            }
        }
        findings.extend(slots(record));
    }
    findings.extend(offload(evidence));
    findings.extend(not_applied(evidence));
    findings.extend(found_v1(topology));
    findings.extend(hotplug(evidence));
    findings
}

/// What `inspect` would say of the PCI functions that the fabric uses.
fn slots(record: &NodeRecord) -> Vec<Finding> {
    let mut functions = Vec::new();
    for port in &record.ports {
        if let Some(pci) = &port.facts.link.pci {
            functions.push((pci, port.facts.speed_mbps.unwrap_or(0)));
        }
    }
    fabric_findings(&record.name, &record.machine, &functions)
}

/// The file needs RoCE v2 of a card that has only v1.
pub fn lacks_v2(topology: &Topology, link: &Link) -> Option<Finding> {
    let roce = &topology.roce;
    let mut keys = Vec::new();
    if roce.version == Some(RoceVersion::V2) {
        keys.push("`roce.version`");
    }
    if roce.dscp.is_some() {
        keys.push("`roce.dscp`");
    }
    if roce.trust == Some(Trust::Dscp) {
        keys.push("`roce.trust`");
    }
    if roce.ecn == Some(true) {
        keys.push("`roce.ecn`");
    }
    if !link.roce_v1_only || keys.is_empty() {
        return None;
    }
    let cause = format!(
        "The card of {} has only RoCE v1, which has no IP header, and so no DSCP or ECN.",
        link.name
    );
    let fix = format!("Take {} out of the file.", keys.join(" and "));
    Some(Finding::error(Code::RoceVersion, cause, fix))
}

fn found_v1(topology: &Topology) -> Option<Finding> {
    if !topology.roce.found_v1 {
        return None;
    }
    let cause = "A card here has only RoCE v1, as a ConnectX-3 does, so the whole fabric uses v1.";
    Some(Finding::info(Code::RoceVersion, cause, NOTHING_TO_DO))
}

fn hotplug(evidence: &Evidence) -> Option<Finding> {
    let nodes: Vec<&str> = evidence
        .environment
        .iter()
        .filter(|record| record.facts.card_hotplug)
        .map(|record| record.name.as_str())
        .collect();
    if nodes.is_empty() {
        return None;
    }
    let cause = format!(
        "On {}, the card is powered off while it sees no cable. Owners report ports that stay away after a neighbour reboots.",
        list(&nodes, MOST_NAMED)
    );
    let fix = format!("If that happens, remove {HOTPLUG_FLAG} on every node, and reboot.");
    Some(Finding::info(Code::CardHotplug, cause, fix))
}

fn unhealthy(port: &PortFacts) -> Option<Finding> {
    let devlink = port.devlink.as_ref()?;
    let (reporter, _) = devlink.health.iter().find(|(_, healthy)| !**healthy)?;
    let cause = format!("The driver's health reporter `{reporter}` is in its error state.");
    let fix = format!(
        "See `devlink health show {}` and the kernel's log.",
        devlink.instance
    );
    Some(Finding::warning(Code::CardUnhealthy, cause, fix))
}

/// Whether the cards or the kernels run the filters of `transit: tc`.
fn offload(evidence: &Evidence) -> Option<Finding> {
    let filtering: Vec<bool> = evidence
        .ports()
        .filter_map(|(_, port)| port.facts.offloaded)
        .collect();
    if filtering.is_empty() {
        return None;
    }
    let in_software = filtering.iter().filter(|offloaded| !**offloaded).count();
    if in_software == 0 {
        let cause = "The cards pass frames on in hardware.";
        return Some(Finding::info(Code::TcOffloaded, cause, NOTHING_TO_DO));
    }
    let cause = format!(
        "On {in_software} of {} ports the kernel passes frames on, as the card did not take the filters.",
        filtering.len()
    );
    let fix = "Offload needs both ports on one mlx5 card and PCP trust. An older card also needs no filter of yours \
               on the port before hopring's. If all that holds, run hopring apply.";
    Some(Finding::info(Code::TcSoftware, cause, fix))
}

/// The defaults that were not applied, in one finding for each reason.
fn not_applied(evidence: &Evidence) -> Vec<Finding> {
    let mut by_reason: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for record in &evidence.environment {
        let Some(config) = record.config.seen() else {
            continue;
        };
        for setting in &config.not_applied {
            // A card that is Ethernet only has no link type, and is none the worse for it. Chaining has its own findings.
            if setting.stage() == Stage::Firmware {
                continue;
            }
            if let Item::Card(card) = &setting.item {
                let why = why_not_applied(&record.facts, card);
                by_reason.entry(why).or_default().insert(card.name());
            }
        }
    }
    let mut findings = Vec::new();
    for (why, names) in by_reason {
        let names: Vec<String> = names.into_iter().collect();
        let cause = format!(
            "Defaults that {why} were not applied: {}.",
            names.join(", ")
        );
        let fix = format!("{NOTHING_TO_DO} Named in the file, they would be errors.");
        findings.push(Finding::info(Code::NotApplied, cause, fix));
    }
    findings
}

fn why_not_applied(node: &NodeFacts, setting: &CardSetting) -> &'static str {
    let file = match setting {
        CardSetting::Knob(knob, _) => Some(knob.describe().1),
        _ => None,
    };
    match file {
        Some(KnobFile::EcnOrDebugfs(..)) if node.locked_down => {
            "need debugfs, which lockdown closes,"
        }
        Some(KnobFile::RdmaCm(_)) => {
            "need an RDMA device, the module rdma_cm and a mounted configfs"
        }
        _ => "a driver does not offer",
    }
}
