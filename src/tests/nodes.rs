//! Made-up nodes behind the controller's one seam. They keep settings in memory, with the agent's own diff.
//!
//! A request that they do not model is refused, and fails the test.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ipnet::Ipv4Net;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::cluster::Cluster;
use crate::fabric::{CableId, Node, NodeId, Outage, PortRef, RoceMode, Topology};
use crate::facts::{Detail, Firmware, FirmwareRow, Held, Link, NodeFacts, PortFacts, RdmaPort};
use crate::node::probe::ProbeError;
use crate::node::protocol::calls::NodeRequest;
use crate::node::protocol::probe::ProbeRequest;
use crate::node::protocol::{AgentError, Body, Call, Request};
use crate::plan::card::{CHAINING, CardSetting};
use crate::plan::change::{Change, Diff, Found, Live};
use crate::plan::firewall::Firewall;
use crate::plan::flows::Block;
use crate::plan::port_id::Binding;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::{
    BEACONS, Endpoint, Heard, Measured, Method, ProbeFailure, Silence, Spec,
};
use crate::plan::request::Wanted;
use crate::plan::router::{Router, RouterReport, SessionState};
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::state::NodeState;
use crate::plan::testing::binding;
use crate::plan::{diff, goals, wanted};
use crate::ssh::remote::{Answer, Dialer, Login, NodeError, Outgoing, Remote};

/// How long a node waits for beacons, or for a probe's peer, that never come.
const TIMEOUT: Duration = Duration::from_secs(2);

/// What a node does with the packets that it should forward, and what its firewall's rules show of that.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Forwarding {
    #[default]
    Works,
    DroppedByDocker,
    DroppedUnseen,
    OnlySeemsDropped,
}

#[derive(Clone, Default)]
pub struct FakeNode {
    pub live: Live,
    pub state: NodeState,
    pub boots: usize,
    /// It answers neither ssh nor on its cables.
    pub off: bool,
    /// It runs, but cannot be dialled.
    pub without_ssh: bool,
    /// Its firewall drops the TCP that is sent to it.
    pub drops_tcp: bool,
    pub forwarding: Forwarding,
    /// A reboot does not give its card the new firmware settings.
    pub needs_power_cycle: bool,
    /// It fails when told to make this stage's changes.
    pub fails_at: Option<Stage>,
    /// Its card is a ConnectX-3.
    pub roce_v1_only: bool,
    /// Its routing daemon fails this many queries.
    pub router_failures: usize,
    /// It fails when asked what machine it is.
    pub machine_unreadable: bool,
    /// It fails when asked for its ports' counters alone, as it is after the probes.
    pub counters_unreadable: bool,
    /// What a rollback returns to, and the state that a commit records.
    begun: Option<(Live, NodeState)>,
    /// The ends of each open probe, by the probe's number.
    probes: HashMap<u64, Vec<Spec>>,
}

pub struct World {
    pub topology: Topology,
    pub binding: Binding,
    pub nodes: Vec<FakeNode>,
    /// These have carrier, but carry nothing.
    pub dead_cables: BTreeSet<CableId>,
    /// These carry beacons and connect a probe, but fail its proof.
    pub large_frames_lost: BTreeSet<CableId>,
    /// These carry all but beacons, as where a card's firmware keeps those to itself.
    pub beacons_kept_back: BTreeSet<CableId>,
    /// These ports fail to send beacons.
    pub beacons_unsent: BTreeSet<PortRef>,
    /// The agents do not run as root, so they can send neither beacons nor ARP.
    pub unprivileged: bool,
    unmodelled: Vec<String>,
}

/// A test's hold on the made-up nodes.
pub struct Fakes(Network);

/// The controller's way to them.
#[derive(Clone)]
struct Network(Arc<Mutex<World>>);

