//! Keeps the connections open, listens to every cable's pulse, and probes one cable at a time.

pub mod metrics;
pub mod monitor;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{Cluster, Member, recovery};
use crate::fabric::{Outage, Path, PortRef};
use crate::heal;
use crate::measure::cabling::Speaker;
use crate::measure::latency;
use crate::node::protocol::calls;
use crate::plan::probe::coverage;
use crate::plan::probe::spec::Completion;
use crate::record::outage;
use crate::ssh::remote::{Answer, NodeError};
use monitor::{Event, Monitor};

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
/// Moving routes cannot wait for a node that has been silent this long.
const MUTE_AFTER: Duration = Duration::from_millis(1500);

enum Session {
    Live {
        trusted_from: Instant,
        answered: Instant,
    },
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
    /// How long to wait after the next failure to heal.
    pause: Duration,
    tell: F,
}

/// Runs until it is dropped. `tell` gets the monitor after each look, with whatever has changed.
pub async fn watch(mut cluster: Cluster, heal: bool, tell: impl FnMut(&Monitor, &[Event])) {
    let (monitor, start) = (
        Monitor::new(cluster.topology.clone(), cluster.avoided()),
        Instant::now(),
    );
    let mut watcher = Watcher {
        monitor,
        sessions: Vec::new(),
        nonce: fastrand::u64(..),
        start,
        heal_from: heal.then_some(start),
        pause: RETRY,
        tell,
    };
    watcher.sessions = join_all(
        cluster
            .nodes()
            .map(|node| start_pulse(&cluster, node, watcher.nonce, FIRST_GRACE)),
    )
    .await;
    for cable in (0..cluster.topology.fabric.cables().len()).cycle() {
        watcher.reconnect(&mut cluster).await;
        // Someone may have run heal since.
        if cable == 0
            && timeout(2 * TICK, cluster.refresh()).await.is_ok()
            && cluster.require_any().is_ok()
        {
            watcher.monitor.routed_round(cluster.avoided());
        }
        if let Some(avoid) = watcher.look(&cluster, cable).await {
            let events = watcher.heal(&mut cluster, avoid).await;
            (watcher.tell)(&watcher.monitor, &events);
        }
    }
}

async fn start_pulse(cluster: &Cluster, node: usize, nonce: u64, grace: Duration) -> Session {
    let started = async {
        cluster.facts(node)?;
        let speaker = Speaker::of(cluster, node)
            .ok_or_else(|| NodeError::Unusable("a port of the file is missing".into()))?;
        let topology = &cluster.topology;
        let asked = |port| {
            Vec::from_iter(
                coverage::asked_by(topology, port)
                    .iter()
                    .map(|far| topology.port(*far).address.addr()),
            )
        };
        let asked = topology.fabric.ports_of(node).map(asked).collect();
        speaker
            .remote
            .ask(calls::StartPulse(speaker.round(nonce), asked))
            .await
    };
    started
        .await
        .map_or_else(Session::Lost, |()| Session::Live {
            trusted_from: Instant::now() + grace,
            answered: Instant::now(),
        })
}

async fn probe(cluster: &Cluster, path: Option<&Path>) -> Option<Result<f64, String>> {
    // Sleeping, not polling: the nodes' cores belong to their jobs.
    let latency = latency::of(
        cluster,
        path?,
        cluster.topology.transport_of(path?),
        Completion::Event,
        Some(PROBE_TRIPS),
    )
    .await;
    Some(
        latency
            .map(|latency| latency.p50)
            .map_err(|cause| cause.to_string()),
    )
}

