//! Keeps the connections open, listens to every cable's pulse, and probes one cable at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::cluster::Member;
use super::proposal::Proposal;
use super::remote::Answer;
use super::{Cluster, latency, survey};
use crate::analysis::watch::{Event, Monitor};
use crate::fabric::PortRef;
use crate::fabric::topology::Layout;
use crate::node::protocol::NodeRequest;
use crate::plan::geometry::{self, Path};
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
    Lost(String),
    Reconnecting(JoinHandle<Answer<Member>>),
}

pub struct Watcher<F> {
    monitor: Monitor,
    links: Vec<Session>,
    nonce: u64,
    start: Instant,
    /// When healing may next be tried; `None` if it is not asked for.
    heal_from: Option<Instant>,
    tell: F,
}

/// Runs until it is dropped. `tell` gets the monitor after each look, with whatever has changed.
pub async fn watch(mut cluster: Cluster, heal: bool, tell: impl FnMut(&Monitor, &[Event])) {
    let (monitor, start) = (Monitor::new(cluster.topology.clone(), cluster.avoided()), Instant::now());
    let mut watcher =
        Watcher { monitor, links: Vec::new(), nonce: fastrand::u64(..), start, heal_from: heal.then_some(start), tell };
    watcher.links = join_all(cluster.nodes().map(|node| start_pulse(&cluster, node, watcher.nonce, FIRST_GRACE))).await;
    for cable in (0..geometry::cables(&cluster.topology).len()).cycle() {
        watcher.mend_links(&mut cluster).await;
        // Someone may have run heal since.
        if cable == 0 && timeout(2 * TICK, cluster.refresh()).await.is_ok() {
            watcher.monitor.routed_round(cluster.avoided());
        }
        let way = geometry::across(&cluster.topology, geometry::cables(&cluster.topology)[cable]);
        let way = way.filter(|way| {
            way.cables(&cluster.topology).into_iter().all(|cable| watcher.monitor.is_worth_probing(cable))
        });
        let probe =
            async { tokio::join!(timeout(PROBE_DEADLINE, probe(&cluster, way.as_ref())), sleep(PROBE_EVERY)).0 };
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
        let site = survey::site(cluster, node).ok_or("a port of the file is missing")?;
        site.remote
            .ask::<()>(NodeRequest::StartPulse(site.round(nonce, cluster.topology.layout == Layout::Switch)))
            .await
    };
    started.await.map_or_else(Session::Lost, |()| Session::Live {
        trusted_from: Instant::now() + grace,
        answered: Instant::now(),
    })
}

async fn probe(cluster: &Cluster, way: Option<&Path>) -> Option<Answer<f64>> {
    // Sleeping, not polling: the nodes' cores belong to their jobs.
    let options = survey::Options { samples: Some(PROBE_TRIPS), completion: Completion::Event, ..Default::default() };
    Some(latency::of(cluster, way?, cluster.topology.transport(), &options).await.map(|latency| latency.p50))
}

impl<F: FnMut(&Monitor, &[Event])> Watcher<F> {
    async fn mend_links(&mut self, cluster: &mut Cluster) {
        for node in cluster.nodes() {
            match &mut self.links[node] {
                Session::Live { .. } => continue,
                Session::Lost(cause) => {
                    cluster.members[node] = Err(cause.clone());
                    let (ssh, described) = (cluster.topology.ssh.clone(), cluster.topology.nodes[node].clone());
                    let connect = sleep(RETRY)
                        .then(async move |()| Member::connect(&described.name, &ssh, &described.host).await);
                    self.links[node] = Session::Reconnecting(tokio::spawn(connect));
                    cluster.bind();
                }
                Session::Reconnecting(attempt) => {
                    let Some(member) = attempt.now_or_never() else { continue };
                    cluster.members[node] = member.unwrap_or_else(|error| Err(error.to_string()));
                    cluster.bind();
                    self.links[node] = start_pulse(cluster, node, self.nonce, REBOOT_GRACE).await;
                }
            }
        }
    }

    async fn tick(&mut self, cluster: &Cluster) {
        let ask = |node| timeout(2 * TICK, cluster.ask::<Vec<Duration>>(node, NodeRequest::Silences));
        let (answers, now) = (join_all(cluster.nodes().map(ask)).await, Instant::now());
        let (mut silences, mut events) = (BTreeMap::<PortRef, Duration>::new(), Vec::new());
        for (node, (link, answer)) in self.links.iter_mut().zip(answers).enumerate() {
            match (&mut *link, answer) {
                (Session::Live { trusted_from, answered }, Ok(Ok(heard))) => {
                    *answered = now;
                    let places = cluster.binding.keys().copied().filter(|place| place.node == node);
                    silences.extend(places.zip(heard).filter(|_| now >= *trusted_from));
                }
                (Session::Live { .. }, Ok(Err(cause))) => *link = Session::Lost(cause),
                (Session::Live { answered, .. }, Err(_)) if now - *answered > LOST_AFTER => {
                    *link = Session::Lost("it does not answer".into())
                }
                _ => {}
            }
            match link {
                Session::Live { .. } => events.extend(self.monitor.node(node, None)),
                Session::Lost(cause) => events.extend(self.monitor.node(node, Some(cause.clone()))),
                Session::Reconnecting(_) => events.extend(self.monitor.node(node, cluster.member(node).err())),
            }
        }
        for cable in 0..geometry::cables(&cluster.topology).len() {
            let ends: Option<Vec<Duration>> =
                self.monitor.ends(cable).iter().map(|end| silences.get(end).copied()).collect();
            events.extend(ends.and_then(|ends| self.monitor.heard(cable, ends.into_iter().max()?, now - self.start)));
        }
        (self.tell)(&self.monitor, &events);
        if let Some(avoid) = self.monitor.reroute().filter(|_| self.heal_from.is_some_and(|from| now >= from)) {
            let event = self.heal(cluster, avoid).await;
            (self.tell)(&self.monitor, &[event]);
        }
    }

    async fn heal(&mut self, cluster: &Cluster, avoid: Option<usize>) -> Event {
        let name = avoid.map_or("all cables".into(), |cable| self.monitor.name(cable));
        let healed = async { Proposal::to_reroute(cluster, avoid).await?.commit(cluster, "watch --heal").await }.await;
        // A long transaction must not count as the nodes' silence.
        for link in &mut self.links {
            if let Session::Live { answered, .. } = link {
                *answered = Instant::now();
            }
        }
        if let Err(error) = healed {
            self.heal_from = Some(Instant::now() + 10 * RETRY);
            return Event { subject: "routes", name, state: "not-moved", detail: Some(error.message) };
        }
        self.monitor.routed_round(avoid);
        Event { subject: "routes", name, state: if avoid.is_some() { "avoided" } else { "in-use" }, detail: None }
    }
}