impl Fakes {
    pub fn new(topology: &Topology) -> Self {
        let binding = binding(topology);
        let nodes = topology
            .node_ids()
            .map(|node| FakeNode::new(topology, &binding, node))
            .collect();
        Self(Network(Arc::new(Mutex::new(World {
            topology: topology.clone(),
            binding,
            nodes,
            dead_cables: BTreeSet::new(),
            large_frames_lost: BTreeSet::new(),
            beacons_kept_back: BTreeSet::new(),
            beacons_unsent: BTreeSet::new(),
            unprivileged: false,
            unmodelled: Vec::new(),
        }))))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.world()
    }

    pub async fn cluster(&self) -> Cluster {
        let topology = self.world().topology.clone();
        Cluster::through(Rc::new(self.0.clone()), topology).await
    }
}

/// The controller may get over a refusal, and a panic in a node's task would not reach the test.
impl Drop for Fakes {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let unmodelled = self.world().unmodelled.clone();
            assert!(unmodelled.is_empty(), "not modelled: {unmodelled:?}");
        }
    }
}

impl Network {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    async fn connect(self, node: NodeId) -> Answer<Remote> {
        self.world().nodes[node].require_ssh()?;
        let (remote, requests) = Remote::new(Login::default(), tracing::Span::none(), ());
        tokio::spawn(self.serve(node, requests));
        Ok(remote)
    }

    async fn serve(self, node: NodeId, mut requests: UnboundedReceiver<Outgoing>) {
        while let Some((request, caller)) = requests.recv().await {
            let times_out = self.world().times_out(node, &request);
            let answer = self.world().answer(node, request).map(Body::Json);
            let Some(caller) = caller else {
                continue;
            };
            if !times_out {
                let _ = caller.send(answer);
                continue;
            }
            tokio::spawn(async move {
                tokio::time::sleep(TIMEOUT).await;
                let _ = caller.send(answer);
            });
        }
    }
}

impl Dialer for Network {
    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        let node = self.world().topology.position(&node.name).unwrap();
        self.clone().connect(node).boxed()
    }

    fn dial_over_fabric(
        &self,
        _: &Node,
        _: Ipv4Addr,
        _: &Node,
    ) -> BoxFuture<'static, Answer<Remote>> {
        async { Err(NodeError::Unreachable("there is no jump host".into())) }.boxed()
    }
}

/// Holds a reply to the type that its call declares.
fn reply<C: Call>(_: &C, reply: C::Reply) -> Answer<Value> {
    Ok(serde_json::to_value(reply).unwrap())
}

fn probe_failed(failure: ProbeFailure, reason: &str) -> Answer<Value> {
    let reason = reason.into();
    Err(AgentError::Probe(ProbeError { failure, reason }).into())
}

impl World {
    fn answer(&mut self, node: NodeId, request: Request) -> Answer<Value> {
        self.nodes[node].require_ssh()?;
        match request {
            Request::Node(request) => self.answer_node(node, request),
            Request::Probe(number, request) => self.answer_probe(node, number, request),
            Request::Job(_) | Request::Copy(_) => self.refuse(format!("{request:?}")),
        }
    }

    fn refuse(&mut self, request: String) -> Answer<Value> {
        self.unmodelled.push(request);
        Err(NodeError::Unusable("that is not modelled".into()))
    }

    /// Whether a real node would answer this only after a wait in vain.
    fn times_out(&self, node: NodeId, request: &Request) -> bool {
        match request {
            Request::Node(NodeRequest::Heard(_)) => {
                !self.unprivileged && self.heard(node).iter().any(Vec::is_empty)
            }
            Request::Probe(number, ProbeRequest::Connect(_)) => !self.connects(node, *number),
            _ => false,
        }
    }

