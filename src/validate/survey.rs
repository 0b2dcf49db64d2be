//! Gathers the evidence of one validation. It changes nothing.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::diagnose::slowdown;
use crate::cluster::{Cluster, routers};
use crate::fabric::{Outage, PortRef, Topology, ring};
use crate::facts::fact::Fact;
use crate::facts::{Detail, Held, PortFacts};
use crate::health;
use crate::measure::bandwidth::judge::Baseline;
use crate::measure::examine::{Purpose, examine};
use crate::measure::paths::{Options, Prober};
use crate::measure::{load, streams};
use crate::node::protocol::calls;
use crate::plan::change::{Change, Diff};
use crate::plan::probe::coverage::is_large;
use crate::plan::probe::spec::ProbeFailure;
use crate::plan::setting::Item;
use crate::plan::state::Wanted;
use crate::plan::wanted::{self, cards};
use crate::progress::Progress;
use crate::record::run::{
    Away, Evidence, NodeConfig, NodeRecord, Outcome, PathRecord, PortActivity, PortRecord,
};
use crate::ssh::remote::{Answer, NodeError};

const GLANCE: Duration = Duration::from_millis(250);
/// A busy moment on a node can make one timing look like a regression. A real one is still there when timed again.
const RETIMINGS: usize = 3;
/// A routing daemon tries a session every 2 s, and BFD then takes up to 2 s more.
const SESSION_PATIENCE: Duration = Duration::from_secs(6);

/// What looks slower than in `baseline` is timed again.
pub async fn survey(cluster: &mut Cluster, options: &Options, baseline: Baseline<'_>) -> Evidence {
    let mut avoided = cluster.avoided();
    let away = leave_out(cluster, &avoided);
    let mut evidence = read_nodes(cluster).await;
    evidence
        .environment
        .iter_mut()
        .zip(away)
        .for_each(|(record, away)| record.away = away);
    evidence.sampled = !options.all_paths && is_large(cluster.topology.nodes.len());
    let mut prober = Prober::new(cluster, options);
    examine(cluster, &mut evidence, Purpose::Validation).await;
    prober.rule_out_dead_cables(&evidence);
    if cluster.topology.heals_itself {
        avoided = as_the_nodes_see_it(&mut evidence, &avoided);
    }
    (evidence.paths, evidence.node_paths) = prober.paths(evidence.sampled, &avoided).await;
    excuse(&mut evidence);
    if let Some((baseline, _)) = baseline {
        confirm_slowdowns(&prober, &mut evidence, baseline).await;
    }
    if options.streamed {
        streams::measure(cluster, &mut evidence, options.completion, baseline).await;
    }
    if options.loaded {
        evidence.loads = load::measure(cluster, &evidence, options.completion).await;
    }
    let works = |port| {
        evidence
            .paths
            .iter()
            .any(|path| path.from == port && path.hops == 1 && path.outcome.passed())
    };
    for (node, report) in routers::settled(cluster, works, SESSION_PATIENCE, false).await {
        evidence.environment[node].router = Some(report);
    }
    look_again(cluster, &mut evidence).await;
    evidence
}

/// Lets go of the nodes that the others are routed round, and says of each node why it is left out, if it is.
fn leave_out(cluster: &mut Cluster, avoided: &Outage) -> Vec<Option<Away>> {
    let mut all = Vec::new();
    for node in cluster.nodes() {
        let away = match cluster.facts(node) {
            _ if avoided.drained.contains(&node) => Some((Away::Drained, "it is set aside")),
            Ok(_) if avoided.nodes.contains(&node) => {
                Some((Away::Back, "it has not been taken back"))
            }
            _ => None,
        };
        all.push(
            away.map(|(away, _)| away)
                .or(avoided.nodes.contains(&node).then_some(Away::Dead)),
        );
        if let Some((_, why)) = away {
            cluster.disconnect(node, NodeError::Unusable(why.into()));
        }
    }
    all
}

