//! Runs a job that is ready, once, and works out what each node sent meanwhile.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::conduct::{Conductor, NodeEnd};
use super::meter;
use super::prepare::Ready;
use super::traffic::Sent;
use crate::fabric::{CableId, Fabric, NodeId, PortRef};
use crate::node::protocol::job::{Ending, RankTimes, Swept, Tail};
use crate::ssh::remote::Remote;

pub struct Outcome {
    pub ending: Ending,
    /// Each of the job's nodes, in the order of their ranks.
    pub nodes: Vec<NodeOutcome>,
}

pub struct NodeOutcome {
    pub node: NodeId,
    /// The first status of a rank that is not 0, or else 0; `None` if no rank reported one.
    pub status: Option<u8>,
    /// `None` if the node's counters could not be read.
    pub sent: Option<Sent>,
    /// The RDMA packets that left each of its ports, where they were seen to be the job's own.
    pub rdma_by_port: Vec<(PortRef, u64)>,
    /// `None` if the node could not be asked to end the job.
    pub swept: Option<Swept>,
    /// Those of its ranks that have ended.
    pub ranks: Vec<RankTimes>,
}

impl Outcome {
    pub fn sent(&self) -> Vec<Option<Sent>> {
        self.nodes.iter().map(|node| node.sent).collect()
    }

    pub fn ranks(&self) -> impl Iterator<Item = &RankTimes> {
        self.nodes.iter().flat_map(|node| &node.ranks)
    }

    /// The time of the rank that took longest.
    pub fn seconds(&self) -> f64 {
        self.ranks().map(|rank| rank.seconds).fold(0.0, f64::max)
    }

    /// The RDMA packets that the job sent into a cable, from either end.
    pub fn rdma_over(&self, fabric: &Fabric, cable: CableId) -> u64 {
        let ports = self.nodes.iter().flat_map(|node| &node.rdma_by_port);
        ports
            .filter(|(port, _)| fabric.cable_at(*port) == cable)
            .map(|(_, packets)| packets)
            .sum()
    }
}

/// Returns once no process of the job is left. `on_start` is called when its programs have been started.
pub async fn launch(
    remotes: &BTreeMap<NodeId, &Remote>,
    ready: &Ready,
    on_start: impl Fn(),
    interruption: impl Future<Output = Ending>,
) -> Outcome {
    let conductor = Conductor { remotes, ready };
    let (ending, ends) = conductor.conduct(on_start, interruption).await;
    let nodes = ends.into_iter().map(|end| node_outcome(ready, end));
    Outcome {
        ending,
        nodes: nodes.collect(),
    }
}

/// The end of each node's output, or nothing for a node that does not answer.
pub async fn tails<'a>(remotes: impl IntoIterator<Item = &'a Remote>) -> Vec<String> {
    let tails = join_all(remotes.into_iter().map(|remote| remote.ask_job(Tail))).await;
    tails.into_iter().map(Result::unwrap_or_default).collect()
}

fn node_outcome(ready: &Ready, end: NodeEnd) -> NodeOutcome {
    let mut outcome = NodeOutcome {
        node: end.node,
        status: end.status,
        sent: None,
        rdma_by_port: Vec::new(),
        swept: None,
        ranks: Vec::new(),
    };
    let Ok(ended) = end.ended else {
        return outcome;
    };
    outcome.swept = Some(ended.swept);
    outcome.ranks = ended.ranks;
    let Some(traffic) = ended.traffic else {
        return outcome;
    };
    outcome.sent = Sent::of(&traffic);
    // What started the job is no reason to call it mixed.
    if ready.choice.why_tcp.is_none()
        && let Some(sent) = &mut outcome.sent
        && let Some(most) = ended.ranks_tcp
    {
        sent.tcp_packets = sent.tcp_packets.min(most);
    }
    if traffic.opened_rdma {
        let before = traffic.before.rdma_packets;
        let counts = before.into_iter().zip(traffic.after.rdma_packets);
        for ((port, _), (before, after)) in meter::ports_of(&ready.ports, end.node).zip(counts) {
            let sent = after.saturating_sub(before);
            outcome.rdma_by_port.push((*port, sent));
        }
    }
    outcome
}