    fn answer_node(&mut self, node: NodeId, request: NodeRequest) -> Answer<Value> {
        let links = self.links(node);
        let fake = &mut self.nodes[node];
        match &request {
            NodeRequest::Listen(_)
            | NodeRequest::Announce(_)
            | NodeRequest::Heard(_)
            | NodeRequest::Arp(_)
                if self.unprivileged =>
            {
                Err(AgentError::System("it is not permitted".into()).into())
            }
            NodeRequest::Inventory(call) => reply(call, fake.facts(links)),
            NodeRequest::Ports(call)
                if fake.counters_unreadable && matches!(call.detail, Detail::Counters) =>
            {
                Err(AgentError::System("the counters cannot be read".into()).into())
            }
            NodeRequest::Ports(call) => reply(call, self.port_facts(links)),
            NodeRequest::Firmware(call) => reply(call, call.0.iter().map(firmware).collect()),
            NodeRequest::Machine(_) if fake.machine_unreadable => {
                Err(AgentError::System("sysfs cannot be read".into()).into())
            }
            NodeRequest::Machine(call) => reply(call, Default::default()),
            NodeRequest::Software(call) => reply(call, Default::default()),
            NodeRequest::Router(call) => reply(call, fake.router_report(&call.1)?),
            NodeRequest::Revive(call) => reply(call, ()),

            NodeRequest::Diff(call) => reply(call, fake.diff(&call.0)),
            NodeRequest::Begin(call) => {
                fake.begin(&call.wanted);
                reply(call, ())
            }
            NodeRequest::Start(call) => reply(call, ()),
            NodeRequest::Apply(call) if fake.fails_at == Some(call.0) => {
                Err(NodeError::Unusable("it broke".into()))
            }
            NodeRequest::Apply(call) => reply(call, ()),
            NodeRequest::Prepare(call) => reply(call, ()),
            NodeRequest::Commit(call) => {
                fake.state = fake.begun.take().unwrap().1;
                reply(call, Vec::new())
            }
            NodeRequest::Rollback(call) => {
                fake.live = fake.begun.take().unwrap().0;
                reply(call, ())
            }
            NodeRequest::ForgetRepairs(call) => reply(call, ()),
            NodeRequest::Leave(call) => reply(call, ()),
            NodeRequest::Reboot(call) => {
                fake.reboot();
                reply(call, None)
            }

            NodeRequest::Listen(call) => reply(call, ()),
            NodeRequest::Announce(call) => reply(call, self.announce(node)),
            NodeRequest::Heard(call) => reply(call, self.heard(node)),
            NodeRequest::Arp(call) => reply(call, self.arp(node, &call.0)),
            NodeRequest::WhoHas(call) => reply(call, ()),
            NodeRequest::WhoAnswered(call) => reply(call, Vec::new()),
            NodeRequest::OpenPorts(call) => reply(call, vec![1; call.1.len()]),
            NodeRequest::Dial(call) => reply(call, self.dial(&call.to)),
            NodeRequest::ClosePorts(call) => reply(call, ()),
            NodeRequest::RoutesInForce(call) => reply(call, self.routes_in_force(node, &call.to)),
            NodeRequest::StartKeepalive(call) => reply(call, ()),
            NodeRequest::Silences(call) => reply(call, self.silences(node)),
            _ => self.refuse(format!("{request:?}")),
        }
    }

    fn answer_probe(&mut self, node: NodeId, number: u64, request: ProbeRequest) -> Answer<Value> {
        match &request {
            ProbeRequest::Open(call) => {
                self.nodes[node].probes.insert(number, call.0.clone());
                reply(call, vec![Endpoint::Port(1); call.0.len()])
            }
            ProbeRequest::Connect(_) | ProbeRequest::Perform(_) if !self.connects(node, number) => {
                probe_failed(ProbeFailure::NoAnswer, "no answer")
            }
            ProbeRequest::Connect(call) => reply(call, ()),
            ProbeRequest::Perform(_) if self.loses_large_frames(node, number) => {
                probe_failed(ProbeFailure::LargeFramesLost, "large frames are lost")
            }
            ProbeRequest::Perform(call) => {
                let measured = Measured {
                    nanoseconds: vec![2000],
                    ..Measured::default()
                };
                reply(call, measured)
            }
            ProbeRequest::Close(call) => {
                self.nodes[node].probes.remove(&number);
                reply(call, ())
            }
        }
    }

