//! Says what `heal` has done, what that means for jobs, and what comes next.

use std::collections::BTreeSet;

use super::Healed;
use crate::apply::proposal::Proposal;
use crate::fabric::{NodeId, Outage, Transport};
use crate::health::cable::{Health, Impairment};
use crate::record::finding::Severity;
use crate::record::outage::{self, named_parts};
use crate::record::run::NodePath;
use crate::validate::diagnose::firewalls;

impl Healed {
    /// The whole report.
    pub fn sentences(&self) -> Vec<String> {
        let avoided = &self.avoided;
        let faults = self.faults();
        let mut sentences = self.unreached();
        if !self.over_fabric.is_empty() {
            sentences.push(format!(
                "ssh reached {} only over the fabric, through a neighbour.",
                self.names(&self.over_fabric)
            ));
        }
        sentences.push(self.routes());
        sentences.extend(self.last_resorts());
        if self.topology().transport() == Transport::Rdma && !avoided.cables.is_empty() {
            let them = match self.topology().cable_labels(&avoided.cables).len() {
                1 => "it",
                _ => "them",
            };
            sentences.push(format!(
                "RDMA across {them} stays down, so start RDMA jobs again."
            ));
        }
        if !self.taken_back.is_empty() {
            sentences.push(format!(
                "This has taken {} back into use.",
                self.names(&self.taken_back)
            ));
        }
        let running = &avoided.drained - &avoided.nodes;
        if !running.is_empty() && faults.is_empty() {
            let names = self.names(&running);
            sentences.push(format!("{names} can be switched off now."));
            sentences.push(format!(
                "Traffic between node addresses has another way. What crosses {names} between the ports' own addresses, as RDMA may, will stop."
            ));
        }
        if !avoided.drained.is_empty() {
            let names = self.names(&avoided.drained);
            let advice = outage::take_back(&self.topology().file, &names.replace(' ', ""));
            sentences.push(format!("hopring run leaves {names} out. {advice}"));
        }
        let dead = &avoided.nodes - &avoided.drained;
        if !dead.is_empty() {
            sentences.push(format!(
                "hopring run leaves {} out. After the repair, run hopring heal again.",
                self.names(&dead)
            ));
        } else if !avoided.cables.is_empty() || !self.bypassed().is_empty() {
            sentences.push("After the repair, run hopring heal again.".into());
        } else if faults.is_empty() && avoided.drained.is_empty() {
            let file = &self.topology().file;
            sentences.push(format!(
                "To check the whole fabric, run hopring validate {file}."
            ));
        }
        sentences.extend(faults);
        sentences
    }

