//! What differs between a run and an earlier one.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::facts::PortFacts;
use crate::facts::counters::{self, Symptom};
use crate::health::outage;
use crate::record::finding::{Code, Finding, NOTHING_TO_DO, Severity};
use crate::record::run::{Evidence, NodeRecord, PathRecord, PortRecord, Status};

/// A port, and the node that has it.
#[derive(Clone, Copy)]
struct NodePort<'a> {
    node: &'a NodeRecord,
    port: &'a PortRecord,
}

impl NodePort<'_> {
    fn pcie_width(self) -> Option<u8> {
        let address = self.port.facts.link.pci.as_ref()?;
        self.node.machine.card(address)?.pci.link.width
    }
}

/// Nodes and ports are matched by name. Whatever got worse has the severity `worse`. Latency is left to `slowdown`,
/// which may have an older run to go by.
pub fn differences(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in &now.environment {
        let Some(old) = before.environment.iter().find(|old| old.name == node.name) else {
            continue;
        };
        if node.unreachable.is_some() || old.unreachable.is_some() {
            continue;
        }
        if has_rebooted(old, node) {
            let cause = format!("It has rebooted since {}.", before.time);
            findings.push(Finding::info(Code::Rebooted, cause, NOTHING_TO_DO).on(&node.name));
        }
        if let Some(cause) = changed("kernel", Some(&old.facts.kernel), Some(&node.facts.kernel)) {
            findings.push(Finding::info(Code::KernelChanged, cause, NOTHING_TO_DO).on(&node.name));
        }
        for port in &node.ports {
            let named = now.topology.port(port.at);
            let same_port = old.ports.iter().find(|was| {
                before
                    .topology
                    .port_named(was.at.node, &named.name, named.rail)
                    == Some(was.at)
            });
            let Some(was) = same_port else {
                continue;
            };
            let was = NodePort {
                node: old,
                port: was,
            };
            for finding in of_port(was, NodePort { node, port }, worse) {
                findings.push(finding.at_cable(&now.topology, port.at));
            }
        }
    }
    findings.extend(lost_paths(now, before, worse));
    findings
}

fn has_rebooted(was: &NodeRecord, now: &NodeRecord) -> bool {
    was.facts.boot_id != now.facts.boot_id
}

/// Paths that the verdict does not rest on, but a job's exported settings may. A fault in a required one comes first.
fn lost_paths(now: &Evidence, before: &Evidence, worse: Severity) -> Option<Finding> {
    if now
        .paths
        .iter()
        .any(|path| path.required && !path.outcome.passed())
    {
        return None;
    }
    let passed: BTreeSet<_> = before
        .paths
        .iter()
        .filter(|path| path.outcome.passed())
        .map(|path| before.identity(path))
        .collect();
    let forwarders = outage::forwarders(now);
    // A path that was withdrawn is not checked, and so is not among these.
    let lost: Vec<&PathRecord> = now
        .paths
        .iter()
        .filter(|path| path.outcome.status == Status::Fail && passed.contains(&now.identity(path)))
        .filter(|path| !forwarders.is_spare(&now.topology, &path.path()))
        .collect();
    let example = lost.first()?.label(&now.topology);
    let cause = format!(
        "Optional paths that passed before and now do not: {}, such as {example}.",
        lost.len()
    );
    let fix = "A job that was exported before may hang. Run hopring export again.";
    Some(Finding::new(worse, Code::PathLost, cause, fix))
}

/// Says how a value has changed, if both runs know it.
fn changed<T: PartialEq + Display>(what: &str, was: Option<T>, now: Option<T>) -> Option<String> {
    let was = was?;
    let now = now?;
    if was == now {
        return None;
    }
    Some(format!("The {what} was {was}, and is now {now}."))
}

fn of_port(was: NodePort<'_>, now: NodePort<'_>, worse: Severity) -> Vec<Finding> {
    let old = &was.port.facts;
    let new = &now.port.facts;
    let mut findings = Vec::new();
    if let Some(cause) = changed("firmware", firmware(old), firmware(new)) {
        findings.push(Finding::info(Code::FirmwareChanged, cause, NOTHING_TO_DO));
    }
    if let Some(cause) = changed("GID index", gid_index(old), gid_index(new)) {
        let fix = "A job that pins the index will fail. Run hopring export again.";
        findings.push(Finding::warning(Code::GidMoved, cause, fix));
    }
    if let Some(cause) = changed("link speed in Mb/s", old.speed_mbps, new.speed_mbps) {
        let severity = if new.speed_mbps < old.speed_mbps {
            worse
        } else {
            Severity::Info
        };
        let fix = "If that was not meant, reseat the cable.";
        findings.push(Finding::new(severity, Code::SpeedChanged, cause, fix));
    }
    if let Some(cause) = changed("PCIe width", was.pcie_width(), now.pcie_width()) {
        let severity = if now.pcie_width() < was.pcie_width() {
            worse
        } else {
            Severity::Info
        };
        let fix = "If that was not meant, reseat the card.";
        findings.push(Finding::new(severity, Code::PcieChanged, cause, fix));
    }
    if !has_rebooted(was.node, now.node) {
        findings.extend(counters_rose(was.port, new));
    }
    findings
}

fn firmware(port: &PortFacts) -> Option<&String> {
    if let Some(devlink) = &port.devlink
        && let Some(version) = devlink.versions.get("fw.version")
    {
        return Some(version);
    }
    port.rdma.as_ref()?.firmware.as_ref()
}

fn gid_index(port: &PortFacts) -> Option<impl PartialEq + Display> {
    port.rdma.as_ref()?.gid_index
}

/// The counters that rose between the end of the earlier run and the start of this one.
fn counters_rose(was: &PortRecord, now: &PortFacts) -> Option<Finding> {
    let during_earlier_run = &was.activity.seen()?.risen;
    let mut risen = Vec::new();
    for (name, &count) in &now.counters {
        // Probes raise timeouts wherever a path is not expected to pass, and any job raises pause frames.
        if counters::counts_timeouts(name) || counters::symptom(name) == Some(Symptom::Pause) {
            continue;
        }
        let Some(at_its_start) = was.facts.counters.get(name) else {
            continue;
        };
        // What rose during the earlier run was its own probes' doing, or was reported then.
        let at_its_end = at_its_start + during_earlier_run.get(name).unwrap_or(&0);
        if count > at_its_end {
            risen.push(format!("{name} by {}", count - at_its_end));
        }
    }
    if risen.is_empty() {
        return None;
    }
    let cause = format!("Counters have risen: {}.", risen.join(", "));
    let fix = "CRC, symbol and FEC errors point to the cable; discards, sequence errors and CNPs to congestion.";
    Some(Finding::info(Code::CountersRose, cause, fix))
}

/// Whether a run with these findings may become the next baseline.
pub fn is_no_worse(findings: &[Finding]) -> bool {
    !findings.iter().any(Finding::is_regression)
}
