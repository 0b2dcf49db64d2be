//! Nodes that a fabric was applied to, and that its file no longer has.

use futures_util::future::join_all;

use super::transaction::Party;
use crate::cluster::{Cluster, Member};
use crate::fabric::{self, Node};
use crate::facts::{Held, Link, binding};
use crate::node::protocol::calls;
use crate::plan::change::Diff;
use crate::plan::roster::{self, Peer};
use crate::plan::state::Wanted;
use crate::record::finding::{Code, Finding};
use crate::ssh::remote::{Answer, NodeError};

/// One such node, connected, and what taking the fabric down there would change.
pub struct Former {
    pub name: String,
    pub diff: Diff,
    member: Member,
    wanted: Wanted,
}

impl Former {
    /// `None` if the machine holds nothing of this cluster's fabric, as when another file has been applied there.
    pub async fn at(cluster: &Cluster, name: &str, host: &str) -> Answer<Option<Self>> {
        let host = fabric::ssh_host(host).map_err(NodeError::Unusable)?;
        let member = cluster
            .dial_other(&Node {
                name: name.into(),
                host,
                ..cluster.topology.nodes[0].clone()
            })
            .await?;
        let links = &member.facts.links;
        let now = roster::of(&cluster.topology, &cluster.binding);
        if links.iter().any(|link| {
            now.iter()
                .any(|peer| link.mac.is_some_and(|mac| peer.macs.contains(&mac)))
        }) {
            return Ok(None);
        }
        // The same machines may have a second fabric on other ports. The first release kept no roster.
        let is_here = |old: &Peer| {
            now.iter().any(|new| {
                new.shares_a_port(old) || (&new.host, new.address) == (&old.host, old.address)
            })
        };
        let is_ours = |held: &&Held| match &held.roster[..] {
            [] => held
                .addresses
                .iter()
                .any(|address| cluster.topology.subnet.contains(&address.addr())),
            roster => roster.iter().any(is_here),
        };
        let names = Vec::from_iter(
            member
                .facts
                .fabrics
                .iter()
                .filter(is_ours)
                .flat_map(|held| &held.ports),
        );
        let ports = Vec::from_iter(links.iter().filter(|link| names.contains(&&link.name)));
        if let Some((cause, _)) = ports
            .iter()
            .find_map(|port| binding::objection(port, links, 0))
        {
            return Err(NodeError::Unusable(cause.trim_end_matches('.').into()));
        }
        let wanted = Wanted {
            ports: ports.into_iter().map(Link::id).collect(),
            ..Wanted::default()
        };
        let diff: Diff = member.remote.ask(calls::Diff(wanted.clone())).await?;
        if !diff.conflicts.is_empty() {
            return Err(NodeError::Unusable(diff.conflicts.join("; ")));
        }
        Ok((!wanted.ports.is_empty()).then(|| Self {
            name: name.into(),
            diff,
            member,
            wanted,
        }))
    }

    pub fn party(&self) -> Party<'_> {
        Party {
            name: &self.name,
            remote: &self.member.remote,
            wanted: &self.wanted,
            shown: Some(&self.diff),
            is_returning: false,
        }
    }
}

/// The command that cleans such a node later.
pub fn remedy(host: &str) -> String {
    format!("To clean it, run hopring down FILE --former {host}.")
}

fn rosters(cluster: &Cluster) -> impl Iterator<Item = &[Peer]> {
    cluster
        .nodes()
        .filter_map(|node| Some(&cluster.held(node)?.roster[..]))
}

/// The nodes that the fabric was applied to, and that the file does not have.
pub fn departed(cluster: &Cluster) -> Vec<&Peer> {
    let now = roster::of(&cluster.topology, &cluster.binding);
    // No one node is believed about which hosts to log in to: each that it names as a peer must name that host too.
    let is_vouched_for = |roster: &[Peer], gone: &Peer| {
        let is_a_peer = |node: &usize| roster.iter().any(|peer| peer.shares_a_port(&now[*node]));
        let theirs = cluster
            .nodes()
            .filter(is_a_peer)
            .filter_map(|node| Some(&cluster.held(node)?.roster));
        theirs
            .filter(|theirs| !theirs.is_empty())
            .all(|theirs| theirs.contains(gone))
    };
    let mut departed: Vec<&Peer> = Vec::new();
    for roster in rosters(cluster) {
        let new = roster::departed(roster, &now)
            .into_iter()
            .filter(|gone| !departed.contains(gone));
        departed.extend(Vec::from_iter(
            new.filter(|gone| is_vouched_for(roster, gone)),
        ));
    }
    departed
}

/// The nodes that have left and can be cleaned, and what there is to say of all that have left or been renamed.
pub async fn of(cluster: &Cluster) -> (Vec<Former>, Vec<Finding>) {
    let now = roster::of(&cluster.topology, &cluster.binding);
    let mut findings = Vec::new();
    for [old, new] in rosters(cluster).flat_map(|roster| roster::renamed(roster, &now)) {
        let finding = Finding::info(
            Code::NodeRenamed,
            format!("It was called {old}. It keeps its history."),
            "",
        )
        .on(new);
        findings.extend((!findings.contains(&finding)).then_some(finding));
    }
    let departed = departed(cluster);
    let reached = join_all(
        departed
            .iter()
            .map(|gone| Former::at(cluster, &gone.name, &gone.host)),
    )
    .await;
    let mut formers = Vec::new();
    for (gone, former) in departed.into_iter().zip(reached) {
        let left = "It has left the file";
        let finding = match &former {
            Ok(Some(_)) => Finding::info(
                Code::NodeLeft,
                format!("{left}, so its ports are given back."),
                "",
            ),
            Ok(None) => Finding::info(
                Code::NodeLeft,
                format!("{left}, and holds nothing of this fabric any more."),
                "",
            ),
            Err(cause) => Finding::warning(
                Code::NodeLeft,
                format!("{left}, but keeps its old addresses: {cause}."),
                remedy(&gone.host),
            ),
        };
        findings.push(finding.on(&gone.name));
        formers.extend(former.ok().flatten());
    }
    (formers, findings)
}
