//! What the probes proved for a job's nodes. A path that failed, was not checked or is absent proves nothing.

use std::collections::HashMap;

use ipnet::Ipv4Net;

use super::networks::pairs;
use crate::fabric::{
    CableId, NodeId, Outage, Path, PortRef, Topology, Transport, in_order, ring, short_way,
};
use crate::facts::PortFacts;
use crate::health::observe;
use crate::measure::bandwidth::relays;
use crate::measure::connection::Addresses;
use crate::record::run::{Evidence, NodeRecord};

#[derive(Clone)]
pub struct Proof<'a> {
    pub evidence: &'a Evidence,
    pub topology: &'a Topology,
    /// The job's nodes, in the order of their ranks.
    pub nodes: &'a [NodeId],
    /// The cables that have no carrier at one of the nodes.
    pub dark: Outage,
    /// What `heal` has withdrawn the routes between ports across.
    pub withdrawn: Outage,
    /// Which of the ports' addresses it speaks of.
    pub addresses: Addresses,
    /// RDMA through a relay did no better than TCP.
    pub has_slow_relay: bool,
    /// Whether each path that was tried passed. A proof crosses its path both ways, so the ends are in order.
    passed: HashMap<(Addresses, Transport, [PortRef; 2]), bool>,
    /// The same for each pair of node addresses.
    joined: HashMap<[NodeId; 2], bool>,
    is_hopeful: bool,
}

impl<'a> Proof<'a> {
    pub fn of(evidence: &'a Evidence, nodes: &'a [NodeId]) -> Self {
        let topology = &evidence.topology;
        let mut passed = HashMap::new();
        for (addresses, paths) in [
            (Addresses::Ports, &evidence.paths),
            (Addresses::ShortWay, &evidence.short_ways),
        ] {
            for path in paths {
                let key = (addresses, path.transport, in_order(path.from, path.to));
                *passed.entry(key).or_insert(true) &= path.outcome.passed();
            }
        }
        let mut joined = HashMap::new();
        for path in &evidence.node_paths {
            *joined.entry(in_order(path.from, path.to)).or_insert(true) &= path.outcome.passed();
        }
        let mut dark = Outage::default();
        for (cable, health) in topology.cable_ids().zip(observe::health(evidence)) {
            if health.lacks_carrier() {
                dark.cables.insert(cable);
            }
        }
        Self {
            evidence,
            topology,
            nodes,
            dark,
            withdrawn: evidence.avoided(),
            addresses: Addresses::Ports,
            has_slow_relay: !relays::losers(evidence).is_empty(),
            passed,
            joined,
            is_hopeful: false,
        }
    }

    /// For a validation, whose record does not keep the paths between short-way addresses. Unless it has a finding against
    /// those, they fared as the ports' own addresses did.
    pub fn of_validation(evidence: &'a Evidence, nodes: &'a [NodeId]) -> Self {
        let mut proof = Self::of(evidence, nodes);
        for ((_, transport, ends), passed) in proof.passed.clone() {
            let key = (Addresses::ShortWay, transport, ends);
            proof.passed.entry(key).or_insert(passed);
        }
        proof
    }

    /// Counts each path that is still to be tried as proven. A choice made from this says what to probe next.
    pub fn hoping(self) -> Self {
        Self {
            is_hopeful: true,
            ..self
        }
    }

    /// The same, but of the ports' short-way addresses.
    pub fn by_short_way(&self) -> Self {
        Self {
            addresses: Addresses::ShortWay,
            ..self.clone()
        }
    }

    /// A port's address, with the network that it shares with its neighbours.
    pub fn address(&self, at: PortRef) -> Option<Ipv4Net> {
        let port = self.topology.port(at);
        if self.addresses == Addresses::ShortWay {
            return Some(Ipv4Net::new_assert(port.short_way?, short_way::PREFIX));
        }
        Some(port.address)
    }

    /// The first node that lacks the addresses and routes by which UCX chooses its ways.
    pub fn unguided(&self) -> Option<&'a NodeRecord> {
        self.records()
            .find(|record| !record.held().is_some_and(|held| held.guides_ucx))
    }

    pub fn is_tried(&self, addresses: Addresses, transport: Transport, path: &Path) -> bool {
        self.passed
            .contains_key(&(addresses, transport, in_order(path.from, path.to)))
    }

    pub fn crossed(&self, transport: Transport, path: &Path) -> bool {
        let key = (self.addresses, transport, in_order(path.from, path.to));
        match self.passed.get(&key) {
            Some(passed) => *passed,
            None => self.is_hopeful && self.could_pass(path),
        }
    }

    fn could_pass(&self, path: &Path) -> bool {
        self.dark_cable(path).is_none() && !ring::is_withdrawn(self.topology, path, &self.withdrawn)
    }

    /// A cable of this path that has no carrier.
    pub fn dark_cable(&self, path: &Path) -> Option<CableId> {
        self.topology
            .paths
            .cables(path)
            .into_iter()
            .find(|cable| self.dark.cables.contains(cable))
    }

    /// The first two nodes between whose node addresses TCP is not proven.
    pub fn unjoined(&self) -> Option<(NodeId, NodeId)> {
        pairs(self.nodes).find(|(a, b)| !self.are_joined(*a, *b))
    }

    fn are_joined(&self, a: NodeId, b: NodeId) -> bool {
        match self.joined.get(&in_order(a, b)) {
            Some(joined) => *joined,
            None => self.is_hopeful,
        }
    }

    pub fn name(&self, node: NodeId) -> &'a str {
        &self.topology.nodes[node].name
    }

    pub fn records(&self) -> impl Iterator<Item = &'a NodeRecord> {
        self.nodes
            .iter()
            .map(|node| &self.evidence.environment[*node])
    }

    pub fn facts(&self, at: PortRef) -> Option<&'a PortFacts> {
        self.evidence.port(at).map(|port| &port.facts)
    }

    pub fn netdev(&self, port: PortRef) -> &'a str {
        self.facts(port).map_or("", |facts| &facts.link.name)
    }
}
