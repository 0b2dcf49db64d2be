//! Findings about the cards: their firmware, health, offload and slots.

use std::collections::BTreeSet;

use crate::analysis::finding::{Code, Finding};
use crate::analysis::inspect::fabric_findings;
use crate::analysis::run::Evidence;
use crate::fabric::{PortRef, Topology};
use crate::plan::card::CHAINING;
use crate::plan::facts::{Firmware, PortFacts};
use crate::plan::roce::Profile;
use crate::plan::setting::Item;

/// The only model for which host chaining has been reported to work.
const KNOWN_TO_CHAIN: &str = "ConnectX5";

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let (topology, mut findings) = (&evidence.topology, Vec::new());
    for (node, record) in evidence.environment.iter().enumerate() {
        let ports: Vec<(PortRef, &PortFacts)> =
            evidence.ports().filter(|(p, _)| p.node == node).map(|(p, port)| (p, &port.facts)).collect();
        findings.extend(
            record.firmware.iter().flat_map(|card| chaining(topology, card, &ports)).map(|f| f.on(&record.name)),
        );
        findings.extend(ports.iter().filter_map(|(at, port)| Some(health(port)?.at(topology, *at))));
        let functions =
            ports.iter().filter_map(|(_, port)| Some((port.link.pci.as_ref()?, port.speed_mbps.unwrap_or(0))));
        findings.extend(fabric_findings(&record.name, &record.machine, &functions.collect::<Vec<_>>()));
    }
    findings.extend(offload(evidence));
    findings.extend(not_applied(evidence));
    findings
}

/// What is said, or known, to stand in the way of host chaining. None of it is sure enough to refuse on.
pub fn chaining(topology: &Topology, card: &Firmware, ports: &[(PortRef, &PortFacts)]) -> Vec<Finding> {
    let (pci, mut findings) = (&card.pci, Vec::new());
    let value = |name: &str| card.rows.get(name).and_then(|row| row.next_boot);
    if value(CHAINING).is_none() {
        return findings;
    }
    if let Some(model) = card.model.as_ref().filter(|model| !model.replace('-', "").starts_with(KNOWN_TO_CHAIN)) {
        let cause = format!("The {model} at {pci} lists host chaining, but it is known to work only on ConnectX-5.");
        findings.push(Finding::warning(
            Code::ChainingUnproven,
            cause,
            "The probes will tell. If they fail, use `transit: tc` or `routed`.",
        ));
    }
    if value("SRIOV_EN") == Some(1) || ports.iter().any(|(_, port)| port.virtual_functions > 0) {
        let fix = format!("If transit fails, run `mstconfig -d {pci} set SRIOV_EN=0` and reboot.");
        findings.push(Finding::warning(Code::ChainingSriov, "SR-IOV is on, which is said to stop host chaining.", fix));
    }
    if value("LAG_RESOURCE_ALLOCATION") == Some(1) || ports.iter().any(|(_, port)| port.link.master.is_some()) {
        let fix = "If transit fails, take the ports out of their bond, and set LAG_RESOURCE_ALLOCATION=0.";
        findings.push(Finding::warning(
            Code::ChainingLag,
            "The card is set up for LAG, which is said to stop host chaining.",
            fix,
        ));
    }
    let priorities = BTreeSet::from([0, Profile::of(topology).priority]);
    let elements = priorities
        .iter()
        .flat_map(|at| ["DESCRIPTORS", "TOTAL_BUFFER_SIZE"].map(|array| format!("HOST_CHAINING_{array}[{at}]")));
    let zeros: Vec<String> = elements.filter(|element| value(element) == Some(0)).collect();
    if !zeros.is_empty() {
        let cause = format!("At {pci}, {} is 0, which drops that priority's chained traffic.", zeros.join(" and "));
        findings.push(Finding::warning(
            Code::ChainingNoBuffer,
            cause,
            "Give it a size with mstconfig (both are powers of two), and reboot.",
        ));
    }
    findings
}

fn health(port: &PortFacts) -> Option<Finding> {
    let devlink = port.devlink.as_ref()?;
    let (reporter, _) = devlink.health.iter().find(|(_, healthy)| !**healthy)?;
    let cause = format!("The driver's health reporter `{reporter}` is in its error state.");
    Some(Finding::warning(
        Code::CardUnhealthy,
        cause,
        format!("See `devlink health show {}` and the kernel's log.", devlink.instance),
    ))
}

fn offload(evidence: &Evidence) -> Option<Finding> {
    let filtering: Vec<bool> = evidence.ports().filter_map(|(_, port)| port.facts.offloaded).collect();
    Some(match filtering.iter().filter(|offloaded| !**offloaded).count() {
        _ if filtering.is_empty() => return None,
        0 => Finding::info(Code::TcOffloaded, "The cards pass frames on in hardware.", "Nothing to do."),
        software => Finding::info(
            Code::TcSoftware,
            format!(
                "On {software} of {} ports the kernel passes frames on, as the card did not take the filters.",
                filtering.len()
            ),
            "Offload needs both ports on one mlx5 card, PCP trust, and a card that offloads filters past priority 1.",
        ),
    })
}

fn not_applied(evidence: &Evidence) -> Option<Finding> {
    let settings = evidence.environment.iter().flat_map(|record| &record.not_applied);
    // A card that is Ethernet only has no link type, and is none the worse for it.
    let names =
        settings.filter_map(|setting| if let Item::Card(card) = &setting.item { Some(card.name()) } else { None });
    let names: Vec<String> =
        names.filter(|name| !name.contains("LINK_TYPE")).collect::<BTreeSet<_>>().into_iter().collect();
    let cause = format!("Defaults that a driver does not offer were not applied: {}.", names.join(", "));
    (!names.is_empty())
        .then(|| Finding::info(Code::NotApplied, cause, "Nothing to do. Named in the file, they would be errors."))
}
