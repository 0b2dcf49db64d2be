//! `watch --heal`: when routes are to move, and what is said once they have.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::event::Event;
use super::monitor::Monitor;
use super::session::Session;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::fabric::Outage;
use crate::heal::reroute;
use crate::measure::paths::{Options, Prober};
use crate::plan::forwarding::Forwarders;
use crate::record::outage;
use crate::record::run::Status;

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

    /// What routes should keep off, if they are to move `now`.
    pub fn due(&self, monitor: &Monitor, sessions: &[Session], now: Instant) -> Option<Outage> {
        if now < self.not_before {
            return None;
        }
        let answering: Vec<bool> = sessions.iter().map(Session::is_answering).collect();
        let avoid = monitor.reroute(&answering)?;
        // A node that is only slow to answer is no reason to move routes.
        let mut certain = avoid.clone();
        certain.unasked.retain(|node| !sessions[*node].is_live());
        if certain == monitor.avoided {
            return None;
        }
        Some(avoid)
    }

    /// Moves the routes off `avoid`, and says how that went.
    pub async fn heal(
        &mut self,
        cluster: &mut Cluster,
        monitor: &mut Monitor,
        mut avoid: Outage,
    ) -> Vec<Event> {
        cluster.refresh().await;
        // Someone may have drained a node, or taken it back, a moment ago.
        avoid.drained = cluster.avoided().drained;
        let obstacles = obstacles(monitor, &avoid);
        let (name, state) = if obstacles.is_empty() {
            ("all cables".into(), "in-use")
        } else {
            (obstacles.join(", "), "avoided")
        };
        if let Err(error) = move_routes(cluster, &avoid).await {
            self.not_before = Instant::now() + self.backoff;
            self.backoff = (2 * self.backoff).min(LONGEST_BACKOFF);
            return vec![Event::routes(name, "not-moved", Some(error.message))];
        }
        self.backoff = FIRST_BACKOFF;
        let detail = match split(cluster, &avoid) {
            Some(parts) => Some(parts),
            None => not_forwarded(cluster, &avoid).await,
        };
        let mut events = vec![Event::routes(name, state, detail)];
        events.extend(routes_left(cluster, &avoid));
        monitor.routed_round(avoid);
        events
    }
}

async fn move_routes(cluster: &mut Cluster, avoid: &Outage) -> Result<()> {
    cluster.require_any()?;
    reroute::reroute(cluster, avoid, "watch --heal", &|_| Ok(())).await?;
    Ok(())
}

/// The names of the cables and nodes that are routed round.
fn obstacles(monitor: &Monitor, avoid: &Outage) -> Vec<String> {
    let mut names = Vec::new();
    for &cable in &avoid.cables {
        names.push(monitor.name(cable));
    }
    for &node in avoid.nodes.union(&avoid.drained) {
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

/// Tries a route through each node that forwards only because of the outage. A fabric passes without that.
async fn not_forwarded(cluster: &Cluster, avoid: &Outage) -> Option<String> {
    let topology = &cluster.topology;
    let usual = Forwarders::of(topology, &Outage::default());
    let routes = topology.paths_round(avoid);
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let mut nodes = Vec::new();
    let mut probes = Vec::new();
    for path in routes.between_all() {
        let node = routes.next_hop(&path).node;
        if path.hops == 2 && !usual.contains(node) && !nodes.contains(&node) {
            nodes.push(node);
            probes.push(prober.node_path(path, routes.cables(&path)));
        }
    }
    for (node, path) in nodes.into_iter().zip(join_all(probes).await) {
        if path.outcome.status == Status::Fail {
            return Some(format!(
                "but {} does not reach {} through {}. Run hopring validate",
                cluster.name(path.from),
                cluster.name(path.to),
                cluster.name(node)
            ));
        }
    }
    None
}

/// An event for each node that runs and whose routes could not be changed.
fn routes_left(cluster: &Cluster, avoid: &Outage) -> Vec<Event> {
    let mut events = Vec::new();
    for &node in &avoid.unasked {
        if !cluster.is_connected(node) {
            let name = cluster.name(node).into();
            let cause = "it runs, but ssh does not reach it".into();
            events.push(Event::routes(name, "not-moved", Some(cause)));
        }
    }
    for stuck in reroute::stuck(cluster) {
        let name = cluster.name(stuck.node).into();
        events.push(Event::routes(name, "not-moved", Some(stuck.cause)));
    }
    events
}
