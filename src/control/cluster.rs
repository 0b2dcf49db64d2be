//! A topology's nodes, connected, with the file's ports matched to their devices.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::de::DeserializeOwned;

use super::remote::{Answer, Remote};
use super::{Progress, login};
use crate::analysis::run::MissingPort;
use crate::error::{Error, Exit, Result};
use crate::fabric::PortRef;
use crate::fabric::topology::{Layout, Port, Ssh, Topology};
use crate::node::protocol::NodeRequest;
use crate::plan::binding::{self, Binding};
use crate::plan::facts::{Held, NodeFacts, PortFacts};
use crate::plan::roce::Profile;
use crate::plan::wanted;

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Member {
    pub remote: Remote,
    pub facts: NodeFacts,
}

pub struct Cluster {
    pub topology: Topology,
    /// In the topology's order.
    pub members: Vec<Answer<Member>>,
    /// The ports that were found.
    pub binding: Binding,
}

impl Member {
    pub async fn connect(name: &str, ssh: &Ssh, host: &str) -> Answer<Self> {
        let remote = Remote::connect(name, ssh, host, &login::script()).await?;
        let mut member = Self { remote, facts: NodeFacts::default() };
        member.refresh().await.map(|()| member)
    }

    async fn refresh(&mut self) -> Answer<()> {
        let facts: NodeFacts = self.remote.ask(NodeRequest::Inventory(self.remote.login.connection)).await?;
        self.facts = NodeFacts { memlock_kib: self.remote.login.memlock_kib, ..facts };
        Ok(())
    }
}

impl Cluster {
    /// Tries every node once. Those that fail stay in the cluster, with the reason.
    pub async fn connect(topology: Topology) -> Self {
        let members = topology.nodes.iter().map(|_| Err(String::new())).collect();
        let mut cluster = Self { topology, members, binding: Binding::new() };
        cluster.reconnect(Duration::ZERO, |_, _| true).await;
        cluster
    }

