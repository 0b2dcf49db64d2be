//! Moves the nodes' routes off an outage, in one transaction. `watch --heal` does so through here too.

use std::collections::BTreeSet;

use crate::apply::proposal::{self, Confirm, Proposal};
use crate::cluster::{Cluster, all_or_error};
use crate::error::{Error, Exit, Result};
use crate::fabric::{NodeId, Outage};
use crate::plan::request::Wanted;
use crate::plan::setting::{Item, Setting};
use crate::plan::wanted::{self, for_ucx};

/// A node that answers, but whose routes cannot be changed.
pub struct Stuck {
    pub node: NodeId,
    pub cause: String,
}

/// Has every node that can be asked keep its routes off `avoided`, and off nothing else.
pub async fn reroute(
    cluster: &mut Cluster,
    avoided: &Outage,
    command: &str,
    confirm: Confirm<'_>,
) -> Result<Proposal> {
    let drained = cluster.avoided().drained;
    let (proposal, _) = proposal::carry_out(
        cluster,
        async |cluster: &Cluster| {
            require_still_drained(cluster, &drained)?;
            propose(cluster, avoided).await
        },
        confirm,
        async |proposal: &Proposal, cluster: &Cluster| proposal.commit(cluster, command).await,
    )
    .await?;
    cluster.refresh().await;
    Ok(proposal)
}

/// A plan that is made again must not undo what another controller has decided meanwhile.
fn require_still_drained(cluster: &Cluster, drained: &BTreeSet<NodeId>) -> Result<()> {
    if cluster.avoided().drained == *drained {
        return Ok(());
    }
    Err(Error::could_not_run(
        "a node was set aside or taken back meanwhile, so nothing was changed. Run the command again.",
    ))
}

pub async fn propose(cluster: &Cluster, avoided: &Outage) -> Result<Proposal> {
    require_as_applied(cluster)?;
    let mut wanted = Vec::new();
    for node in reroutable_nodes(cluster) {
        wanted.push((node, wanted_of(cluster, node, avoided)));
    }
    Proposal::new(cluster, wanted).await
}

fn wanted_of(cluster: &Cluster, node: NodeId, avoided: &Outage) -> Wanted {
    let topology = &cluster.topology;
    let binding = &cluster.binding;
    let mut wanted = wanted::rerouted(topology, binding, node, avoided);

    // A node that has been away has an older record than the others.
    let own = match cluster.held(node) {
        Some(held) => held.detour.outage(topology, binding),
        None => Outage::default(),
    };
    let withdrawals = wanted::withdrawals(topology, binding, node, &own, avoided);
    wanted.settings.extend(withdrawals);
    if cluster.held(node).is_some_and(|held| held.guides_ucx) {
        let short_ways = for_ucx::short_way_routes(topology, binding, node, avoided);
        wanted.settings.extend(short_ways);
    }

    wanted.restore = is_due_a_restore(cluster, node) && !avoided.is_away(node);
    if !wanted.restore {
        // Such routes lead only to nodes that are cut off. An earlier detour must not stay in their place, and loop.
        (wanted.dormant, wanted.settings) = wanted
            .settings
            .into_iter()
            .partition(|setting| is_route_through_a_down_port(cluster, node, setting));
    }
    wanted.detour = cluster.detour().followed_by(topology, binding, avoided);
    Wanted::Reroute(wanted)
}

/// Whether the node has been left out or has lost its addresses, and so gets back all that it holds.
pub fn is_due_a_restore(cluster: &Cluster, node: NodeId) -> bool {
    let before = cluster.avoided();
    let was_left_out = before.is_away(node) || before.unreliable.contains(&node);
    can_be_rerouted(cluster, node) && (was_left_out || !cluster.has_its_addresses(node))
}

fn is_route_through_a_down_port(cluster: &Cluster, node: NodeId, setting: &Setting) -> bool {
    let Ok(facts) = cluster.facts(node) else {
        return false;
    };
    let mut links = facts.links.iter();
    matches!(setting.item, Item::Route(_))
        && links.any(|link| link.name == setting.port && !link.up)
}

pub fn can_be_rerouted(cluster: &Cluster, node: NodeId) -> bool {
    cluster.is_whole(node) && cluster.held(node).is_some()
}

fn reroutable_nodes(cluster: &Cluster) -> Vec<NodeId> {
    let nodes = cluster.nodes();
    nodes
        .filter(|node| can_be_rerouted(cluster, *node))
        .collect()
}

pub fn stuck(cluster: &Cluster) -> Vec<Stuck> {
    let mut stuck = Vec::new();
    for node in cluster.nodes() {
        let Ok(facts) = cluster.facts(node) else {
            continue;
        };
        if can_be_rerouted(cluster, node) {
            continue;
        }
        let cause = if let Some(port) = cluster.missing(node).into_iter().next() {
            port.cause
        } else if let Some(damaged) = facts.record.damaged.first() {
            format!("{damaged}. Run hopring apply")
        } else {
            "it has no record of this file. Run hopring apply".into()
        };
        stuck.push(Stuck { node, cause });
    }
    stuck
}

/// A detour is planned from the file, and so would be wrong for a fabric with other addresses.
pub(super) fn require_as_applied(cluster: &Cluster) -> Result<()> {
    let nodes = reroutable_nodes(cluster);
    if nodes.is_empty() {
        let connected: Vec<NodeId> = cluster
            .nodes()
            .filter(|node| cluster.is_connected(*node))
            .collect();
        cluster.require_configured_on(&connected)?;
    }
    cluster.require_configured_on(&nodes)?;
    let checked = nodes.iter().map(|node| check_as_applied(cluster, *node));
    all_or_error(Exit::Fault, checked)?;
    Ok(())
}

fn check_as_applied(cluster: &Cluster, node: NodeId) -> Result<(), String> {
    let held = cluster.held(node);
    if held.is_some_and(|held| held.is_of(&cluster.topology, node)) {
        return Ok(());
    }
    Err(format!(
        "{}: the file has other addresses or nodes than were applied. Run hopring apply, or heal with that file.",
        cluster.name(node)
    ))
}
