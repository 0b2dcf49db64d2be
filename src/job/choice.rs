//! The transport that a job is set up for, as the user is told of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{Library, Pairing, Rdma};
use super::readiness::Readiness;
use super::traffic::SetUp;
use crate::fabric::{CableId, Hops, NodeId, Outage, Transport, in_order};
use crate::facts::libraries::{NcclVersion, Verbs};

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub library: Library,
    /// The cause and the remedy; `None` if the job is set up for RDMA.
    pub why_tcp: Option<String>,
    /// The same, if an MPI job has RDMA between only some of its pairs.
    pub why_some_tcp: Option<String>,
    /// The same, if it goes round the ring one way and need not.
    pub why_one_way: Option<String>,
    pub pairs: Vec<Pair>,
    /// The cables at the RDMA devices that it is given.
    pub rdma_cables: BTreeSet<CableId>,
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

/// What two of the job's nodes get.
#[derive(Serialize, Deserialize)]
pub struct Pair {
    pub nodes: [NodeId; 2],
    /// `None` if the job's library will not connect them at all.
    pub transport: Option<Transport>,
    /// The length of the way from the first to the second, by the topology file.
    pub hops: Hops,
}

impl Choice {
    pub fn new(proof: &Proof, readiness: &Readiness, avoided: &Outage) -> Self {
        let library = readiness.library;
        let warnings = readiness
            .shortfalls
            .iter()
            .map(ToString::to_string)
            .collect();
        let pairs = all_pairs(proof, readiness, avoided);
        let connected = pairs.iter().filter(|pair| pair.transport.is_some());
        let mut choice = Self {
            library,
            why_tcp: readiness.why_tcp(proof),
            why_some_tcp: readiness.why_some_tcp(proof),
            why_one_way: readiness.why_one_way(proof),
            rdma_cables: BTreeSet::new(),
            most_hops: connected.map(|pair| pair.hops).max().unwrap_or(0),
            pairs,
            lanes: 1,
            warnings,
            unseen_need: None,
            is_one_way: false,
            neighbours_only: false,
        };
        if let Some(rdma) = &readiness.rdma {
            for device in &rdma.devices {
                choice
                    .rdma_cables
                    .insert(proof.topology.fabric.cable_at(device.at));
            }
            choice.most_hops = choice.most_hops.max(rdma.most_hops(proof));
            choice.lanes = rdma.lanes();
            choice.unseen_need = unseen_need(proof, library, rdma);
            choice.is_one_way = rdma.is_one_way();
            choice.neighbours_only = library == Library::Nccl && !rdma.joins_all(proof);
        }
        choice
    }

    pub fn pairs_over(&self, transport: Transport) -> impl Iterator<Item = &Pair> {
        let pairs = self.pairs.iter();
        pairs.filter(move |pair| pair.transport == Some(transport))
    }

    /// Why any of its pairs use TCP.
    pub fn why_any_tcp(&self) -> Option<&String> {
        self.why_tcp.as_ref().or(self.why_some_tcp.as_ref())
    }

    pub fn is_mpi(&self) -> bool {
        self.library != Library::Nccl
    }

    pub fn set_up(&self, ranks_per_node: usize) -> SetUp {
        if self.why_tcp.is_some() {
            SetUp::Tcp
        } else if self.why_some_tcp.is_some() {
            SetUp::MpiOverBoth { ranks_per_node }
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

fn all_pairs(proof: &Proof, readiness: &Readiness, avoided: &Outage) -> Vec<Pair> {
    let routes = proof.topology.paths_round(avoided);
    let joined = readiness
        .rdma
        .as_ref()
        .map(Rdma::joined_pairs)
        .unwrap_or_default();
    // NCCL has one transport for all its pairs.
    let has_tcp = readiness.rdma.is_none() || readiness.library != Library::Nccl;
    let mut all = Vec::new();
    for (a, b) in pairs(proof.nodes) {
        let nodes = in_order(a, b);
        let routed_hops = routes.between(a, b).map_or(0, |path| path.hops);
        let (transport, hops) = match joined.get(&nodes) {
            Some(hops) => (Some(Transport::Rdma), *hops),
            None if has_tcp => (Some(Transport::Tcp), routed_hops),
            None => (None, routed_hops),
        };
        all.push(Pair {
            nodes,
            transport,
            hops,
        });
    }
    all
}
