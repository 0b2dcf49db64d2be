//! One picture of the fabric: the file, what each node said of itself, and all that follows from
//! the two. It does no I/O, and never changes. New facts make a new snapshot.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::error::{Error, Exit, Result};
use crate::fabric::{NodeId, Outage, PortRef, Topology};
use crate::facts::{Held, Link, NodeFacts, binding};
use crate::plan::detour::Detour;
use crate::plan::port_id::Binding;
use crate::plan::roster;
use crate::record::run::MissingPort;
use crate::ssh::remote::Answer;

pub struct Snapshot {
    /// The file's topology, with the RoCE version filled in where the file leaves that to the cards.
    pub topology: Topology,
    /// The device of each port that was found.
    pub binding: Binding,
    /// Each node's facts, or why there are none.
    facts: Vec<Answer<Rc<NodeFacts>>>,
    detour: Detour,
    avoided: Outage,
}

impl Snapshot {
    pub fn new(topology: Topology, facts: Vec<Answer<Rc<NodeFacts>>>) -> Self {
        let mut snapshot = Self {
            topology,
            binding: Binding::new(),
            facts,
            detour: Detour::default(),
            avoided: Outage::default(),
        };
        snapshot.binding = snapshot.bind_ports();
        snapshot.topology.roce.found_v1 = snapshot.falls_back_to_roce_v1();
        snapshot.detour = snapshot.newest_detour();
        snapshot.avoided = snapshot
            .detour
            .outage(&snapshot.topology, &snapshot.binding);
        snapshot
    }

    /// The same picture, but for these nodes.
    pub fn with(&self, news: Vec<(NodeId, Answer<Rc<NodeFacts>>)>) -> Self {
        let mut facts = self.facts.clone();
        for (node, new) in news {
            facts[node] = new;
        }
        Self::new(self.topology.clone(), facts)
    }

    fn bind_ports(&self) -> Binding {
        let mut found = Binding::new();
        for (at, port) in self.topology.ports() {
            if let Ok(link) = binding::resolve(&port.device, self.links(at.node)) {
                found.insert(at, link.id());
            }
        }
        found
    }

    /// Whether the file names no RoCE version, and a card has only v1. While a card cannot be
    /// seen, the version that the other nodes were given stands, so it does not hang on who answers.
    fn falls_back_to_roce_v1(&self) -> bool {
        if self.topology.roce.version.is_some() {
            return false;
        }
        let mut is_any_unseen = false;
        for (at, port) in self.topology.ports().filter(|(_, port)| port.rdma) {
            match binding::resolve(&port.device, self.links(at.node)) {
                Ok(link) if link.roce_v1_only => return true,
                Ok(_) => {}
                Err(_) => is_any_unseen = true,
            }
        }
        is_any_unseen && self.all_held().any(|held| held.is_roce_v1)
    }

    fn newest_detour(&self) -> Detour {
        let detour = Detour::newest(self.all_held().map(|held| &held.detour));
        for held in self.all_held() {
            if held.detour == detour && !held.roster.is_empty() {
                let now = roster::of(&self.topology, &self.binding);
                return detour.renumbered(&held.roster, &now);
            }
        }
        detour
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone + use<> {
        self.topology.node_ids()
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.topology.nodes[node].name
    }

    /// What the node said of itself, or why it is not connected.
    pub fn facts(&self, node: NodeId) -> Answer<&NodeFacts> {
        self.facts[node].as_deref().map_err(Clone::clone)
    }

    /// The facts of each node that is connected.
    pub fn all_facts(&self) -> impl Iterator<Item = &NodeFacts> + Clone {
        self.facts.iter().flatten().map(Rc::as_ref)
    }

    pub fn is_connected(&self, node: NodeId) -> bool {
        self.facts[node].is_ok()
    }

    fn links(&self, node: NodeId) -> &[Link] {
        match &self.facts[node] {
            Ok(facts) => &facts.links,
            Err(_) => &[],
        }
    }

    /// The file's ports that a connected node does not have.
    pub fn missing(&self, node: NodeId) -> Vec<MissingPort> {
        let Ok(facts) = self.facts(node) else {
            return Vec::new();
        };
        let mut missing = Vec::new();
        for (at, port) in self.topology.ports_of(node) {
            if let Some(cause) = binding::why_missing(&port.device, facts) {
                missing.push(MissingPort { at, cause });
            }
        }
        missing
    }

    /// Whether the node is connected and has all its ports.
    pub fn is_whole(&self, node: NodeId) -> bool {
        let mut ports = self.topology.ports_of(node);
        ports.all(|(port, _)| self.binding.contains_key(&port))
    }

    /// Whether the node is connected, and each of its ports has its address.
    pub fn has_its_addresses(&self, node: NodeId) -> bool {
        let links = self.links(node);
        self.topology.ports_of(node).all(|(_, port)| {
            binding::resolve(&port.device, links)
                .is_ok_and(|link| link.addresses.contains(&port.address))
        })
    }

    /// The nodes that have all their ports, but not those ports' addresses, as after a reinstall. They forward nothing.
    pub fn unaddressed_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.whole_nodes()
            .filter(|node| !self.has_its_addresses(*node))
    }

