//! Routes node addresses round whatever is dead or set aside, or back.

pub mod text;

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::apply::proposal::{self, Confirm, Proposal};
use crate::cluster::{Cluster, all_or_error, routers};
use crate::error::{Error, Exit, Result};
use crate::fabric::{Layout, Outage, Topology, Transport};
use crate::measure::paths::{Options, Prober};
use crate::plan::probe::coverage;
use crate::plan::probe::spec::ProbeFailure;
use crate::plan::setting::{Item, Setting};
use crate::plan::state::Wanted;
use crate::plan::wanted;
use crate::record::finding::Code;
use crate::record::outage::{self, Signs};
use crate::record::run::{NodePath, Run};
use crate::validate::{diagnose, survey};

pub struct Healed {
    /// The cabling as it was found.
    pub run: Run,
    pub avoided: Outage,
    /// The nodes that are not away, in the groups that reach each other.
    pub parts: Vec<Vec<usize>>,
    /// The same, once the nodes that are set aside are off.
    pub parts_without_drained: Vec<Vec<usize>>,
    /// The nodes that ssh reached only over the fabric.
    pub over_fabric: Vec<usize>,
    /// The nodes that answer, but whose routes cannot be changed, each with the reason.
    pub stuck: Vec<(usize, String)>,
    pub proposal: Proposal,
    /// The node addresses that should reach each other now, and do not.
    pub failed: Vec<NodePath>,
    /// Only a sample of the node addresses was tried afterwards.
    pub sampled: bool,
}

/// Refuses a fabric that no detour can ever help, before any node is asked.
pub fn require_a_loop(topology: &Topology) -> Result<()> {
    match topology.layout {
        _ if topology.fabric.has_loop() => Ok(()),
        Layout::Mesh => Err(Error::bad_input(
            "this mesh has no loop, so no second way round any cable.",
        )),
        layout => Err(Error::bad_input(format!(
            "only a ring or a mesh has a second way round, and this is a {layout}."
        ))),
    }
}

/// Finds what does not work, moves the routes off that and off `aside`, and proves that the node addresses answer.
pub async fn heal(
    cluster: &mut Cluster,
    drained: BTreeSet<usize>,
    confirm: Confirm<'_>,
) -> Result<Healed> {
    cluster.require_any()?;
    require_as_applied(cluster)?;
    let mut run = diagnose::conclude(survey::cabling_only(cluster).await);
    let over_fabric = reach_over_fabric(cluster, &run).await;
    if !over_fabric.is_empty() {
        run = diagnose::conclude(survey::cabling_only(cluster).await);
    }
    // With plugs in the wrong ports, the file does not say where a detour would lead.
    if let Some(finding) = run
        .findings
        .iter()
        .find(|finding| finding.code == Code::Miscabled)
    {
        return Err(Error {
            exit: Exit::Fault,
            message: format!("{finding}\nNothing was changed."),
        });
    }
    let mut signs = Signs::of(&run.evidence, &run.cables);
    try_large_frames(cluster, &mut signs).await;
    let stuck = stuck(cluster);
    stuck
        .iter()
        .for_each(|(node, _)| signs.answering[*node] = false);
    let before = cluster.avoided();
    let mut avoided = signs.outage(
        &cluster.topology,
        &Outage {
            drained: &before.drained | &drained,
            ..before
        },
    );
    avoided.drained = drained;

    let proposal = reroute(cluster, &avoided, "heal", confirm).await?;
    routers::revive(cluster).await;
    let topology = &cluster.topology;
    let parts = outage::parts(topology, &avoided);
    let without_drained = Outage {
        nodes: &avoided.nodes | &avoided.drained,
        ..avoided.clone()
    };
    let sampled = coverage::is_large(topology.nodes.len());
    let can_pass = |ends: [usize; 2]| {
        ends.iter().all(|end| cluster.is_whole(*end))
            && parts
                .iter()
                .any(|part| ends.iter().all(|end| part.contains(end)))
    };
    let options = Options::default();
    let prober = Prober::new(cluster, &options);
    let paths = coverage::node_paths(topology, sampled, &avoided).into_iter();
    let paths = paths.filter(|(path, _)| can_pass([path.from.node, path.to.node]));
    let mut failed = join_all(paths.map(|(path, cables)| prober.node_path(path, cables))).await;
    failed.retain(|path| !path.outcome.passed());
    let parts_without_drained = outage::parts(topology, &without_drained);
    Ok(Healed {
        run,
        avoided,
        parts,
        parts_without_drained,
        over_fabric,
        stuck,
        proposal,
        failed,
        sampled,
    })
}

fn can_be_rerouted(cluster: &Cluster, node: usize) -> bool {
    cluster.is_whole(node) && cluster.held(node).is_some()
}

pub(super) fn stuck(cluster: &Cluster) -> Vec<(usize, String)> {
    let why = |node: usize| {
        let damaged = cluster.facts(node).ok()?.record.damaged.first();
        let cause = match (cluster.missing(node).into_iter().next(), damaged) {
            (Some(port), _) => port.cause,
            (None, Some(damaged)) => format!("{damaged}. Run hopring apply"),
            (None, None) => "it has no record of this file. Run hopring apply".into(),
        };
        Some((node, cause))
    };
    cluster
        .nodes()
        .filter(|node| !can_be_rerouted(cluster, *node))
        .filter_map(why)
        .collect()
}

