//! Hands each kind of export to the file that writes it.

use super::basis::Basis;
use super::kind::Kind;
use super::{ansys, cabling, ceph, docker, hosts, intelmpi, nccl, openmpi, spark_vllm, switch};
use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology, Transport};
use crate::facts::Ucx;
use crate::job::proof::Proof;

/// As [`paper`], but it refuses a choice of only some `nodes`.
pub fn paper_for(
    kind: Kind,
    topology: &Topology,
    nodes: Option<&[NodeId]>,
) -> Result<Option<String>> {
    let Some(paper) = paper(kind, topology) else {
        return Ok(None);
    };
    if nodes.is_some_and(|nodes| nodes.len() < topology.nodes.len()) {
        return Err(Error::bad_input(
            "this export is of the whole fabric. Leave out --nodes.",
        ));
    }
    Ok(Some(paper?))
}

/// An export that needs only the topology; `None` for one that rests on proven paths.
pub fn paper(kind: Kind, topology: &Topology) -> Option<Result<String>> {
    match kind {
        Kind::Switch => Some(switch::checklist(topology)),
        Kind::Dot => Some(Ok(cabling::dot(topology))),
        Kind::Cabling => Some(Ok(cabling::list(topology))),
        Kind::Ceph => Some(Ok(ceph::networks(topology))),
        _ => None,
    }
}

/// Any export, given what [`Kind::needs`] asks for.
pub fn settings(kind: Kind, proof: &Proof, ucx: Ucx) -> Result<String> {
    let library = kind.library(ucx);
    match kind {
        Kind::Hostfile => hosts::hostfile(proof),
        Kind::Hosts => hosts::etc_hosts(proof),
        Kind::Openmpi | Kind::OpenmpiTcp => openmpi::launcher(&Basis::new(proof, library)?),
        Kind::Intelmpi => intelmpi::launcher(&Basis::new(proof, library)?),
        Kind::Ansys => ansys::environment(&Basis::new(proof, library)?),
        Kind::Nccl => nccl::environment(&Basis::new(proof, library)?),
        Kind::Docker => docker::script(&Basis::new(proof, library)?),
        Kind::SparkVllm => spark_vllm::dotenv(&Basis::new(proof, library)?),
        Kind::Switch | Kind::Dot | Kind::Cabling | Kind::Ceph => {
            paper(kind, proof.topology).expect("these are the papers")
        }
    }
}

/// Why settings that could have used RDMA on this fabric use TCP.
pub fn why_tcp(kind: Kind, proof: &Proof, ucx: Ucx) -> Option<String> {
    if proof.topology.transport() != Transport::Rdma || proof.nodes.len() < 2 {
        return None;
    }
    Basis::new(proof, kind.library(ucx)).ok()?.why_tcp
}
