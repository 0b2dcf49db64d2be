//! Watches nodes for traffic of their own, which can explain a slow or lossy stream.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::protocol::calls;
use crate::record::run::Evidence;

const LISTENING: Duration = Duration::from_millis(250);
/// The most that a RoCE packet carries.
const LARGEST_RDMA_PACKET: u32 = 4096;

/// Records for the streams at these positions the most that their nodes have been seen to send.
pub async fn note(cluster: &Cluster, evidence: &mut Evidence, streams: &[usize]) {
    let nodes: BTreeSet<NodeId> = streams
        .iter()
        .flat_map(|at| evidence.streams[*at].nodes())
        .collect();
    let watching = nodes.iter().map(|node| sent_by(cluster, *node));
    let sent: BTreeMap<&NodeId, Option<Sent>> =
        nodes.iter().zip(join_all(watching).await).collect();
    for &at in streams {
        let record = &mut evidence.streams[at];
        let mtu = cluster.topology.port(record.from).mtu;
        for node in record.nodes() {
            if let Some(sent) = &sent[&node] {
                let most = record.background_gbit_s.get_or_insert(0.0);
                *most = most.max(sent.gbit_s(mtu));
            }
        }
    }
}

struct Sent {
    kernel_packets: u64,
    rdma_packets: u64,
    time: Duration,
}

impl Sent {
    /// Had every packet the largest size.
    fn gbit_s(&self, mtu: u32) -> f64 {
        let bytes = self.kernel_packets as f64 * f64::from(mtu)
            + self.rdma_packets as f64 * f64::from(mtu.min(LARGEST_RDMA_PACKET));
        8.0 * bytes / self.time.as_nanos() as f64
    }
}

async fn sent_by(cluster: &Cluster, node: NodeId) -> Option<Sent> {
    let ports: Vec<String> = cluster.port_names(node).cloned().collect();
    let start = Instant::now();
    let before = cluster
        .ask(node, calls::Counters(ports.clone()))
        .await
        .ok()?;
    sleep(LISTENING).await;
    let after = cluster.ask(node, calls::Counters(ports)).await.ok()?;
    let of_ports = after.port_packets.saturating_sub(before.port_packets);
    let of_soft_rdma = after
        .soft_rdma_packets
        .saturating_sub(before.soft_rdma_packets);
    Some(Sent {
        kernel_packets: of_ports.saturating_sub(of_soft_rdma),
        rdma_packets: after
            .all_rdma_packets()
            .saturating_sub(before.all_rdma_packets()),
        time: start.elapsed(),
    })
}