/// A detour is planned from the file, and so would be wrong for a fabric with other addresses.
fn require_as_applied(cluster: &Cluster) -> Result<()> {
    let ready = Vec::from_iter(
        cluster
            .nodes()
            .filter(|node| can_be_rerouted(cluster, *node)),
    );
    if ready.is_empty() {
        let connected = cluster.nodes().filter(|node| cluster.is_connected(*node));
        cluster.require_configured_on(&Vec::from_iter(connected))?;
    }
    cluster.require_configured_on(&ready)?;
    let is_as_applied = |node: usize| match cluster
        .held(node)
        .is_some_and(|held| held.is_of(&cluster.topology, node))
    {
        true => Ok(()),
        false => Err(format!(
            "{}: the file has other addresses or nodes than were applied. Run hopring apply, or heal with that file.",
            cluster.name(node)
        )),
    };
    all_or_error(Exit::Fault, ready.into_iter().map(is_as_applied)).map(drop)
}

/// Connects, through a neighbour, the nodes that ssh does not reach but that answer on a cable. Returns those.
async fn reach_over_fabric(cluster: &mut Cluster, run: &Run) -> Vec<usize> {
    let dial = async |node: usize| {
        let answered = |port: &crate::record::run::PortRecord| {
            port.asked
                .iter()
                .find(|(at, answered)| at.node == node && *answered)
                .map(|(at, _)| (*at, port.at))
        };
        let (port, from) = run.evidence.ports().find_map(|(_, port)| answered(port))?;
        Some((node, cluster.dial_over_fabric(port, from).await.ok()?))
    };
    let reached = join_all(
        cluster
            .nodes()
            .filter(|node| !cluster.is_connected(*node))
            .map(dial),
    )
    .await;
    let mut nodes = Vec::new();
    for (node, member) in reached.into_iter().flatten() {
        cluster.admit([(node, Ok(member))]);
        nodes.push(node);
    }
    nodes
}

/// Beacons are small, so they cross a cable that drops whatever is large. Through a switch, either of two could be at fault.
async fn try_large_frames(cluster: &Cluster, signs: &mut Signs) {
    let Topology { fabric, paths, .. } = &cluster.topology;
    let is_due =
        |cable: &usize| signs.cables[*cable] == Some(true) && fabric.cables()[*cable].to.is_some();
    let cables = Vec::from_iter((0..signs.cables.len()).filter(is_due));
    let tests = Vec::from_iter(
        cables
            .iter()
            .map(|cable| (paths.across(*cable), Transport::Tcp)),
    );
    for (cable, record) in cables.into_iter().zip(
        Prober::new(cluster, &Options::default())
            .prove_all(&tests)
            .await,
    ) {
        if record.outcome.failure == Some(ProbeFailure::LargeFramesLost) {
            signs.cables[cable] = Some(false);
        }
    }
}

/// Has every node that can be asked keep its routes off `avoided`, and off nothing else.
pub(super) async fn reroute(
    cluster: &mut Cluster,
    avoided: &Outage,
    command: &str,
    confirm: Confirm<'_>,
) -> Result<Proposal> {
    let propose = async |cluster: &Cluster| {
        require_as_applied(cluster)?;
        let ready = cluster
            .nodes()
            .filter(|node| can_be_rerouted(cluster, *node));
        Proposal::new(
            cluster,
            ready
                .map(|node| (node, asked_of(cluster, node, avoided)))
                .collect(),
        )
        .await
    };
    let commit =
        async |proposal: &Proposal, cluster: &Cluster| proposal.commit(cluster, command).await;
    let (proposal, _) = proposal::carry_out(cluster, propose, confirm, commit).await?;
    cluster.refresh().await;
    Ok(proposal)
}

fn asked_of(cluster: &Cluster, node: usize, avoided: &Outage) -> Wanted {
    let topology = &cluster.topology;
    let binding = &cluster.binding;
    let mut wanted = wanted::rerouted(topology, binding, node, avoided);
    // A node that has been away has an older record than the others.
    let own = cluster
        .held(node)
        .map(|held| held.detour.outage(topology, binding))
        .unwrap_or_default();
    wanted
        .settings
        .extend(wanted::withdrawals(topology, binding, node, &own, avoided));
    // The kernel takes no route through a port that is down. Those lead only to nodes that are cut off.
    let links = cluster.facts(node).map_or(&[][..], |facts| &facts.links);
    let is_down = |setting: &Setting| {
        links
            .iter()
            .any(|link| link.name == setting.port && !link.up)
    };
    let before = cluster.avoided();
    let restore =
        (before.is_away(node) || before.unasked.contains(&node)) && !avoided.is_away(node);
    wanted
        .settings
        .retain(|setting| restore || !matches!(setting.item, Item::Route(_)) || !is_down(setting));
    Wanted {
        restore,
        detour: cluster.detour().followed_by(topology, binding, avoided),
        ..wanted
    }
}
