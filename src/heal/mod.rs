//! Routes node addresses round whatever is dead or drained, or back.
//!
//! [`heal`] has four steps: [`survey`] looks at the cables and nodes, `health` says what routes should keep
//! off, [`reroute`] moves them in one transaction, and probes prove that the node addresses answer.

mod drained;
mod in_force;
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
use crate::measure::paths::{Options, Prober};
use crate::plan::probe::coverage;
use crate::plan::probe::spec::TcpPort;
use crate::record::outage;
use crate::record::run::{NodePath, Run};
pub use drained::Wishes;
use reroute::Stuck;

/// What one `heal` found and did.
pub struct Healed {
    /// The cabling as it was found.
    pub run: Run,
    /// What node addresses are now routed round.
    pub avoided: Outage,
    /// The nodes that are not away, in the groups that reach each other.
    pub parts: Vec<Vec<NodeId>>,
    /// Routes move a second time if a node that was restored turns out not to forward.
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
    let mut proposals = vec![reroute::reroute(cluster, &avoided, "heal", confirm).await?];
    if !restored.is_empty() {
        condition.not_forwarding = survey::not_forwarding(cluster, &condition.cables).await;
        let corrected = find(&cluster.topology, &condition, &avoided);
        if !condition.not_forwarding.is_subset(&avoided.unreliable) && corrected != avoided {
            avoided = corrected;
            proposals.push(reroute::reroute(cluster, &avoided, "heal", confirm).await?);
        }
    }
    routers::revive_and_wait(cluster, |port| {
        let cable = cluster.topology.fabric.cable_at(port);
        condition.cables[cable].is_usable() && reroute::can_be_rerouted(cluster, port.node)
    })
    .await;

    let parts = outage::parts(&cluster.topology, &avoided);
    let sampled = coverage::is_large(cluster.topology.nodes.len());
    let crossings = in_force::crossings(cluster, &avoided).await;
    let failed = failing_node_paths(cluster, &avoided, &parts, sampled).await;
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
        sampled,
    })
}

fn what_to_avoid(
    topology: &Topology,
    condition: &Condition,
    before: &Outage,
    wishes: &Wishes,
) -> Result<Outage> {
    let drained = wishes.applied_to(topology, &before.drained)?;
    let found = find_with(topology, condition, before, drained);
    let returning = wishes.implied_returns(topology, before, &found);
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

/// Probes between the node addresses within each part, and returns the probes that fail twice.
/// Once is not enough where a lossy cable is the only way.
async fn failing_node_paths(
    cluster: &Cluster,
    avoided: &Outage,
    parts: &[Vec<NodeId>],
    sampled: bool,
) -> Vec<NodePath> {
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let mut paths = coverage::node_paths(&cluster.topology, sampled, avoided);
    paths.retain(|(path, _)| {
        let ends = [path.from.node, path.to.node];
        let is_in_one_part = parts
            .iter()
            .any(|part| ends.iter().all(|end| part.contains(end)));
        is_in_one_part && ends.iter().all(|end| cluster.has_its_addresses(*end))
    });
    let first = prober
        .node_paths(paths.clone(), &[TcpPort::Ephemeral])
        .await;
    let mut doubtful = Vec::new();
    for (path, tried) in paths.into_iter().zip(first) {
        if !tried.outcome.passed() {
            doubtful.push(path);
        }
    }
    let mut failed = prober.node_paths(doubtful, &[TcpPort::Ephemeral]).await;
    failed.retain(|path| !path.outcome.passed());
    failed
}
