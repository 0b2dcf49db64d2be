//! What a job on all the nodes would meet, beside the fabric itself.

use crate::fabric::{NodeId, Topology, Transport};
use crate::facts::{NodeFacts, Ucx};
use crate::job::memlock::{self, RAISE};
use crate::job::proof::Proof;
use crate::job::rdma::Library;
use crate::job::readiness::Readiness;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::Evidence;

/// The probes run as root, which has no limit, so they cannot show this.
pub fn memlock(topology: &Topology, node: NodeId, facts: &NodeFacts) -> Option<Finding> {
    let devices = topology
        .ports_of(node)
        .filter(|(_, port)| port.rdma)
        .count();
    if devices == 0 {
        return None;
    }
    let low = memlock::low(facts, devices)?;
    let severity = if low.stops_jobs {
        Severity::Error
    } else {
        Severity::Warning
    };
    let cause = format!(
        "The ssh user may lock {} of memory, {}.",
        low.limit(),
        low.consequence()
    );
    let fix = format!("There, run `{RAISE}`. It holds from the next login.");
    Some(Finding::new(severity, Code::MemlockLow, cause, fix).on(&topology.nodes[node].name))
}

/// These go by the system's libraries. A job may bring its own, so none is an error.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    if evidence.sampled || evidence.topology.transport() == Transport::Tcp {
        return findings;
    }
    let nodes: Vec<NodeId> = evidence.topology.node_ids().collect();
    let proof = Proof::of(evidence, &nodes);
    let for_nccl = if evidence.has_gpus() {
        Severity::Warning
    } else {
        Severity::Info
    };
    for (library, severity) in [
        (Library::Ucx(Ucx::READS_ROUTES), Severity::Warning),
        (Library::Nccl, for_nccl),
    ] {
        for shortfall in Readiness::under_other_limits(&proof, library).shortfalls {
            let cause = format!("{}.", shortfall.cause);
            let fix = format!("{}.", shortfall.remedy);
            let finding = Finding::new(severity, shortfall.code, cause, fix);
            findings.push(finding.on(proof.name(shortfall.node)));
        }
    }
    findings
}