impl<F: FnMut(&Monitor, &[Event])> Watcher<F> {
    /// Listens for as long as a probe across `cable` takes. Returns early, with the outage, if routes are to move.
    async fn look(&mut self, cluster: &Cluster, cable: usize) -> Option<Outage> {
        let path = cluster.topology.paths.across(cable);
        let is_worth_it = cluster
            .topology
            .paths
            .cables(&path)
            .into_iter()
            .all(|cable| self.monitor.is_worth_probing(cable));
        let path = is_worth_it.then_some(path);
        let probe = async {
            tokio::join!(
                timeout(PROBE_DEADLINE, probe(cluster, path.as_ref())),
                sleep(PROBE_EVERY)
            )
            .0
        };
        tokio::pin!(probe);
        let result = loop {
            self.tick(cluster).await;
            if let Some(avoid) = self.due() {
                return Some(avoid);
            }
            if let Ok(result) = timeout(TICK, &mut probe).await {
                break result.unwrap_or_else(|_| Some(Err("no answer in time".into())));
            }
        };
        // A probe that fails for want of an agent says nothing of the cable.
        let result = result.filter(|_| {
            path.is_some_and(|path| {
                [path.from, path.to]
                    .iter()
                    .all(|end| self.answering()[end.node])
            })
        });
        let event = result.and_then(|result| self.monitor.probed(cable, result));
        (self.tell)(&self.monitor, event.as_slice());
        None
    }

    fn answering(&self) -> Vec<bool> {
        let answers = |session: &Session| matches!(session, Session::Live { answered, .. } if answered.elapsed() < MUTE_AFTER);
        self.sessions.iter().map(answers).collect()
    }

    fn due(&self) -> Option<Outage> {
        self.heal_from.filter(|from| Instant::now() >= *from)?;
        let avoid = self.monitor.reroute(self.answering())?;
        // A node that is only slow to answer is no reason to move routes.
        let is_lost = |node: &usize| !matches!(self.sessions[*node], Session::Live { .. });
        let unasked = avoid.unasked.iter().copied().filter(is_lost).collect();
        (Outage {
            unasked,
            ..avoid.clone()
        } != self.monitor.avoided)
            .then_some(avoid)
    }

    async fn reconnect(&mut self, cluster: &mut Cluster) {
        for node in cluster.nodes() {
            match &mut self.sessions[node] {
                Session::Live { .. } => continue,
                Session::Lost(cause) => {
                    cluster.disconnect(node, cause.clone());
                    self.sessions[node] = Session::Reconnecting(self.redial(cluster, node));
                }
                Session::Reconnecting(attempt) => {
                    let Some(member) = attempt.now_or_never() else {
                        continue;
                    };
                    cluster.admit([(
                        node,
                        member
                            .unwrap_or_else(|error| Err(NodeError::Unreachable(error.to_string()))),
                    )]);
                    recovery::recover(cluster).await;
                    self.sessions[node] =
                        start_pulse(cluster, node, self.nonce, REBOOT_GRACE).await;
                }
            }
        }
    }

    /// A node is reached over the fabric only while its routes have to be changed.
    fn redial(&self, cluster: &Cluster, node: usize) -> JoinHandle<Answer<Member>> {
        let fabric = &cluster.topology.fabric;
        let works = |port: &PortRef| self.monitor.cables[fabric.cable_at(*port)].up == Some(true);
        let neighbour = |port: PortRef| {
            let mut others = fabric.segment(port).ports.iter().copied().filter(works);
            Some((port, others.find(|other| self.answering()[other.node])?))
        };
        let is_needed = self.heal_from.is_some() && self.monitor.avoided.unasked.contains(&node);
        let way = fabric
            .ports_of(node)
            .filter(works)
            .find_map(neighbour)
            .filter(|_| is_needed);
        let (direct, over_fabric) = (
            cluster.dial(node),
            way.map(|(port, from)| cluster.dial_over_fabric(port, from)),
        );
        tokio::spawn(async move {
            let over_fabric = async { over_fabric?.await.ok() };
            tokio::select! {
                Some(member) = over_fabric => Ok(member),
                member = sleep(RETRY).then(|()| direct) => member,
            }
        })
    }

