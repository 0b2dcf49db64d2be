//! Keeps the connections open, listens to every cable's pulse, and probes one cable at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::cabling::Speaker;
use super::cluster::{Cluster, Member};
use super::remote::{Answer, NodeError};
use super::{heal, latency};
use crate::analysis::watch::{Event, Monitor};
use crate::fabric::{Outage, Path, PortRef};
use crate::node::protocol::NodeRequest;
use crate::plan::probe::spec::Completion;

const TICK: Duration = Duration::from_millis(400);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_DEADLINE: Duration = Duration::from_secs(6);
const PROBE_TRIPS: usize = 10;
/// A node that has answered nothing for this long is lost, without waiting for ssh to say so.
const LOST_AFTER: Duration = Duration::from_secs(8);
/// A pulse that has only just started, or a node that has only just booted, says nothing about a cable.
const FIRST_GRACE: Duration = Duration::from_secs(3);
const REBOOT_GRACE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(3);

enum Session {
    Live { trusted_from: Instant, answered: Instant },
    Lost(NodeError),
    Reconnecting(JoinHandle<Answer<Member>>),
}

pub struct Watcher<F> {
    monitor: Monitor,
    sessions: Vec<Session>,
    nonce: u64,
    start: Instant,
    /// When healing may next be tried; `None` if it is not asked for.
    heal_from: Option<Instant>,
    tell: F,
}

/// Runs until it is dropped. `tell` gets the monitor after each look, with whatever has changed.
pub async fn watch(mut cluster: Cluster, heal: bool, tell: impl FnMut(&Monitor, &[Event])) {
    let (monitor, start) = (Monitor::new(cluster.topology.clone(), cluster.avoided()), Instant::now());
    let mut watcher = Watcher {
        monitor,
        sessions: Vec::new(),
        nonce: fastrand::u64(..),
        start,
        heal_from: heal.then_some(start),
        tell,
    };
    watcher.sessions =
        join_all(cluster.nodes().map(|node| start_pulse(&cluster, node, watcher.nonce, FIRST_GRACE))).await;
    for cable in (0..cluster.topology.fabric.cables().len()).cycle() {
        watcher.reconnect(&mut cluster).await;
        // Someone may have run heal since.
        if cable == 0 && timeout(2 * TICK, cluster.refresh()).await.is_ok() {
            watcher.monitor.routed_round(cluster.avoided());
        }
        let path = cluster.topology.paths.across(cable);
        let is_worth_it =
            cluster.topology.paths.cables(&path).into_iter().all(|cable| watcher.monitor.is_worth_probing(cable));
        let path = is_worth_it.then_some(path);
        let probe =
            async { tokio::join!(timeout(PROBE_DEADLINE, probe(&cluster, path.as_ref())), sleep(PROBE_EVERY)).0 };
        tokio::pin!(probe);
        let result = loop {
            watcher.tick(&cluster).await;
            if let Ok(result) = timeout(TICK, &mut probe).await {
                break result.unwrap_or_else(|_| Some(Err("no answer in time".into())));
            }
        };
        let event = result.and_then(|result| watcher.monitor.probed(cable, result));
        (watcher.tell)(&watcher.monitor, event.as_slice());
    }
}

async fn start_pulse(cluster: &Cluster, node: usize, nonce: u64, grace: Duration) -> Session {
    let started = async {
        cluster.member(node)?;
        let speaker =
            Speaker::of(cluster, node).ok_or_else(|| NodeError::Unusable("a port of the file is missing".into()))?;
        speaker.remote.ask::<()>(NodeRequest::StartPulse(speaker.round(nonce))).await
    };
    started.await.map_or_else(Session::Lost, |()| Session::Live {
        trusted_from: Instant::now() + grace,
        answered: Instant::now(),
    })
}

async fn probe(cluster: &Cluster, path: Option<&Path>) -> Option<Result<f64, String>> {
    // Sleeping, not polling: the nodes' cores belong to their jobs.
    let latency =
        latency::of(cluster, path?, cluster.topology.transport_of(path?), Completion::Event, Some(PROBE_TRIPS)).await;
    Some(latency.map(|latency| latency.p50).map_err(|cause| cause.to_string()))
}