    /// One sentence for each thing that is still wrong.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        match self.split() {
            Some(split) => faults.push(split),
            None => faults.extend(self.crossings.iter().cloned()),
        }
        if let Some(path) = &self.would_part {
            faults.push(format!(
                "Routes were moved and then put back, as {} no longer reached {} ({}). Look for a firewall on the other way between them.",
                self.name(path.from),
                self.name(path.to),
                path.outcome.reason.as_deref().unwrap_or_default()
            ));
        }
        faults.extend(self.routes_left());
        faults.extend(self.failed_probes());
        faults
    }

    /// Says what routes use only for want of a better way.
    fn last_resorts(&self) -> Vec<String> {
        let topology = self.topology();
        let mut sentences = Vec::new();
        for cable in self.impaired_in_use() {
            let fault = match self.condition.cables[cable] {
                Health::Impaired(Impairment::DropsLargeFrames) => "drops large frames",
                Health::Impaired(Impairment::Flapping) => "comes and goes",
                _ => "loses frames",
            };
            let place = topology.label(topology.fabric.cables()[cable].from);
            sentences.push(format!(
                "The cable at {place} {fault}, but stays in use, as there is no better way."
            ));
        }
        let unnamed = &self.condition.not_forwarding - &self.bypassed();
        if !sentences.is_empty() && !unnamed.is_empty() {
            sentences.push(format!(
                "Traffic does not get through {}.",
                self.names(&unnamed)
            ));
        }
        if topology.paths_round(&self.avoided).uses_other_rails() {
            sentences.push("Where rail 0 has no way, they take another rail.".into());
        }
        sentences
    }

    /// The nodes that routes keep off because they do not forward.
    fn bypassed(&self) -> BTreeSet<NodeId> {
        &(&self.avoided.unreliable & &self.condition.not_forwarding) - &self.avoided.drained
    }

    /// The nodes that run, and whose routes could not be changed.
    pub fn not_moved(&self) -> BTreeSet<NodeId> {
        let mut nodes = self.avoided.unreliable.clone();
        nodes.retain(|node| !self.condition.answering[*node]);
        nodes
    }

    /// Says that the fabric is in parts, or would be once the drained nodes are off.
    fn split(&self) -> Option<String> {
        let topology = self.topology();
        if self.parts.len() > 1 {
            return Some(format!(
                "The fabric is in {} parts: {}. Until that is repaired, give jobs --nodes of one part.",
                self.parts.len(),
                named_parts(topology, &self.parts)
            ));
        }
        let switched_off = Outage {
            nodes: &self.avoided.nodes | &self.avoided.drained,
            ..self.avoided.clone()
        };
        let parts = outage::parts(topology, &switched_off);
        if parts.len() <= 1 {
            return None;
        }
        Some(format!(
            "Traffic still crosses {}, as there is no other way. Switching it off would leave these parts: {}.",
            self.names(&self.avoided.drained),
            named_parts(topology, &parts)
        ))
    }

    /// One sentence for each node that is in use and whose routes could not be changed.
    fn routes_left(&self) -> Vec<String> {
        let drained = &self.avoided.drained;
        let mut sentences = Vec::new();
        for &node in self.not_moved().difference(drained) {
            if self.stuck.iter().all(|stuck| stuck.node != node) {
                sentences.push(format!(
                    "The routes of {} are left as they were. Run hopring heal again once ssh reaches it.",
                    self.name(node)
                ));
            }
        }
        for stuck in &self.stuck {
            if !drained.contains(&stuck.node) {
                sentences.push(format!(
                    "The routes of {} are left as they were: {}.",
                    self.name(stuck.node),
                    stuck.cause
                ));
            }
        }
        sentences
    }

    fn failed_probes(&self) -> Option<String> {
        let path = self.failed.first()?;
        let reason = path.outcome.reason.as_deref().unwrap_or_default();
        let more = match self.failed.len() {
            1 => String::new(),
            count => format!(", and {count} pairs fail in all"),
        };
        let advice = self
            .firewall_on(path)
            .unwrap_or_else(|| "Run hopring validate.".into());
        Some(format!(
            "{} does not reach {} ({reason}){more}. {advice}",
            self.name(path.from),
            self.name(path.to)
        ))
    }

    /// Names the firewall on the way that blocks forwarding, if there is one.
    fn firewall_on(&self, path: &NodePath) -> Option<String> {
        for (node, record) in self.run.evidence.nodes() {
            if !path.crosses(self.topology(), node) {
                continue;
            }
            let blocks = record.forwarding_blocks();
            let findings = firewalls::findings(self.topology(), &blocks, Severity::Error);
            if let Some(finding) = findings.first() {
                return Some(format!("The way leads through {}: {finding}", record.name));
            }
        }
        None
    }

    /// One sentence for each node that is out of reach though it runs.
    fn unreached(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (node, record) in self.run.evidence.nodes() {
            if let Some(why) = &record.unreachable
                && !self.avoided.is_away(node)
            {
                let name = &record.name;
                sentences.push(format!("{name} runs, but could not be asked: {why}."));
            }
        }
        sentences
    }

    /// Says which way the node addresses go now, and which of them answer.
    fn routes(&self) -> String {
        let mut sentence = String::new();
        let mut diffs = self.proposals.iter().flat_map(Proposal::diffs);
        if diffs.all(|(_, diff)| diff.changes.is_empty()) {
            sentence += "No route had to move. ";
        }
        let obstacles = self.obstacles();
        if obstacles.is_empty() {
            sentence += "Node addresses take the short way";
        } else {
            sentence += &format!("Node addresses go round {}", obstacles.join(" and "));
        }
        if self.failed.is_empty() {
            sentence += &format!(", and {} answer", self.who_answers());
        }
        sentence + "."
    }

    /// A phrase for each kind of thing that is routed round.
    fn obstacles(&self) -> Vec<String> {
        let avoided = &self.avoided;
        let mut obstacles = Vec::new();
        let labels = self.topology().cable_labels(&avoided.cables).into_iter();
        let cables: Vec<String> = labels.map(|(_, label)| label).collect();
        match cables.len() {
            0 => {}
            1 => obstacles.push(format!("the cable at {}", cables[0])),
            _ => obstacles.push(format!("the cables at {}", cables.join(", "))),
        }
        let dead = &avoided.nodes - &avoided.drained;
        if !dead.is_empty() {
            obstacles.push(format!("{} (dead)", self.names(&dead)));
        }
        if !self.bypassed().is_empty() {
            obstacles.push(format!("{} (not forwarding)", self.names(&self.bypassed())));
        }
        if !avoided.drained.is_empty() {
            obstacles.push(format!("{} (set aside)", self.names(&avoided.drained)));
        }
        obstacles
    }

    fn who_answers(&self) -> &'static str {
        if self.sampled {
            "a sample of them"
        } else if self.parts.len() != 1 {
            "those of each part"
        } else if self.unreached().is_empty() && self.stuck.is_empty() {
            "all"
        } else {
            "the others"
        }
    }

    fn name(&self, node: NodeId) -> &str {
        &self.topology().nodes[node].name
    }

    fn names<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> String {
        self.topology().names(nodes.into_iter().copied()).join(", ")
    }
}
