//! A topology's nodes, connected: the [`Sessions`] that do the I/O, and the newest [`Snapshot`].

mod connect;
pub mod recovery;
pub mod routers;
mod sessions;
mod snapshot;

use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::error::{Exit, Result};
use crate::fabric::{Node, NodeId, PortRef, Topology};
use crate::facts::{Detail, NodeFacts, PortAddresses, PortFacts};
use crate::node::protocol::Call;
use crate::node::protocol::calls::{self, NodeRequest};
use crate::plan::roce::Profile;
use crate::progress::Progress;
use crate::ssh::remote::{Answer, Dialer, NodeError, Remote};
pub use sessions::Member;
use sessions::Sessions;
pub use snapshot::{Snapshot, all_or_error};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Only this file changes either part, and always both together.
pub struct Cluster {
    sessions: Sessions,
    snapshot: Snapshot,
}

/// Anyone may read the snapshot through the cluster, as in `cluster.topology`. Nobody can change it.
impl Deref for Cluster {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Cluster {
    fn untried(dialer: Rc<dyn Dialer>, topology: Topology) -> Self {
        let facts = vec![Err(sessions::untried()); topology.nodes.len()];
        Self {
            sessions: Sessions::untried(dialer, &topology.nodes),
            snapshot: Snapshot::new(topology, facts),
        }
    }

    /// Tries every node once. Those that fail stay in the cluster, with the reason.
    pub async fn through(dialer: Rc<dyn Dialer>, topology: Topology) -> Self {
        let mut cluster = Self::untried(dialer, topology);
        let nodes: Vec<NodeId> = cluster.nodes().collect();
        cluster.reconnect(&nodes, Duration::ZERO, |_, _| true).await;
        cluster
    }

    /// A new connection to one node, which can be awaited while the cluster is in use.
    pub fn dial(&self, node: NodeId) -> impl Future<Output = Answer<Member>> + use<> {
        self.sessions.dial(&self.topology.nodes[node])
    }

    /// As [`Self::dial`], but it fails where it would have to ask for a password.
    pub fn dial_without_asking(
        &self,
        node: NodeId,
    ) -> impl Future<Output = Answer<Member>> + use<> {
        self.sessions
            .dial_without_asking(&self.topology.nodes[node])
    }

    /// As [`Self::dial_without_asking`], for a machine that is not in the file.
    pub fn dial_other(&self, node: &Node) -> impl Future<Output = Answer<Member>> + use<> {
        self.sessions.dial_without_asking(node)
    }

    /// Reaches the node of `port` there, through the node of `from`, which shares its cable or switch.
    pub fn dial_over_fabric(
        &self,
        port: PortRef,
        from: PortRef,
    ) -> impl Future<Output = Answer<Member>> + use<> {
        let nodes = &self.topology.nodes;
        let address = self.topology.port(port).address.addr();
        self.sessions
            .dial_over_fabric(&nodes[port.node], address, &nodes[from.node])
    }

    /// Takes in the outcome of dialling each of these nodes, in place of any earlier connection.
    pub fn admit(&mut self, dialled: impl IntoIterator<Item = (NodeId, Answer<Member>)>) {
        let mut news = Vec::new();
        for (node, member) in dialled {
            let (remote, facts) = match member {
                Ok(member) => (Ok(member.remote), Ok(Rc::new(member.facts))),
                Err(cause) => (Err(cause.clone()), Err(cause)),
            };
            let _ended = self.sessions.replace(node, remote);
            news.push((node, facts));
        }
        self.snapshot = self.snapshot.with(news);
    }

    /// Ends the connection to a node. Whatever is asked of it from now on fails with `cause`.
    pub fn disconnect(&mut self, node: NodeId, cause: NodeError) {
        self.admit([(node, Err(cause))]);
    }

    /// Dials those of `nodes` that are not connected, again and again until each `is_ready` or
    /// `timeout` has passed.
    pub async fn reconnect(
        &mut self,
        nodes: &[NodeId],
        timeout: Duration,
        is_ready: impl Fn(NodeId, &NodeFacts) -> bool,
    ) {
        let deadline = Instant::now() + timeout;
        let mut absent = nodes.to_vec();
        absent.retain(|node| !self.is_connected(*node));
        let progress = Progress::start("Connecting", absent.len());
        let dialling = absent
            .iter()
            .map(|node| progress.step(self.dial_until_ready(*node, deadline, &is_ready)));
        let members = join_all(dialling).await;
        self.admit(absent.into_iter().zip(members));
    }

