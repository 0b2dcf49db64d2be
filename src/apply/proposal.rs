//! What a command would change on a cluster, checked before anything is touched.

use super::former::{self, Former};
use super::packages;
use super::transaction::{self, Party, Stopped};
use crate::cluster::{Cluster, routers};
use crate::error::{Error, Result};
use crate::fabric::{Mac, Outage};
use crate::facts::{Detail, Link, binding};
use crate::node::protocol::calls;
use crate::plan::change::{Change, Diff};
use crate::plan::setting::Stage;
use crate::plan::state::Wanted;
use crate::plan::wanted::{self, cards};
use crate::progress::Progress;
use crate::record::finding::{Code, Finding, Severity};
use crate::ssh::remote::Answer;
use crate::validate::diagnose::{self, firewalls, preflight};

/// How often a command plans anew when nodes change between its plan and its locks.
const PLANS: usize = 4;

/// What is asked of each node, and what that would change there.
#[derive(Default)]
pub struct Proposal {
    pub nodes: Vec<Proposed>,
    /// The nodes that have left the file, and are to be cleaned.
    pub former: Vec<Former>,
    pub findings: Vec<Finding>,
    /// The nodes whose change made the proposal before this one void.
    pub outdated: Vec<String>,
}

pub struct Proposed {
    pub node: usize,
    pub name: String,
    pub diff: Diff,
    pub wanted: Wanted,
}

/// How a file is applied.
#[derive(Clone, Copy)]
pub struct Manner {
    /// The nodes restore it at boot.
    pub persist: bool,
    /// Its ports are taken out of other managers' files.
    pub take_over: bool,
}

/// Shows a proposal to the user. An error means that it is not to be carried out.
pub type Confirm<'a> = &'a dyn Fn(&Proposal) -> Result<()>;

/// Plans, asks, and makes the changes, so long as they are still those that were shown.
pub async fn carry_out<T>(
    cluster: &mut Cluster,
    propose: impl AsyncFn(&Cluster) -> Result<Proposal>,
    confirm: Confirm<'_>,
    commit: impl AsyncFn(&Proposal, &Cluster) -> Result<T, Stopped>,
) -> Result<(Proposal, T)> {
    let mut outdated = Vec::new();
    for _ in 0..PLANS {
        let proposal = Proposal {
            outdated,
            ..propose(cluster).await?
        };
        confirm(&proposal)?;
        match commit(&proposal, cluster).await {
            Ok(done) => return Ok((proposal, done)),
            Err(Stopped::Failed(error)) => return Err(error),
            Err(Stopped::Outdated(nodes)) => outdated = nodes,
        }
        cluster.refresh().await;
    }
    Err(Stopped::Outdated(outdated).into())
}

impl Proposed {
    pub async fn read(cluster: &Cluster, node: usize, wanted: &Wanted) -> Answer<Self> {
        let diff = cluster.ask(node, calls::Diff(wanted.clone())).await?;
        Ok(Self {
            node,
            name: cluster.name(node).into(),
            diff,
            wanted: wanted.clone(),
        })
    }

    /// Why the changes cannot be made. A management port comes before whatever it has on it.
    pub fn refusals(&self, cluster: &Cluster) -> Vec<String> {
        let conflicts = || {
            self.diff
                .conflicts
                .iter()
                .map(|conflict| format!("{}: {conflict}", self.name))
                .collect()
        };
        self.objection(cluster)
            .map_or_else(conflicts, |objection| vec![objection])
    }

    /// Why not to disturb a port that has become a management port, or joined a bond, since it was applied.
    fn objection(&self, cluster: &Cluster) -> Option<String> {
        let links = &cluster.facts(self.node).ok()?.links;
        let is_changed = |link: &&Link| {
            link.mac.is_some()
                && self
                    .diff
                    .changes
                    .iter()
                    .any(|change| change.setting().port == link.name)
        };
        let (cause, _) = links
            .iter()
            .filter(is_changed)
            .find_map(|link| binding::objection(link, links, 0))?;
        Some(format!("{}: {cause} Change that first.", self.name))
    }
}

