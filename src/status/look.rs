//! Reads the nodes, the cables and the jobs.

use std::collections::BTreeMap;

use futures_util::future::{join, join_all};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::error::Exit;
use crate::fabric::{CableId, NodeId, PortRef};
use crate::job::listing::{self, Listed, Listing};
use crate::job::meter;
use crate::job::traffic::{JobTransport, Sent};
use crate::node::protocol::job::Rates;
use crate::store::job::State;

#[derive(Serialize)]
pub struct Status {
    pub nodes: Vec<NodeStatus>,
    pub cables: Vec<CableStatus>,
    pub jobs: Vec<JobStatus>,
}

#[derive(Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub state: NodeState,
    pub cause: Option<String>,
    /// The jobs that run there, other users' too.
    pub jobs: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeState {
    Up,
    SetAside,
    NotConfigured,
    Unreachable,
}

#[derive(Serialize)]
pub struct CableStatus {
    pub from: String,
    /// `None` for a switch.
    pub to: Option<String>,
    pub state: CableState,
    /// `heal` has routed round it.
    pub avoided: bool,
    /// What each end is sending, in bits a second.
    pub from_bps: Option<f64>,
    pub to_bps: Option<f64>,
}

/// By the carrier alone. Only `validate` proves that a cable carries anything.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CableState {
    Up,
    Down,
    Unknown,
}

#[derive(Serialize)]
pub struct JobStatus {
    pub name: String,
    pub state: State,
    pub nodes: Vec<String>,
    pub exit: Option<u8>,
    pub program: String,
    pub image: Option<String>,
    /// In seconds since 1970.
    pub started: f64,
    pub transport: JobTransport,
    /// What each node has sent so far, while the job runs.
    pub sent: Vec<Option<Sent>>,
    pub restarts: u32,
    /// Why a running job does no work, or may not.
    pub waiting: Option<String>,
}

pub async fn look(cluster: &Cluster) -> Status {
    let reading_rates = join_all(cluster.nodes().map(|node| rates(cluster, node)));
    let (listing, rates) = join(listing::read(cluster), reading_rates).await;
    let rates = rates.into_iter().flatten().collect();
    let nodes = cluster.nodes();
    let cables = cluster.topology.cable_ids();
    let jobs = listing.jobs.iter();
    Status {
        nodes: nodes.map(|node| of_node(cluster, &listing, node)).collect(),
        cables: cables.map(|id| of_cable(cluster, &rates, id)).collect(),
        jobs: jobs.map(|job| of_job(cluster, job)).collect(),
    }
}

impl Status {
    /// A job that has failed is no fault of the cluster's.
    pub fn exit(&self) -> Exit {
        let mut nodes = self.nodes.iter().map(|node| node.state);
        if nodes.all(|state| matches!(state, NodeState::Up | NodeState::SetAside))
            && self
                .cables
                .iter()
                .all(|cable| cable.state == CableState::Up)
        {
            return Exit::Done;
        }
        Exit::Fault
    }
}

async fn rates(cluster: &Cluster, node: NodeId) -> Vec<(PortRef, f64)> {
    let Ok(remote) = cluster.remote(node) else {
        return Vec::new();
    };
    let ports = meter::named(cluster, cluster.topology.fabric.ports_of(node));
    let answer = remote.ask_job(Rates(meter::names_on(&ports, node))).await;
    let rates = ports.into_iter().zip(answer.unwrap_or_default());
    rates
        .filter_map(|((port, _), rate)| Some((port, rate?)))
        .collect()
}

fn of_node(cluster: &Cluster, listing: &Listing, node: NodeId) -> NodeStatus {
    let mut cause = listing.unread.get(&node).cloned();
    let state = if cause.is_some() {
        NodeState::Unreachable
    } else if cluster.held(node).is_none() || !cluster.has_its_addresses(node) {
        cause = Some("its ports are missing, or do not have the file's addresses".into());
        NodeState::NotConfigured
    } else if cluster.avoided().drained.contains(&node) {
        NodeState::SetAside
    } else {
        NodeState::Up
    };
    let jobs = cluster.facts(node).map(|facts| facts.jobs.clone());
    NodeStatus {
        name: cluster.name(node).into(),
        state,
        cause,
        jobs: jobs.unwrap_or_default(),
    }
}

fn of_cable(cluster: &Cluster, rates: &BTreeMap<PortRef, f64>, id: CableId) -> CableStatus {
    let topology = &cluster.topology;
    let cable = topology.fabric.cables()[id];
    let carriers: Vec<Option<bool>> = cable.ends().map(|end| cluster.has_carrier(end)).collect();
    let state = if carriers.contains(&Some(false)) {
        CableState::Down
    } else if carriers.contains(&None) {
        CableState::Unknown
    } else {
        CableState::Up
    };
    CableStatus {
        from: topology.label(cable.from),
        to: cable.to.map(|port| topology.label(port)),
        state,
        avoided: cluster.avoided().cables.contains(&id),
        from_bps: rates.get(&cable.from).copied(),
        to_bps: cable.to.and_then(|port| rates.get(&port).copied()),
    }
}

fn of_job(cluster: &Cluster, job: &Listed) -> JobStatus {
    let record = job.record.clone();
    let conductor = job.conductor();
    let mut waiting = job.waiting();
    if let Some(live) = conductor.filter(|_| waiting.is_none()) {
        let mut silent = live.silent.clone();
        silent.retain(|node| node.0 < cluster.topology.nodes.len());
        if !silent.is_empty() {
            let names = cluster.topology.names(silent).join(", ");
            waiting = Some(format!("nothing is heard from {names} over the fabric"));
        } else if live.awaits_input {
            waiting = Some("its standard input has not ended".into());
        }
    }
    JobStatus {
        name: record.name,
        state: job.state(),
        nodes: record.nodes,
        exit: job.end().map(|end| end.status),
        program: record.program,
        image: record.image,
        started: record.started,
        transport: job.transport(),
        sent: if job.is_running() {
            job.sent()
        } else {
            Vec::new()
        },
        restarts: conductor.map_or(0, |live| live.restarts),
        waiting,
    }
}
