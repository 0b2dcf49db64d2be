//! Made-up nodes behind the controller's one seam. They keep settings in memory, with the agent's own diff.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::fabric::{Node, Outage, PortRef, RoceMode, Topology};
use crate::facts::{Firmware, FirmwareRow, Held, Link, NodeFacts, PortFacts, RdmaPort};
use crate::node::protocol::Request;
use crate::node::protocol::calls::{self, NodeRequest};
use crate::node::protocol::probe::{self, ProbeRequest};
use crate::plan::card::{CHAINING, CardSetting};
use crate::plan::change::{Change, Diff, Found, Live};
use crate::plan::port_id::PortId;
use crate::plan::probe::spec::{BEACONS, Endpoint, Heard, Measured, Silence};
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::state::NodeState;
use crate::plan::testing::binding;
use crate::plan::{diff, goals, wanted};
use crate::ssh::remote::{Answer, Dialer, Login, NodeError, Remote};

#[derive(Clone, Default)]
pub struct FakeNode {
    pub live: Live,
    pub state: NodeState,
    pub boots: usize,
    /// It cannot be dialled.
    pub off: bool,
    /// A reboot does not give its card the new firmware settings.
    pub needs_power_cycle: bool,
    /// It fails when told to make this stage's changes.
    pub fails_at: Option<Stage>,
    /// Its card is a ConnectX-3.
    pub roce_v1_only: bool,
    /// What a rollback returns to, and the state that a commit records.
    begun: Option<(Live, NodeState)>,
}

pub struct World {
    topology: Topology,
    pub nodes: Vec<FakeNode>,
    /// These have carrier, but carry nothing.
    pub dead_cables: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Fakes(Arc<Mutex<World>>);

impl Fakes {
    pub fn new(topology: &Topology) -> Self {
        let binding = binding(topology);
        let node = |node| {
            let wanted = wanted::wanted(topology, &binding, node, &Outage::default()).settings;
            // A port has some value for each of these before hopring comes. Only chaining starts off wrong.
            let values = wanted
                .into_iter()
                .filter(Setting::is_value)
                .map(|mut setting| {
                    if setting.is_chaining() {
                        setting.item = Item::Card(CardSetting::Firmware {
                            name: CHAINING.into(),
                            value: 0,
                        });
                    }
                    (setting.slot(), Found::new(setting, false))
                });
            FakeNode {
                live: values.collect(),
                ..FakeNode::default()
            }
        };
        let nodes = (0..topology.nodes.len()).map(node).collect();
        Self(Arc::new(Mutex::new(World {
            topology: topology.clone(),
            nodes,
            dead_cables: BTreeSet::new(),
        })))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    pub async fn cluster(&self) -> Cluster {
        let topology = self.world().topology.clone();
        Cluster::through(Rc::new(self.clone()), topology).await
    }
}

impl Dialer for Fakes {
    fn dial_over_fabric(
        &self,
        _: &Node,
        _: std::net::Ipv4Addr,
        _: &Node,
    ) -> BoxFuture<'static, Answer<Remote>> {
        async { Err(NodeError::Unreachable("there is no jump host".into())) }.boxed()
    }

    fn dial(&self, node: &Node) -> BoxFuture<'static, Answer<Remote>> {
        let (fakes, node) = (
            self.clone(),
            self.world().topology.position(&node.name).unwrap(),
        );
        let serve = async move {
            if fakes.world().nodes[node].off {
                return Err(NodeError::Unreachable("it is off".into()));
            }
            let (remote, mut requests) = Remote::new(Login::default(), tracing::Span::none(), ());
            tokio::spawn(async move {
                while let Some((request, caller)) = requests.recv().await {
                    let answer = fakes.world().answer(node, request);
                    let _ = caller.map(|caller| caller.send(answer));
                }
            });
            Ok(remote)
        };
        serve.boxed()
    }
}

impl World {
    fn links(&self, node: usize) -> Vec<Link> {
        let link = |PortId { name, mac, pci }| Link {
            name,
            mac: Some(mac),
            pci,
            up: true,
            carrier: true,
            ..Link::default()
        };
        binding(&self.topology)
            .into_iter()
            .filter(|(at, _)| at.node == node)
            .map(|(_, port)| link(port))
            .collect()
    }

    /// For each of the node's ports, the ports whose frames reach it.
    fn senders(&self, node: usize) -> Vec<Vec<PortRef>> {
        let fabric = &self.topology.fabric;
        let works = |port: PortRef| {
            !self.dead_cables.contains(&fabric.cable_at(port)) && !self.nodes[port.node].off
        };
        let of_port = |at| {
            fabric
                .segment(at)
                .ports
                .iter()
                .copied()
                .filter(|from| *from != at && works(*from) && works(at))
                .collect()
        };
        fabric.ports_of(node).map(of_port).collect()
    }

