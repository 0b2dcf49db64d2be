//! The transport that a job is set up for, as the user is told of it.

use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{Library, Rdma};
use super::traffic::SetUp;
use super::why_tcp;
use crate::fabric::{Hops, Outage};

pub struct Choice {
    pub library: Library,
    /// The cause and the remedy; `None` if the job is set up for RDMA.
    pub why_tcp: Option<String>,
    /// The hops between the two nodes that are furthest apart, by the topology file.
    pub most_hops: Hops,
    /// The most paths that two nodes use at once.
    pub lanes: usize,
    pub memlock_warning: Option<String>,
    /// Messages go round the ring one way, even where the other is shorter.
    pub is_one_way: bool,
    /// RDMA joins only the nodes that are next to each other in rank order.
    pub neighbours_only: bool,
}

impl Choice {
    pub fn new(proof: &Proof, library: Library, rdma: Option<&Rdma>, avoided: &Outage) -> Self {
        match rdma {
            Some(rdma) => Self {
                library,
                why_tcp: None,
                most_hops: rdma.most_hops(proof),
                lanes: rdma.lanes(),
                memlock_warning: why_tcp::memlock_warning(proof),
                is_one_way: rdma.is_one_way(),
                neighbours_only: !rdma.joins_all(proof),
            },
            None => Self {
                library,
                why_tcp: Some(why_tcp::explain(proof, library)),
                most_hops: most_routed_hops(proof, avoided),
                lanes: 1,
                memlock_warning: None,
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

fn most_routed_hops(proof: &Proof, avoided: &Outage) -> Hops {
    let routes = proof.topology.paths_round(avoided);
    pairs(proof.nodes)
        .filter_map(|(a, b)| routes.between(a, b))
        .map(|path| path.hops)
        .max()
        .unwrap_or(0)
}
