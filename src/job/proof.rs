//! What the probes proved for a job's nodes. A path that failed, was not checked or is absent proves nothing.

use std::collections::HashMap;

use super::networks::pairs;
use crate::fabric::{CableId, NodeId, Outage, Path, PortRef, Topology, Transport, ring};
use crate::facts::PortFacts;
use crate::health::observe;
use crate::record::run::{Evidence, NodeRecord};

pub struct Proof<'a> {
    pub evidence: &'a Evidence,
    pub topology: &'a Topology,
    /// The job's nodes, in the file's order.
    pub nodes: &'a [NodeId],
    /// The cables that have no carrier at one of the nodes.
    pub dark: Outage,
    /// What `heal` has withdrawn the routes between ports across.
    pub withdrawn: Outage,
    /// Whether each path that was tried passed. A proof crosses its path both ways, so the ends are in order.
    passed: HashMap<(Transport, [PortRef; 2]), bool>,
    /// The same for each pair of node addresses.
    joined: HashMap<[NodeId; 2], bool>,
    is_hopeful: bool,
}

fn in_order<T: Ord + Copy>(a: T, b: T) -> [T; 2] {
    [a.min(b), a.max(b)]
}

impl<'a> Proof<'a> {
    pub fn of(evidence: &'a Evidence, nodes: &'a [NodeId]) -> Self {
        let topology = &evidence.topology;
        let mut passed = HashMap::new();
        for path in &evidence.paths {
            let key = (path.transport, in_order(path.from, path.to));
            *passed.entry(key).or_insert(true) &= path.outcome.passed();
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
            passed,
            joined,
            is_hopeful: false,
        }
    }

    /// Counts each path that is still to be tried as proven. A choice made from this says what to probe next.
    pub fn hoping(self) -> Self {
        Self {
            is_hopeful: true,
            ..self
        }
    }

    pub fn is_tried(&self, transport: Transport, path: &Path) -> bool {
        self.passed
            .contains_key(&(transport, in_order(path.from, path.to)))
    }

    pub fn crossed(&self, transport: Transport, path: &Path) -> bool {
        match self.passed.get(&(transport, in_order(path.from, path.to))) {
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
