//! What a job's user will meet on the nodes, and so the devices that the job is really given.

use super::devices::{Pairing, Rdma};
use super::networks::{self, Network};
use super::proof::Proof;
use super::rdma::{self, Library};
use super::shortfall::{REDISCOVER, Shortfall};
use super::{memlock, nccl, verbs, why_tcp};
use crate::fabric::Topology;
use crate::record::finding::Code;

pub struct Readiness<'a> {
    pub library: Library,
    /// `None` means TCP.
    pub rdma: Option<Rdma<'a>>,
    pub shortfalls: Vec<Shortfall>,
    is_told_to_use_tcp: bool,
}

impl<'a> Readiness<'a> {
    pub fn told_to_use_tcp(library: Library) -> Self {
        Self {
            library,
            rdma: None,
            shortfalls: Vec::new(),
            is_told_to_use_tcp: true,
        }
    }

    /// For a job that the ssh user starts.
    pub fn of(proof: &Proof<'a>, library: Library) -> Self {
        let mut readiness = Self::under_other_limits(proof, library);
        if let Some(rdma) = rdma::choose(proof, library) {
            readiness.add(memlock::shortfall(proof, &rdma));
        }
        readiness
    }

    /// For a job whose limit on locked memory may not be the ssh user's, as in a container or under a scheduler.
    pub fn under_other_limits(proof: &Proof<'a>, library: Library) -> Self {
        let chosen = rdma::choose(proof, library);
        let mut shortfalls = Vec::new();
        if library == Library::Nccl {
            shortfalls.extend(nccl::shortfalls(proof));
        }
        if let Some(rdma) = &chosen {
            shortfalls.extend(of_library(proof, library, rdma));
        }
        let mut readiness = Self {
            library,
            rdma: chosen,
            shortfalls: Vec::new(),
            is_told_to_use_tcp: false,
        };
        readiness.add(shortfalls);
        readiness
    }

    fn add(&mut self, shortfalls: impl IntoIterator<Item = Shortfall>) {
        for shortfall in shortfalls {
            if shortfall.rules_out_rdma {
                self.rdma = None;
            }
            self.shortfalls.push(shortfall);
        }
    }

    /// The causes and their remedies, if the job gets TCP.
    pub fn why_tcp(&self, proof: &Proof) -> Option<String> {
        if self.rdma.is_some() {
            return None;
        }
        if self.is_told_to_use_tcp {
            return Some("That is what --transport asked for.".into());
        }
        let mut reasons = Vec::new();
        for shortfall in self.shortfalls.iter().filter(|one| one.rules_out_rdma) {
            reasons.push(shortfall.to_string());
        }
        if reasons.is_empty() {
            return Some(why_tcp::explain(proof, self.library));
        }
        Some(reasons.join(" "))
    }

    /// The cause and the remedy, if an MPI job has RDMA between only some of its pairs.
    pub fn why_some_tcp(&self, proof: &Proof) -> Option<String> {
        let rdma = self.rdma.as_ref()?;
        if self.library == Library::Nccl || rdma.joins_all(proof) {
            return None;
        }
        Some(why_tcp::explain(proof, self.library))
    }

    /// What keeps an MPI job from the shorter way round, if it goes one way and something would help.
    pub fn why_one_way(&self, proof: &Proof) -> Option<String> {
        if !self.rdma.as_ref()?.is_one_way() {
            return None;
        }
        why_tcp::explain_one_way(proof, self.library)
    }
}

/// What UCX lacks of the devices of all the nodes' cables, whether or not a job on all of them could use those.
pub fn ucx_on_any_port(proof: &Proof) -> Option<Shortfall> {
    let all = networks::direct(proof.topology, proof.nodes);
    verbs::ucx_shortfall(proof, &Rdma::new(proof, all, Pairing::Any))
}

fn of_library(proof: &Proof, library: Library, rdma: &Rdma) -> Vec<Shortfall> {
    let mut shortfalls = Vec::new();
    match library {
        Library::Nccl => shortfalls.extend(nccl::too_old(proof, rdma)),
        Library::Libfabric if !rdma::libfabric_takes_ucx(proof) => {
            if rdma::is_connectx(proof)
                && let Some(mut slower) = verbs::ucx_shortfall(proof, rdma)
            {
                slower.cause += ". Intel MPI then takes plain verbs, which is slower";
                slower.rules_out_rdma = false;
                shortfalls.push(slower);
            }
            shortfalls.extend(verbs::libfabric_shortfall(proof, rdma));
        }
        Library::Libfabric | Library::Ucx(_) => {
            shortfalls.extend(verbs::ucx_shortfall(proof, rdma));
            shortfalls.extend(rails_in_one_subnet(proof, rdma));
        }
    }
    shortfalls
}

/// UCX tells rails apart by their subnets alone.
fn rails_in_one_subnet(proof: &Proof, rdma: &Rdma) -> Option<Shortfall> {
    if rdma.lanes() > 1 {
        return None;
    }
    let topology = proof.topology;
    let direct = networks::direct(topology, proof.nodes);
    let (used, other) = rdma.networks.iter().find_map(|used| {
        let other = direct
            .iter()
            .find(|other| share_a_subnet(topology, used, other))?;
        Some((used.ports[0], other.ports[0]))
    })?;
    Some(Shortfall {
        code: Code::RailsShareSubnet,
        node: used.node,
        cause: format!(
            "{} and {} are both in {}, so UCX cannot tell them apart, and MPI gets one rail",
            proof.netdev(used),
            proof.netdev(other),
            topology.port(used).address.trunc()
        ),
        remedy: format!(
            "Run hopring down. Move the addresses of {}'s rail to a subnet of their own, wherever you have set them. Then {REDISCOVER}",
            proof.netdev(other)
        ),
        rules_out_rdma: false,
    })
}

/// Whether two networks that start at one node are in one subnet, on different rails.
fn share_a_subnet(topology: &Topology, a: &Network, b: &Network) -> bool {
    let ours = topology.port(a.ports[0]);
    let theirs = topology.port(b.ports[0]);
    a.ports[0].node == b.ports[0].node
        && ours.rail != theirs.rail
        && ours.address.trunc() == theirs.address.trunc()
}
