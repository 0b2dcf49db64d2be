//! What `hopring watch` believes about a fabric, and when it changes its mind. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::belief::Belief;
use super::event::Event;
use super::keepalive::CableSilence;
use crate::fabric::{CableId, NodeId, Outage, PortRef, Topology};
use crate::health::cable::{Health, Impairment};
use crate::health::outage::{self, Condition};
use crate::plan::forwarding::Forwarders;
use crate::plan::probe::spec::Silence;

pub struct Monitor {
    pub topology: Topology,
    /// For each node, whether its agent is connected; `None` until the first look.
    pub nodes: Vec<Option<bool>>,
    pub cables: Vec<Belief>,
    /// What node addresses are routed round.
    pub avoided: Outage,
    /// The nodes through which the last trial did not get.
    pub not_forwarding: BTreeSet<NodeId>,
    /// Those of them that stopped only node addresses. To try one again would cut pairs off, so that waits until it has
    /// been restarted, or another controller has routed through it.
    stopping: BTreeSet<NodeId>,
    /// Those of them that routes crossed then.
    blocking: BTreeSet<NodeId>,
}

impl Monitor {
    pub fn new(topology: Topology, avoided: Outage) -> Self {
        Self {
            nodes: vec![None; topology.nodes.len()],
            cables: topology.cable_ids().map(|_| Belief::unknown()).collect(),
            topology,
            not_forwarding: avoided.unreliable.clone(),
            stopping: BTreeSet::new(),
            blocking: BTreeSet::new(),
            avoided,
        }
    }

    /// `n1 east - n2 west`.
    pub fn name(&self, cable: CableId) -> String {
        let ends = self.topology.fabric.cables()[cable].ends();
        let labels: Vec<String> = ends.map(|end| self.topology.label(end)).collect();
        labels.join(" - ")
    }

    fn is_lost(&self, node: NodeId) -> bool {
        self.nodes[node] == Some(false)
    }

    pub fn is_worth_probing(&self, cable: CableId) -> bool {
        let path = self.topology.paths.across(cable);
        self.cables[cable].is_up() && !self.is_lost(path.from.node) && !self.is_lost(path.to.node)
    }

    /// Takes what the nodes' routes now keep off.
    pub fn routed_round(&mut self, avoided: Outage) {
        for (cable, belief) in self.topology.cable_ids().zip(&mut self.cables) {
            if !avoided.cables.contains(&cable) {
                belief.was_down = belief.is_down();
            }
        }
        self.avoided = avoided;
    }

    /// As [`Self::routed_round`], where another controller may have moved them. It is believed until the next trial.
    pub fn found_routed_round(&mut self, avoided: Outage) {
        self.not_forwarding
            .extend(&avoided.unreliable - &self.avoided.unreliable);
        self.stopping = &self.stopping - &(&self.avoided.unreliable - &avoided.unreliable);
        self.routed_round(avoided);
    }

    /// Takes the nodes through which a trial did not get. Returns an event for each that routes cross all the same.
    pub fn tried_nodes(
        &mut self,
        not_forwarding: BTreeSet<NodeId>,
        stopping_node_addresses: BTreeSet<NodeId>,
    ) -> Vec<Event> {
        self.stopping
            .extend(&stopping_node_addresses - &not_forwarding);
        self.not_forwarding = &not_forwarding | &self.stopping;
        let forwarders = Forwarders::of(&self.topology, &self.avoided);
        let mut blocking = self.not_forwarding.clone();
        blocking.retain(|node| forwarders.contains(*node));
        let mut events = Vec::new();
        for &node in blocking.difference(&self.blocking) {
            let name = self.topology.nodes[node].name.clone();
            let detail = "routes cross it, but it does not forward. Run hopring validate";
            events.push(Event::became(
                "path",
                name,
                Some(false),
                Some(detail.into()),
            ));
        }
        self.blocking = blocking;
        events
    }

    /// With a `loss`, the node's agent is out of reach for that reason.
    pub fn node(&mut self, node: NodeId, loss: Option<String>) -> Option<Event> {
        let up = Some(loss.is_none());
        if self.nodes[node] == up {
            return None;
        }
        self.nodes[node] = up;
        self.stopping.remove(&node);
        let name = self.topology.nodes[node].name.clone();
        Some(Event::became("node", name, up, loss))
    }

    /// Takes what the ports whose agents answer have heard, as it was `now`.
    pub fn listened(&mut self, ports: &BTreeMap<PortRef, Silence>, now: Duration) -> Vec<Event> {
        let mut events = Vec::new();
        for id in self.topology.cable_ids() {
            let cable = self.topology.fabric.cables()[id];
            if let Some(silence) = CableSilence::of(&self.topology, cable, ports) {
                events.extend(self.judge(id, silence, now));
            } else if cable.ends().all(|end| self.is_lost(end.node)) {
                events.extend(self.forget(id));
            }
        }
        events
    }

    fn judge(&mut self, cable: CableId, silence: CableSilence, now: Duration) -> Option<Event> {
        let before = self.cables[cable].up();
        self.cables[cable].listened(silence, now);
        self.change_since(cable, before)
    }

    fn forget(&mut self, cable: CableId) -> Option<Event> {
        let before = self.cables[cable].up();
        self.cables[cable].forget();
        self.change_since(cable, before)
    }

    fn change_since(&self, cable: CableId, before: Option<bool>) -> Option<Event> {
        let belief = &self.cables[cable];
        if belief.up() == before {
            return None;
        }
        let detail = belief.impairment().map(String::from);
        Some(Event::became(
            "cable",
            self.name(cable),
            belief.up(),
            detail,
        ))
    }

    /// Takes the result of a probe across a cable. On a cable that is down, a failure is no news.
    pub fn probed(&mut self, cable: CableId, latency_us: Result<f64, String>) -> Option<Event> {
        if !self.is_worth_probing(cable) {
            return None;
        }
        let belief = &mut self.cables[cable];
        let before = belief.carries;
        belief.probed(latency_us.as_ref().ok().copied());
        let carries = belief.carries;
        if carries == before {
            return None;
        }
        let name = self.name(cable);
        Some(Event::became("path", name, carries, latency_us.err()))
    }

    pub fn health(&self) -> Vec<Health> {
        self.cables.iter().map(|cable| cable.health).collect()
    }

    /// What node addresses should now keep off, if that is clear and differs from the present.
    /// `unaddressed` nodes answer on their cables, but forward nothing.
    pub fn reroute(&self, answering: &[bool], unaddressed: &BTreeSet<NodeId>) -> Option<Outage> {
        if self.awaits_a_cable(answering) {
            return None;
        }
        let mut condition = Condition {
            cables: self.health(),
            answering: answering.to_vec(),
            not_forwarding: &self.not_forwarding | unaddressed,
        };
        // `hopring heal` also routes round a lossy cable, which looks up from here.
        for &cable in &self.avoided.cables {
            if self.cables[cable].is_up() && !self.cables[cable].was_down {
                condition.cables[cable] = Health::Impaired(Impairment::Lossy);
            }
        }
        let wanted = outage::find(&self.topology, &condition, &self.avoided);
        if wanted == self.avoided {
            return None;
        }
        Some(wanted)
    }

    /// Whether a cable is still unknown, though a node at its end could tell.
    fn awaits_a_cable(&self, answering: &[bool]) -> bool {
        for cable in self.topology.cable_ids() {
            let mut ends = self.topology.fabric.cables()[cable].ends();
            if self.cables[cable].health == Health::Unknown && ends.any(|end| answering[end.node]) {
                return true;
            }
        }
        false
    }
}