    /// Whether the packets from each of a probe's ends on this node arrive.
    fn connects(&self, node: NodeId, number: u64) -> bool {
        let fake = &self.nodes[node];
        for spec in &fake.probes[&number] {
            let is_dropped = fake.drops_tcp && spec.server && spec.method == Method::Tcp;
            if is_dropped || self.way(spec).is_none() {
                return false;
            }
        }
        true
    }

    fn loses_large_frames(&self, node: NodeId, number: u64) -> bool {
        let specs = self.nodes[node].probes[&number].iter();
        let mut ways = specs.filter_map(|spec| self.way(spec));
        ways.any(|cables| !cables.is_disjoint(&self.large_frames_lost))
    }

    pub fn port_named(&self, node: NodeId, name: &str) -> PortRef {
        let mut ports = self.topology.fabric.ports_of(node);
        ports.find(|at| self.binding[at].name == name).unwrap()
    }

    fn links(&self, node: NodeId) -> Vec<Link> {
        let mut links = Vec::new();
        for at in self.topology.fabric.ports_of(node) {
            let port = self.binding[&at].clone();
            links.push(Link {
                addresses: self.nodes[node].addresses_on(&port.name),
                name: port.name,
                mac: Some(port.mac),
                pci: port.pci,
                up: true,
                carrier: true,
                ..Link::default()
            });
        }
        links
    }

    fn port_facts(&self, links: Vec<Link>) -> Vec<PortFacts> {
        let mut ports = Vec::new();
        for link in links {
            let mut port = PortFacts {
                link,
                ..PortFacts::default()
            };
            if self.topology.roce.mode != RoceMode::Off {
                port.rdma = Some(RdmaPort {
                    gid_index: Some(1),
                    device_node: true,
                    ..RdmaPort::default()
                });
            }
            ports.push(port);
        }
        ports
    }

    fn announce(&self, node: NodeId) -> Vec<Result<(), String>> {
        let mut sent = Vec::new();
        for at in self.topology.fabric.ports_of(node) {
            if self.beacons_unsent.contains(&at) {
                sent.push(Err("it is not permitted".into()));
            } else {
                sent.push(Ok(()));
            }
        }
        sent
    }

    fn heard_at(&self, at: PortRef) -> Vec<Heard> {
        let cable = self.topology.fabric.cable_at(at);
        if self.beacons_kept_back.contains(&cable) {
            return Vec::new();
        }
        let beacons = BEACONS;
        let mut senders = self.neighbours(at);
        senders.retain(|from| !self.beacons_unsent.contains(from));
        senders
            .into_iter()
            .map(|from| Heard { from, beacons })
            .collect()
    }

    fn heard(&self, node: NodeId) -> Vec<Vec<Heard>> {
        let ports = self.topology.fabric.ports_of(node);
        ports.map(|at| self.heard_at(at)).collect()
    }

    fn arp(&self, node: NodeId, targets: &[(String, Ipv4Addr)]) -> Vec<bool> {
        let mut answered = Vec::new();
        for (port, address) in targets {
            answered.push(self.answers_arp(self.port_named(node, port), *address));
        }
        answered
    }

    fn silences(&self, node: NodeId) -> Vec<Silence> {
        let mut silences = Vec::new();
        for at in self.topology.fabric.ports_of(node) {
            let neighbours = self.neighbours(at);
            let mut replies = Vec::new();
            for asked in coverage::asked_by(&self.topology, at) {
                replies.push(silence(neighbours.contains(&asked)));
            }
            let beacons = silence(!self.heard_at(at).is_empty());
            silences.push(Silence { beacons, replies });
        }
        silences
    }
}

fn silence(is_heard: bool) -> Duration {
    Duration::from_secs(if is_heard { 0 } else { 5 })
}

