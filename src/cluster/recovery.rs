//! Finishes or takes back a commit that was cut short.

use futures_util::future::join_all;

use super::Cluster;
use crate::facts::RecordFacts;
use crate::node::protocol::NodeRequest;
use crate::plan::state::Agreement;

/// A change that cannot be settled yet stays, and `validate` reports it.
pub async fn settle(cluster: &mut Cluster) {
    let records = || {
        cluster
            .members
            .iter()
            .flatten()
            .map(|member| &member.facts.record)
    };
    let Some(agreement) = records().find_map(|record| record.prepared.clone()) else {
        return;
    };
    let Some(commit) = decide(cluster, &agreement) else {
        return;
    };
    let resolve = async |node: usize| {
        let request = NodeRequest::Resolve {
            holder: holder("recovery"),
            number: agreement.number,
            commit,
        };
        if let Err(cause) = cluster.ask::<()>(node, request).await {
            tracing::warn!("{}: {cause}", cluster.name(node));
        }
    };
    let is_waiting = |node: &usize| {
        cluster
            .member(*node)
            .is_ok_and(|member| member.facts.record.prepared.as_ref() == Some(&agreement))
    };
    tracing::warn!(
        "an earlier change was cut short, and is {} now",
        if commit { "finished" } else { "taken back" }
    );
    join_all(cluster.nodes().filter(is_waiting).map(resolve)).await;
    cluster.refresh().await;
}

/// Whether to commit. No node commits before all are prepared, and none is taken back after one has committed.
fn decide(cluster: &Cluster, agreement: &Agreement) -> Option<bool> {
    let record_of = |mac| {
        let mut members = cluster.members.iter().flatten();
        members
            .find(|member| member.facts.links.iter().any(|link| link.mac == Some(mac)))
            .map(|member| &member.facts.record)
    };
    let parties: Vec<Option<&RecordFacts>> =
        agreement.parties.iter().copied().map(record_of).collect();
    let reached = || parties.iter().flatten();
    if reached().any(|record| record.is_busy) {
        None
    } else if reached().any(|record| record.committed.contains(&agreement.number)) {
        Some(true)
    } else if reached().any(|record| record.prepared.as_ref() != Some(agreement))
        || !parties.contains(&None)
    {
        Some(false)
    } else {
        None
    }
}

/// How another controller that is refused will hear of this one.
pub fn holder(command: &str) -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid())
        .ok()
        .flatten()
        .map(|user| user.name)
        .unwrap_or_default();
    let host = nix::sys::utsname::uname()
        .map(|names| names.nodename().to_string_lossy().into_owned())
        .unwrap_or_default();
    format!(
        "`hopring {command}` of {user}@{host} (process {})",
        std::process::id()
    )
}
