//! What a job on all the nodes would meet, beside the fabric itself.

use crate::fabric::{NodeId, Topology, Transport};
use crate::facts::{NodeFacts, Ucx};
use crate::job::memlock::{self, RAISE};
use crate::job::proof::Proof;
use crate::job::rdma::Library;
use crate::job::readiness::{self, Readiness};
use crate::job::settings::nccl;
use crate::job::shortfall::Shortfall;
use crate::job::tcp::Tcp;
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
    let name = &topology.nodes[node].name;
    if let Some(low) = memlock::low_soft(facts, devices) {
        let cause = format!(
            "The ssh user's soft limit on locked memory is {}, {}. hopring raises it, but your own mpirun or Ansys would not.",
            low.limit(),
            low.consequence()
        );
        let fix = format!("There, {}.", memlock::soft_remedy());
        return Some(Finding::warning(Code::MemlockLow, cause, fix).on(name));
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
    Some(Finding::new(severity, Code::MemlockLow, cause, fix).on(name))
}

/// These go by the system's libraries. A job may bring its own, so none is an error.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    if evidence.topology.transport() == Transport::Tcp {
        return findings;
    }
    let nodes: Vec<NodeId> = evidence.topology.node_ids().collect();
    let proof = Proof::of_validation(evidence, &nodes);
    // Even where all the nodes together get TCP, two of them could have RDMA.
    if let Some(shortfall) = readiness::ucx_on_any_port(&proof) {
        findings.push(finding(&proof, shortfall, Severity::Warning));
    }
    if evidence.sampled {
        return findings;
    }
    for shortfall in
        Readiness::under_other_limits(&proof, Library::Ucx(Ucx::READS_ROUTES)).shortfalls
    {
        if shortfall.code != Code::UcxNoDevice {
            findings.push(finding(&proof, shortfall, Severity::Warning));
        }
    }
    findings.extend(for_nccl(&proof));
    findings
}

fn for_nccl(proof: &Proof) -> Vec<Finding> {
    let has_gpus = proof.evidence.has_gpus();
    let severity = if has_gpus {
        Severity::Warning
    } else {
        Severity::Info
    };
    let readiness = Readiness::under_other_limits(proof, Library::Nccl);
    let mut findings = Vec::new();
    for shortfall in readiness.shortfalls {
        findings.push(finding(proof, shortfall, severity));
    }
    if has_gpus && let Ok(tcp) = Tcp::of(proof) {
        let variables = nccl::variables(proof, &tcp, readiness.rdma.as_ref());
        if let Some(shortfall) = nccl::copied_by_ray(proof, &variables) {
            findings.push(finding(proof, shortfall, Severity::Info));
        }
    }
    findings
}

fn finding(proof: &Proof, shortfall: Shortfall, severity: Severity) -> Finding {
    let cause = format!("{}.", shortfall.cause);
    let fix = format!("{}.", shortfall.remedy);
    Finding::new(severity, shortfall.code, cause, fix).on(proof.name(shortfall.node))
}