impl Proposal {
    pub async fn new(cluster: &Cluster, wanted: Vec<(usize, Wanted)>) -> Result<Self> {
        let progress = Progress::start("Reading the nodes", wanted.len());
        let read = async |node| {
            let (_, wanted) = wanted
                .iter()
                .find(|(other, _)| *other == node)
                .expect("one of the nodes given");
            progress.step(Proposed::read(cluster, node, wanted)).await
        };
        let nodes = cluster
            .each(wanted.iter().map(|(node, _)| *node), read)
            .await?;
        let in_conflict = nodes.iter().filter(|node| !node.diff.conflicts.is_empty());
        refuse(
            in_conflict
                .flat_map(|node| node.refusals(cluster))
                .collect(),
        )?;
        Ok(Self {
            nodes,
            ..Self::default()
        })
    }

    /// Checks everything that can be checked before a change, and proposes the file's configuration.
    pub async fn to_apply(cluster: &Cluster, manner: Manner) -> Result<Self> {
        cluster.require_all()?;
        refuse_missing_ports(cluster)?;
        // Only `heal` knows whether a cable works again. Without a loop there is no detour, and no `heal` to end one.
        let avoided = &match cluster.topology.fabric.has_loop() {
            true => Outage {
                unasked: Default::default(),
                ..cluster.avoided()
            },
            false => Outage::default(),
        };
        let topology = &cluster.topology;
        let binding = &cluster.binding;
        let detour = cluster.detour().followed_by(topology, binding, avoided);
        let Manner { persist, take_over } = manner;
        let wanted = |node| Wanted {
            persist,
            take_over,
            detour: detour.clone(),
            ..wanted::wanted(topology, binding, node, avoided)
        };
        // A port in InfiniBand mode has no MAC address to plan with. Its firmware goes first, alone.
        let firmware_only = |node| {
            let mut wanted = wanted(node);
            wanted
                .settings
                .retain(|setting| setting.stage() == Stage::Firmware);
            (
                node,
                Wanted {
                    defaults: Default::default(),
                    persist: false,
                    ..wanted
                },
            )
        };
        let early: Vec<_> = infiniband_nodes(cluster)
            .into_iter()
            .map(firmware_only)
            .collect();
        let wanted = if early.is_empty() {
            cluster.nodes().map(|node| (node, wanted(node))).collect()
        } else {
            early
        };
        let (findings, proposal) =
            tokio::join!(check(cluster, avoided), Self::new(cluster, wanted));
        let mut proposal = Self {
            findings: findings?,
            ..proposal?
        };
        proposal
            .findings
            .retain(|finding| !take_over || finding.code != Code::PortClaimed);
        for Proposed {
            node, name, diff, ..
        } in &proposal.nodes
        {
            let blocking = firewalls::findings(topology, &diff.blocks, Severity::Warning);
            let damaged = cluster
                .facts(*node)
                .ok()
                .and_then(|facts| preflight::damaged(facts, diff.unrecorded, Severity::Warning));
            proposal.findings.extend(
                blocking
                    .into_iter()
                    .chain(damaged)
                    .map(|finding| finding.on(name)),
            );
        }
        // The ports that the file no longer names are given back, and have not been checked.
        refuse(
            proposal
                .nodes
                .iter()
                .filter_map(|node| node.objection(cluster))
                .collect(),
        )
        .map(|()| proposal)
    }

    /// Adds the nodes that the file had when it was last applied, and has no more.
    pub async fn with_former_nodes(mut self, cluster: &Cluster) -> Self {
        let (former, findings) = former::of(cluster).await;
        self.findings.extend(findings);
        Self { former, ..self }
    }

    /// Each node's name and changes.
    pub fn diffs(&self) -> impl Iterator<Item = (&str, &Diff)> {
        let former = self
            .former
            .iter()
            .map(|former| (former.name.as_str(), &former.diff));
        self.nodes
            .iter()
            .map(|node| (node.name.as_str(), &node.diff))
            .chain(former)
    }

    pub fn has_work(&self) -> bool {
        self.diffs().any(|(_, diff)| diff.has_work())
    }

