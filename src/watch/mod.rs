//! Keeps the connections open, listens to every cable's keepalives, and probes one cable at a time.
//!
//! This file has the loop. The [`monitor`] draws the conclusions, and the [`healer`] acts on them.

mod belief;
mod checkup;
pub mod event;
mod healer;
mod keepalive;
pub mod metrics;
pub mod monitor;
mod session;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{Cluster, recovery};
use crate::error::{Error, Result};
use crate::fabric::{CableId, NodeId, Path, PortRef, Topology};
use crate::heal::{self, reroute};
use crate::measure::latency;
use crate::node::protocol::calls;
use crate::plan::probe::spec::Completion;
use crate::ssh::remote::NodeError;
use checkup::{Checkup, Schedule};
use event::Event;
use healer::Healer;
use monitor::Monitor;
use session::Session;

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const POLL_TIMEOUT: Duration = Duration::from_millis(800);
/// A cable's turn lasts at least this long, whether or not it is probed.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
const CHECKUP_TIMEOUT: Duration = Duration::from_secs(20);
const PROBE_TRIPS: usize = 10;
/// Keepalives that have only just started, or a node that has only just booted, say nothing about a cable.
const FIRST_GRACE: Duration = Duration::from_secs(3);
const REBOOT_GRACE: Duration = Duration::from_secs(15);

/// How one cable's turn ended.
#[derive(PartialEq, Eq)]
enum Turn {
    Over,
    RoutesAreDue,
}

struct Watcher<F> {
    monitor: Monitor,
    /// One for each node.
    sessions: Vec<Session>,
    /// Only with `--heal`.
    healer: Option<Healer>,
    checkups: Schedule,
    /// Tells this watch's beacons from any other's.
    nonce: u64,
    start: Instant,
    tell: F,
}

/// Refuses `--heal` on a fabric that no detour can ever help.
pub fn require_healable(topology: &Topology) -> Result<()> {
    heal::require_a_second_way(topology)
        .map_err(|refusal| Error::bad_input(format!("{refusal} Leave out --heal.")))
}

/// Refuses nodes on which there is nothing to watch or, with `heal`, whose routes could never be moved.
pub async fn require_watchable(cluster: &Cluster, heal: bool) -> Result<()> {
    cluster.require_any()?;
    if !heal {
        return Ok(());
    }
    let mut outdated: Vec<_> = cluster.nodes().collect();
    outdated.retain(|node| cluster.held(*node).is_some_and(|held| held.needs_upgrade()));
    cluster.require_configured_on(&outdated)?;
    if cluster
        .nodes()
        .any(|node| reroute::can_be_rerouted(cluster, node))
    {
        reroute::propose(cluster, &cluster.avoided()).await?;
    }
    Ok(())
}

/// Runs until it is dropped. `tell` gets the monitor after each look, with whatever has changed.
pub async fn watch(mut cluster: Cluster, heal: bool, tell: impl FnMut(&Monitor, &[Event])) {
    let mut watcher = Watcher::start(&cluster, heal, tell).await;
    loop {
        for (turn, cable) in cluster.topology.cable_ids().enumerate() {
            watcher.reconnect(&mut cluster).await;
            if turn == 0 {
                watcher.read_detour(&mut cluster).await;
            }
            if watcher.look(&cluster, cable).await == Turn::RoutesAreDue {
                watcher.heal(&mut cluster).await;
            }
        }
    }
}

impl<F: FnMut(&Monitor, &[Event])> Watcher<F> {
    async fn start(cluster: &Cluster, heal: bool, tell: F) -> Self {
        let start = Instant::now();
        let nonce = fastrand::u64(..);
        let starting = cluster
            .nodes()
            .map(|node| Session::start(cluster, node, nonce, FIRST_GRACE));
        Self {
            monitor: Monitor::new(cluster.topology.clone(), cluster.avoided()),
            sessions: join_all(starting).await,
            healer: if heal { Some(Healer::new(start)) } else { None },
            checkups: Schedule::new(start),
            nonce,
            start,
            tell,
        }
    }

    /// Takes each session that is not live one step further. It waits for no dial.
    async fn reconnect(&mut self, cluster: &mut Cluster) {
        for node in cluster.nodes() {
            match &mut self.sessions[node] {
                Session::Live { .. } => {}
                Session::Lost(cause) => {
                    cluster.disconnect(node, cause.clone());
                    let way_in = self.way_over_fabric(node);
                    self.sessions[node] = Session::redial(cluster, node, way_in);
                }
                Session::Reconnecting(dial) => {
                    let member = match dial.now_or_never() {
                        None => continue,
                        Some(Ok(member)) => member,
                        Some(Err(error)) => Err(NodeError::Unreachable(error.to_string())),
                    };
                    cluster.admit([(node, member)]);
                    recovery::recover(cluster).await;
                    self.sessions[node] =
                        Session::start(cluster, node, self.nonce, REBOOT_GRACE).await;
                }
            }
        }
    }