    fn answer(&mut self, node: usize, request: Request) -> Answer<Value> {
        let (links, senders) = (self.links(node), self.senders(node).into_iter());
        let request = match request {
            Request::Node(request) => request,
            Request::Probe(_, ProbeRequest::Open(probe::Open(specs))) => {
                return Ok(json!(vec![Endpoint::Port(1); specs.len()]));
            }
            Request::Probe(_, ProbeRequest::Perform(_)) => {
                return Ok(json!(Measured {
                    nanoseconds: vec![2000],
                    ..Measured::default()
                }));
            }
            Request::Probe(..) | Request::Job(_) => return Ok(Value::Null),
        };
        Ok(match request {
            NodeRequest::Inventory(_) => json!(self.nodes[node].facts(links)),
            NodeRequest::Ports(_) => {
                let rdma = RdmaPort {
                    gid_index: Some(1),
                    device_node: true,
                    ..RdmaPort::default()
                };
                let rdma = (self.topology.roce.mode != RoceMode::Off).then_some(rdma);
                links
                    .into_iter()
                    .map(|link| {
                        json!(PortFacts {
                            link,
                            rdma: rdma.clone(),
                            ..PortFacts::default()
                        })
                    })
                    .collect()
            }
            NodeRequest::Firmware(calls::Firmware(cards)) => {
                let rows = || [(CHAINING.into(), FirmwareRow::default())].into();
                cards
                    .into_iter()
                    .map(|pci| {
                        json!(Firmware {
                            pci,
                            rows: rows(),
                            ..Firmware::default()
                        })
                    })
                    .collect()
            }
            NodeRequest::Firewall(_) => json!([]),
            NodeRequest::Machine(_) | NodeRequest::Software(_) => json!({}),
            NodeRequest::Heard(_) => senders
                .map(|all| {
                    Value::from_iter(all.into_iter().map(|from| {
                        json!(Heard {
                            from,
                            beacons: BEACONS
                        })
                    }))
                })
                .collect(),
            NodeRequest::Silences(_) => {
                let silence = |all: Vec<_>| Duration::from_secs(if all.is_empty() { 5 } else { 0 });
                senders
                    .map(silence)
                    .map(|silence| {
                        json!(Silence {
                            beacons: silence,
                            replies: vec![silence]
                        })
                    })
                    .collect()
            }
            NodeRequest::Arp(calls::Arp(targets)) => json!(vec![false; targets.len()]),
            other => self.nodes[node].change(other)?,
        })
    }
}

impl FakeNode {
    fn facts(&self, links: Vec<Link>) -> NodeFacts {
        let fabrics = self.state.fabrics.iter().map(Held::of).collect();
        let links = links
            .into_iter()
            .map(|link| Link {
                roce_v1_only: self.roce_v1_only,
                ..link
            })
            .collect();
        NodeFacts {
            boot_id: self.boots.to_string(),
            links,
            fabrics,
            systemd: true,
            ..NodeFacts::default()
        }
    }

    fn change(&mut self, request: NodeRequest) -> Answer<Value> {
        match request {
            NodeRequest::Diff(calls::Diff(wanted)) => {
                let next = diff::transition(&self.state, &wanted, &self.live);
                return Ok(json!(Diff {
                    changes: goals::changes(&next.goals, &self.live),
                    pending: goals::pending(&next.goals, &self.live),
                    record_outdated: next.state != self.state,
                    ..Diff::default()
                }));
            }
            NodeRequest::Begin(calls::Begin { wanted, .. }) => {
                let next = diff::transition(&self.state, &wanted, &self.live);
                self.begun = Some((self.live.clone(), next.state));
                for change in goals::changes(&next.goals, &self.live) {
                    let setting = change.setting().clone();
                    let found = Found {
                        pending: setting.stage() == Stage::Firmware,
                        marked: !setting.is_value(),
                        setting,
                    };
                    match change {
                        Change::Remove { from } => self.live.remove(&from.slot()),
                        _ => self.live.insert(found.setting.slot(), found),
                    };
                }
            }
            NodeRequest::Apply(calls::Apply(stage)) if self.fails_at == Some(stage) => {
                return Err(NodeError::Unusable("it broke".into()));
            }
            NodeRequest::Commit(_) => {
                self.state = self.begun.take().unwrap().1;
                return Ok(json!([]));
            }
            NodeRequest::Rollback(_) => self.live = self.begun.take().unwrap().0,
            NodeRequest::Reboot(_) => {
                self.boots += 1;
                self.live
                    .values_mut()
                    .for_each(|found| found.pending &= self.needs_power_cycle);
            }
            _ => {}
        }
        Ok(Value::Null)
    }
}
