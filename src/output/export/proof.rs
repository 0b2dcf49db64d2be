//! What a run proved. A path that failed, was not checked or is absent proves nothing.

use std::collections::{BTreeSet, HashMap};

use crate::analysis::run::Run;
use crate::error::{Error, Exit, Result};
use crate::fabric::{Hops, PortRef, Rail, Topology, Transport, ring};
use crate::plan::facts::PortFacts;
use crate::plan::probe::coverage;

pub struct Proof<'a> {
    pub run: &'a Run,
    pub topology: &'a Topology,
    passed: HashMap<(Transport, [PortRef; 2]), bool>,
}

impl<'a> Proof<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut passed = HashMap::new();
        for path in &run.evidence.paths {
            *passed.entry((path.transport, [path.from, path.to])).or_insert(true) &= path.outcome.passed();
        }
        Self { run, topology: &run.evidence.topology, passed }
    }

    fn crossed(&self, transport: Transport, from: PortRef, to: PortRef) -> bool {
        self.passed.get(&(transport, [from, to])) == Some(&true)
    }

    /// One port on each node, in cable order, through which every node reached every other.
    pub fn one_port(&self, transport: Transport, rail: Rail) -> Option<Vec<PortRef>> {
        let segments = self.topology.fabric.segments().iter();
        let shared =
            segments.filter(|segment| segment.rail == rail && segment.ports.len() == self.topology.nodes.len());
        let in_order = shared.map(|segment| Vec::from_iter(BTreeSet::from_iter(segment.ports.iter().copied())));
        let sides = ring::sides(self.topology, rail).filter(|[east, _]| east.len() > 2);
        in_order.chain(sides.into_iter().flatten()).find(|ports| {
            ports.iter().all(|&from| ports.iter().all(|&to| from == to || self.crossed(transport, from, to)))
        })
    }

    /// The ends of a facing path of at most `hops` that is not proven, if there is one.
    pub fn facing_gap(&self, transport: Transport, rail: Rail, hops: Hops) -> Option<[String; 2]> {
        let ports = self.topology.fabric.ports().filter(|port| self.topology.fabric.rail(*port) == rail);
        let mut paths = ports.flat_map(|from| coverage::facing(self.topology, from));
        let gap = paths.find(|path| path.hops <= hops && !self.crossed(transport, path.from, path.to))?;
        Some([gap.from, gap.to].map(|at| self.topology.label(at)))
    }

    /// The node addresses in cable order, provided that TCP joined every pair.
    pub fn node_addresses(&self) -> Result<Vec<String>> {
        // A pair's routes are the same both ways, so one connection proves it.
        let mut joined = HashMap::new();
        for path in &self.run.evidence.node_paths {
            let [a, b] = [path.from, path.to].map(|node| self.topology.nodes[node].name.as_str());
            *joined.entry((a.min(b), a.max(b))).or_insert(true) &= path.outcome.passed();
        }
        let nodes = &self.topology.nodes;
        let names = || nodes.iter().map(|node| node.name.as_str());
        let mut pairs = names().flat_map(|a| names().map(move |b| (a, b))).filter(|(a, b)| a < b);
        match pairs.find(|pair| joined.get(pair) != Some(&true)) {
            Some((a, b)) => Err(self.unproven(&format!("TCP between the node addresses of {a} and {b}"))),
            None => Ok(nodes.iter().map(|node| node.address.to_string()).collect()),
        }
    }

    pub fn facts(&self, at: PortRef) -> Option<&'a PortFacts> {
        self.run.evidence.port(at).map(|port| &port.facts)
    }

    pub fn netdev(&self, port: PortRef) -> Result<&'a str> {
        let name = self.facts(port).map(|facts| facts.link.name.as_str()).filter(|name| !name.is_empty());
        name.ok_or_else(|| self.unproven(&format!("The network device of {}", self.topology.label(port))))
    }

    /// A refusal, because `what` is not proven.
    pub fn unproven(&self, what: &str) -> Error {
        let advice = match self.run.evidence.sampled {
            true => "Only a sample of the paths was probed; a job needs them all.",
            false => "Run hopring validate to see why.",
        };
        Error { exit: Exit::Fault, message: format!("{what} is not proven, and a job could hang on it. {advice}") }
    }
}
