//! `watch --heal`: when routes are to move, and what is said once they have.

use std::time::Duration;

use tokio::time::Instant;

use super::event::{Event, NOT_MOVED};
use super::monitor::Monitor;
use super::session::Session;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::Outage;
use crate::heal::reroute;
use crate::record::outage;

const FIRST_BACKOFF: Duration = Duration::from_secs(3);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub struct Healer {
    not_before: Instant,
    /// How long to wait after the next failure.
    backoff: Duration,
}

impl Healer {
    pub fn new(now: Instant) -> Self {
        Self {
            not_before: now,
            backoff: FIRST_BACKOFF,
        }
    }

    /// Whether routes are to move `now`.
    pub fn is_due(
        &self,
        cluster: &Cluster,
        monitor: &Monitor,
        sessions: &[Session],
        now: Instant,
    ) -> bool {
        if now < self.not_before {
            return false;
        }
        let Some(mut avoid) = to_avoid(cluster, monitor, sessions) else {
            return false;
        };
        // A node that is only slow to answer is no reason to move routes.
        avoid.unreliable.retain(|node| {
            let is_slow = sessions[*node].is_live() && !sessions[*node].is_answering();
            !is_slow || monitor.avoided.unreliable.contains(node)
        });
        avoid != monitor.avoided
    }

    /// Moves the routes, and says how that went.
    pub async fn heal(
        &mut self,
        cluster: &mut Cluster,
        monitor: &mut Monitor,
        sessions: &mut [Session],
    ) -> Vec<Event> {
        // Someone may have healed, drained a node or taken it back a moment ago.
        cluster.refresh().await;
        if cluster.require_any().is_ok() {
            monitor.found_routed_round(cluster.avoided());
        }
        for session in sessions.iter_mut() {
            session.excuse_silence();
        }
        let Some(avoid) = to_avoid(cluster, monitor, sessions) else {
            return Vec::new();
        };
        let obstacles = obstacles(cluster, monitor, &avoid);
        let (name, state) = if obstacles.is_empty() {
            ("all cables".into(), "in-use")
        } else {
            (obstacles.join(", "), "avoided")
        };
        if let Err(error) = move_routes(cluster, &avoid).await {
            self.not_before = Instant::now() + self.backoff;
            self.backoff = (2 * self.backoff).min(LONGEST_BACKOFF);
            return vec![Event::routes(name, NOT_MOVED, Some(error.message))];
        }
        self.backoff = FIRST_BACKOFF;
        let mut events = vec![Event::routes(name, state, split(cluster, &avoid))];
        events.extend(routes_left(cluster, &avoid));
        monitor.routed_round(avoid);
        events
    }
}

fn to_avoid(cluster: &Cluster, monitor: &Monitor, sessions: &[Session]) -> Option<Outage> {
    let answering: Vec<bool> = cluster
        .nodes()
        .map(|node| sessions[node].is_answering() && reroute::can_be_rerouted(cluster, node))
        .collect();
    monitor.reroute(&answering, &cluster.unaddressed_nodes().collect())
}

async fn move_routes(cluster: &mut Cluster, avoid: &Outage) -> Result<()> {
    cluster.require_any()?;
    reroute::reroute(cluster, avoid, "watch --heal", &|_| Ok(())).await?;
    Ok(())
}

/// The names of the cables and nodes that are routed round.
fn obstacles(cluster: &Cluster, monitor: &Monitor, avoid: &Outage) -> Vec<String> {
    let mut names = Vec::new();
    for &cable in &avoid.cables {
        names.push(monitor.name(cable));
    }
    let unaddressed = cluster.unaddressed_nodes().collect();
    let bypassed = &avoid.unreliable & &(&monitor.not_forwarding | &unaddressed);
    for node in &(&avoid.nodes | &avoid.drained) | &bypassed {
        names.push(monitor.topology.nodes[node].name.clone());
    }
    names
}

fn split(cluster: &Cluster, avoid: &Outage) -> Option<String> {
    let parts = outage::parts(&cluster.topology, avoid);
    if parts.len() <= 1 {
        return None;
    }
    let named = outage::named_parts(&cluster.topology, &parts);
    Some(format!("the fabric is in parts: {named}"))
}

/// An event for each node that runs and whose routes could not be changed.
fn routes_left(cluster: &Cluster, avoid: &Outage) -> Vec<Event> {
    let mut events = Vec::new();
    for &node in &avoid.unreliable {
        if !cluster.is_connected(node) {
            let name = cluster.name(node).into();
            let cause = "it runs, but ssh does not reach it".into();
            events.push(Event::routes(name, NOT_MOVED, Some(cause)));
        }
    }
    for stuck in reroute::stuck(cluster) {
        let name = cluster.name(stuck.node).into();
        events.push(Event::routes(name, NOT_MOVED, Some(stuck.cause)));
    }
    events
}