    /// A port of the node, and a neighbour's that reaches it. The fabric is used only while the node's routes have to be changed.
    fn way_over_fabric(&self, node: NodeId) -> Option<(PortRef, PortRef)> {
        if self.healer.is_none() || !self.monitor.avoided.unreliable.contains(&node) {
            return None;
        }
        let fabric = &self.monitor.topology.fabric;
        for port in fabric.ports_of(node) {
            for &other in &fabric.segment(port).ports {
                if self.monitor.cables[fabric.cable_at(port)].is_up()
                    && self.monitor.cables[fabric.cable_at(other)].is_up()
                    && self.sessions[other.node].is_answering()
                {
                    return Some((port, other));
                }
            }
        }
        None
    }

    /// Someone may have run `heal` meanwhile.
    async fn read_detour(&mut self, cluster: &mut Cluster) {
        let refreshed = timeout(POLL_TIMEOUT, cluster.refresh()).await;
        if refreshed.is_ok() && cluster.require_any().is_ok() {
            self.monitor.found_routed_round(cluster.avoided());
        }
    }

    /// Polls the nodes for as long as a probe across `cable` and a checkup take. Returns early if routes are to move.
    async fn look(&mut self, cluster: &Cluster, cable: CableId) -> Turn {
        let path = cluster.topology.paths.across(cable);
        let crossed = cluster.topology.paths.cables(&path);
        let is_worth_it = crossed
            .iter()
            .all(|cable| self.monitor.is_worth_probing(*cable));
        let health = self.monitor.health();
        let due = self.checkups.due(&health, Instant::now());
        let probes = async {
            // One after the other, so that the checkup does not show in the latency.
            let mut latency = None;
            if is_worth_it {
                latency = Some(probe(cluster, &path).await);
            }
            let checkup = timeout(CHECKUP_TIMEOUT, checkup::make(cluster, &health, due)).await;
            (latency, checkup.unwrap_or_default())
        };
        let mut probing = pin!(join(probes, sleep(PROBE_INTERVAL)));
        let ((result, checkup), ()) = loop {
            self.poll(cluster).await;
            if let Some(healer) = &self.healer
                && healer.is_due(cluster, &self.monitor, &self.sessions, Instant::now())
            {
                return Turn::RoutesAreDue;
            }
            if let Ok(result) = timeout(POLL_INTERVAL, &mut probing).await {
                break result;
            }
        };
        // A probe that fails for want of an agent says nothing of the cable.
        let mut event = None;
        if let Some(result) = result
            && self.sessions[path.from.node].is_answering()
            && self.sessions[path.to.node].is_answering()
        {
            event = self.monitor.probed(cable, result);
        }
        self.checkups.done(due, Instant::now());
        let mut events = self.take_in(checkup);
        events.extend(event);
        (self.tell)(&self.monitor, &events);
        Turn::Over
    }

    fn take_in(&mut self, checkup: Checkup) -> Vec<Event> {
        for (cable, probe) in checkup.proofs {
            self.monitor.cables[cable].proved(probe, self.start.elapsed());
        }
        match checkup.not_forwarding {
            Some(nodes) => self
                .monitor
                .tried_nodes(nodes, checkup.stopping_node_addresses),
            None => Vec::new(),
        }
    }

    /// Asks every node how long its ports have heard no keepalive.
    async fn poll(&mut self, cluster: &Cluster) {
        let asking = cluster
            .nodes()
            .map(|node| timeout(POLL_TIMEOUT, cluster.ask(node, calls::Silences)));
        let answers = join_all(asking).await;
        let now = Instant::now();
        let mut silences = BTreeMap::new();
        let mut events = Vec::new();
        for (node, answer) in cluster.nodes().zip(answers) {
            let session = &mut self.sessions[node];
            let heard = session.polled(answer.ok(), now);
            silences.extend(cluster.topology.fabric.ports_of(node).zip(heard));
            events.extend(self.monitor.node(node, session.loss(cluster, node)));
        }
        events.extend(self.monitor.listened(&silences, now - self.start));
        (self.tell)(&self.monitor, &events);
    }

    async fn heal(&mut self, cluster: &mut Cluster) {
        let Some(healer) = &mut self.healer else {
            return;
        };
        // The transaction would wait for a node that has stopped answering.
        for (node, session) in cluster.nodes().zip(&mut self.sessions) {
            if session.is_live() && !session.is_answering() {
                *session = Session::timed_out();
            }
            if let Session::Lost(cause) = session {
                cluster.disconnect(node, cause.clone());
            }
        }
        let events = healer
            .heal(cluster, &mut self.monitor, &mut self.sessions)
            .await;
        // The new routes may cross a node that has not been tried since it came back.
        self.checkups = Schedule::new(Instant::now());
        for session in &mut self.sessions {
            session.excuse_silence();
        }
        (self.tell)(&self.monitor, &events);
    }
}

/// The path's median latency in microseconds, or why there is none.
async fn probe(cluster: &Cluster, path: &Path) -> Result<f64, String> {
    let transport = cluster.topology.transport_of(path);
    // Sleeping, not polling: the nodes' cores belong to their jobs.
    let completion = Completion::Event;
    let timing = latency::of(cluster, path, transport, completion, Some(PROBE_TRIPS));
    match timeout(PROBE_TIMEOUT, timing).await {
        Ok(Ok(latency)) => Ok(latency.p50),
        Ok(Err(cause)) => Err(cause.to_string()),
        Err(_) => Err("no answer in time".into()),
    }
}
