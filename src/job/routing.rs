//! The way that a job's messages take between two nodes, which is not always the shortest.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::choice::Choice;
use super::proof::Proof;
use super::rdma::Library;
use super::readiness::Readiness;
use crate::fabric::{Hops, NodeId, PathTable, PortRef, Rail, Topology, Transport, in_order, ring};
use crate::facts::Ucx;
use crate::record::job::Routing;
use crate::record::run::Evidence;

pub fn of_choice(topology: &Topology, choice: &Choice) -> Routing {
    if choice.why_tcp.is_some() {
        return Routing::shortest(Transport::Tcp);
    }
    let mut tcp_pairs = Vec::new();
    for pair in choice.pairs_over(Transport::Tcp) {
        tcp_pairs.push(pair.nodes.map(|node| topology.nodes[node].name.clone()));
    }
    Routing {
        transport: Transport::Rdma,
        tcp_pairs,
        is_one_way: choice.is_one_way,
        lanes: choice.lanes,
    }
}

/// What an MPI job on all the nodes of a validated fabric would get with this UCX.
pub fn of_validation(evidence: &Evidence, ucx: Ucx) -> Routing {
    let nodes: Vec<NodeId> = evidence.topology.node_ids().collect();
    let mut proof = Proof::of_validation(evidence, &nodes);
    if evidence.sampled {
        proof = proof.hoping();
    }
    let readiness = Readiness::under_other_limits(&proof, Library::Ucx(ucx));
    let choice = Choice::new(&proof, &readiness, &evidence.avoided());
    of_choice(&evidence.topology, &choice)
}

/// The way of a message in one direction.
pub struct Way {
    pub transport: Transport,
    pub hops: Hops,
    /// For each hop, the port that it leaves by and the one that it enters.
    pub segments: Vec<[PortRef; 2]>,
}

pub struct Ways<'a> {
    topology: &'a Topology,
    routing: &'a Routing,
    paths: Arc<PathTable>,
    tcp_pairs: BTreeSet<[NodeId; 2]>,
}

impl<'a> Ways<'a> {
    pub fn new(evidence: &'a Evidence, routing: &'a Routing) -> Self {
        let topology = &evidence.topology;
        let mut tcp_pairs = BTreeSet::new();
        for [a, b] in &routing.tcp_pairs {
            if let Some((a, b)) = topology.position(a).zip(topology.position(b)) {
                tcp_pairs.insert(in_order(a, b));
            }
        }
        Self {
            topology,
            routing,
            paths: topology.paths_round(&evidence.avoided()),
            tcp_pairs,
        }
    }

    pub fn between(&self, from: NodeId, to: NodeId) -> Option<Way> {
        let mut transport = self.routing.transport;
        if self.tcp_pairs.contains(&in_order(from, to)) {
            transport = Transport::Tcp;
        }
        let path = if self.routing.is_one_way && transport == Transport::Rdma {
            let [east, _] = ring::sides(self.topology, Rail(0))?;
            let port = east.into_iter().find(|port| port.node == from)?;
            self.paths.facing(port).find(|path| path.to.node == to)?
        } else {
            self.paths.between(from, to)?
        };
        Some(Way {
            transport,
            hops: path.hops,
            segments: self.paths.segments(&path),
        })
    }
}

/// How it differs from the shortest ways, if it does.
pub fn detour(routing: &Routing) -> Option<String> {
    if routing.is_one_way {
        return Some("one way round the ring".into());
    }
    match routing.tcp_pairs.len() {
        0 => None,
        pairs => Some(format!(
            "with {} on TCP",
            crate::units::count(pairs, "pair")
        )),
    }
}
