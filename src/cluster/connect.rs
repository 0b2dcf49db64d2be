//! How a command comes by its cluster.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Cluster, recovery};
use crate::fabric::Topology;
use crate::progress::Progress;
use crate::ssh::login;
use crate::ssh::session::SshDialer;

impl Cluster {
    /// Connects every node as root, and settles a commit that was cut short.
    pub async fn connect(topology: Topology) -> Self {
        let dialer = SshDialer {
            ssh: topology.ssh.clone(),
            script: login::script(),
        };
        let mut cluster = Self::through(Rc::new(dialer), topology).await;
        recovery::settle(&mut cluster).await;
        cluster
    }

    /// Connects a job's nodes as the ssh user, and returns them. They are those `named`, or else all that are not away.
    pub async fn for_job(topology: Topology, named: Option<Vec<usize>>) -> (Self, Vec<usize>) {
        let (cluster, nodes) = Self::as_user(topology, named.as_deref()).await;
        if cluster
            .members
            .iter()
            .flatten()
            .all(|member| member.facts.record.prepared.is_none())
        {
            return (cluster, nodes);
        }
        Self::as_user(
            Self::connect(cluster.topology).await.topology,
            named.as_deref(),
        )
        .await
    }

    /// A node that the others have been routed round is not waited for.
    async fn as_user(topology: Topology, named: Option<&[usize]>) -> (Self, Vec<usize>) {
        let dialer = Rc::new(SshDialer {
            ssh: topology.ssh.clone(),
            script: login::job_script(),
        });
        let mut cluster = Self::untried(dialer, topology);
        let all = named.map_or_else(|| Vec::from_iter(cluster.nodes()), <[usize]>::to_vec);
        let progress = Progress::start("Connecting", all.len());
        let dial = |node: usize| {
            let member = progress.step(cluster.dial(node));
            async move { (node, member.await) }
        };
        let mut dialling: FuturesUnordered<_> = all.iter().copied().map(dial).collect();
        let mut tried = BTreeSet::new();
        loop {
            let away = if named.is_none() {
                cluster.avoided()
            } else {
                Default::default()
            };
            let nodes = Vec::from_iter(all.iter().copied().filter(|node| !away.is_away(*node)));
            if nodes.iter().all(|node| tried.contains(node)) {
                return (cluster, nodes);
            }
            let (node, member) = dialling.next().await.expect("a node is still to be tried");
            tried.insert(node);
            cluster.members[node] = member;
            cluster.bind();
        }
    }
}