    /// Those of the file's own nodes.
    pub fn parties<'a>(&'a self, cluster: &'a Cluster) -> Result<Vec<Party<'a>>> {
        let party = |Proposed {
                         node,
                         name,
                         diff,
                         wanted,
                     }: &'a Proposed| {
            let remote = cluster
                .remote(*node)
                .map_err(|cause| Error::could_not_run(cause.on(name).to_string()))?;
            Ok(Party {
                name,
                remote,
                wanted,
                shown: Some(diff),
                is_returning: wanted.restore,
            })
        };
        self.nodes.iter().map(party).collect()
    }

    /// Makes the changes on all the file's nodes, or on none. Returns what the user must see to.
    pub async fn commit(&self, cluster: &Cluster, command: &str) -> Result<Vec<String>, Stopped> {
        if !self.has_work() {
            return Ok(Vec::new());
        }
        let changes = || self.nodes.iter().flat_map(|node| &node.diff.changes);
        let moves_a_route = changes()
            .any(|change| matches!(change, Change::Alter { to, .. } if to.stage() == Stage::Route));
        let adds_an_address = changes()
            .any(|change| matches!(change, Change::Add { to } if to.stage() == Stage::Address));
        transaction::all_or_none(
            &self.parties(cluster)?,
            command,
            moves_a_route && adds_an_address,
        )
        .await
    }

    /// The nodes whose firmware waits for a reboot, now that the proposal is committed.
    pub async fn awaiting_reboot(&self, cluster: &Cluster) -> Result<Vec<usize>> {
        let mut waiting = Vec::new();
        for Proposed { node, diff, .. } in &self.nodes {
            let changed = diff
                .changes
                .iter()
                .map(|change| change.setting())
                .filter(|s| s.stage() == Stage::Firmware);
            let settings: Vec<_> = changed
                .chain(diff.pending.iter().filter(|s| s.stage() == Stage::Firmware))
                .cloned()
                .collect();
            if !settings.is_empty() {
                let amend = Wanted {
                    settings,
                    amend: true,
                    ..Wanted::default()
                };
                let now = &Self::new(cluster, vec![(*node, amend)]).await?.nodes[0].diff;
                waiting.extend(now.awaits_reboot().then_some(*node));
            }
        }
        Ok(waiting)
    }
}

pub fn infiniband_nodes(cluster: &Cluster) -> Vec<usize> {
    let has_one = |node: &usize| {
        cluster
            .binding
            .iter()
            .any(|(at, port)| at.node == *node && port.mac == Mac::NONE)
    };
    cluster.nodes().filter(has_one).collect()
}

fn refuse_missing_ports(cluster: &Cluster) -> Result<()> {
    let missing = cluster.nodes().flat_map(|node| cluster.missing(node));
    refuse(
        missing
            .map(|port| format!("{}: {}", cluster.topology.label(port.at), port.cause))
            .collect(),
    )
}

/// Refuses what must not be applied, and returns the warnings.
async fn check(cluster: &Cluster, avoided: &Outage) -> Result<Vec<Finding>> {
    let topology = &cluster.topology;
    let read = async |node| {
        let cards = cards::chained(topology, &cluster.binding, node);
        let (ports, firmware) = tokio::try_join!(
            cluster.read_ports(node, Detail::Claims),
            cluster.ask(node, calls::Firmware(cards))
        )?;
        let ssh_client = cluster
            .remote(node)?
            .login
            .connection
            .map(|[client, _]| client);
        Ok(preflight::Node {
            facts: cluster.facts(node)?.clone(),
            ports,
            firmware,
            ssh_client,
        })
    };
    let nodes = cluster.each(cluster.nodes(), read).await?;
    let mut findings = preflight::check(topology, &nodes, avoided);
    check_software(cluster, &nodes, &mut findings).await?;
    for (node, report) in routers::reports(cluster).await {
        findings
            .extend(diagnose::routers::slow(&report).map(|finding| finding.on(cluster.name(node))));
    }
    refuse(
        findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .map(Finding::to_string)
            .collect(),
    )?;
    Ok(findings)
}

/// Adds the one finding about missing software, in place of those that only follow from it.
async fn check_software(
    cluster: &Cluster,
    nodes: &[preflight::Node],
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let ask = async |node: usize| {
        let needs = packages::needs(&cluster.topology, &nodes[node].ports);
        let software = needs.iter().map(|need| need.software.clone()).collect();
        let absent = cluster.ask(node, calls::Software(software)).await?;
        Ok(packages::Checked {
            name: cluster.name(node),
            kernel: &nodes[node].facts.kernel,
            needs,
            absent,
        })
    };
    let checked = cluster.each(cluster.nodes(), ask).await?;
    for node in checked.iter().filter(|node| node.lacks_firmware_tool()) {
        findings.retain(|found| {
            found.code != Code::ChainingUnsupported || found.node.as_deref() != Some(node.name)
        });
    }
    findings.extend(packages::finding(&checked));
    Ok(())
}

fn refuse(reasons: Vec<String>) -> Result<()> {
    if reasons.is_empty() {
        Ok(())
    } else {
        Err(Error::bad_input(format!(
            "{}\nNothing was changed.",
            reasons.join("\n")
        )))
    }
}