    async fn tick(&mut self, cluster: &Cluster) {
        let ask = |node| timeout(2 * TICK, cluster.ask(node, calls::Silences));
        let (answers, now) = (join_all(cluster.nodes().map(ask)).await, Instant::now());
        let (mut silences, mut events) = (BTreeMap::new(), Vec::new());
        for (node, (session, answer)) in self.sessions.iter_mut().zip(answers).enumerate() {
            match (&mut *session, answer) {
                (
                    Session::Live {
                        trusted_from,
                        answered,
                    },
                    Ok(Ok(heard)),
                ) => {
                    *answered = now;
                    silences.extend(
                        cluster
                            .topology
                            .fabric
                            .ports_of(node)
                            .zip(heard)
                            .filter(|_| now >= *trusted_from),
                    );
                }
                (Session::Live { .. }, Ok(Err(cause))) => *session = Session::Lost(cause),
                (Session::Live { answered, .. }, Err(_)) if now - *answered > LOST_AFTER => {
                    *session = Session::Lost(NodeError::Unreachable("it does not answer".into()))
                }
                _ => {}
            }
            let loss = match session {
                Session::Live { .. } => None,
                Session::Lost(cause) => Some(cause.to_string()),
                Session::Reconnecting(_) => {
                    cluster.facts(node).err().map(|cause| cause.to_string())
                }
            };
            events.extend(self.monitor.node(node, loss));
        }
        events.extend(self.monitor.listened(&silences, now - self.start));
        (self.tell)(&self.monitor, &events);
    }

    async fn heal(&mut self, cluster: &mut Cluster, avoid: Outage) -> Vec<Event> {
        for (node, _) in self
            .answering()
            .into_iter()
            .enumerate()
            .filter(|(_, answers)| !answers)
        {
            if let Session::Live { .. } = self.sessions[node] {
                self.sessions[node] =
                    Session::Lost(NodeError::Unreachable("it does not answer".into()));
            }
            if let Session::Lost(cause) = &self.sessions[node] {
                cluster.disconnect(node, cause.clone());
            }
        }
        cluster.refresh().await;
        // Someone may have set a node aside, or taken it back, a moment ago.
        let avoid = Outage {
            drained: cluster.avoided().drained,
            ..avoid
        };
        let healed = match cluster.require_any() {
            Ok(()) => heal::reroute(cluster, &avoid, "watch --heal", &|_| Ok(())).await,
            Err(error) => Err(error),
        };
        // A long transaction must not count as the nodes' silence.
        for session in &mut self.sessions {
            if let Session::Live { answered, .. } = session {
                *answered = Instant::now();
            }
        }
        let topology = &cluster.topology;
        let nodes = topology
            .names(&avoid.nodes | &avoid.drained)
            .into_iter()
            .map(String::from);
        let names = Vec::from_iter(
            avoid
                .cables
                .iter()
                .map(|cable| self.monitor.name(*cable))
                .chain(nodes),
        );
        let (name, state) = if names.is_empty() {
            ("all cables".into(), "in-use")
        } else {
            (names.join(", "), "avoided")
        };
        if let Err(error) = healed {
            self.heal_from = Some(Instant::now() + self.pause);
            self.pause = (2 * self.pause).min(10 * RETRY);
            return vec![Event {
                subject: "routes",
                name,
                state: "not-moved",
                detail: Some(error.message),
            }];
        }
        let parts = outage::parts(topology, &avoid);
        let split = (parts.len() > 1).then(|| {
            format!(
                "the fabric is in parts: {}",
                outage::named_parts(topology, &parts)
            )
        });
        let out_of_reach = avoid
            .unasked
            .iter()
            .filter(|node| !cluster.is_connected(**node));
        let out_of_reach =
            out_of_reach.map(|node| (*node, "it runs, but ssh does not reach it".to_owned()));
        let left = |(node, why): (usize, String)| Event {
            subject: "routes",
            name: cluster.name(node).into(),
            state: "not-moved",
            detail: Some(why),
        };
        let moved = Event {
            subject: "routes",
            name,
            state,
            detail: split,
        };
        let events = [moved]
            .into_iter()
            .chain(out_of_reach.chain(heal::stuck(cluster)).map(left))
            .collect();
        self.pause = RETRY;
        self.monitor.routed_round(avoid);
        events
    }
}