/// Under `heal: nodes`, whatever is dead has been routed round already.
fn as_the_nodes_see_it(evidence: &mut Evidence, avoided: &Outage) -> Outage {
    let mut outage = health::outage::of(evidence, avoided);
    outage.nodes.extend(&avoided.nodes);
    outage.unasked.clear();
    for node in &outage.nodes {
        evidence.environment[*node].away.get_or_insert(Away::Dead);
    }
    outage
}

/// A path is not at fault if it touches a node that is away, or has failed at once because `heal` withdrew its route.
fn excuse(evidence: &mut Evidence) {
    let withdrawn = evidence.avoided();
    for at in 0..evidence.paths.len() {
        let (path, outcome) = (evidence.paths[at].path(), &evidence.paths[at].outcome);
        let is_withdrawn = outcome.failure == Some(ProbeFailure::NoRoute)
            && ring::is_withdrawn(&evidence.topology, &path, &withdrawn);
        let reason = match evidence.away_on(&path) {
            Some(node) => format!("{} is left out", node.name),
            None if is_withdrawn => "heal has withdrawn its route".into(),
            None => continue,
        };
        let excused =
            PathRecord::unchecked(&evidence.topology, &path, evidence.paths[at].transport);
        evidence.paths[at] = PathRecord {
            required: false,
            outcome: Outcome::not_checked(reason),
            ..excused
        };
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
            return prober
                .time_again(evidence, &slowdown::slower_paths(evidence, baseline))
                .await;
        }
    }
}

/// The nodes and their cabling, with no path probed that is longer than one cable.
pub async fn cabling_only(cluster: &mut Cluster) -> Evidence {
    let mut evidence = read_nodes(cluster).await;
    examine(cluster, &mut evidence, Purpose::Routing).await;
    evidence
}

async fn read_nodes(cluster: &mut Cluster) -> Evidence {
    let progress = Progress::start("Reading the nodes", cluster.topology.nodes.len());
    let records = join_all(
        cluster
            .nodes()
            .map(|node| progress.step(record(cluster, node))),
    )
    .await;
    drop(progress);
    let mut environment = Vec::new();
    for (node, record) in records.into_iter().enumerate() {
        let record = record.unwrap_or_else(|cause| {
            cluster.disconnect(node, cause.clone());
            NodeRecord {
                unreachable: Some(cause.to_string()),
                config: Fact::Failed(cause.to_string()),
                ..NodeRecord::default()
            }
        });
        environment.push(NodeRecord {
            name: cluster.name(node).into(),
            ..record
        });
    }
    Evidence {
        environment,
        ..Evidence::blank(&cluster.topology)
    }
}

async fn diff(cluster: &Cluster, node: usize) -> Answer<Diff> {
    let persist = cluster.held(node).is_some_and(|held| held.persist);
    if cluster.held(node).is_some_and(Held::needs_upgrade) {
        return Ok(Diff::default());
    }
    let wanted = Wanted {
        persist,
        ..wanted::wanted(
            &cluster.topology,
            &cluster.binding,
            node,
            &cluster.avoided(),
        )
    };
    let mut diff: Diff = cluster.ask(node, calls::Diff(wanted)).await?;
    // The fabric works without these. Where they are lacking, the report says that the kernel passes frames on.
    diff.changes
        .retain(|change| !change.setting().is_offload_copy());
    diff.not_applied
        .retain(|setting| !setting.is_offload_copy());
    // What names an absent node's MAC address cannot be judged.
    if !cluster.nodes().all(|other| cluster.is_whole(other)) {
        let names_a_mac = |change: &Change| {
            matches!(
                change.setting().item,
                Item::Neighbour { .. } | Item::Filter(_)
            )
        };
        diff.changes
            .retain(|change| !(matches!(change, Change::Remove { .. }) && names_a_mac(change)));
    }
    Ok(diff)
}

