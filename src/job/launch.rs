//! Runs a job that is ready, between two readings of its nodes' counters.

use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::conduct::{Chunk, Conductor, Ending, NodeEnd};
use super::meter::Meter;
use super::prepare::Ready;
use super::traffic::Sent;
use crate::cluster::Cluster;
use crate::fabric::{CableId, Fabric, NodeId, PortRef};
use crate::node::protocol::job::Swept;

/// How many chunks of output may wait for a slow reader.
const QUEUED_CHUNKS: usize = 16;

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
}

impl Outcome {
    pub fn sent(&self) -> Vec<Option<Sent>> {
        self.nodes.iter().map(|node| node.sent).collect()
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

/// The way from [`launch`] to whoever reads the job's output.
pub fn output_channel() -> (mpsc::Sender<Chunk>, mpsc::Receiver<Chunk>) {
    mpsc::channel(QUEUED_CHUNKS)
}

/// Returns once no process of the job is left. `interruption` gives a signal's number.
pub async fn launch(
    cluster: &Cluster,
    ready: &Ready,
    output: mpsc::Sender<Chunk>,
    interruption: impl Future<Output = i32>,
) -> Outcome {
    let meter = Meter::start(cluster, &ready.nodes, ready.ports.clone()).await;
    let conductor = Conductor {
        cluster,
        nodes: &ready.nodes,
        programs: &ready.programs,
    };
    let (ending, ends) = conductor.conduct(output, interruption).await;
    let nodes = join_all(ends.into_iter().map(|end| node_outcome(&meter, ready, end))).await;
    Outcome { ending, nodes }
}

async fn node_outcome(meter: &Meter<'_>, ready: &Ready, end: NodeEnd) -> NodeOutcome {
    let mut outcome = NodeOutcome {
        node: end.node,
        status: end.status,
        sent: None,
        rdma_by_port: Vec::new(),
        swept: None,
    };
    let Ok(ended) = end.ended else {
        return outcome;
    };
    outcome.swept = Some(ended.swept);
    let Some(mut reading) = meter.read_node(end.node, ended.opened_rdma).await else {
        return outcome;
    };
    // What started the job is no reason to call it mixed.
    if ready.choice.why_tcp.is_none()
        && let Some(most) = ended.ranks_tcp
    {
        reading.sent.tcp_packets = reading.sent.tcp_packets.min(most);
    }
    outcome.sent = Some(reading.sent);
    if ended.opened_rdma {
        outcome.rdma_by_port = reading.rdma_by_port;
    }
    outcome
}
