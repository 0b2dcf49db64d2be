//! Findings about the cards: their firmware, health, offload and slots.

use std::collections::{BTreeMap, BTreeSet};

use crate::fabric::{PortRef, RoceVersion, Topology, Trust};
use crate::facts::{Firmware, HOTPLUG_FLAG, Link, NodeFacts, PortFacts};
use crate::inspect::fabric_findings;
use crate::plan::card::{CHAINING, CardSetting, KnobFile};
use crate::plan::roce::Profile;
use crate::plan::setting::{Item, Setting, Stage};
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, NodeRecord, PathRecord};
use crate::units::list;

/// The only model for which host chaining has been reported to work.
const KNOWN_TO_CHAIN: &str = "ConnectX5";
const MOST_NAMED: usize = 4;
pub const OTHER_TRANSITS: &str =
    "Use `transit: routed`, which gives neighbours RDMA and every pair TCP.";

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let (topology, mut findings) = (&evidence.topology, Vec::new());
    for (node, record) in evidence.environment.iter().enumerate() {
        let Some(config) = record.config.seen() else {
            continue;
        };
        let ports: Vec<(PortRef, &PortFacts)> = evidence
            .ports()
            .filter(|(p, _)| p.node == node)
            .map(|(p, port)| (p, &port.facts))
            .collect();
        findings.extend(
            config
                .firmware
                .iter()
                .flat_map(|card| chaining(topology, card, &ports))
                .map(|f| f.on(&record.name)),
        );
        if ports.iter().any(|(at, _)| topology.passes_on(*at)) {
            let unknown =
                |card| cannot_chain(card).or_else(|| by_probes_alone(evidence, node, card));
            findings.extend(
                config
                    .firmware
                    .iter()
                    .find_map(unknown)
                    .map(|finding| finding.on(&record.name)),
            );
        }
        findings.extend(
            ports
                .iter()
                .filter_map(|(at, port)| Some(health(port)?.at(topology, *at))),
        );
        let functions = ports
            .iter()
            .filter_map(|(_, port)| Some((port.link.pci.as_ref()?, port.speed_mbps.unwrap_or(0))));
        findings.extend(fabric_findings(
            &record.name,
            &record.machine,
            &functions.collect::<Vec<_>>(),
        ));
    }
    findings.extend(offload(evidence));
    findings.extend(not_applied(evidence));
    findings.extend(found_v1(topology));
    findings.extend(hotplug(evidence));
    findings
}

/// The card was read, and has no such setting.
pub fn cannot_chain(card: &Firmware) -> Option<Finding> {
    let cause = format!(
        "The card at {} does not list {CHAINING}, so it has no host chaining.",
        card.pci
    );
    let lacks_it = card.unreadable.is_none() && !card.rows.contains_key(CHAINING);
    lacks_it.then(|| Finding::error(Code::ChainingUnsupported, cause, OTHER_TRANSITS))
}

/// Before a change: a card that is to pass frames on cannot be read, and so will be left as it is.
pub fn unread(
    topology: &Topology,
    node: &NodeFacts,
    cards: &[Firmware],
    ports: &[(PortRef, &PortFacts)],
) -> Option<Finding> {
    let cause = cards.iter().find_map(why_unread)?;
    let cause = format!(
        "{cause} hopring leaves them as they are, so the fabric works only if chaining is on already."
    );
    let passes_on = ports.iter().any(|(at, _)| topology.passes_on(*at));
    passes_on.then(|| Finding::warning(Code::ChainingUnread, cause, way_to_firmware(node)))
}

