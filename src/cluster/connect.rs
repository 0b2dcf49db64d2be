//! How a command comes by its cluster.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::{Cluster, recovery};
use crate::error::Result;
use crate::fabric::{NodeId, Topology};
use crate::progress::Progress;
use crate::ssh::login;
use crate::ssh::session::SshDialer;

impl Cluster {
    /// Connects every node as root, and recovers from a commit that was cut short.
    pub async fn connect(topology: Topology) -> Self {
        let dialer = SshDialer {
            ssh: topology.ssh.clone(),
            script: login::script(),
        };
        let mut cluster = Self::through(Rc::new(dialer), topology).await;
        recovery::recover(&mut cluster).await;
        cluster
    }

    /// Connects a job's nodes as the ssh user, and returns them. They are those `named`, or else
    /// all that are not away.
    pub async fn for_job(topology: Topology, named: Option<Vec<NodeId>>) -> (Self, Vec<NodeId>) {
        let (cluster, nodes) = Self::as_user(topology.clone(), named.as_deref()).await;
        if cluster
            .all_facts()
            .all(|facts| facts.record.prepared.is_none())
        {
            return (cluster, nodes);
        }
        // Only root can recover from the commit that was cut short.
        drop(Self::connect(topology.clone()).await);
        Self::as_user(topology, named.as_deref()).await
    }

    /// Connects every node as the ssh user, and changes nothing. It is an error if none answers.
    pub async fn to_look(topology: Topology) -> Result<Self> {
        let all: Vec<NodeId> = topology.node_ids().collect();
        let (cluster, _) = Self::as_user(topology, Some(&all)).await;
        cluster.require_any()?;
        Ok(cluster)
    }

    /// Tries a node that was not among those asked for.
    pub async fn connect_too(&mut self, node: Option<NodeId>) {
        self.reconnect(node.as_slice(), Duration::ZERO, |_, _| true)
            .await;
    }

    /// A node that the others have been routed round is not waited for.
    async fn as_user(topology: Topology, named: Option<&[NodeId]>) -> (Self, Vec<NodeId>) {
        let dialer = Rc::new(SshDialer {
            ssh: topology.ssh.clone(),
            script: login::job_script(),
        });
        let mut cluster = Self::untried(dialer, topology);
        let all: Vec<NodeId> = match named {
            Some(named) => named.to_vec(),
            None => cluster.nodes().collect(),
        };
        let progress = Progress::start("Connecting", all.len());
        let mut dialling = FuturesUnordered::new();
        for &node in &all {
            let member = progress.step(cluster.dial(node));
            dialling.push(member.map(move |member| (node, member)));
        }
        let mut tried = BTreeSet::new();
        loop {
            let mut nodes = all.clone();
            if named.is_none() {
                let avoided = cluster.avoided();
                nodes.retain(|node| !avoided.is_away(*node));
            }
            if nodes.iter().all(|node| tried.contains(node)) {
                return (cluster, nodes);
            }
            let (node, member) = dialling.next().await.expect("a node is still to be tried");
            tried.insert(node);
            cluster.admit([(node, member)]);
        }
    }
}
