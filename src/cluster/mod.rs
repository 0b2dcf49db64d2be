//! A topology's nodes, connected, with the file's ports matched to their devices.

pub mod connect;
pub mod recovery;
pub mod routers;

use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::error::{Error, Exit, Result};
use crate::fabric::{Node, Outage, Port, PortRef, Topology};
use crate::facts::{Detail, Held, NodeFacts, PortFacts, binding};
use crate::node::protocol::NodeRequest;
use crate::plan::detour::Detour;
use crate::plan::port_id::Binding;
use crate::plan::roce::Profile;
use crate::plan::roster;
use crate::progress::Progress;
use crate::record::run::MissingPort;
use crate::ssh::remote::{Answer, Dialer, NodeError, Remote};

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
    dialer: Rc<dyn Dialer>,
}

impl Member {
    async fn greet(remote: impl Future<Output = Answer<Remote>>) -> Answer<Self> {
        let mut member = Self {
            remote: remote.await?,
            facts: NodeFacts::default(),
        };
        member.refresh().await.map(|()| member)
    }

    async fn refresh(&mut self) -> Answer<()> {
        let facts: NodeFacts = self
            .remote
            .ask(NodeRequest::Inventory(self.remote.login.connection))
            .await?;
        self.facts = NodeFacts {
            memlock_kib: self.remote.login.memlock_kib,
            ..facts
        };
        Ok(())
    }
}

impl Cluster {
    pub(super) fn untried(dialer: Rc<dyn Dialer>, topology: Topology) -> Self {
        let members = topology
            .nodes
            .iter()
            .map(|_| Err(NodeError::Unreachable("it has not been tried".into())))
            .collect();
        Self {
            topology,
            members,
            binding: Binding::new(),
            dialer,
        }
    }

    /// Tries every node once. Those that fail stay in the cluster, with the reason.
    pub async fn through(dialer: Rc<dyn Dialer>, topology: Topology) -> Self {
        let mut cluster = Self::untried(dialer, topology);
        cluster.reconnect(Duration::ZERO, |_, _| true).await;
        cluster
    }

    /// A new connection to one node, which can be awaited while the cluster is in use.
    pub fn dial(&self, node: usize) -> impl Future<Output = Answer<Member>> + use<> {
        Member::greet(self.dialer.dial(&self.topology.nodes[node]))
    }

    /// The same, but it fails where it would have to ask for a password.
    pub fn dial_without_asking(&self, node: usize) -> impl Future<Output = Answer<Member>> + use<> {
        Member::greet(self.dialer.dial_without_asking(&self.topology.nodes[node]))
    }

    /// The same, for a machine that is not in the file.
    pub fn dial_other(&self, node: &Node) -> impl Future<Output = Answer<Member>> + use<> {
        Member::greet(self.dialer.dial_without_asking(node))
    }

    /// Reaches the node of `port` there, through the node of `from`, which shares its cable or switch.
    pub fn dial_over_fabric(
        &self,
        port: PortRef,
        from: PortRef,
    ) -> impl Future<Output = Answer<Member>> + use<> {
        let Topology { nodes, .. } = &self.topology;
        Member::greet(self.dialer.dial_over_fabric(
            &nodes[port.node],
            self.topology.port(port).address.addr(),
            &nodes[from.node],
        ))
    }

    /// Connects the nodes that are not, again and again for `patience`, until each `is_ready`.
    pub async fn reconnect(
        &mut self,
        patience: Duration,
        is_ready: impl Fn(usize, &Member) -> bool,
    ) {
        self.reconnect_only(patience, |_| true, is_ready).await;
    }

