//! Asks the routing daemons of `heal: nodes` how they are.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::Cluster;
use crate::fabric::{Outage, PortRef};
use crate::node::protocol::calls;
use crate::plan::router::{RouterReport, SessionState};
use crate::plan::setting::{Item, Setting};
use crate::plan::wanted;

const GLANCE: Duration = Duration::from_millis(300);

/// Of each node that gives one. There are none without `heal: nodes`.
pub async fn reports(cluster: &Cluster) -> Vec<(usize, RouterReport)> {
    let ask = async |node: usize| {
        let daemon = wanted::router::of_node(
            &cluster.topology,
            node,
            &wanted::node_device(&cluster.topology),
            &Outage::default(),
        );
        let Some(Setting {
            port,
            item: Item::Router(router),
        }) = daemon.into_iter().last()
        else {
            return None;
        };
        Some((
            node,
            cluster.ask(node, calls::Router(port, router)).await.ok()?,
        ))
    };
    join_all(cluster.nodes().map(ask))
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// The same, once the sessions with the ports that `works` says of are up, or after `patience`.
/// Where a session is held down, they are waited for only with `through_hold_down`.
pub async fn settled(
    cluster: &Cluster,
    works: impl Fn(PortRef) -> bool,
    patience: Duration,
    through_hold_down: bool,
) -> Vec<(usize, RouterReport)> {
    let deadline = Instant::now() + patience;
    loop {
        let reports = reports(cluster).await;
        let all_have_bfd = reports
            .iter()
            .all(|(_, report)| report.without_bfd.is_none());
        let is_due = |far| {
            cluster
                .topology
                .ports()
                .any(|(at, port)| port.address.addr() == far && works(at))
        };
        let states = Vec::from_iter(
            reports
                .iter()
                .flat_map(|(_, report)| &report.sessions)
                .filter(|(far, _)| is_due(*far))
                .map(|(_, state)| *state),
        );
        let is_coming = |state: &SessionState| {
            *state != SessionState::Up && (all_have_bfd || *state != SessionState::Unwatched)
        };
        let is_held = !through_hold_down && states.contains(&SessionState::HeldDown);
        if is_held || !states.iter().any(is_coming) || Instant::now() >= deadline {
            return reports;
        }
        tokio::time::sleep(GLANCE).await;
    }
}

/// Has the daemons try their failed sessions now. One that cannot does so after its hold-down.
pub async fn revive(cluster: &Cluster) {
    let revive = |node| cluster.ask(node, calls::Revive(wanted::node_device(&cluster.topology)));
    join_all(
        cluster
            .nodes()
            .filter(|_| cluster.topology.heals_itself)
            .map(revive),
    )
    .await;
}
