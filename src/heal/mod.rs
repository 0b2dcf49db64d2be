//! Routes node addresses round whatever is dead or drained, or back.
//!
//! [`heal`] has four steps: [`survey`] looks at the cables and nodes, `health` says what routes should keep
//! off, [`reroute`] moves them in one transaction, and [`proof`] shows that the node addresses answer.

mod drained;
mod in_force;
mod proof;
pub mod reroute;
mod survey;
mod text;

use std::collections::BTreeSet;

use crate::apply::proposal::{Confirm, Proposal};
use crate::cluster::{Cluster, routers};
use crate::error::{Error, Exit, Result};
use crate::fabric::{CableId, Layout, NodeId, Outage, Topology};
use crate::health::cable::Health;
use crate::health::outage::{Condition, find};
use crate::plan::probe::coverage;
use crate::record::outage;
use crate::record::run::{NodePath, Run};
pub use drained::Wishes;
use reroute::Stuck;

/// How often routes may move in search of nodes that forward.
const MOST_MOVES: usize = 3;

/// What one `heal` found and did.
pub struct Healed {
    /// The cabling as it was found.
    pub run: Run,
    /// What node addresses are now routed round.
    pub avoided: Outage,
    /// The nodes that are not away, in the groups that reach each other.
    pub parts: Vec<Vec<NodeId>>,
    /// Routes move again if a node turns out not to forward.
    pub proposals: Vec<Proposal>,
    /// The nodes that were away, and are in use again.
    pub taken_back: BTreeSet<NodeId>,
    pub condition: Condition,
    /// A sentence for each node whose routes may still cross a drained one.
    crossings: Vec<String>,
    /// The nodes that ssh reached only over the fabric.
    over_fabric: Vec<NodeId>,
    stuck: Vec<Stuck>,
    /// The node addresses that should reach each other now, and do not.
    failed: Vec<NodePath>,
    /// A pair that talked, and that the better routes parted. So those were taken back.
    would_part: Option<NodePath>,
    /// Only a sample of the node addresses was tried afterwards.
    sampled: bool,
}

impl Healed {
    pub fn topology(&self) -> &Topology {
        &self.run.evidence.topology
    }

    /// The impaired cables that routes cross, for want of another way.
    pub fn impaired_in_use(&self) -> BTreeSet<CableId> {
        let routes = self.topology().paths_round(&self.avoided);
        let mut cables = BTreeSet::new();
        for path in routes.between_all() {
            cables.extend(routes.cables(&path));
        }
        cables.retain(|cable| matches!(self.condition.cables[*cable], Health::Impaired(_)));
        cables
    }

    pub fn exit(&self) -> Exit {
        if self.faults().is_empty() {
            Exit::Done
        } else {
            Exit::Fault
        }
    }
}

/// Refuses a fabric that no detour can ever help, before any node is asked.
pub fn require_a_second_way(topology: &Topology) -> Result<()> {
    if topology.fabric.has_second_way() {
        return Ok(());
    }
    Err(Error::bad_input(match topology.layout {
        Layout::Mesh => "this mesh has no loop, so no second way round any cable.".into(),
        layout => format!("only a ring or a mesh has a second way round, and this is a {layout}."),
    }))
}

/// Finds what does not work, moves the routes off that and off the drained nodes, and proves that the node addresses answer.
pub async fn heal(cluster: &mut Cluster, wishes: Wishes, confirm: Confirm<'_>) -> Result<Healed> {
    cluster.require_any()?;
    reroute::require_as_applied(cluster)?;
    let (run, over_fabric) = survey::survey(cluster).await?;
    let stuck = reroute::stuck(cluster);
    let before = cluster.avoided();
    let restored = survey::to_be_restored(cluster, &run.evidence);
    let mut condition = survey::condition(cluster, &run.evidence).await;
    // These fail for want of what they are about to get back.
    condition
        .not_forwarding
        .retain(|node| !restored.contains(node));

    let mut avoided = what_to_avoid(&cluster.topology, &condition, &before, &wishes)?;
    let talked = proof::at_risk(cluster, &condition, &avoided).await;
    let mut proposals = Vec::new();
    let mut failed = Vec::new();
    let mut to_try = restored;
    for moves_left in (0..MOST_MOVES).rev() {
        proposals.push(move_routes(cluster, &condition, &avoided, confirm).await?);
        failed = proof::failing(cluster, &avoided).await;
        if moves_left == 0 || (failed.is_empty() && to_try.is_empty()) {
            break;
        }
        // Some faults of a node show only once it has its settings back, or once routes cross it.
        to_try.clear();
        let stopping = survey::not_forwarding(cluster, &condition.cables).await;
        if stopping.is_subset(&condition.not_forwarding) {
            break;
        }
        condition.not_forwarding.extend(stopping);
        let corrected = find(&cluster.topology, &condition, &avoided);
        if corrected == avoided {
            break;
        }
        avoided = corrected;
    }
    let would_part = failed
        .iter()
        .find(|path| talked.contains(&proof::pair(path)))
        .cloned();
    if would_part.is_some() {
        avoided = least_change(&before, &avoided, &condition);
        proposals.push(move_routes(cluster, &condition, &avoided, confirm).await?);
        failed = proof::failing(cluster, &avoided).await;
    }

    let parts = outage::parts(&cluster.topology, &avoided);
    let sampled = coverage::is_large(cluster.topology.nodes.len());
    let crossings = in_force::crossings(cluster, &avoided).await;
    let taken_back = cluster
        .nodes()
        .filter(|node| before.is_away(*node) && !avoided.is_away(*node));
    Ok(Healed {
        taken_back: taken_back.collect(),
        run,
        avoided,
        parts,
        proposals,
        condition,
        crossings,
        over_fabric,
        stuck,
        failed,
        would_part,
        sampled,
    })
}

async fn move_routes(
    cluster: &mut Cluster,
    condition: &Condition,
    avoided: &Outage,
    confirm: Confirm<'_>,
) -> Result<Proposal> {
    let proposal = reroute::reroute(cluster, avoided, "heal", confirm).await?;
    routers::revive_and_wait(cluster, |port| {
        let cable = cluster.topology.fabric.cable_at(port);
        condition.cables[cable].is_usable() && reroute::can_be_rerouted(cluster, port.node)
    })
    .await;
    Ok(proposal)
}

/// What was routed round `before`, and what is dead. Every route that worked then is as it was.
fn least_change(before: &Outage, found: &Outage, condition: &Condition) -> Outage {
    let mut outage = before.clone();
    outage.nodes.extend(&found.nodes);
    outage.cables.extend(
        found
            .cables
            .iter()
            .filter(|cable| condition.cables[**cable].is_dead()),
    );
    outage
}

fn what_to_avoid(
    topology: &Topology,
    condition: &Condition,
    before: &Outage,
    wishes: &Wishes,
) -> Result<Outage> {
    let drained = wishes.applied_to(topology, &before.drained)?;
    let found = find_with(topology, condition, before, drained);
    let returning = wishes.implied_returns(topology, condition, before, &found);
    if returning.is_empty() {
        return Ok(found);
    }
    Ok(find_with(
        topology,
        condition,
        before,
        &found.drained - &returning,
    ))
}

/// What routes should keep off once these nodes are the drained ones.
fn find_with(
    topology: &Topology,
    condition: &Condition,
    before: &Outage,
    drained: BTreeSet<NodeId>,
) -> Outage {
    let mut before = before.clone();
    // Routes also move for a node that is taken back, so they have not always been the usual ones.
    before.unreliable.extend(&before.drained);
    before.drained = drained;
    find(topology, condition, &before)
}
