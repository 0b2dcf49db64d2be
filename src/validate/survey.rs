//! Gathers the evidence of one validation. It changes nothing.

use std::collections::BTreeSet;

use super::diagnose::slowdown;
use super::read;
use crate::cluster::{Cluster, routers};
use crate::fabric::short_way::{self, ShortWays};
use crate::fabric::{NodeId, Outage, Path, PortRef, Transport, ring};
use crate::health;
use crate::measure::bandwidth::judge::Baseline;
use crate::measure::examine::{Purpose, examine};
use crate::measure::paths::{Options, Prober};
use crate::measure::{arp, forwarding, load, streams};
use crate::plan::probe::coverage::is_large;
use crate::plan::probe::spec::ProbeFailure;
use crate::record::run::{Away, Evidence, Outcome, PathRecord, Status};
use crate::ssh::remote::NodeError;

/// A busy moment on a node can make one timing look like a regression. A real one is still there when timed again.
const RETIMINGS: usize = 3;

/// What looks slower than in `baseline` is timed again.
pub async fn survey(cluster: &mut Cluster, options: &Options, baseline: Baseline<'_>) -> Evidence {
    let mut avoided = cluster.avoided();
    let left_out = leave_out(cluster, &avoided);
    let mut evidence = read::nodes(cluster).await;
    for (node, away) in left_out {
        evidence.environment[node].away = Some(away);
    }
    evidence.sampled = !options.all_paths && is_large(cluster.topology.nodes.len());

    let mut prober = Prober::new(cluster, options);
    examine(cluster, &mut evidence, Purpose::Validation).await;
    prober.rule_out_dead_cables(&evidence);
    let inquiry = arp::ask(cluster, &evidence).await;
    prober.skip_paths_through(forwarding::blocked_spare_nodes(cluster, &evidence).await);
    if cluster.topology.heals_itself {
        avoided = as_the_nodes_see_it(&mut evidence, &avoided);
    }

    (evidence.paths, evidence.node_paths) = prober.paths(evidence.sampled, &avoided).await;
    excuse_paths(&mut evidence);
    excuse_spare_forwarding(&mut evidence);
    evidence.short_ways = prober.prove_short_ways(&short_ways(&evidence)).await;
    if let Some((baseline, _)) = baseline {
        confirm_slowdowns(&prober, &mut evidence, baseline).await;
    }
    if options.streamed {
        streams::measure(
            cluster,
            &mut evidence,
            &avoided,
            options.completion,
            baseline,
        )
        .await;
    }
    if options.loaded {
        evidence.loads = load::measure(cluster, &mut evidence, options.completion).await;
    }

    inquiry.note_impostors(cluster, &mut evidence).await;
    ask_routers(cluster, &mut evidence).await;
    read::ports_again(cluster, &mut evidence).await;
    evidence
}

/// The nodes and their cabling, with no path probed that is longer than one cable.
pub async fn cabling_only(cluster: &mut Cluster) -> Evidence {
    let mut evidence = read::nodes(cluster).await;
    examine(cluster, &mut evidence, Purpose::Routing).await;
    evidence
}

/// Lets go of the nodes that the others are routed round, and says why each is left out.
fn leave_out(cluster: &mut Cluster, avoided: &Outage) -> Vec<(NodeId, Away)> {
    let mut left_out = Vec::new();
    for node in cluster.nodes() {
        if avoided.drained.contains(&node) {
            cluster.disconnect(node, NodeError::Unusable("it is set aside".into()));
            left_out.push((node, Away::Drained));
        } else if avoided.nodes.contains(&node) && cluster.is_connected(node) {
            cluster.disconnect(
                node,
                NodeError::Unusable("it has not been taken back".into()),
            );
            left_out.push((node, Away::Back));
        } else if avoided.nodes.contains(&node) {
            left_out.push((node, Away::Dead));
        }
    }
    left_out
}

/// Under `heal: nodes`, whatever is dead has been routed round already.
fn as_the_nodes_see_it(evidence: &mut Evidence, avoided: &Outage) -> Outage {
    let mut outage = health::outage::of(evidence, avoided);
    outage.nodes.extend(&avoided.nodes);
    outage.unreliable.clear();
    for node in &outage.nodes {
        evidence.environment[*node].away.get_or_insert(Away::Dead);
    }
    outage
}