    pub fn whole_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(|node| self.is_whole(*node))
    }

    /// The names of the node's ports that were found.
    pub fn port_names(&self, node: NodeId) -> impl Iterator<Item = &String> + Clone {
        let ports = self.binding.iter().filter(move |(at, _)| at.node == node);
        ports.map(|(_, port)| &port.name)
    }

    /// `None` if the port was not found.
    pub fn has_carrier(&self, port: PortRef) -> Option<bool> {
        let name = &self.binding.get(&port)?.name;
        let mut links = self.links(port.node).iter();
        Some(links.find(|link| link.name == *name)?.carrier)
    }

    /// What hopring holds on the node's ports.
    pub fn held(&self, node: NodeId) -> Option<&Held> {
        self.facts(node).ok()?.held_on(self.port_names(node))
    }

    fn all_held(&self) -> impl Iterator<Item = &Held> {
        self.nodes().filter_map(|node| self.held(node))
    }

    /// The newest record of what node addresses are routed round, with the addresses that the file
    /// now gives those nodes.
    pub fn detour(&self) -> Detour {
        self.detour.clone()
    }

    /// The cables and nodes that node addresses are routed round.
    pub fn avoided(&self) -> Outage {
        self.avoided.clone()
    }

    /// The nodes on which each job runs, by its name. They may be any user's.
    pub fn running_jobs(&self) -> BTreeMap<String, Vec<NodeId>> {
        let mut jobs: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
        for node in self.nodes() {
            for job in self.facts(node).iter().flat_map(|facts| &facts.jobs) {
                jobs.entry(job.clone()).or_default().push(node);
            }
        }
        jobs
    }

    /// A warning for each job that is running, which ends in `so`.
    pub fn job_warnings(&self, so: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        for (job, nodes) in self.running_jobs() {
            let nodes = self.topology.names(nodes).join(", ");
            warnings.push(format!("The job {job} is running on {nodes}, {so}."));
        }
        warnings
    }

    pub fn require_all(&self) -> Result<()> {
        self.require(self.nodes())
    }

    fn require(&self, nodes: impl Iterator<Item = NodeId>) -> Result<()> {
        let named = nodes.map(|node| self.facts(node).map_err(|cause| cause.on(self.name(node))));
        all_or_error(Exit::CouldNotRun, named).map(drop)
    }

    /// For a command that can go on without some nodes.
    pub fn require_any(&self) -> Result<()> {
        self.require_any_of(&self.nodes().collect::<Vec<_>>())
    }

    pub fn require_any_of(&self, nodes: &[NodeId]) -> Result<()> {
        if nodes.iter().any(|node| self.is_connected(*node)) {
            return Ok(());
        }
        self.require(nodes.iter().copied())
    }

    pub fn require_configured(&self) -> Result<()> {
        self.require_configured_on(&self.nodes().collect::<Vec<_>>())
    }

    pub fn require_configured_on(&self, nodes: &[NodeId]) -> Result<()> {
        self.require(nodes.iter().copied())?;
        let checked = nodes.iter().map(|node| self.check_configured(*node));
        all_or_error(Exit::Fault, checked).map(drop)
    }

    fn check_configured(&self, node: NodeId) -> Result<(), String> {
        let facts = self.facts(node).map_err(|cause| cause.to_string())?;
        let fault = match (facts.record.damaged.first(), self.held(node)) {
            (Some(damaged), None) => damaged,
            (_, Some(held)) if held.needs_upgrade() => "an earlier hopring applied this fabric",
            (_, Some(_)) if self.is_whole(node) => return Ok(()),
            _ => "this file has not been applied there",
        };
        Err(format!("{}: {fault}. Run hopring apply.", self.name(node)))
    }
}

/// All the values or, if any result is a failure, one error with a line for each.
pub fn all_or_error<T>(
    exit: Exit,
    results: impl IntoIterator<Item = Result<T, impl ToString>>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let mut causes = Vec::new();
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(cause) => causes.push(cause.to_string()),
        }
    }
    if !causes.is_empty() {
        let message = causes.join("\n");
        return Err(Error { exit, message });
    }
    Ok(values)
}
