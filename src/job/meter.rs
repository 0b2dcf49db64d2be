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
    pub async fn sent_by(&self, node: NodeId, opened_rdma: bool) -> Option<Sent> {
        let before = self.before[&node]?;
        let after = read(self.cluster, &self.ports, node).await?;
        Sent::between(before, after, opened_rdma)
    }

    /// What each node has sent, in the file's order, where no agent watched the job's processes.
    pub async fn sent_unwatched(&self) -> Vec<Option<Sent>> {
        join_all(self.before.keys().map(|node| self.sent_by(*node, false))).await
    }
}

async fn read(cluster: &Cluster, ports: &BTreeSet<PortRef>, node: NodeId) -> Option<Counters> {
    let mut names = Vec::new();
    for port in ports.iter().filter(|port| port.node == node) {
        names.push(cluster.binding.get(port)?.name.clone());
    }
    cluster.ask(node, calls::Counters(names)).await.ok()
}
