//! Finds the ports that answer ARP for an address which is not theirs. Which answer a node keeps is a matter of chance, so
//! a probe that passes says nothing of it.

use crate::cluster::Cluster;
use crate::fabric::{Mac, NodeId, PortRef};
use crate::health::cable::Health;
use crate::health::observe;
use crate::node::protocol::calls;
use crate::plan::probe::spec::ArpQuestion;
use crate::record::run::Evidence;
use crate::ssh::remote::Answer;

/// A port that asks, the port that it asks for, and another that answered.
type WrongAnswer = (PortRef, PortRef, Mac);

pub async fn find_impostors(cluster: &Cluster, evidence: &mut Evidence) {
    // Where frames are passed on, every neighbour is permanent and nobody asks.
    if cluster.topology.is_bridged() {
        return;
    }
    let health = observe::health(evidence);
    let answers = cluster
        .each_whole(async |node| ask(cluster, evidence, &health, node).await)
        .await;
    for (node, answer) in answers {
        match answer {
            Ok(wrong) => {
                for (asker, owner, mac) in wrong {
                    if let Some(port) = evidence.port_mut(owner) {
                        port.impostors.push((mac, asker));
                    }
                }
            }
            Err(cause) => evidence.note_unread(node, format!("who answers ARP ({cause})")),
        }
    }
}

async fn ask(
    cluster: &Cluster,
    evidence: &Evidence,
    health: &[Health],
    node: NodeId,
) -> Answer<Vec<WrongAnswer>> {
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
    let mut wrong = Vec::new();
    if questions.is_empty() {
        return Ok(wrong);
    }
    let answers = cluster.ask(node, calls::WhoHas(questions)).await?;
    for ((asker, owner), macs) in asked.into_iter().zip(answers) {
        let right = evidence.port(owner).and_then(|port| port.facts.link.mac);
        for mac in macs.into_iter().filter(|mac| Some(*mac) != right) {
            wrong.push((asker, owner, mac));
        }
    }
    Ok(wrong)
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
