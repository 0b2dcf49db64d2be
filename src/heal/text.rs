//! Says what `heal` has done, what that means for jobs, and what comes next.

use crate::fabric::{Outage, Topology, Transport};
use crate::record::outage::named_parts;
use crate::record::run::NodePath;

pub struct Healing<'a> {
    pub topology: &'a Topology,
    pub avoided: &'a Outage,
    pub parts: &'a [Vec<usize>],
    pub parts_without_drained: &'a [Vec<usize>],
    pub over_fabric: &'a [usize],
    /// Each node that is out of reach though it runs, with the reason.
    pub unreached: Vec<(&'a str, &'a str)>,
    /// Each node that answers but whose routes cannot be changed, with the reason.
    pub stuck: &'a [(usize, String)],
    pub failed: &'a [NodePath],
    pub has_moved: bool,
    pub sampled: bool,
}

impl Healing<'_> {
    /// One sentence for each thing that is still wrong.
    pub fn faults(&self) -> Vec<String> {
        let Self {
            topology, parts, ..
        } = self;
        let mut faults = Vec::new();
        if parts.len() > 1 {
            faults.push(format!(
                "The fabric is in {} parts: {}. Until that is repaired, give jobs --nodes of one part.",
                parts.len(),
                named_parts(topology, parts)
            ));
        } else if self.parts_without_drained.len() > 1 {
            faults.push(format!(
                "Traffic still crosses {}, as there is no other way. Switching it off would leave these parts: {}.",
                self.names(&self.avoided.drained),
                named_parts(topology, self.parts_without_drained)
            ));
        }
        let is_stuck = |node: &usize| self.stuck.iter().any(|(stuck, _)| stuck == node);
        for node in topology.names(
            self.avoided
                .unasked
                .difference(&self.avoided.drained)
                .copied()
                .filter(|node| !is_stuck(node)),
        ) {
            faults.push(format!(
                "The routes of {node} are left as they were. Run hopring heal again once ssh reaches it."
            ));
        }
        for (node, cause) in self
            .stuck
            .iter()
            .filter(|(node, _)| !self.avoided.drained.contains(node))
        {
            faults.push(format!(
                "The routes of {} are left as they were: {cause}.",
                topology.nodes[*node].name
            ));
        }
        if let Some(path) = self.failed.first() {
            let [from, to] = [path.from, path.to].map(|node| &topology.nodes[node].name);
            let reason = path.outcome.reason.as_deref().unwrap_or_default();
            let more = if self.failed.len() > 1 {
                format!(", and {} pairs fail in all", self.failed.len())
            } else {
                String::new()
            };
            faults.push(format!(
                "{from} does not reach {to} ({reason}){more}. Run hopring validate."
            ));
        }
        faults
    }

    fn names<'a>(&self, nodes: impl IntoIterator<Item = &'a usize>) -> String {
        self.topology.names(nodes.into_iter().copied()).join(", ")
    }

    pub fn sentences(&self) -> Vec<String> {
        let Self {
            topology, avoided, ..
        } = self;
        let mut sentences = Vec::new();
        sentences.extend(
            self.unreached
                .iter()
                .map(|(node, why)| format!("{node} runs, but could not be asked: {why}.")),
        );
        if !self.over_fabric.is_empty() {
            sentences.push(format!(
                "ssh reached {} only over the fabric, through a neighbour.",
                self.names(self.over_fabric)
            ));
        }
        sentences.push(self.routes());
        if topology.transport() == Transport::Rdma && !avoided.cables.is_empty() {
            let them = if avoided.cables.len() == 1 {
                "it"
            } else {
                "them"
            };
            sentences.push(format!(
                "RDMA across {them} stays down, so start RDMA jobs again."
            ));
        }
        let faults = self.faults();
        let running = &avoided.drained - &avoided.nodes;
        if !running.is_empty() && faults.is_empty() {
            sentences.push(format!("{} can be switched off now.", self.names(&running)));
        }
        let away = &avoided.nodes | &avoided.drained;
        if !away.is_empty() {
            sentences.push(format!(
                "hopring run leaves {} out. To end that, run hopring heal again.",
                self.names(&away)
            ));
        } else if !avoided.cables.is_empty() {
            sentences.push("After the repair, run hopring heal again.".into());
        } else if faults.is_empty() {
            sentences.push("To check the whole fabric, run hopring validate.".into());
        }
        [sentences, faults].concat()
    }

    fn routes(&self) -> String {
        let cables = Vec::from_iter(
            self.avoided
                .cables
                .iter()
                .map(|cable| self.topology.cable_label(*cable)),
        );
        let dead = &self.avoided.nodes - &self.avoided.drained;
        let round = [
            (!cables.is_empty()).then(|| {
                format!(
                    "the cable{} at {}",
                    if cables.len() == 1 { "" } else { "s" },
                    cables.join(", ")
                )
            }),
            (!dead.is_empty()).then(|| format!("{} (dead)", self.names(&dead))),
            (!self.avoided.drained.is_empty())
                .then(|| format!("{} (set aside)", self.names(&self.avoided.drained))),
        ];
        let way = match Vec::from_iter(round.into_iter().flatten()).join(" and ") {
            none if none.is_empty() => "take the short way".into(),
            all => format!("go round {all}"),
        };
        let who = match (self.sampled, self.parts.len()) {
            (true, _) => "a sample of them answer",
            (false, 1) if self.unreached.is_empty() && self.stuck.is_empty() => "all answer",
            (false, 1) => "the others answer",
            (false, _) => "those of each part answer",
        };
        let proof = if self.failed.is_empty() {
            format!(", and {who}")
        } else {
            String::new()
        };
        format!(
            "{}Node addresses {way}{proof}.",
            if self.has_moved {
                ""
            } else {
                "No route had to move. "
            }
        )
    }
}