async fn record(cluster: &Cluster, node: usize) -> Answer<NodeRecord> {
    let facts = cluster.facts(node)?.clone();
    if !cluster.is_whole(node) {
        return Ok(NodeRecord {
            facts,
            missing: cluster.missing(node),
            ..NodeRecord::default()
        });
    }
    let (diff, ports, firmware, forward_drops, machine) = tokio::try_join!(
        diff(cluster, node),
        cluster.ports(node, true),
        cluster.ask(
            node,
            calls::Firmware(cards::chained(&cluster.topology, &cluster.binding, node))
        ),
        cluster.ask(node, calls::Firewall),
        cluster.ask(node, calls::Machine),
    )?;
    let config = NodeConfig {
        persistent: facts.systemd
            && diff.files.is_empty()
            && cluster.held(node).is_some_and(|held| held.persist),
        uncommitted: diff.uncommitted,
        unrecorded: diff.unrecorded,
        drift: diff.changes,
        conflicts: diff.conflicts,
        pending: diff.pending,
        not_applied: diff.not_applied,
        firmware,
        forward_drops,
        firewall_blocks: diff.blocks,
    };
    Ok(NodeRecord {
        facts,
        config: Fact::Seen(config),
        ports: ports
            .into_iter()
            .map(|(port, facts)| PortRecord::new(port, facts))
            .collect(),
        machine,
        ..NodeRecord::default()
    })
}

/// Notes what changed on the ports while they were probed.
async fn look_again(cluster: &Cluster, evidence: &mut Evidence) {
    let whole = cluster.nodes().filter(|node| cluster.is_whole(*node));
    let progress = Progress::start("Reading the counters", whole.clone().count());
    for (node, ports) in
        join_all(whole.map(async |node| (node, progress.step(cluster.ports(node, false)).await)))
            .await
    {
        let record = &mut evidence.environment[node];
        let ports = match ports {
            Ok(ports) => ports,
            Err(cause) => {
                let why = format!("it was lost during the run: {cause}");
                for port in &mut record.ports {
                    port.activity = Fact::Failed(why.clone());
                }
                record.unreachable = Some(why);
                continue;
            }
        };
        for (at, now) in ports {
            if let Some(port) = evidence.port_mut(at) {
                port.facts.link.carrier &= now.link.carrier;
                port.activity = Fact::Seen(PortActivity::between(&port.facts, &now));
            }
        }
    }
}

/// Waits until every port has its carrier and its GID, and with `restored` until no node drifts,
/// as one that is still booting does. It gives up quietly: the survey says what is wrong.
pub async fn settle(cluster: &mut Cluster, patience: Duration, restored: bool) {
    let (deadline, progress) = (
        Instant::now() + patience,
        Progress::start("Waiting for the ports", 1),
    );

    let is_up = |(at, port): &(PortRef, PortFacts), topology: &Topology| {
        port.link.carrier
            && (!topology.port(*at).rdma
                || port
                    .rdma
                    .as_ref()
                    .is_some_and(|rdma| rdma.gid_index.is_some() && rdma.device_node))
    };
    while Instant::now() < deadline {
        cluster.refresh().await;
        let avoided = cluster.avoided();
        // A cable to a node that is away may have no carrier, and that node's routes are out of date.
        let is_excused = |at: PortRef| {
            cluster
                .topology
                .fabric
                .peer(at)
                .is_some_and(|peer| avoided.is_away(peer.node))
        };
        let is_ready = async |node: usize| {
            let ports_up = cluster.is_whole(node)
                && cluster
                    .read_ports(node, Detail::Link)
                    .await
                    .is_ok_and(|ports| {
                        ports
                            .iter()
                            .all(|port| is_excused(port.0) || is_up(port, &cluster.topology))
                    });
            !cluster.is_connected(node)
                || avoided.is_away(node)
                || ports_up
                    && (!restored
                        || diff(cluster, node)
                            .await
                            .is_ok_and(|diff| diff.changes.is_empty()))
        };
        if join_all(cluster.nodes().map(is_ready))
            .await
            .into_iter()
            .all(|ready| ready)
        {
            break;
        }
        tokio::time::sleep(if restored { 4 * GLANCE } else { GLANCE }).await;
    }
    let left = deadline.saturating_duration_since(Instant::now());
    routers::settled(cluster, |port| cluster.is_whole(port.node), left, restored).await;
    drop(progress);
}