/// The paths that have passed between the ports' own addresses, and that a job would take between their short-way ones.
fn short_ways(evidence: &Evidence) -> Vec<Path> {
    let mut paths = Vec::new();
    if !short_way::exist(&evidence.topology) {
        return paths;
    }
    let ways = ShortWays::new(&evidence.topology, &evidence.avoided());
    let has_them = |node: NodeId| {
        let held = evidence.environment[node].held();
        held.is_some_and(|held| held.guides_ucx)
    };
    for record in &evidence.paths {
        let (from, to) = (record.from.node, record.to.node);
        if record.transport == Transport::Rdma
            && record.outcome.passed()
            && from < to
            && has_them(from)
            && has_them(to)
            && ways.between(from, to).contains(&record.path())
        {
            paths.push(record.path());
        }
    }
    paths
}

/// Takes the paths that are not at fault out of the verdict.
fn excuse_paths(evidence: &mut Evidence) {
    let avoided = evidence.avoided();
    let mut paths = std::mem::take(&mut evidence.paths);
    for record in &mut paths {
        if let Some(reason) = excuse(evidence, &avoided, record) {
            *record = PathRecord {
                required: false,
                outcome: Outcome::not_checked(reason),
                ..PathRecord::unchecked(&evidence.topology, &record.path(), record.transport)
            };
        }
    }
    evidence.paths = paths;
}

/// A path is not at fault if it touches a node that is away, or has failed at once because `heal` withdrew its route.
fn excuse(evidence: &Evidence, avoided: &Outage, record: &PathRecord) -> Option<String> {
    let path = record.path();
    if let Some(node) = evidence.away_on(&path) {
        return Some(format!("{} is left out", node.name));
    }
    if record.outcome.failure == Some(ProbeFailure::NoRoute)
        && ring::is_withdrawn(&evidence.topology, &path, avoided)
    {
        return Some("heal has withdrawn its route".into());
    }
    None
}

/// A path that fails over working cables is not required if it rests on forwarding that no job uses.
fn excuse_spare_forwarding(evidence: &mut Evidence) {
    let mut working = BTreeSet::new();
    for path in &evidence.paths {
        if path.hops == 1 && path.transport == Transport::Tcp && path.outcome.passed() {
            working.extend(path.cables.iter().copied());
        }
    }
    let forwarders = health::outage::forwarders(evidence);
    for record in &mut evidence.paths {
        if record.outcome.status == Status::Fail
            && record.cables.iter().all(|cable| working.contains(cable))
            && forwarders.is_spare(&evidence.topology, &record.path())
        {
            record.required = false;
        }
    }
}

async fn confirm_slowdowns(prober: &Prober<'_>, evidence: &mut Evidence, baseline: &Evidence) {
    let mut suspects = slowdown::suspects(evidence, baseline);
    if suspects.is_empty() {
        return;
    }
    for _ in 0..RETIMINGS {
        prober.time_again(evidence, &suspects).await;
        suspects = slowdown::suspects(evidence, baseline);
        if suspects.is_empty() {
            // What slowed those may have slowed longer paths too, and would skew the fit with no finding to say so.
            let slower = slowdown::slower_paths(evidence, baseline);
            prober.time_again(evidence, &slower).await;
            return;
        }
    }
}

/// Under `heal: nodes`, records each daemon's report, once its sessions over the working cables are up.
async fn ask_routers(cluster: &Cluster, evidence: &mut Evidence) {
    let reports = routers::wait_for_sessions(
        cluster,
        |port| works(evidence, port),
        routers::SESSION_TIMEOUT,
        false,
    )
    .await;
    for (node, report) in reports {
        evidence.environment[node].router = report.into();
    }
}

/// Whether a path from the port to a neighbour passed.
fn works(evidence: &Evidence, port: PortRef) -> bool {
    evidence
        .paths
        .iter()
        .any(|path| path.from == port && path.hops == 1 && path.outcome.passed())
}
