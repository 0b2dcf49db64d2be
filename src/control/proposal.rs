//! What a command would change on a cluster, checked before anything is touched.

use super::remote::Answer;
use super::transaction::{self, Party};
use super::{Cluster, Progress};
use crate::analysis::diagnose::preflight;
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::run::MissingPort;
use crate::error::{Error, Result};
use crate::fabric::{Mac, PortRef};
use crate::node::protocol::NodeRequest;
use crate::plan::binding;
use crate::plan::change::Diff;
use crate::plan::facts::Firmware;
use crate::plan::setting::Stage;
use crate::plan::state::Wanted;
use crate::plan::wanted::{self, cards};

/// What is asked of each node, and what that would change there.
pub struct Proposal {
    pub nodes: Vec<(usize, Wanted, Diff)>,
    pub findings: Vec<Finding>,
}

impl Proposal {
    pub async fn new(cluster: &Cluster, wanted: Vec<(usize, Wanted)>) -> Result<Self> {
        let progress = Progress::start("Reading the nodes", wanted.len());
        let diff = async |node| {
            let (_, wanted) = wanted.iter().find(|(other, _)| *other == node).expect("one of the nodes given");
            Ok((node, wanted.clone(), progress.step(cluster.ask(node, NodeRequest::Diff(wanted.clone()))).await?))
        };
        let nodes: Vec<(usize, Wanted, Diff)> = cluster.each(wanted.iter().map(|(node, _)| *node), diff).await?;
        let conflicts = nodes
            .iter()
            .flat_map(|(node, _, diff)| diff.conflicts.iter().map(|c| format!("{}: {c}", cluster.name(*node))));
        refuse(conflicts.collect())?;
        Ok(Self { nodes, findings: Vec::new() })
    }

    /// Checks everything that can be checked before a change, and proposes the file's configuration.
    pub async fn to_apply(cluster: &Cluster, persist: bool) -> Result<Self> {
        cluster.require_all()?;
        refuse_missing_ports(cluster)?;
        // Only `heal` knows whether a cable works again.
        let avoid = cluster.avoided();
        let wanted = |node| Wanted { persist, ..wanted::wanted(&cluster.topology, &cluster.binding, node, avoid) };
        // A port in InfiniBand mode has no MAC address to plan with. Its firmware goes first, alone.
        let firmware_only = |node| {
            let mut wanted = wanted(node);
            wanted.settings.retain(|setting| setting.stage() == Stage::Firmware);
            (node, Wanted { defaults: Default::default(), persist: false, ..wanted })
        };
        let early: Vec<_> = infiniband_nodes(cluster).into_iter().map(firmware_only).collect();
        let wanted = if early.is_empty() { cluster.nodes().map(|node| (node, wanted(node))).collect() } else { early };
        let (findings, proposal) = tokio::join!(check(cluster, avoid), Self::new(cluster, wanted));
        let proposal = Self { findings: findings?, ..proposal? };
        // The ports that the file no longer names are given back, and have not been checked.
        proposal.spare_management(cluster).map(|()| proposal)
    }

    /// Proposes to route node addresses round the cable `avoid`, or the short way.
    pub async fn to_reroute(cluster: &Cluster, avoid: Option<usize>) -> Result<Self> {
        cluster.require_configured()?;
        let wanted =
            cluster.nodes().map(|node| (node, wanted::rerouted(&cluster.topology, &cluster.binding, node, avoid)));
        Self::new(cluster, wanted.collect()).await
    }

    /// Refuses to disturb a port that has become a management port, or joined a bond, since it was applied.
    pub fn spare_management(&self, cluster: &Cluster) -> Result<()> {
        let objections = self.nodes.iter().filter_map(|(node, _, diff)| {
            let links = &cluster.member(*node).ok()?.facts.links;
            let changed = links.iter().filter(|link| {
                link.mac.is_some() && diff.changes.iter().any(|change| change.setting().port == link.name)
            });
            let (cause, _) = changed.filter_map(|link| binding::objection(link, links, 0)).next()?;
            Some(format!("{}: {cause} Change that first.", cluster.name(*node)))
        });
        refuse(objections.collect())
    }

    pub fn has_work(&self) -> bool {
        self.nodes.iter().any(|(_, _, diff)| diff.has_work())
    }

    /// Makes the changes on all nodes, or on none.
    pub async fn commit(&self, cluster: &Cluster, command: &str) -> Result<()> {
        let busy = self.nodes.iter().filter(|(_, _, diff)| diff.has_work());
        let parties = busy.map(|(node, wanted, _)| Ok((cluster.name(*node), &cluster.member(*node)?.remote, wanted)));
        let parties: Vec<Party<'_>> = parties.collect::<Answer<_>>().map_err(Error::could_not_run)?;
        transaction::prepare(&parties, command).await?;
        transaction::commit(&parties).await
    }

    /// The nodes whose firmware waits for a reboot, now that the proposal is committed.
    pub async fn awaiting_reboot(&self, cluster: &Cluster) -> Result<Vec<usize>> {
        let mut waiting = Vec::new();
        for (node, _, diff) in &self.nodes {
            let changed = diff.changes.iter().map(|change| change.setting()).filter(|s| s.stage() == Stage::Firmware);
            let settings: Vec<_> =
                changed.chain(diff.pending.iter().filter(|s| s.stage() == Stage::Firmware)).cloned().collect();
            if !settings.is_empty() {
                let amend = Wanted { settings, amend: true, ..Wanted::default() };
                let (_, _, now) = &Self::new(cluster, vec![(*node, amend)]).await?.nodes[0];
                waiting.extend(now.awaits_reboot().then_some(*node));
            }
        }
        Ok(waiting)
    }
}

pub fn infiniband_nodes(cluster: &Cluster) -> Vec<usize> {
    let has_one =
        |node: &usize| cluster.binding.iter().any(|(place, port)| place.node == *node && port.mac == Mac::NONE);
    cluster.nodes().filter(has_one).collect()
}

fn refuse_missing_ports(cluster: &Cluster) -> Result<()> {
    let of_node = |node| {
        let reason = move |MissingPort { side, rail, cause }| {
            format!("{}: {cause}", cluster.topology.label(PortRef { node, side, rail }))
        };
        cluster.missing(node).into_iter().map(reason)
    };
    refuse(cluster.nodes().flat_map(of_node).collect())
}

/// Refuses what must not be applied, and returns the warnings.
async fn check(cluster: &Cluster, avoid: Option<usize>) -> Result<Vec<Finding>> {
    let topology = &cluster.topology;
    let read = async |node| {
        let cards = cards::chained(topology, &cluster.binding, node);
        let (ports, firmware) = tokio::try_join!(
            cluster.ports(node, true),
            cluster.ask::<Vec<Firmware>>(node, NodeRequest::Firmware(cards))
        )?;
        let member = cluster.member(node)?;
        let ssh_client = member.remote.login.connection.map(|[client, _]| client);
        Ok(preflight::Node { facts: member.facts.clone(), ports, firmware, ssh_client })
    };
    let findings = preflight::check(topology, &cluster.each(cluster.nodes(), read).await?, avoid);
    refuse(findings.iter().filter(|finding| finding.severity == Severity::Error).map(Finding::to_string).collect())?;
    Ok(findings)
}

fn refuse(reasons: Vec<String>) -> Result<()> {
    if reasons.is_empty() {
        Ok(())
    } else {
        Err(Error::bad_input(format!("{}\nNothing was changed.", reasons.join("\n"))))
    }
}
