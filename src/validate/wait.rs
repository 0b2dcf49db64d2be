//! Waits for a fabric to be worth probing. Each wait gives up quietly, since the survey then says what is wrong.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::read;
use crate::cluster::{Cluster, recovery, routers};
use crate::fabric::{NodeId, Outage, PortRef, Topology};
use crate::facts::{Detail, PortFacts};
use crate::progress::Progress;

const LINK_POLL_INTERVAL: Duration = Duration::from_millis(250);
const DRIFT_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// Every port has its carrier and its GID.
    LinksUp,
    /// The links are up, and no node drifts as one that is still booting does.
    Restored,
}

/// Gives nodes that are still booting until `deadline` to answer and to restore their fabric.
pub async fn for_boot(cluster: &mut Cluster, deadline: Instant) {
    // A drained node may be off for days.
    let drained = cluster.avoided().drained;
    let nodes: Vec<NodeId> = cluster
        .nodes()
        .filter(|node| !drained.contains(node))
        .collect();
    cluster
        .reconnect(&nodes, time_until(deadline), |_, _| true)
        .await;
    recovery::recover(cluster).await;
    until(cluster, Goal::Restored, deadline).await;
}

/// Waits until every port has its carrier and its GID, as it soon will after an apply.
pub async fn for_links(cluster: &mut Cluster, timeout: Duration) {
    until(cluster, Goal::LinksUp, Instant::now() + timeout).await;
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// Waits for `goal`, and then for the routing daemons' sessions.
async fn until(cluster: &mut Cluster, goal: Goal, deadline: Instant) {
    let _progress = Progress::start("Waiting for the ports", 1);
    let poll_interval = match goal {
        Goal::LinksUp => LINK_POLL_INTERVAL,
        Goal::Restored => DRIFT_POLL_INTERVAL,
    };
    while Instant::now() < deadline {
        cluster.refresh().await;
        if are_all_ready(cluster, goal).await {
            break;
        }
        tokio::time::sleep(poll_interval).await;
    }
    let through_hold_down = goal == Goal::Restored;
    routers::wait_for_sessions(
        cluster,
        |port| cluster.is_whole(port.node),
        time_until(deadline),
        through_hold_down,
    )
    .await;
}

async fn are_all_ready(cluster: &Cluster, goal: Goal) -> bool {
    let avoided = cluster.avoided();
    let asking = cluster
        .nodes()
        .map(|node| is_ready(cluster, node, goal, &avoided));
    !join_all(asking).await.contains(&false)
}

async fn is_ready(cluster: &Cluster, node: NodeId, goal: Goal, avoided: &Outage) -> bool {
    // The routes of a node that is away are out of date, and will stay so.
    if !cluster.is_connected(node) || avoided.is_away(node) {
        return true;
    }
    if !cluster.is_whole(node) {
        return false;
    }
    let Ok(ports) = cluster.read_ports(node, Detail::Link).await else {
        return false;
    };
    let topology = &cluster.topology;
    for (at, port) in &ports {
        // A cable to a node that is away may have no carrier.
        let is_excused = topology
            .fabric
            .peer(*at)
            .is_some_and(|peer| avoided.is_away(peer.node));
        if !is_excused && !is_up(topology, *at, port) {
            return false;
        }
    }
    match goal {
        Goal::LinksUp => true,
        Goal::Restored => read::drift(cluster, node)
            .await
            .is_ok_and(|diff| diff.changes.is_empty()),
    }
}

fn is_up(topology: &Topology, at: PortRef, port: &PortFacts) -> bool {
    let has_gid = port
        .rdma
        .as_ref()
        .is_some_and(|rdma| rdma.gid_index.is_some() && rdma.device_node);
    port.link.carrier && (has_gid || !topology.port(at).rdma)
}
