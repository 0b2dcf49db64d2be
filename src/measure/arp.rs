//! Finds the ports that answer ARP for an address which is not theirs. Which answer a node keeps is a matter of chance, so
//! a probe that passes says nothing of it.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::{Mac, NodeId, PortRef};
use crate::health::cable::Health;
use crate::health::observe;
use crate::node::protocol::calls;
use crate::plan::probe::spec::ArpQuestion;
use crate::record::run::Evidence;
use crate::ssh::remote::Answer;

/// Each port of a node that has asked, and the port that it asked for.
type Asked = Vec<(PortRef, PortRef)>;

pub struct Inquiry(Vec<(NodeId, Answer<Asked>)>);

/// Has each port ask for a neighbour's address. Another machine may be slow to answer, so the answers are read later.
pub async fn ask(cluster: &Cluster, evidence: &Evidence) -> Inquiry {
    // Where frames are passed on, every neighbour is permanent and nobody asks.
    if cluster.topology.is_bridged() {
        return Inquiry(Vec::new());
    }
    let health = observe::health(evidence);
    Inquiry(
        cluster
            .each_whole(async |node| ask_on(cluster, evidence, &health, node).await)
            .await,
    )
}

async fn ask_on(
    cluster: &Cluster,
    evidence: &Evidence,
    health: &[Health],
    node: NodeId,
) -> Answer<Asked> {
    let topology = &evidence.topology;
    let mut asked = Vec::new();
    let mut questions = Vec::new();
    for port in &evidence.environment[node].ports {
        let Some(owner) = next_on_segment(evidence, health, port.at) else {
            continue;
        };
        asked.push((port.at, owner));
        questions.push(ArpQuestion {
            port: port.facts.link.name.clone(),
            from: topology.port(port.at).address.addr(),
            target: topology.port(owner).address.addr(),
        });
    }
    cluster.ask(node, calls::WhoHas(questions)).await?;
    Ok(asked)
}

impl Inquiry {
    /// Records at each port the others that have answered for it.
    pub async fn note_impostors(self, cluster: &Cluster, evidence: &mut Evidence) {
        let reading = self.0.iter().map(async |(node, asked)| {
            let asked = asked.clone()?;
            let answers = cluster.ask(*node, calls::WhoAnswered).await?;
            Answer::Ok(asked.into_iter().zip(answers))
        });
        for ((node, _), answers) in self.0.iter().zip(join_all(reading).await) {
            match answers {
                Ok(answers) => {
                    for ((asker, owner), macs) in answers {
                        note(evidence, asker, owner, macs);
                    }
                }
                Err(cause) => evidence.note_unread(*node, format!("who answers ARP ({cause})")),
            }
        }
    }
}

fn note(evidence: &mut Evidence, asker: PortRef, owner: PortRef, answers: BTreeSet<Mac>) {
    let Some(port) = evidence.port_mut(owner) else {
        return;
    };
    for mac in answers {
        if Some(mac) != port.facts.link.mac {
            port.impostors.push((mac, asker));
        }
    }
}

/// The next port round the segment that can answer. So each address is asked for once, however many share a switch.
fn next_on_segment(evidence: &Evidence, health: &[Health], at: PortRef) -> Option<PortRef> {
    let fabric = &evidence.topology.fabric;
    let mut alive = fabric.segment(at).ports.clone();
    alive
        .retain(|port| evidence.port(*port).is_some() && !health[fabric.cable_at(*port)].is_dead());
    let position = alive.iter().position(|port| *port == at)?;
    let next = alive[(position + 1) % alive.len()];
    if next == at { None } else { Some(next) }
}