impl<F: FnMut(&Monitor, &[Event])> Watcher<F> {
    async fn reconnect(&mut self, cluster: &mut Cluster) {
        for node in cluster.nodes() {
            match &mut self.sessions[node] {
                Session::Live { .. } => continue,
                Session::Lost(cause) => {
                    cluster.members[node] = Err(cause.clone());
                    let dial = cluster.dial(node);
                    let connect = sleep(RETRY).then(|()| dial);
                    self.sessions[node] = Session::Reconnecting(tokio::spawn(connect));
                    cluster.bind();
                }
                Session::Reconnecting(attempt) => {
                    let Some(member) = attempt.now_or_never() else { continue };
                    cluster.members[node] =
                        member.unwrap_or_else(|error| Err(NodeError::Unreachable(error.to_string())));
                    cluster.bind();
                    self.sessions[node] = start_pulse(cluster, node, self.nonce, REBOOT_GRACE).await;
                }
            }
        }
    }

    async fn tick(&mut self, cluster: &Cluster) {
        let ask = |node| timeout(2 * TICK, cluster.ask::<Vec<Duration>>(node, NodeRequest::Silences));
        let (answers, now) = (join_all(cluster.nodes().map(ask)).await, Instant::now());
        let (mut silences, mut events) = (BTreeMap::<PortRef, Duration>::new(), Vec::new());
        for (node, (session, answer)) in self.sessions.iter_mut().zip(answers).enumerate() {
            match (&mut *session, answer) {
                (Session::Live { trusted_from, answered }, Ok(Ok(heard))) => {
                    *answered = now;
                    let ports = cluster.binding.keys().copied().filter(|port| port.node == node);
                    silences.extend(ports.zip(heard).filter(|_| now >= *trusted_from));
                }
                (Session::Live { .. }, Ok(Err(cause))) => *session = Session::Lost(cause),
                (Session::Live { answered, .. }, Err(_)) if now - *answered > LOST_AFTER => {
                    *session = Session::Lost(NodeError::Unreachable("it does not answer".into()))
                }
                _ => {}
            }
            match session {
                Session::Live { .. } => events.extend(self.monitor.node(node, None)),
                Session::Lost(cause) => events.extend(self.monitor.node(node, Some(cause.to_string()))),
                Session::Reconnecting(_) => {
                    events.extend(self.monitor.node(node, cluster.member(node).err().map(|cause| cause.to_string())))
                }
            }
        }
        for (cable, described) in cluster.topology.fabric.cables().iter().enumerate() {
            let ends: Option<Vec<Duration>> = described.ends().map(|end| silences.get(&end).copied()).collect();
            events.extend(ends.and_then(|ends| self.monitor.heard(cable, ends.into_iter().max()?, now - self.start)));
        }
        (self.tell)(&self.monitor, &events);
        if self.heal_from.is_some_and(|from| now >= from)
            && let Some(avoid) = self.monitor.reroute()
        {
            let event = self.heal(cluster, avoid).await;
            (self.tell)(&self.monitor, &[event]);
        }
    }

    async fn heal(&mut self, cluster: &Cluster, avoid: Outage) -> Event {
        let names: Vec<String> = avoid.cables.iter().map(|cable| self.monitor.name(*cable)).collect();
        let (name, state) =
            if names.is_empty() { ("all cables".into(), "in-use") } else { (names.join(", "), "avoided") };
        let healed = heal::reroute(cluster, &self.monitor.avoided, &avoid, "watch --heal", &|_| Ok(())).await;
        // A long transaction must not count as the nodes' silence.
        for session in &mut self.sessions {
            if let Session::Live { answered, .. } = session {
                *answered = Instant::now();
            }
        }
        if let Err(error) = healed {
            self.heal_from = Some(Instant::now() + 10 * RETRY);
            return Event { subject: "routes", name, state: "not-moved", detail: Some(error.message) };
        }
        self.monitor.routed_round(avoid);
        Event { subject: "routes", name, state, detail: None }
    }
}
