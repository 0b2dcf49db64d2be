//! Nodes that a fabric was applied to, and that its file no longer has.

use futures_util::future::join_all;

use super::transaction::Participant;
use crate::cluster::{Cluster, Member, Snapshot};
use crate::fabric::{self, FileName, Node};
use crate::facts::{Held, Link, NodeFacts, binding};
use crate::node::protocol::calls;
use crate::plan::change::Diff;
use crate::plan::request::{Release, Wanted};
use crate::plan::roster::{self, Peer};
use crate::record::finding::{Code, Finding};
use crate::ssh::remote::{Answer, NodeError};

/// One such node, connected, and what taking the fabric down there would change.
pub struct Former {
    pub name: String,
    pub host: String,
    pub diff: Diff,
    member: Member,
    wanted: Wanted,
}

impl Former {
    /// `None` if the machine holds nothing of this cluster's fabric, as when another file has been applied there.
    pub async fn at(cluster: &Cluster, name: &str, host: &str) -> Answer<Option<Self>> {
        let node = Node {
            name: name.into(),
            host: fabric::ssh_host(host).map_err(NodeError::Unusable)?,
            ..cluster.topology.nodes[0].clone()
        };
        let member = cluster.dial_other(&node).await?;
        let ports = ports_to_give_back(cluster, &member.facts);
        if ports.is_empty() {
            return Ok(None);
        }
        for port in &ports {
            if let Some((cause, _)) = binding::objection(port, &member.facts.links, 0) {
                return Err(NodeError::Unusable(cause.trim_end_matches('.').into()));
            }
        }
        let wanted = Wanted::Release(Release {
            ports: ports.into_iter().map(Link::id).collect(),
            recognised: Vec::new(),
        });
        let diff = member.remote.ask(calls::Diff(wanted.clone())).await?;
        if !diff.conflicts.is_empty() {
            return Err(NodeError::Unusable(diff.conflicts.join("; ")));
        }
        Ok(Some(Self {
            name: node.name,
            host: node.host,
            diff,
            member,
            wanted,
        }))
    }

    pub fn participant(&self) -> Participant<'_> {
        Participant {
            name: &self.name,
            remote: &self.member.remote,
            wanted: &self.wanted,
            shown: Some(&self.diff),
            is_returning: false,
        }
    }
}

/// The ports on which a machine holds this fabric. It has none if it is still in the file under another name.
fn ports_to_give_back<'a>(snapshot: &Snapshot, facts: &'a NodeFacts) -> Vec<&'a Link> {
    let now = roster::of(&snapshot.topology, &snapshot.binding);
    for mac in facts.links.iter().filter_map(|link| link.mac) {
        if now.iter().any(|peer| peer.macs.contains(&mac)) {
            return Vec::new();
        }
    }
    let mut names = Vec::new();
    for held in &facts.fabrics {
        if is_this_fabric(snapshot, held, &now) {
            names.extend(&held.ports);
        }
    }
    facts
        .links
        .iter()
        .filter(|link| names.contains(&&link.name))
        .collect()
}

/// The same machines may have a second fabric on other ports.
fn is_this_fabric(snapshot: &Snapshot, held: &Held, now: &[Peer]) -> bool {
    // State that the first release stored has no roster.
    if held.roster.is_empty() {
        let subnet = snapshot.topology.subnet;
        return held
            .addresses
            .iter()
            .any(|address| subnet.contains(&address.addr()));
    }
    for old in &held.roster {
        for new in now {
            if new.shares_a_port(old) || (new.host == old.host && new.address == old.address) {
                return true;
            }
        }
    }
    false
}

/// The command that cleans such a node later.
pub fn remedy(file: &FileName, host: &str) -> String {
    let host = crate::text::quoted(host);
    format!("To clean it, run hopring down {file} --former {host}.")
}

fn rosters(snapshot: &Snapshot) -> impl Iterator<Item = &[Peer]> {
    snapshot
        .nodes()
        .filter_map(|node| Some(&snapshot.held(node)?.roster[..]))
}

/// The nodes that the fabric was applied to, and that the file does not have.
pub fn departed(snapshot: &Snapshot) -> Vec<&Peer> {
    let now = roster::of(&snapshot.topology, &snapshot.binding);
    let mut departed = Vec::new();
    for roster in rosters(snapshot) {
        for gone in roster::departed(roster, &now) {
            if !departed.contains(&gone) && is_vouched_for(snapshot, &now, roster, gone) {
                departed.push(gone);
            }
        }
    }
    departed
}

/// No one node is believed about which hosts to log in to: each that its `roster` names as a peer must name `gone` too.
fn is_vouched_for(snapshot: &Snapshot, now: &[Peer], roster: &[Peer], gone: &Peer) -> bool {
    for (node, present) in snapshot.nodes().zip(now) {
        if roster.iter().any(|peer| peer.shares_a_port(present))
            && let Some(held) = snapshot.held(node)
            && !held.roster.is_empty()
            && !held.roster.contains(gone)
        {
            return false;
        }
    }
    true
}

/// The nodes that have left and can be cleaned, and what there is to say of all that have left or been renamed.
pub async fn of(cluster: &Cluster) -> (Vec<Former>, Vec<Finding>) {
    let mut findings = renamed(cluster);
    let departed = departed(cluster);
    let reaching = departed
        .iter()
        .map(|gone| Former::at(cluster, &gone.name, &gone.host));
    let reached = join_all(reaching).await;
    let mut formers = Vec::new();
    for (gone, former) in departed.into_iter().zip(reached) {
        let finding = match former {
            Ok(Some(former)) => {
                formers.push(former);
                let cause = "It has left the file, so its ports are given back.";
                Finding::info(Code::NodeLeft, cause, "")
            }
            Ok(None) => {
                let cause = "It has left the file, and holds nothing of this fabric any more.";
                Finding::info(Code::NodeLeft, cause, "")
            }
            Err(why) => {
                let cause = format!("It has left the file, but keeps its old addresses: {why}.");
                Finding::warning(
                    Code::NodeLeft,
                    cause,
                    remedy(&cluster.topology.file, &gone.host),
                )
            }
        };
        findings.push(finding.on(&gone.name));
    }
    (formers, findings)
}

fn renamed(snapshot: &Snapshot) -> Vec<Finding> {
    let now = roster::of(&snapshot.topology, &snapshot.binding);
    let mut findings = Vec::new();
    for roster in rosters(snapshot) {
        for [old, new] in roster::renamed(roster, &now) {
            let cause = format!("It was called {old}. It keeps its history.");
            let finding = Finding::info(Code::NodeRenamed, cause, "").on(new);
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    findings
}
