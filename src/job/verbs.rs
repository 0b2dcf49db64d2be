//! Whether the nodes' UCX and libfabric have the devices that a job would be given.

use super::devices::{Device, Rdma};
use super::proof::Proof;
use super::shortfall::Shortfall;
use crate::facts::NodeFacts;
use crate::facts::family::{Family, Names};
use crate::facts::libraries::Verbs;
use crate::record::finding::Code;
use crate::units::list;

const UCX: Names = ["libucx0", "ucx ucx-ib", "libucp0 libuct0", "openucx"];
const RDMA_CM: Names = ["librdmacm1", "librdmacm", "librdmacm1", "rdma-core"];
const MOST_NAMED: usize = 8;

fn facts<'a>(proof: &Proof<'a>, device: &Device) -> &'a NodeFacts {
    &proof.evidence.environment[device.at.node].facts
}

fn ucx_of(facts: &NodeFacts) -> &Verbs {
    &facts.libraries.ucx
}

fn libfabric_of(facts: &NodeFacts) -> &Verbs {
    &facts.libraries.libfabric
}

/// The first device that a library lacks, and the names of all the nodes on which it lacks one.
fn lacking<'a, 'b>(
    proof: &Proof,
    rdma: &'a Rdma<'b>,
    library: fn(&NodeFacts) -> &Verbs,
) -> Option<(&'a Device<'b>, String)> {
    let mut first = None;
    let mut names = Vec::new();
    for device in &rdma.devices {
        if library(facts(proof, device)).lacks(&device.port.device) {
            first.get_or_insert(device);
            names.push(proof.name(device.at.node));
        }
    }
    names.dedup();
    Some((first?, list(&names, MOST_NAMED)))
}

fn install(facts: &NodeFacts, names: Names) -> String {
    match Family::of(&facts.distribution) {
        Some(family) => format!("run `{}`", family.install(family.name(names))),
        None => format!("install {}", Family::RedHat.name(names)),
    }
}

pub fn ucx_shortfall(proof: &Proof, rdma: &Rdma) -> Option<Shortfall> {
    let (device, nodes) = lacking(proof, rdma, ucx_of)?;
    let facts = facts(proof, device);
    let (cause, remedy) = match ucx_of(facts) {
        Verbs::NotInstalled => (
            format!("UCX, through which MPI reaches a ConnectX, is not installed on {nodes}"),
            format!("There, {}", install(facts, UCX)),
        ),
        Verbs::NoModule => (
            format!(
                "The UCX on {nodes} has no module for verbs, so MPI cannot use RDMA through it"
            ),
            format!(
                "There, {}, or build your own UCX --with-verbs",
                install(facts, UCX)
            ),
        ),
        Verbs::Devices(_) | Verbs::Unknown => (
            format!(
                "The UCX on {} cannot open {}, so MPI cannot use RDMA through it",
                proof.name(device.at.node),
                device.port.device
            ),
            format!("On {nodes}, `UCX_LOG_LEVEL=debug ucx_info -d` as the ssh user says why"),
        ),
    };
    Some(Shortfall {
        code: Code::UcxNoDevice,
        node: device.at.node,
        cause,
        remedy,
        rules_out_rdma: true,
    })
}

pub fn libfabric_shortfall(proof: &Proof, rdma: &Rdma) -> Option<Shortfall> {
    let (device, nodes) = lacking(proof, rdma, libfabric_of)?;
    Some(Shortfall {
        code: Code::LibfabricNoDevice,
        node: device.at.node,
        cause: format!(
            "On {}, `fi_info -p verbs` does not list {}, so Intel MPI cannot use it",
            proof.name(device.at.node),
            device.port.device
        ),
        remedy: format!(
            "On {nodes}, {}, and load the module rdma_ucm",
            install(facts(proof, device), RDMA_CM)
        ),
        rules_out_rdma: true,
    })
}
