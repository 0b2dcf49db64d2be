//! Asks the routing daemons of `heal: nodes` how they are.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::Cluster;
use crate::fabric::{NodeId, Outage, PortRef, Topology};
use crate::node::protocol::calls;
use crate::plan::router::{RouterReport, SessionState};
use crate::plan::setting::Item;
use crate::plan::wanted;
use crate::ssh::remote::{Answer, NodeError};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// A daemon tries a session every second, and BFD then takes up to 2 s more.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const REVIVALS: usize = 3;

/// The report of each connected node's daemon, or why there is none. Without `heal: nodes` the list is empty.
pub async fn reports(cluster: &Cluster) -> Vec<(NodeId, Answer<RouterReport>)> {
    let mut nodes = Vec::new();
    let mut asking = Vec::new();
    for node in cluster.nodes() {
        if cluster.is_connected(node)
            && let Some(call) = query(&cluster.topology, node)
        {
            nodes.push(node);
            asking.push(cluster.ask(node, call));
        }
    }
    nodes.into_iter().zip(join_all(asking).await).collect()
}

/// The call that asks the node's daemon, if the node is to have one.
fn query(topology: &Topology, node: NodeId) -> Option<calls::Router> {
    let device = wanted::node_device(topology);
    for setting in wanted::router::of_node(topology, node, &device, &Outage::default()) {
        if let Item::Router(router) = setting.item {
            return Some(calls::Router(setting.port, router));
        }
    }
    None
}

/// The [`reports`], once the sessions with each port that `works` are up, or after `timeout`.
/// Where a session is held down, they are waited for only with `through_hold_down`.
pub async fn wait_for_sessions(
    cluster: &Cluster,
    works: impl Fn(PortRef) -> bool,
    timeout: Duration,
    through_hold_down: bool,
) -> Vec<(NodeId, Answer<RouterReport>)> {
    let deadline = Instant::now() + timeout;
    loop {
        let reports = reports(cluster).await;
        if !is_worth_waiting(&cluster.topology, &reports, &works, through_hold_down)
            || Instant::now() >= deadline
        {
            return reports;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn is_worth_waiting(
    topology: &Topology,
    reports: &[(NodeId, Answer<RouterReport>)],
    works: &impl Fn(PortRef) -> bool,
    through_hold_down: bool,
) -> bool {
    let states = states_with(topology, reports, works);
    let mut all_have_bfd = true;
    let mut may_yet_answer = false;
    for (_, report) in reports {
        match report {
            Ok(report) => all_have_bfd &= report.without_bfd.is_none(),
            // A daemon that is starting can fail a query. A node that is lost stays lost.
            Err(cause) => may_yet_answer |= matches!(cause, NodeError::Agent(_)),
        }
    }
    if states.contains(&SessionState::HeldDown) {
        return through_hold_down;
    }
    may_yet_answer
        || states.contains(&SessionState::Down)
        || states.contains(&SessionState::WithoutStandby)
        || (all_have_bfd && states.contains(&SessionState::Unwatched))
}

/// The state of each session between two ports that work.
fn states_with(
    topology: &Topology,
    reports: &[(NodeId, Answer<RouterReport>)],
    works: &impl Fn(PortRef) -> bool,
) -> Vec<SessionState> {
    let mut states = Vec::new();
    for (node, report) in reports {
        let Ok(report) = report else {
            continue;
        };
        for near in topology.fabric.ports_of(*node).filter(|near| works(*near)) {
            for &far in &topology.fabric.segment(near).ports {
                let address = topology.port(far).address.addr();
                if let Some((_, state)) = report.sessions.iter().find(|(to, _)| *to == address)
                    && works(far)
                {
                    states.push(*state);
                }
            }
        }
    }
    states
}

/// Has the daemons try their failed sessions now. One that cannot does so after its hold-down.
pub async fn revive(cluster: &Cluster) {
    if !cluster.topology.heals_itself {
        return;
    }
    let device = wanted::node_device(&cluster.topology);
    let asking = cluster
        .nodes()
        .map(|node| cluster.ask(node, calls::Revive(device.clone())));
    join_all(asking).await;
}

/// As [`revive`], until the session with each port that `works` is up. One can fail again while its far end restarts.
pub async fn revive_and_wait(cluster: &Cluster, works: impl Fn(PortRef) -> bool) {
    for _ in 0..REVIVALS {
        revive(cluster).await;
        let reports = wait_for_sessions(cluster, &works, SESSION_TIMEOUT, false).await;
        if !states_with(&cluster.topology, &reports, &works).contains(&SessionState::HeldDown) {
            return;
        }
    }
}
