//! Reads what nodes send while something runs that no agent watches. [`super::traffic`] says what that proves.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::traffic::Sent;
use crate::cluster::{Cluster, Snapshot};
use crate::fabric::{NodeId, PortRef};
use crate::facts::Counters;
use crate::node::protocol::calls;

/// Ports, each with the name of its device.
pub type Ports = Vec<(PortRef, String)>;

pub struct Meter<'a> {
    cluster: &'a Cluster,
    ports: Ports,
    /// Each node's first reading, unless that failed.
    before: BTreeMap<NodeId, Option<Counters>>,
}

impl<'a> Meter<'a> {
    /// Takes the first reading of those `ports` that are on `nodes`.
    pub async fn start(cluster: &'a Cluster, nodes: &[NodeId], ports: Ports) -> Self {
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
        let ports = named(cluster, cluster.topology.fabric.ports());
        Self::start(cluster, &nodes, ports).await
    }

    /// What each node has sent, in the file's order. `None` if a reading failed, or a counter was reset.
    pub async fn sent(&self) -> Vec<Option<Sent>> {
        join_all(self.before.keys().map(|node| self.sent_by(*node))).await
    }

    async fn sent_by(&self, node: NodeId) -> Option<Sent> {
        let after = read(self.cluster, &self.ports, node).await?;
        Sent::between(self.before[&node].as_ref()?, &after, false)
    }
}

/// Those of the ports that were found.
pub fn named(snapshot: &Snapshot, ports: impl IntoIterator<Item = PortRef>) -> Ports {
    let ports = ports.into_iter();
    ports
        .filter_map(|port| Some((port, snapshot.binding.get(&port)?.name.clone())))
        .collect()
}

pub fn ports_of(ports: &Ports, node: NodeId) -> impl Iterator<Item = &(PortRef, String)> {
    ports.iter().filter(move |(port, _)| port.node == node)
}

pub fn names_on(ports: &Ports, node: NodeId) -> Vec<String> {
    let own = ports_of(ports, node);
    own.map(|(_, name)| name.clone()).collect()
}

async fn read(cluster: &Cluster, ports: &Ports, node: NodeId) -> Option<Counters> {
    if !cluster.is_whole(node) {
        return None;
    }
    let names = names_on(ports, node);
    cluster.ask(node, calls::Counters(names)).await.ok()
}