    /// Connects the nodes that are not, again and again for `patience`, until each `is_ready`.
    pub async fn reconnect(&mut self, patience: Duration, is_ready: impl Fn(usize, &Member) -> bool) {
        let deadline = Instant::now() + patience;
        let progress = Progress::start("Connecting", self.members.iter().filter(|member| member.is_err()).count());
        let (topology, is_ready) = (&self.topology, &is_ready);
        let connect = async |index: usize, member: &mut Answer<Member>| loop {
            let node = &topology.nodes[index];
            let attempt = Member::connect(&node.name, &topology.ssh, &node.host).await;
            *member = attempt.and_then(|new| is_ready(index, &new).then_some(new).ok_or("it has not restarted".into()));
            if member.is_ok() || Instant::now() >= deadline {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        let absent = self.members.iter_mut().enumerate().filter(|(_, member)| member.is_err());
        join_all(absent.map(|(index, member)| progress.step(connect(index, member)))).await;
        self.bind();
    }

    /// Reads every node's links again.
    pub async fn refresh(&mut self) {
        let refresh = async |member: &mut Answer<Member>| {
            if let Ok(connected) = member
                && let Err(cause) = connected.refresh().await
            {
                *member = Err(cause);
            }
        };
        join_all(self.members.iter_mut().map(refresh)).await;
        self.bind();
    }

    pub fn bind(&mut self) {
        let bind = |(place, port): (PortRef, &Port)| {
            Some((place, binding::resolve(&port.device, &self.member(place.node).ok()?.facts.links).ok()?.id()))
        };
        self.binding = self.topology.ports().filter_map(bind).collect();
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.members.len()
    }

    pub fn name(&self, node: usize) -> &str {
        &self.topology.nodes[node].name
    }

    pub fn member(&self, node: usize) -> Answer<&Member> {
        self.members[node].as_ref().map_err(String::clone)
    }

    /// The file's ports that a connected node does not have.
    pub fn missing(&self, node: usize) -> Vec<MissingPort> {
        let missing = |(PortRef { side, rail, .. }, port): (PortRef, &Port)| {
            let cause = binding::resolve(&port.device, &self.member(node).ok()?.facts.links).err()?;
            Some(MissingPort { side, rail, cause })
        };
        self.topology.ports_of(node).filter_map(missing).collect()
    }

    /// Whether the node is connected and has all its ports.
    pub fn is_whole(&self, node: usize) -> bool {
        self.topology.ports_of(node).all(|(place, _)| self.binding.contains_key(&place))
    }

    /// What hopring holds on the node's ports.
    pub fn held(&self, node: usize) -> Option<&Held> {
        let ports = self.binding.iter().filter(|(place, _)| place.node == node);
        self.member(node).ok()?.facts.held_on(ports.map(|(_, port)| &port.name))
    }

    /// The cable that node addresses are routed round, unless the file now gives its number to another.
    pub fn avoided(&self) -> Option<usize> {
        let (cable, then) =
            self.nodes().find_map(|node| self.held(node).and_then(|held| Some((held.avoid?, held.avoid_at))))?;
        let is_another =
            then.zip(wanted::east_end(&self.topology, &self.binding, cable)).is_some_and(|(then, now)| then != now);
        (self.topology.layout == Layout::Ring && cable < self.members.len() && !is_another).then_some(cable)
    }

    pub async fn ask<T: DeserializeOwned>(&self, node: usize, request: NodeRequest) -> Answer<T> {
        self.member(node)?.remote.ask(request).await
    }

    /// Does `work` for each of `nodes` at once. If any fails, the error names each that did.
    pub async fn each<T>(
        &self,
        nodes: impl IntoIterator<Item = usize>,
        work: impl AsyncFn(usize) -> Answer<T>,
    ) -> Result<Vec<T>> {
        let named = async |node: usize| work(node).await.map_err(|cause| format!("{}: {cause}", self.name(node)));
        all_or_error(Exit::CouldNotRun, join_all(nodes.into_iter().map(named)).await)
    }

    pub fn require_all(&self) -> Result<()> {
        let named = |node| self.member(node).map_err(|cause| format!("{}: {cause}", self.name(node)));
        all_or_error(Exit::CouldNotRun, self.nodes().map(named)).map(drop)
    }

    pub fn require_configured(&self) -> Result<()> {
        self.require_all()?;
        let configured = |node| match self.is_whole(node) && self.held(node).is_some() {
            true => Ok(()),
            false => Err(format!("{}: this file has not been applied there. Run hopring apply.", self.name(node))),
        };
        all_or_error(Exit::Fault, self.nodes().map(configured)).map(drop)
    }

    /// For each node, the packets that its fabric's RDMA ports have sent, if they count them.
    pub async fn rdma_packets(&self) -> Vec<Option<u64>> {
        let sent =
            async |node| self.ports(node, false).await.ok()?.into_iter().map(|(_, port)| port.rdma?.packets_sent).sum();
        join_all(self.nodes().map(sent)).await
    }

    /// The present state of each of a whole node's ports.
    pub async fn ports(&self, node: usize, in_depth: bool) -> Answer<Vec<(PortRef, PortFacts)>> {
        let named = |(place, port): (PortRef, &Port)| {
            Some((place, (self.binding.get(&place)?.name.clone(), Some(port.address.addr()))))
        };
        let (places, ports): (Vec<PortRef>, Vec<(String, Option<Ipv4Addr>)>) =
            self.topology.ports_of(node).filter_map(named).unzip();
        let version = Profile::of(&self.topology).version;
        let facts: Vec<PortFacts> = self.ask(node, NodeRequest::Ports { ports, version, in_depth }).await?;
        Ok(places.into_iter().zip(facts).collect())
    }
}

pub fn all_or_error<T>(exit: Exit, results: impl IntoIterator<Item = Answer<T>>) -> Result<Vec<T>> {
    let mut causes = Vec::new();
    let values = results.into_iter().filter_map(|result| result.map_err(|cause| causes.push(cause)).ok()).collect();
    if causes.is_empty() { Ok(values) } else { Err(Error { exit, message: causes.join("\n") }) }
}