    pub async fn reconnect_only(
        &mut self,
        patience: Duration,
        is_wanted: impl Fn(usize) -> bool,
        is_ready: impl Fn(usize, &Member) -> bool,
    ) {
        let deadline = Instant::now() + patience;
        let progress = Progress::start(
            "Connecting",
            self.members.iter().filter(|member| member.is_err()).count(),
        );

        let connect = async |index: usize, member: &mut Answer<Member>| loop {
            let attempt = Member::greet(self.dialer.dial(&self.topology.nodes[index])).await;
            let too_soon = || NodeError::Unreachable("it has not restarted".into());
            *member =
                attempt.and_then(|new| is_ready(index, &new).then_some(new).ok_or_else(too_soon));
            if matches!(member, Ok(_) | Err(NodeError::Refused(_))) || Instant::now() >= deadline {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        let absent = self
            .members
            .iter_mut()
            .enumerate()
            .filter(|(node, member)| member.is_err() && is_wanted(*node));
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

    /// Keeps the connections for another topology of the same nodes, which may list them in another order.
    pub fn change_topology(&mut self, topology: Topology) {
        let names = self.topology.nodes.iter().map(|node| &node.name);
        let mut members: Vec<_> = names.zip(std::mem::take(&mut self.members)).collect();
        members.sort_by_key(|(name, _)| topology.position(name));
        self.members = members.into_iter().map(|(_, member)| member).collect();
        self.topology = topology;
        self.bind();
    }

    pub fn bind(&mut self) {
        let bind = |(at, port): (PortRef, &Port)| {
            Some((
                at,
                binding::resolve(&port.device, &self.member(at.node).ok()?.facts.links)
                    .ok()?
                    .id(),
            ))
        };
        self.binding = self.topology.ports().filter_map(bind).collect();
        let has_only_v1 = |(at, port): (PortRef, &Port)| {
            let links = self
                .member(at.node)
                .map_or(&[][..], |member| &member.facts.links);
            port.rdma && binding::resolve(&port.device, links).is_ok_and(|link| link.roce_v1_only)
        };
        // It stays so while that node is away, as the others have been set up to match it.
        if self.topology.roce.version.is_none() && self.topology.ports().any(has_only_v1) {
            self.topology.roce.found_v1 = true;
        }
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.members.len()
    }

    pub fn name(&self, node: usize) -> &str {
        &self.topology.nodes[node].name
    }

    pub fn member(&self, node: usize) -> Answer<&Member> {
        self.members[node].as_ref().map_err(Clone::clone)
    }

    /// The file's ports that a connected node does not have.
    pub fn missing(&self, node: usize) -> Vec<MissingPort> {
        let missing = |(at, port): (PortRef, &Port)| {
            let cause = binding::why_missing(&port.device, &self.member(node).ok()?.facts)?;
            Some(MissingPort { at, cause })
        };
        self.topology.ports_of(node).filter_map(missing).collect()
    }

    /// Whether the node is connected and has all its ports.
    pub fn is_whole(&self, node: usize) -> bool {
        self.topology
            .ports_of(node)
            .all(|(port, _)| self.binding.contains_key(&port))
    }

    /// What hopring holds on the node's ports.
    pub fn held(&self, node: usize) -> Option<&Held> {
        let ports = self.binding.iter().filter(|(at, _)| at.node == node);
        self.member(node)
            .ok()?
            .facts
            .held_on(ports.map(|(_, port)| &port.name))
    }

    /// Whether the first release applied the node's fabric, and no later one has since.
    pub fn is_as_first_released(&self, node: usize) -> bool {
        self.held(node)
            .is_some_and(|held| held.node_device.is_none())
    }

    /// The newest record of what node addresses are routed round, with the addresses that the file now gives those nodes.
    pub fn detour(&self) -> Detour {
        let all = || self.nodes().filter_map(|node| self.held(node));
        let detour = Detour::newest(all().map(|held| &held.detour));
        match all().find(|held| held.detour == detour && !held.roster.is_empty()) {
            Some(held) => {
                detour.renumbered(&held.roster, &roster::of(&self.topology, &self.binding))
            }
            None => detour,
        }
    }

    pub fn avoided(&self) -> Outage {
        self.detour().outage(&self.topology, &self.binding)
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
        let named = async |node: usize| work(node).await.map_err(|cause| cause.on(self.name(node)));
        all_or_error(
            Exit::CouldNotRun,
            join_all(nodes.into_iter().map(named)).await,
        )
    }

    pub fn require_all(&self) -> Result<()> {
        self.require(self.nodes())
    }

    fn require(&self, nodes: impl Iterator<Item = usize>) -> Result<()> {
        let named = |node| self.member(node).map_err(|cause| cause.on(self.name(node)));
        all_or_error(Exit::CouldNotRun, nodes.map(named)).map(drop)
    }

    /// For a job that can go on without some nodes.
    pub fn require_any(&self) -> Result<()> {
        if self.members.iter().any(Result::is_ok) {
            Ok(())
        } else {
            self.require_all()
        }
    }

    pub fn require_configured(&self) -> Result<()> {
        self.require_configured_on(&Vec::from_iter(self.nodes()))
    }

    pub fn require_configured_on(&self, nodes: &[usize]) -> Result<()> {
        self.require(nodes.iter().copied())?;
        let configured = |node| {
            let fault = match (
                &self
                    .member(node)
                    .map_err(|cause| cause.to_string())?
                    .facts
                    .record
                    .damaged[..],
                self.held(node),
            ) {
                ([damaged, ..], None) => damaged,
                (_, Some(_)) if self.is_whole(node) => return Ok(()),
                _ => "this file has not been applied there",
            };
            Err(format!("{}: {fault}. Run hopring apply.", self.name(node)))
        };
        all_or_error(Exit::Fault, nodes.iter().copied().map(configured)).map(drop)
    }

    /// For each node, the packets that its fabric's RDMA ports have sent, if they count them.
    pub async fn rdma_packets(&self) -> Vec<Option<u64>> {
        let sent = async |node| {
            self.read_ports(node, Detail::Link)
                .await
                .ok()?
                .into_iter()
                .map(|(_, port)| port.rdma?.packets_sent)
                .sum()
        };
        join_all(self.nodes().map(sent)).await
    }

    /// The present state of each of a whole node's ports, with its counters.
    pub async fn ports(&self, node: usize, in_depth: bool) -> Answer<Vec<(PortRef, PortFacts)>> {
        self.read_ports(
            node,
            if in_depth {
                Detail::Everything
            } else {
                Detail::Counters
            },
        )
        .await
    }

    pub async fn read_ports(
        &self,
        node: usize,
        detail: Detail,
    ) -> Answer<Vec<(PortRef, PortFacts)>> {
        let named = |(at, port): (PortRef, &Port)| {
            Some((
                at,
                (
                    self.binding.get(&at)?.name.clone(),
                    Some(port.address.addr()),
                ),
            ))
        };
        let (port_refs, ports): (Vec<PortRef>, Vec<(String, Option<Ipv4Addr>)>) =
            self.topology.ports_of(node).filter_map(named).unzip();
        let version = Profile::of(&self.topology).version;
        let facts: Vec<PortFacts> = self
            .ask(
                node,
                NodeRequest::Ports {
                    ports,
                    version,
                    detail,
                },
            )
            .await?;
        Ok(port_refs.into_iter().zip(facts).collect())
    }
}

pub fn all_or_error<T>(
    exit: Exit,
    results: impl IntoIterator<Item = Result<T, impl ToString>>,
) -> Result<Vec<T>> {
    let mut causes = Vec::new();
    let values = results
        .into_iter()
        .filter_map(|result| result.map_err(|cause| causes.push(cause.to_string())).ok())
        .collect();
    if causes.is_empty() {
        Ok(values)
    } else {
        Err(Error {
            exit,
            message: causes.join("\n"),
        })
    }
}
