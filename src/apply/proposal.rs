//! What a command would change on a cluster, and the loop that shows it and carries it out.
//! `apply`, `down` and `heal` all go this way.

use futures_util::future::join_all;

use super::former::Former;
use super::transaction::{self, Participant, Stopped};
use crate::cluster::{Cluster, Snapshot, all_or_error};
use crate::error::{Error, Exit, Result};
use crate::fabric::NodeId;
use crate::facts::binding;
use crate::node::protocol::calls;
use crate::plan::change::{Change, Diff};
use crate::plan::request::Wanted;
use crate::plan::setting::Stage;
use crate::progress::Progress;
use crate::record::finding::{Code, Finding};
use crate::ssh::remote::Answer;

/// How often a command plans anew when nodes change between its plan and its locks.
const PLANS: usize = 4;

/// What is asked of each node, and what that would change there.
#[derive(Default)]
pub struct Proposal {
    pub nodes: Vec<Proposed>,
    /// The nodes that have left the file, and are to be cleaned.
    pub former: Vec<Former>,
    pub findings: Vec<Finding>,
    /// Why each node that the command goes ahead without is left as it is.
    pub passed_over: Vec<Error>,
    /// The nodes whose change made the proposal before this one void.
    pub outdated: Vec<String>,
}

/// One node's part of a proposal.
pub struct Proposed {
    pub node: NodeId,
    pub name: String,
    pub diff: Diff,
    pub wanted: Wanted,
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
        let mut proposal = propose(cluster).await?;
        proposal.outdated = outdated;
        if proposal.has_work() {
            let fix = "If it must not be disturbed, wait until it has ended.";
            for cause in cluster.job_warnings("and these changes may break its connections") {
                let finding = Finding::warning(Code::JobRunning, cause, fix);
                proposal.findings.push(finding);
            }
        }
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
    /// Asks the node what `wanted` would change there. The error names the node.
    pub async fn read(cluster: &Cluster, node: NodeId, wanted: Wanted) -> Answer<Self> {
        let name = cluster.name(node);
        let diff = cluster.ask(node, calls::Diff(wanted.clone())).await;
        Ok(Self {
            node,
            name: name.into(),
            diff: diff.map_err(|cause| cause.on(name))?,
            wanted,
        })
    }

    /// Why the changes cannot be made. A management port comes before whatever it has on it.
    pub fn refusals(&self, snapshot: &Snapshot) -> Vec<String> {
        if let Some(objection) = self.objection(snapshot) {
            return vec![objection];
        }
        let conflicts = self.diff.conflicts.iter();
        conflicts
            .map(|conflict| format!("{}: {conflict}", self.name))
            .collect()
    }

    /// Why not to disturb a port that has become a management port, or joined a bond, since it was applied.
    pub fn objection(&self, snapshot: &Snapshot) -> Option<String> {
        let links = &snapshot.facts(self.node).ok()?.links;
        let changes = &self.diff.changes;
        for link in links {
            let is_changed = changes
                .iter()
                .any(|change| change.setting().port == link.name);
            if link.mac.is_some()
                && is_changed
                && let Some((cause, _)) = binding::objection(link, links, 0)
            {
                return Some(format!("{}: {cause} Change that first.", self.name));
            }
        }
        None
    }
}

impl Proposal {
    /// Asks each node what its `Wanted` would change, and refuses if anything is in the way.
    pub async fn new(cluster: &Cluster, wanted: Vec<(NodeId, Wanted)>) -> Result<Self> {
        let progress = Progress::start("Reading the nodes", wanted.len());
        let reading = wanted
            .into_iter()
            .map(|(node, wanted)| progress.step(Proposed::read(cluster, node, wanted)));
        let nodes = all_or_error(Exit::CouldNotRun, join_all(reading).await)?;
        let mut refusals = Vec::new();
        for node in &nodes {
            if !node.diff.conflicts.is_empty() {
                refusals.extend(node.refusals(cluster));
            }
        }
        refuse(refusals)?;
        Ok(Self {
            nodes,
            ..Self::default()
        })
    }

    /// Each node's name and changes.
    pub fn diffs(&self) -> impl Iterator<Item = (&str, &Diff)> {
        let present = self
            .nodes
            .iter()
            .map(|node| (node.name.as_str(), &node.diff));
        let former = self
            .former
            .iter()
            .map(|node| (node.name.as_str(), &node.diff));
        present.chain(former)
    }

    pub fn has_work(&self) -> bool {
        self.diffs().any(|(_, diff)| diff.has_work())
    }

    /// A yes that was typed holds for the plan that was shown, and for no other. Only one that was
    /// given in advance holds for a plan that replaces it.
    pub fn require_same_plan(&self, is_agreed_in_advance: bool) -> Result<()> {
        if self.outdated.is_empty() || is_agreed_in_advance {
            return Ok(());
        }
        let outdated = self.outdated.join(", ");
        Err(Error::could_not_run(format!(
            "{outdated} changed after the plan was shown, so nothing was changed. Run the command again for the new plan."
        )))
    }

    /// The file's own nodes, as participants of a transaction.
    pub fn participants<'a>(&'a self, cluster: &'a Cluster) -> Result<Vec<Participant<'a>>> {
        let mut participants = Vec::new();
        for proposed in &self.nodes {
            let remote = cluster
                .remote(proposed.node)
                .map_err(|cause| Error::could_not_run(cause.on(&proposed.name).to_string()))?;
            participants.push(Participant {
                name: &proposed.name,
                remote,
                wanted: &proposed.wanted,
                shown: Some(&proposed.diff),
                is_returning: proposed.wanted.is_return(),
            });
        }
        Ok(participants)
    }

    /// Makes the changes on all the file's nodes, or on none. Returns what the user must see to.
    pub async fn commit(&self, cluster: &Cluster, command: &str) -> Result<Vec<String>, Stopped> {
        if !self.has_work() {
            return Ok(Vec::new());
        }
        let mut moves_a_route = false;
        let mut adds_an_address = false;
        for change in self.nodes.iter().flat_map(|node| &node.diff.changes) {
            match change {
                Change::Alter { to, .. } if to.stage() == Stage::Route => moves_a_route = true,
                Change::Add { to } if to.stage() == Stage::Address => adds_an_address = true,
                _ => {}
            }
        }
        let addresses_first = moves_a_route && adds_an_address;
        transaction::all_or_none(&self.participants(cluster)?, command, addresses_first).await
    }
}

/// Stops the command before any change, if there is a reason to.
pub fn refuse(reasons: Vec<String>) -> Result<()> {
    if reasons.is_empty() {
        return Ok(());
    }
    let reasons = reasons.join("\n");
    Err(Error::bad_input(format!("{reasons}\nNothing was changed.")))
}