fn firmware(pci: impl Into<String>) -> Firmware {
    Firmware {
        pci: pci.into(),
        rows: [(CHAINING.into(), FirmwareRow::default())].into(),
        ..Firmware::default()
    }
}

impl FakeNode {
    /// A port has some value for each setting before hopring comes. Only chaining starts off wrong.
    fn new(topology: &Topology, binding: &Binding, node: NodeId) -> Self {
        let mut fake = Self::default();
        let wanted = wanted::wanted(topology, binding, node, &Outage::default()).settings;
        for mut setting in wanted.into_iter().filter(Setting::is_value) {
            if setting.is_chaining() {
                setting.item = Item::Card(CardSetting::Firmware {
                    name: CHAINING.into(),
                    value: 0,
                });
            }
            fake.live.insert(setting.slot(), Found::new(setting, false));
        }
        fake
    }

    fn require_ssh(&self) -> Answer<()> {
        if self.off {
            return Err(NodeError::Unreachable("it is off".into()));
        }
        if self.without_ssh {
            return Err(NodeError::Unreachable("it has no sshd".into()));
        }
        Ok(())
    }

    fn facts(&self, mut links: Vec<Link>) -> NodeFacts {
        for link in &mut links {
            link.roce_v1_only = self.roce_v1_only;
        }
        NodeFacts {
            boot_id: self.boots.to_string(),
            links,
            fabrics: self.state.fabrics.iter().map(Held::of).collect(),
            systemd: true,
            ..NodeFacts::default()
        }
    }

    fn addresses_on(&self, port: &str) -> Vec<Ipv4Net> {
        let mut addresses = Vec::new();
        for Found { setting, .. } in self.live.values() {
            if let Item::Address { address, .. } = setting.item
                && setting.port == port
            {
                addresses.push(address);
            }
        }
        addresses
    }

    fn router_report(&mut self, router: &Router) -> Answer<RouterReport> {
        if self.router_failures > 0 {
            self.router_failures -= 1;
            return Err(AgentError::System("its socket does not answer".into()).into());
        }
        let sessions = router.sessions.iter();
        Ok(RouterReport {
            without_bfd: None,
            sessions: sessions.map(|with| (with.to, SessionState::Up)).collect(),
            routes: router.others.clone(),
        })
    }

    fn diff(&self, wanted: &Wanted) -> Diff {
        let next = diff::transition(&self.state, wanted, &self.live);
        Diff {
            changes: goals::changes(&next.goals, &self.live),
            pending: goals::pending(&next.goals, &self.live),
            record_outdated: next.state != self.state,
            blocks: self.blocks(wanted),
            ..Diff::default()
        }
    }

    fn blocks(&self, wanted: &Wanted) -> Vec<Block> {
        let mut blocks = Vec::new();
        if let Forwarding::DroppedByDocker | Forwarding::OnlySeemsDropped = self.forwarding {
            for flow in wanted.flows() {
                let mut block = Block::new(Firewall::Iptables, &flow);
                block.docker = true;
                blocks.push(block);
            }
        }
        blocks.retain(Block::is_of_forwarding);
        blocks
    }

    pub fn forwards(&self) -> bool {
        matches!(
            self.forwarding,
            Forwarding::Works | Forwarding::OnlySeemsDropped
        )
    }

    fn begin(&mut self, wanted: &Wanted) {
        let next = diff::transition(&self.state, wanted, &self.live);
        self.begun = Some((self.live.clone(), next.state));
        for change in goals::changes(&next.goals, &self.live) {
            if let Change::Remove { from } = change {
                self.live.remove(&from.slot());
                continue;
            }
            let setting = change.setting().clone();
            let found = Found {
                pending: setting.stage() == Stage::Firmware,
                marked: !setting.is_value(),
                setting,
            };
            self.live.insert(found.setting.slot(), found);
        }
    }

    fn reboot(&mut self) {
        self.boots += 1;
        for found in self.live.values_mut() {
            found.pending &= self.needs_power_cycle;
        }
    }
}
