//! Faults of a node itself, and the state of its upkeep.

use super::{Causes, drift, preflight};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::run::{CableRecord, CableState, Evidence, NodeRecord};
use crate::fabric::PortRef;
use crate::fabric::topology::RoceMode;
use crate::plan::wanted::routes;

/// With less, a job cannot register even one large buffer.
const MEMLOCK_NEEDED_KIB: u64 = 1 << 10;

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    for (node, record) in evidence.environment.iter().enumerate() {
        let ports =
            || evidence.ports().filter(|(place, _)| place.node == node).map(|(place, port)| (place, &port.facts));
        let overlap =
            preflight::overlap(topology, &record.facts, &ports().collect::<Vec<_>>()).map(|f| f.on(&record.name));
        let (blocking, overlap): (Vec<_>, Vec<_>) = overlap.into_iter().partition(|f| f.severity == Severity::Error);
        let fault = absent(evidence, node)
            .or_else(|| preflight::one_cage(topology, &ports().collect::<Vec<_>>()))
            .or(blocking.into_iter().next())
            .or_else(|| drift::diagnose(evidence, node));
        causes.findings.extend(overlap);
        causes.findings.extend(preflight::left_over(&record.facts).map(|finding| finding.on(&record.name)));
        if let Some(fault) = fault {
            causes.nodes.insert(node);
            causes.findings.push(fault);
        } else if let Some(fault) = ports().find_map(|(place, _)| rdma(evidence, place)) {
            causes.rdma_ends.insert(node);
            causes.findings.push(fault);
        }
        causes.findings.extend(memlock(record).filter(|_| topology.roce.mode != RoceMode::Off));
    }
    // A file that was never applied is one cause, however many nodes it has.
    if causes.findings.iter().filter(|finding| finding.code == "not-configured").count() == topology.nodes.len() {
        causes.findings.retain(|finding| finding.code != "not-configured");
        causes.findings.push(Finding::error("not-configured", "This file has not been applied.", "Run hopring apply."));
    }
}

fn absent(evidence: &Evidence, node: usize) -> Option<Finding> {
    let record = &evidence.environment[node];
    if let Some(cause) = &record.unreachable {
        let fix = "Its paths and cables were not checked. If it is still booting, validate with --wait.";
        return Some(Finding::error("node-unreachable", format!("{cause}."), fix).on(&record.name));
    }
    let port = record.missing.first()?;
    let finding = Finding::error(
        "port-missing",
        format!("{}.", port.cause),
        "If the name is right, check that the driver has loaded.",
    );
    Some(finding.at(&evidence.topology, PortRef { node, side: port.side, rail: port.rail }))
}

fn rdma(evidence: &Evidence, place: PortRef) -> Option<Finding> {
    let facts = &evidence.port(place).filter(|_| evidence.topology.roce.mode != RoceMode::Off)?.facts;
    let finding = match &facts.rdma {
        None => preflight::no_rdma(&facts.link.name),
        Some(rdma) if !rdma.device_node => Finding::error(
            "rdma-device-node-missing",
            format!("{} exists, but has no node in /dev/infiniband, so programs see no device.", rdma.device),
            "Load ib_uverbs (`modprobe ib_uverbs`). In a container, pass /dev/infiniband in.",
        ),
        Some(rdma) if rdma.gid_index.is_none() => Finding::error(
            "gid-missing",
            format!(
                "{} has no GID of the file's RoCE version for {}.",
                rdma.device,
                routes::address(&evidence.topology, place)
            ),
            "A ConnectX-3 needs `roce: {version: v1}`. Otherwise set the port down and up, and run hopring apply.",
        ),
        Some(_) => return None,
    };
    Some(finding.at(&evidence.topology, place))
}

fn memlock(record: &NodeRecord) -> Option<Finding> {
    let limit = record.facts.low_memlock_kib()?;
    let severity = if limit <= MEMLOCK_NEEDED_KIB { Severity::Error } else { Severity::Warning };
    let cause = format!(
        "The ssh user may lock {limit} KiB of memory. The probes run as root, which has no limit; jobs will fail or crawl."
    );
    let fix = "Put `* - memlock unlimited` in a file under /etc/security/limits.d, and log in again.";
    Some(Finding::new(severity, "memlock-low", cause, fix).on(&record.name))
}

/// What will go wrong at the next boot, and what is left from a repair.
pub fn upkeep(evidence: &Evidence, cables: &[CableRecord]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for record in evidence.environment.iter().filter(|record| !record.persistent) {
        let Some(held) = record.held() else { continue };
        let (severity, why, fix) = match (held.persist, record.facts.systemd) {
            (false, _) => (Severity::Info, "it was applied with --no-persist", "Run hopring apply to keep it."),
            (true, false) => (Severity::Warning, "the node does not run systemd", "Run hopring apply after each boot."),
            (true, true) => (Severity::Warning, "hopring's boot files are missing or changed", "Run hopring apply."),
        };
        findings.push(
            Finding::new(severity, "not-persistent", format!("A reboot will lose the fabric: {why}."), fix)
                .on(&record.name),
        );
    }
    findings.extend(
        evidence
            .ports()
            .filter_map(|(place, port)| Some(preflight::claimed(&port.facts)?.at(&evidence.topology, place))),
    );
    if let Some(cable) = evidence.environment.iter().find_map(|record| cables.get(record.held()?.avoid?)) {
        let cause = format!("Node addresses are routed round the cable at {} {}.", cable.from, cable.from_side);
        findings.push(match cable.state {
            CableState::Up => Finding::warning("healed", cause, "That cable works again. Run hopring heal to use it."),
            _ => Finding::info("healed", cause, "Run hopring heal again once it is mended."),
        });
    }
    findings
}
