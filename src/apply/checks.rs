//! Reads what `apply` checks before it changes anything.

use super::options::Options;
use super::packages;
use super::proposal::{Proposed, refuse};
use crate::cluster::{Cluster, Snapshot, routers};
use crate::error::Result;
use crate::fabric::{NodeId, Outage};
use crate::facts::Detail;
use crate::node::protocol::calls;
use crate::plan::forwarding::Forwarders;
use crate::plan::wanted::cards;
use crate::record::finding::{Code, Finding, Severity};
use crate::ssh::remote::Answer;
use crate::validate::diagnose::{self, firewalls, jobs, preflight};

/// Refuses a file that names a port which is not there.
pub fn require_ports(snapshot: &Snapshot) -> Result<()> {
    let mut reasons = Vec::new();
    for node in snapshot.nodes() {
        for port in snapshot.missing(node) {
            reasons.push(format!(
                "{}: {}",
                snapshot.topology.label(port.at),
                port.cause
            ));
        }
    }
    refuse(reasons)
}

/// Refuses what must not be applied, and returns the warnings.
pub async fn nodes(cluster: &Cluster, options: &Options, avoided: &Outage) -> Result<Vec<Finding>> {
    let nodes = cluster
        .each(cluster.nodes(), async |node| {
            read_node(cluster, options, node).await
        })
        .await?;
    let mut findings = preflight::check(&cluster.topology, &nodes, avoided);
    check_software(cluster, &nodes, &mut findings).await?;
    for node in cluster.nodes() {
        if let Some(mut finding) = jobs::memlock(&cluster.topology, node, &nodes[node].facts) {
            if !options.is_validated {
                finding.severity = Severity::Warning;
            }
            findings.push(finding);
        }
    }
    for (node, report) in routers::reports(cluster).await {
        if let Some(finding) = diagnose::routers::slow(&report.into()) {
            findings.push(finding.on(cluster.name(node)));
        }
    }
    let errors = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error);
    refuse(errors.map(Finding::to_string).collect())?;
    Ok(findings)
}

async fn read_node(cluster: &Cluster, options: &Options, node: NodeId) -> Answer<preflight::Node> {
    let cards = cards::chained(&cluster.topology, &cluster.binding, node);
    let (ports, firmware) = tokio::try_join!(
        cluster.read_ports(node, Detail::Claims),
        cluster.ask(node, calls::Firmware(cards))
    )?;
    let connection = cluster.remote(node)?.login.connection;
    Ok(preflight::Node {
        facts: cluster.facts(node)?.clone(),
        ports,
        firmware,
        ssh_client: connection.map(|[client, _]| client),
        persists: options.persist,
    })
}

/// Adds the one finding about missing software, in place of those that only follow from it.
async fn check_software(
    cluster: &Cluster,
    nodes: &[preflight::Node],
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let checked = cluster
        .each(cluster.nodes(), async |node| {
            read_software(cluster, node, &nodes[node]).await
        })
        .await?;
    for node in checked.iter().filter(|node| node.lacks_firmware_tool()) {
        findings.retain(|found| {
            found.code != Code::ChainingUnsupported || found.node.as_deref() != Some(node.name)
        });
    }
    findings.extend(packages::finding(&checked));
    Ok(())
}

async fn read_software<'a>(
    cluster: &'a Cluster,
    node: NodeId,
    read: &'a preflight::Node,
) -> Answer<packages::Checked<'a>> {
    let needs = packages::needs(&cluster.topology, &read.ports);
    let software = needs.iter().map(|need| need.software.clone()).collect();
    let absent = cluster.ask(node, calls::Software(software)).await?;
    Ok(packages::Checked {
        name: cluster.name(node),
        kernel: &read.facts.kernel,
        needs,
        absent,
    })
}

/// The warnings that a node's diff gives: a firewall that will block jobs, and a damaged record.
pub fn warnings(snapshot: &Snapshot, forwarders: &Forwarders, proposed: &Proposed) -> Vec<Finding> {
    let diff = &proposed.diff;
    let mut found =
        firewalls::forecast(&snapshot.topology, forwarders, proposed.node, &diff.blocks);
    if let Ok(facts) = snapshot.facts(proposed.node) {
        found.extend(preflight::damaged(
            facts,
            diff.unrecorded,
            Severity::Warning,
        ));
    }
    found
        .into_iter()
        .map(|finding| finding.on(&proposed.name))
        .collect()
}
