//! Reads the nodes: all about them before the probes, and their ports again afterwards.

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::facts::Held;
use crate::facts::fact::Fact;
use crate::node::protocol::calls;
use crate::plan::change::{Change, Diff};
use crate::plan::flows;
use crate::plan::request::{Configure, Wanted};
use crate::plan::setting::Item;
use crate::plan::wanted::{self, cards, for_ucx};
use crate::progress::Progress;
use crate::record::run::{Evidence, NodeConfig, NodeRecord, PortActivity, PortRecord};
use crate::ssh::remote::Answer;

/// The evidence of what the nodes say of themselves. A node that fails any query is disconnected.
pub async fn nodes(cluster: &mut Cluster) -> Evidence {
    let progress = Progress::start("Reading the nodes", cluster.topology.nodes.len());
    let reading = cluster
        .nodes()
        .map(|node| progress.step(record(cluster, node)));
    let answers = join_all(reading).await;
    drop(progress);

    let mut environment = Vec::new();
    for (node, answer) in cluster.nodes().zip(answers) {
        let record = match answer {
            Ok(record) => record,
            Err(cause) => {
                let why = cause.to_string();
                cluster.disconnect(node, cause);
                NodeRecord {
                    unreachable: Some(why.clone()),
                    config: Fact::Failed(why),
                    ..NodeRecord::default()
                }
            }
        };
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

async fn record(cluster: &Cluster, node: NodeId) -> Answer<NodeRecord> {
    let facts = cluster.facts(node)?.clone();
    if !cluster.is_whole(node) {
        return Ok(NodeRecord {
            facts,
            missing: cluster.missing(node),
            ..NodeRecord::default()
        });
    }
    let chained = cards::chained(&cluster.topology, &cluster.binding, node);
    let (diff, ports, firmware, machine) = tokio::try_join!(
        drift(cluster, node),
        cluster.ports(node, true),
        cluster.ask(node, calls::Firmware(chained)),
        cluster.ask(node, calls::Machine),
    )?;
    let is_to_persist = cluster.held(node).is_some_and(|held| held.persist);
    let config = NodeConfig {
        persistent: is_to_persist && facts.systemd && diff.files.is_empty(),
        uncommitted: diff.uncommitted,
        unrecorded: diff.unrecorded,
        drift: diff.changes,
        conflicts: diff.conflicts,
        pending: diff.pending,
        not_applied: diff.not_applied,
        firmware,
        forward_drops: flows::forward_drops(&diff.blocks),
        firewall_blocks: diff.blocks,
    };
    Ok(NodeRecord {
        facts,
        config: Fact::Seen(config),
        ports: ports
            .into_iter()
            .map(|(at, facts)| PortRecord::new(at, facts))
            .collect(),
        machine,
        ..NodeRecord::default()
    })
}

/// How a node differs from the file, less the differences that are no faults.
pub async fn drift(cluster: &Cluster, node: NodeId) -> Answer<Diff> {
    let held = cluster.held(node);
    if held.is_some_and(|held| held.needs_upgrade()) {
        return Ok(Diff::default());
    }
    let wanted = Configure {
        persist: held.is_some_and(|held| held.persist),
        ..wanted::wanted(
            &cluster.topology,
            &cluster.binding,
            node,
            &cluster.avoided(),
        )
    };
    let mut diff = cluster
        .ask(node, calls::Diff(Wanted::Configure(wanted)))
        .await?;
    // The fabric works without these. Where they are lacking, the report says that the kernel passes frames on.
    diff.changes
        .retain(|change| !change.setting().is_offload_copy());
    diff.not_applied
        .retain(|setting| !setting.is_offload_copy());
    if let Some(held) = held {
        diff.changes.retain(|change| !is_refused(held, change));
        diff.not_applied
            .extend(held.refused_filters.iter().cloned());
        if !held.guides_ucx {
            let avoided = cluster.avoided();
            let later = for_ucx::of_node(&cluster.topology, &cluster.binding, node, &avoided);
            diff.changes
                .retain(|change| !later.contains(change.setting()));
        }
    }
    // What names an absent node's MAC address cannot be judged.
    if !cluster.nodes().all(|other| cluster.is_whole(other)) {
        diff.changes
            .retain(|change| !removes_what_names_a_mac(change));
    }
    Ok(diff)
}

fn is_refused(held: &Held, change: &Change) -> bool {
    matches!(change, Change::Add { to } if held.refused_filters.contains(to))
}

fn removes_what_names_a_mac(change: &Change) -> bool {
    let Change::Remove { from } = change else {
        return false;
    };
    matches!(from.item, Item::Neighbour { .. } | Item::Filter(_))
}

/// Notes what changed on the ports while they were probed.
pub async fn ports_again(cluster: &Cluster, evidence: &mut Evidence) {
    let progress = Progress::start("Reading the counters", cluster.whole_nodes().count());
    let answers = cluster
        .each_whole(async |node| progress.step(cluster.ports(node, false)).await)
        .await;

    for (node, answer) in answers {
        let ports = match answer {
            Ok(ports) => ports,
            Err(cause) => {
                let why = format!("it was lost during the run: {cause}");
                mark_lost(&mut evidence.environment[node], why);
                continue;
            }
        };
        for (at, now) in ports {
            if let Some(port) = evidence.port_mut(at) {
                port.facts.link.carrier &= now.link.carrier;
                port.facts.note_unread_in(&now);
                port.activity = Fact::Seen(PortActivity::between(&port.facts, &now));
            }
        }
    }
}

fn mark_lost(record: &mut NodeRecord, why: String) {
    for port in &mut record.ports {
        port.activity = Fact::Failed(why.clone());
    }
    record.unreachable = Some(why);
}
