//! The transport that a job is set up for, as the user is told of it.

use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{Library, Pairing, Rdma};
use super::readiness::Readiness;
use super::traffic::SetUp;
use crate::fabric::{Hops, Outage};
use crate::facts::libraries::{NcclVersion, Verbs};

pub struct Choice {
    pub library: Library,
    /// The cause and the remedy; `None` if the job is set up for RDMA.
    pub why_tcp: Option<String>,
    /// The hops between the two nodes that are furthest apart, by the topology file.
    pub most_hops: Hops,
    /// The most paths that two nodes use at once.
    pub lanes: usize,
    /// What the owner can mend, each with its remedy.
    pub warnings: Vec<String>,
    /// What the job needs for RDMA, and hopring could not see.
    pub unseen_need: Option<String>,
    /// Messages go round the ring one way, even where the other is shorter.
    pub is_one_way: bool,
    /// RDMA joins only the nodes that are next to each other in rank order.
    pub neighbours_only: bool,
}

impl Choice {
    pub fn new(proof: &Proof, readiness: &Readiness, avoided: &Outage) -> Self {
        let library = readiness.library;
        let warnings = readiness
            .shortfalls
            .iter()
            .map(ToString::to_string)
            .collect();
        match &readiness.rdma {
            Some(rdma) => Self {
                library,
                why_tcp: None,
                most_hops: rdma.most_hops(proof),
                lanes: rdma.lanes(),
                warnings,
                unseen_need: unseen_need(proof, library, rdma),
                is_one_way: rdma.is_one_way(),
                neighbours_only: !rdma.joins_all(proof),
            },
            None => Self {
                library,
                why_tcp: readiness.why_tcp(proof),
                most_hops: most_routed_hops(proof, avoided),
                lanes: 1,
                warnings,
                unseen_need: None,
                is_one_way: false,
                neighbours_only: false,
            },
        }
    }

    pub fn is_mpi(&self) -> bool {
        self.library != Library::Nccl
    }

    pub fn set_up(&self) -> SetUp {
        if self.why_tcp.is_some() {
            SetUp::Tcp
        } else if self.is_mpi() {
            SetUp::MpiOverRdma
        } else {
            SetUp::Rdma
        }
    }
}

fn unseen_need(proof: &Proof, library: Library, rdma: &Rdma) -> Option<String> {
    for record in proof.records() {
        let found = &record.facts.libraries;
        if library != Library::Nccl && found.ucx == Verbs::Unknown {
            return Some("an Open MPI whose UCX has its module for verbs".into());
        }
        if library == Library::Nccl && rdma.pairing != Pairing::Any && found.nccl.is_none() {
            return Some(format!("NCCL {} or later", NcclVersion::BY_SUBNET));
        }
    }
    None
}

fn most_routed_hops(proof: &Proof, avoided: &Outage) -> Hops {
    let routes = proof.topology.paths_round(avoided);
    pairs(proof.nodes)
        .filter_map(|(a, b)| routes.between(a, b))
        .map(|path| path.hops)
        .max()
        .unwrap_or(0)
}