fn why_unread(card: &Firmware) -> Option<String> {
    Some(format!(
        "The firmware settings of {} cannot be read: {}.",
        card.pci,
        card.unreadable.as_ref()?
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

/// After the probes: what they showed of a card that cannot be read.
fn by_probes_alone(evidence: &Evidence, node: usize, card: &Firmware) -> Option<Finding> {
    let cause = why_unread(card)?;
    let fix = way_to_firmware(&evidence.environment[node].facts);
    let crosses = |path: &&PathRecord| {
        ![path.from.node, path.to.node].contains(&node)
            && evidence.topology.paths.nodes(&path.path()).contains(&node)
    };
    let through: Vec<&PathRecord> = evidence
        .paths
        .iter()
        .filter(|path| path.required)
        .filter(crosses)
        .collect();
    Some(if through.is_empty() && evidence.topology.nodes.len() > 2 {
        let cause = format!(
            "{cause} No path through the node was probed either, so nothing shows that it chains."
        );
        Finding::error(Code::ChainingUnread, cause, "Validate with --all-paths.")
    } else if !through.is_empty() && through.iter().all(|path| path.outcome.passed()) {
        let cause = format!(
            "{cause} The paths through the node pass, so it chains now. Its setting for the next boot was not checked."
        );
        Finding::info(Code::ChainingUnread, cause, fix)
    } else {
        Finding::warning(
            Code::ChainingUnread,
            format!("{cause} The probes have not shown that chaining is on."),
            fix,
        )
    })
}

/// The file needs RoCE v2 of a card that has only v1.
pub fn lacks_v2(topology: &Topology, link: &Link) -> Option<Finding> {
    let roce = &topology.roce;
    let keys = [
        ("`roce.version`", roce.version == Some(RoceVersion::V2)),
        ("`roce.dscp`", roce.dscp.is_some()),
        ("`roce.trust`", roce.trust == Some(Trust::Dscp)),
        ("`roce.ecn`", roce.ecn == Some(true)),
    ];
    let keys: Vec<&str> = keys
        .into_iter()
        .filter(|(_, needs_v2)| *needs_v2)
        .map(|(key, _)| key)
        .collect();
    let cause = format!(
        "The card of {} has only RoCE v1, which has no IP header, and so no DSCP or ECN.",
        link.name
    );
    let fix = format!("Take {} out of the file.", keys.join(" and "));
    (link.roce_v1_only && !keys.is_empty()).then(|| Finding::error(Code::RoceVersion, cause, fix))
}

fn found_v1(topology: &Topology) -> Option<Finding> {
    let cause = "A card here has only RoCE v1, as a ConnectX-3 does, so the whole fabric uses v1.";
    topology
        .roce
        .found_v1
        .then(|| Finding::info(Code::RoceVersion, cause, "Nothing to do."))
}

fn hotplug(evidence: &Evidence) -> Option<Finding> {
    let nodes = evidence
        .environment
        .iter()
        .filter(|record| record.facts.card_hotplug);
    let nodes: Vec<String> = nodes.map(|record| record.name.clone()).collect();
    let cause = format!(
        "On {}, the card is powered off while it sees no cable. Owners report ports that stay away after a neighbour reboots.",
        list(&nodes, MOST_NAMED)
    );
    let fix = format!("If that happens, remove {HOTPLUG_FLAG} on every node, and reboot.");
    (!nodes.is_empty()).then(|| Finding::info(Code::CardHotplug, cause, fix))
}

/// What is said, or known, to stand in the way of host chaining. None of it is sure enough to refuse on.
pub fn chaining(
    topology: &Topology,
    card: &Firmware,
    ports: &[(PortRef, &PortFacts)],
) -> Vec<Finding> {
    let (pci, mut findings) = (&card.pci, Vec::new());
    let value = |name: &str| card.rows.get(name).and_then(|row| row.next_boot);
    if value(CHAINING).is_none() {
        return findings;
    }
    if let Some(model) = card
        .model
        .as_ref()
        .filter(|model| !model.replace('-', "").starts_with(KNOWN_TO_CHAIN))
    {
        let cause = format!(
            "The {model} at {pci} lists host chaining, but it is known to work only on ConnectX-5."
        );
        findings.push(Finding::warning(
            Code::ChainingUnproven,
            cause,
            "The probes will tell. If they fail, use `transit: routed`.",
        ));
    }
    if value("SRIOV_EN") == Some(1) || ports.iter().any(|(_, port)| port.virtual_functions > 0) {
        let fix = format!("If transit fails, run `mstconfig -d {pci} set SRIOV_EN=0` and reboot.");
        findings.push(Finding::warning(
            Code::ChainingSriov,
            "SR-IOV is on, which is said to stop host chaining.",
            fix,
        ));
    }
    if value("LAG_RESOURCE_ALLOCATION") == Some(1)
        || ports.iter().any(|(_, port)| port.link.master.is_some())
    {
        let fix = "If transit fails, take the ports out of their bond, and set LAG_RESOURCE_ALLOCATION=0.";
        findings.push(Finding::warning(
            Code::ChainingLag,
            "The card is set up for LAG, which is said to stop host chaining.",
            fix,
        ));
    }
    let priorities = BTreeSet::from([0, Profile::of(topology).priority]);
    let elements = priorities.iter().flat_map(|at| {
        ["DESCRIPTORS", "TOTAL_BUFFER_SIZE"].map(|array| format!("HOST_CHAINING_{array}[{at}]"))
    });
    let zeros: Vec<String> = elements
        .filter(|element| value(element) == Some(0))
        .collect();
    if !zeros.is_empty() {
        let cause = format!(
            "At {pci}, {} is 0, which drops that priority's chained traffic.",
            zeros.join(" and ")
        );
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
        format!(
            "See `devlink health show {}` and the kernel's log.",
            devlink.instance
        ),
    ))
}

fn offload(evidence: &Evidence) -> Option<Finding> {
    let filtering: Vec<bool> = evidence
        .ports()
        .filter_map(|(_, port)| port.facts.offloaded)
        .collect();
    Some(
        match filtering.iter().filter(|offloaded| !**offloaded).count() {
            _ if filtering.is_empty() => return None,
            0 => Finding::info(
                Code::TcOffloaded,
                "The cards pass frames on in hardware.",
                "Nothing to do.",
            ),
            software => Finding::info(
                Code::TcSoftware,
                format!(
                    "On {software} of {} ports the kernel passes frames on, as the card did not take the filters.",
                    filtering.len()
                ),
                "Offload needs both ports on one mlx5 card and PCP trust. An older card also needs no filter of yours \
             on the port before hopring's. If all that holds, run hopring apply.",
            ),
        },
    )
}

/// One finding for each reason.
fn not_applied(evidence: &Evidence) -> Vec<Finding> {
    let mut names: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for record in &evidence.environment {
        let Some(config) = record.config.seen() else {
            continue;
        };
        // A card that is Ethernet only has no link type, and is none the worse for it. Chaining has its own findings.
        for setting in config
            .not_applied
            .iter()
            .filter(|setting| setting.stage() != Stage::Firmware)
        {
            if let Item::Card(card) = &setting.item {
                names
                    .entry(why_not_applied(record, setting))
                    .or_default()
                    .insert(card.name());
            }
        }
    }
    let finding = |(why, names)| {
        let cause = format!(
            "Defaults that {why} were not applied: {}.",
            Vec::from_iter(names).join(", ")
        );
        Finding::info(
            Code::NotApplied,
            cause,
            "Nothing to do. Named in the file, they would be errors.",
        )
    };
    names.into_iter().map(finding).collect()
}

fn why_not_applied(record: &NodeRecord, setting: &Setting) -> &'static str {
    let file = if let Item::Card(CardSetting::Knob(knob, _)) = &setting.item {
        Some(knob.describe().1)
    } else {
        None
    };
    match file {
        Some(KnobFile::EcnOrDebugfs(..)) if record.facts.locked_down => {
            "need debugfs, which lockdown closes,"
        }
        Some(KnobFile::RdmaCm(_)) => {
            "need an RDMA device, the module rdma_cm and a mounted configfs"
        }
        _ => "a driver does not offer",
    }
}
