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
    let mut states = Vec::new();
    let mut all_have_bfd = true;
    let mut may_yet_answer = false;
    for (_, report) in reports {
        let report = match report {
            Ok(report) => report,
            Err(cause) => {
                // A daemon that is starting can fail a query. A node that is lost stays lost.
                may_yet_answer |= matches!(cause, NodeError::Agent(_));
                continue;
            }
        };
        all_have_bfd &= report.without_bfd.is_none();
        for &(far, state) in &report.sessions {
            let mut ports = topology.ports();
            if ports.any(|(at, port)| port.address.addr() == far && works(at)) {
                states.push(state);
            }
        }
    }
    if states.contains(&SessionState::HeldDown) {
        return through_hold_down;
    }
    may_yet_answer
        || states.contains(&SessionState::Down)
        || (all_have_bfd && states.contains(&SessionState::Unwatched))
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
