//! Faults of a node itself.

use super::causes::Causes;
use super::{drift, jobs, overlap, preflight};
use crate::fabric::{NodeId, PortRef, Topology};
use crate::facts::{Link, PortFacts};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Away, Evidence, NodeRecord};

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    for (node, record) in evidence.nodes() {
        match record.away {
            // No path that counts touches a node that is away, so it accounts for none.
            Some(Away::Dead) => causes.findings.extend(absent(topology, record)),
            Some(Away::Drained | Away::Back) => {}
            None => diagnose_node(evidence, node, causes),
        }
    }
    merge_not_configured(topology, &mut causes.findings);
}

fn diagnose_node(evidence: &Evidence, node: NodeId, causes: &mut Causes) {
    let topology = &evidence.topology;
    let record = &evidence.environment[node];
    let ports = record.port_facts();

    if let Some(overlap) = overlap::foreign_route(topology, &record.facts, &ports)
        && !overlap.is_error()
    {
        causes.findings.push(overlap.on(&record.name));
    }
    if let Some(left_over) = preflight::left_over(&record.facts) {
        causes.findings.push(left_over.on(&record.name));
    }
    if let Some(fault) = first_fault(evidence, node) {
        causes.nodes.insert(node);
        causes.findings.push(fault);
    } else if let Some(fault) = ports
        .iter()
        .find_map(|(at, port)| rdma(topology, *at, port))
    {
        causes.rdma_ends.insert(node);
        causes.findings.push(fault);
    }
    causes
        .findings
        .extend(jobs::memlock(topology, node, &record.facts));
}

/// The most basic of the faults that may break anything that touches the node. It can be the cause of the later ones.
fn first_fault(evidence: &Evidence, node: NodeId) -> Option<Finding> {
    let topology = &evidence.topology;
    let record = &evidence.environment[node];
    let ports = record.port_facts();

    if let Some(fault) = absent(topology, record) {
        return Some(fault);
    }
    let is_unrecorded = record.config.seen().is_some_and(|config| config.unrecorded);
    if let Some(fault) = preflight::damaged(&record.facts, is_unrecorded, Severity::Error) {
        return Some(fault.on(&record.name));
    }
    if let Some(fault) = preflight::loopback(&record.facts, Severity::Error) {
        return Some(fault.on(&record.name));
    }
    for (at, port) in &ports {
        if let Some(fault) = enslaved(&port.link) {
            return Some(fault.at(topology, *at));
        }
    }
    if let Some(fault) = preflight::one_physical_port(topology, &ports) {
        return Some(fault);
    }
    if let Some(overlap) = overlap::foreign_route(topology, &record.facts, &ports)
        && overlap.is_error()
    {
        return Some(overlap.on(&record.name));
    }
    if let Some(fault) = drift::diagnose(evidence, node) {
        return Some(fault);
    }
    overlap::between_ports(topology, &record.facts, &ports)
}

/// A file that was never applied is one cause, however many nodes it has.
fn merge_not_configured(topology: &Topology, findings: &mut Vec<Finding>) {
    let unapplied: Vec<&Finding> = findings
        .iter()
        .filter(|finding| finding.code == Code::NotConfigured)
        .collect();
    if unapplied.len() != topology.nodes.len() {
        return;
    }
    let merged = Finding {
        node: None,
        ..unapplied[0].clone()
    };
    findings.retain(|finding| finding.code != Code::NotConfigured);
    findings.push(merged);
}

fn enslaved(link: &Link) -> Option<Finding> {
    let master = link.master.as_ref()?;
    let name = &link.name;
    let cause =
        format!("{name} has been put into {master}, which now gets all that arrives on it.");
    let fix = format!("Take it out: `ip link set {name} nomaster`.");
    Some(Finding::error(Code::PortUnusable, cause, fix))
}

/// The node is out of reach, or lacks a port of the file.
fn absent(topology: &Topology, record: &NodeRecord) -> Option<Finding> {
    if let Some(cause) = &record.unreachable {
        let fix = "Its paths were not checked. If it is still booting, validate with --wait.";
        let finding = Finding::error(Code::NodeUnreachable, format!("{cause}."), fix);
        return Some(finding.on(&record.name));
    }
    let port = record.missing.first()?;
    let fix = "If the name is right, check that the driver has loaded.";
    let finding = Finding::error(Code::PortMissing, format!("{}.", port.cause), fix);
    Some(finding.at(topology, port.at))
}

/// What keeps RDMA from starting or ending at a port that is meant to have it.
fn rdma(topology: &Topology, at: PortRef, port: &PortFacts) -> Option<Finding> {
    if !topology.port(at).rdma {
        return None;
    }
    let finding = match &port.rdma {
        None => preflight::no_rdma(topology, port),
        Some(rdma) if !rdma.device_node => Finding::error(
            Code::RdmaDeviceNodeMissing,
            format!(
                "{} exists, but has no node in /dev/infiniband, so programs see no device.",
                rdma.device
            ),
            "Load ib_uverbs (`modprobe ib_uverbs`). In a container, pass /dev/infiniband in.",
        ),
        Some(rdma) if rdma.gid_index.is_none() => Finding::error(
            Code::GidMissing,
            format!(
                "{} has no GID of the file's RoCE version for {}.",
                rdma.device,
                topology.port(at).address.addr()
            ),
            "On a ConnectX-3, take `roce.version` out of the file. Otherwise set the port down and up, and run hopring apply.",
        ),
        Some(_) => return None,
    };
    Some(finding.at(topology, at))
}
