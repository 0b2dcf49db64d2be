//! Reads what nodes send while a job runs. [`super::traffic`] says what that proves.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::traffic::Sent;
use crate::cluster::Cluster;
use crate::fabric::{NodeId, PortRef};
use crate::facts::Counters;
use crate::node::protocol::calls;

pub struct Meter<'a> {
    cluster: &'a Cluster,
    ports: BTreeSet<PortRef>,
    /// Each node's first reading, unless that failed.
    before: BTreeMap<NodeId, Option<Counters>>,
}

pub struct Reading {
    pub sent: Sent,
    /// The RDMA packets that left each of the node's ports.
    pub rdma_by_port: Vec<(PortRef, u64)>,
}

impl<'a> Meter<'a> {
    /// Takes the first reading of those `ports` that are on `nodes`.
    pub async fn start(cluster: &'a Cluster, nodes: &[NodeId], ports: BTreeSet<PortRef>) -> Self {
        let readings = join_all(nodes.iter().map(|node| read(cluster, &ports, *node))).await;
        Self {
            cluster,
            ports,
            before: nodes.iter().copied().zip(readings).collect(),
        }
    }

    /// Takes the first reading of every port of the fabric.
    pub async fn start_everywhere(cluster: &'a Cluster) -> Self {
        let nodes: Vec<NodeId> = cluster.nodes().collect();
        Self::start(cluster, &nodes, cluster.topology.fabric.ports().collect()).await
    }

    /// What the node has sent since the start. `None` if a reading failed, or a counter was reset.
    pub async fn read_node(&self, node: NodeId, opened_rdma: bool) -> Option<Reading> {
        let before = self.before[&node].as_ref()?;
        let after = read(self.cluster, &self.ports, node).await?;
        let mut rdma_by_port = Vec::new();
        for (position, port) in ports_of(&self.ports, node).enumerate() {
            let sent = after.rdma_packets.get(position)?;
            rdma_by_port.push((
                *port,
                sent.checked_sub(*before.rdma_packets.get(position)?)?,
            ));
        }
        Some(Reading {
            sent: Sent::between(before, &after, opened_rdma)?,
            rdma_by_port,
        })
    }

    /// What each node has sent, in the file's order, where no agent watched the job's processes.
    pub async fn sent_unwatched(&self) -> Vec<Option<Sent>> {
        let readings = join_all(self.before.keys().map(|node| self.read_node(*node, false))).await;
        readings
            .into_iter()
            .map(|reading| Some(reading?.sent))
            .collect()
    }
}

fn ports_of(ports: &BTreeSet<PortRef>, node: NodeId) -> impl Iterator<Item = &PortRef> {
    ports.iter().filter(move |port| port.node == node)
}

async fn read(cluster: &Cluster, ports: &BTreeSet<PortRef>, node: NodeId) -> Option<Counters> {
    let mut names = Vec::new();
    for port in ports_of(ports, node) {
        names.push(cluster.binding.get(port)?.name.clone());
    }
    cluster.ask(node, calls::Counters(names)).await.ok()
}