    async fn dial_until_ready(
        &self,
        node: NodeId,
        deadline: Instant,
        is_ready: &impl Fn(NodeId, &NodeFacts) -> bool,
    ) -> Answer<Member> {
        loop {
            let cause = match self.dial(node).await {
                Ok(member) if is_ready(node, &member.facts) => return Ok(member),
                Ok(_) => NodeError::Unreachable("it has not restarted".into()),
                Err(cause) => cause,
            };
            if matches!(cause, NodeError::Refused(_)) || Instant::now() >= deadline {
                return Err(cause);
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Takes a new snapshot. A node that fails to answer is disconnected.
    pub async fn refresh(&mut self) {
        let answers = join_all(self.nodes().map(|node| self.read_facts(node))).await;
        let mut news = Vec::new();
        for (node, answer) in self.nodes().zip(answers) {
            if let Err(cause) = &answer {
                let _ended = self.sessions.replace(node, Err(cause.clone()));
            }
            news.push((node, answer.map(Rc::new)));
        }
        self.snapshot = self.snapshot.with(news);
    }

    async fn read_facts(&self, node: NodeId) -> Answer<NodeFacts> {
        sessions::read_facts(self.remote(node)?).await
    }

    /// Keeps the connections for another topology of the same nodes, which may list them in another order.
    pub fn change_topology(&mut self, topology: Topology) {
        let mut members = Vec::new();
        for node in self.nodes() {
            let place = topology.position(self.name(node));
            let member = self.take_member(node);
            members.push((place.expect("the nodes are the same"), member));
        }
        let facts = vec![Err(sessions::untried()); topology.nodes.len()];
        self.snapshot = Snapshot::new(topology, facts);
        self.admit(members);
    }

    fn take_member(&mut self, node: NodeId) -> Answer<Member> {
        let remote = self.sessions.replace(node, Err(sessions::untried()))?;
        let facts = self.facts(node)?.clone();
        Ok(Member { remote, facts })
    }

    pub fn remote(&self, node: NodeId) -> Answer<&Remote> {
        self.sessions.remote(node)
    }

    pub async fn ask<C>(&self, node: NodeId, call: C) -> Answer<C::Reply>
    where
        C: Call<Request = NodeRequest>,
    {
        self.remote(node)?.ask(call).await
    }

    /// Does `work` for each of `nodes` at once. If any fails, the error names each that did.
    pub async fn each<T>(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
        work: impl AsyncFn(NodeId) -> Answer<T>,
    ) -> Result<Vec<T>> {
        let nodes: Vec<NodeId> = nodes.into_iter().collect();
        let answers = join_all(nodes.iter().map(|node| work(*node))).await;
        let mut named = Vec::new();
        for (node, answer) in nodes.into_iter().zip(answers) {
            named.push(answer.map_err(|cause| cause.on(self.name(node))));
        }
        all_or_error(Exit::CouldNotRun, named)
    }

    /// Does `work` on all whole nodes at once, and returns what each answered.
    pub async fn each_whole<T>(
        &self,
        work: impl AsyncFn(NodeId) -> Answer<T>,
    ) -> Vec<(NodeId, Answer<T>)> {
        let nodes: Vec<NodeId> = self.whole_nodes().collect();
        let answers = join_all(nodes.iter().map(|node| work(*node))).await;
        nodes.into_iter().zip(answers).collect()
    }

    /// The present state of each of a whole node's ports, with its counters.
    pub async fn ports(&self, node: NodeId, in_depth: bool) -> Answer<Vec<(PortRef, PortFacts)>> {
        let detail = if in_depth {
            Detail::Everything
        } else {
            Detail::Counters
        };
        self.read_ports(node, detail).await
    }

    /// The present state of each of the node's ports that was found.
    pub async fn read_ports(
        &self,
        node: NodeId,
        detail: Detail,
    ) -> Answer<Vec<(PortRef, PortFacts)>> {
        let mut found = Vec::new();
        let mut ports = Vec::new();
        for (at, port) in self.topology.ports_of(node) {
            if let Some(device) = self.binding.get(&at) {
                found.push(at);
                let addresses = PortAddresses {
                    own: Some(port.address.addr()),
                    short_way: port.short_way,
                };
                ports.push((device.name.clone(), addresses));
            }
        }
        let version = Profile::of(&self.topology).version;
        let facts = self
            .ask(
                node,
                calls::Ports {
                    ports,
                    version,
                    detail,
                },
            )
            .await?;
        Ok(found.into_iter().zip(facts).collect())
    }
}
