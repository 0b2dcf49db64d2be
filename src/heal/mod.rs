//! Routes node addresses round whatever is dead or drained, or back.
//!
//! [`heal`] has four steps: [`survey`] looks at the cables, `health` says what routes should keep
//! off, [`reroute`] moves them in one transaction, and probes prove that the node addresses answer.

pub mod reroute;
mod survey;
mod text;

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::apply::proposal::{Confirm, Proposal};
use crate::cluster::{Cluster, routers};
use crate::error::{Error, Exit, Result};
use crate::fabric::{Layout, NodeId, Outage, Topology};
use crate::health::{self, observe};
use crate::measure::paths::{Options, Prober};
use crate::plan::probe::coverage;
use crate::record::outage;
use crate::record::run::{Evidence, NodePath, Run};
use reroute::Stuck;

/// What one `heal` found and did.
pub struct Healed {
    /// The cabling as it was found.
    pub run: Run,
    /// What node addresses are now routed round.
    pub avoided: Outage,
    /// The nodes that are not away, in the groups that reach each other.
    pub parts: Vec<Vec<NodeId>>,
    pub proposal: Proposal,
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

    pub fn exit(&self) -> Exit {
        if self.faults().is_empty() {
            Exit::Done
        } else {
            Exit::Fault
        }
    }
}

/// Refuses a fabric that no detour can ever help, before any node is asked.
pub fn require_a_loop(topology: &Topology) -> Result<()> {
    if topology.fabric.has_loop() {
        return Ok(());
    }
    Err(Error::bad_input(match topology.layout {
        Layout::Mesh => "this mesh has no loop, so no second way round any cable.".into(),
        layout => format!("only a ring or a mesh has a second way round, and this is a {layout}."),
    }))
}

/// Refuses to drain the whole fabric, before any node is asked.
pub fn require_a_node_left(topology: &Topology, drained: &BTreeSet<NodeId>) -> Result<()> {
    if drained.len() == topology.nodes.len() {
        return Err(Error::bad_input(
            "--without names every node. Leave at least one.",
        ));
    }
    Ok(())
}

/// Finds what does not work, moves the routes off that and off `drained`, and proves that the node addresses answer.
pub async fn heal(
    cluster: &mut Cluster,
    drained: BTreeSet<NodeId>,
    confirm: Confirm<'_>,
) -> Result<Healed> {
    cluster.require_any()?;
    reroute::require_as_applied(cluster)?;
    let (run, over_fabric) = survey::survey(cluster).await?;

    let stuck = reroute::stuck(cluster);
    let avoided = what_to_avoid(&run.evidence, &stuck, cluster.avoided(), drained);

    let proposal = reroute::reroute(cluster, &avoided, "heal", confirm).await?;
    routers::revive(cluster).await;

    let parts = outage::parts(&cluster.topology, &avoided);
    let sampled = coverage::is_large(cluster.topology.nodes.len());
    let failed = failing_node_paths(cluster, &avoided, &parts, sampled).await;
    Ok(Healed {
        run,
        avoided,
        parts,
        proposal,
        over_fabric,
        stuck,
        failed,
        sampled,
    })
}

fn what_to_avoid(
    evidence: &Evidence,
    stuck: &[Stuck],
    mut before: Outage,
    drained: BTreeSet<NodeId>,
) -> Outage {
    // For its routes, a node that is stuck is no better than one that does not answer.
    let mut answering = observe::answering(evidence);
    for stuck in stuck {
        answering[stuck.node] = false;
    }
    // Routes move both for a node that is drained and for one that is taken back.
    before.drained.extend(&drained);
    let cables = observe::health(evidence);
    let found = health::outage::find(&evidence.topology, &cables, &answering, &before);
    Outage { drained, ..found }
}

/// Probes between the node addresses within each part, and returns the probes that fail.
async fn failing_node_paths(
    cluster: &Cluster,
    avoided: &Outage,
    parts: &[Vec<NodeId>],
    sampled: bool,
) -> Vec<NodePath> {
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let mut probes = Vec::new();
    for (path, cables) in coverage::node_paths(&cluster.topology, sampled, avoided) {
        let from = path.from.node;
        let to = path.to.node;
        let is_in_one_part = parts
            .iter()
            .any(|part| part.contains(&from) && part.contains(&to));
        if is_in_one_part && cluster.is_whole(from) && cluster.is_whole(to) {
            probes.push(prober.node_path(path, cables));
        }
    }
    let mut paths = join_all(probes).await;
    paths.retain(|path| !path.outcome.passed());
    paths
}
