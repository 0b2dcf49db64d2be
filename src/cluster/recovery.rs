//! Finishes or takes back a commit that was cut short.

use futures_util::future::join_all;
use nix::unistd::{User, getuid};

use super::{Cluster, Snapshot};
use crate::fabric::{Mac, NodeId};
use crate::facts::RecordFacts;
use crate::node::protocol::calls;
use crate::plan::state::PreparedTransaction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Decision {
    Commit,
    RollBack,
    /// It cannot be known yet which is right.
    Wait,
}

/// A change that cannot be decided yet stays, and `validate` reports it.
pub async fn recover(cluster: &mut Cluster) {
    let found = cluster
        .all_facts()
        .find_map(|facts| facts.record.prepared.clone());
    let Some(prepared) = found else {
        return;
    };
    let mut records = Vec::new();
    for mac in &prepared.participants {
        records.push(record_of(cluster, *mac));
    }
    let decision = decide(&prepared, &records);
    match decision {
        Decision::Commit => tracing::warn!("an earlier change was cut short, and is finished now"),
        Decision::RollBack => {
            tracing::warn!("an earlier change was cut short, and is taken back now");
        }
        Decision::Wait => return,
    }
    let commit = decision == Decision::Commit;
    join_all(
        cluster
            .nodes()
            .map(|node| resolve(cluster, node, &prepared, commit)),
    )
    .await;
    cluster.refresh().await;
}

/// The record of the connected node that has this port.
fn record_of(snapshot: &Snapshot, mac: Mac) -> Option<&RecordFacts> {
    for facts in snapshot.all_facts() {
        if facts.links.iter().any(|link| link.mac == Some(mac)) {
            return Some(&facts.record);
        }
    }
    None
}

/// No node commits before all are prepared, and none is taken back after one has committed.
/// `records` has one for each participant, or `None` for one that was not reached.
fn decide(prepared: &PreparedTransaction, records: &[Option<&RecordFacts>]) -> Decision {
    let reached: Vec<&RecordFacts> = records.iter().flatten().copied().collect();
    if reached.iter().any(|record| record.is_busy) {
        return Decision::Wait;
    }
    if reached
        .iter()
        .any(|record| record.committed.contains(&prepared.number))
    {
        return Decision::Commit;
    }
    let are_all_prepared = reached
        .iter()
        .all(|record| record.prepared.as_ref() == Some(prepared));
    if are_all_prepared && reached.len() < records.len() {
        // The one that is out of reach may have committed.
        return Decision::Wait;
    }
    Decision::RollBack
}

/// Tells the node the decision, if it is waiting for one.
async fn resolve(cluster: &Cluster, node: NodeId, prepared: &PreparedTransaction, commit: bool) {
    let Ok(facts) = cluster.facts(node) else {
        return;
    };
    if facts.record.prepared.as_ref() != Some(prepared) {
        return;
    }
    let call = calls::Resolve {
        holder: holder("recovery"),
        number: prepared.number,
        commit,
    };
    if let Err(cause) = cluster.ask(node, call).await {
        tracing::warn!("{}: {cause}", cluster.name(node));
    }
}

/// How another controller that is refused a node's lock will hear of this one.
pub fn holder(command: &str) -> String {
    let user = match User::from_uid(getuid()) {
        Ok(Some(user)) => user.name,
        _ => String::new(),
    };
    let host = match nix::sys::utsname::uname() {
        Ok(names) => names.nodename().to_string_lossy().into_owned(),
        Err(_) => String::new(),
    };
    let process = std::process::id();
    format!("`hopring {command}` of {user}@{host} (process {process})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_finished_if_any_node_made_it_and_taken_back_only_if_none_can_have() {
        let transaction = PreparedTransaction {
            number: 7,
            participants: Vec::new(),
        };
        let untouched = RecordFacts {
            committed: vec![6],
            ..RecordFacts::default()
        };
        let prepared = RecordFacts {
            prepared: Some(transaction.clone()),
            ..untouched.clone()
        };
        let committed = RecordFacts {
            committed: vec![6, 7],
            ..RecordFacts::default()
        };
        let busy = RecordFacts {
            is_busy: true,
            ..prepared.clone()
        };
        let cases = [
            (Some(&prepared), Some(&prepared), Decision::RollBack),
            (Some(&prepared), Some(&committed), Decision::Commit),
            (None, Some(&committed), Decision::Commit),
            (None, Some(&untouched), Decision::RollBack),
            (None, Some(&prepared), Decision::Wait),
            (Some(&busy), Some(&committed), Decision::Wait),
            (Some(&busy), Some(&untouched), Decision::Wait),
        ];
        for (second, third, expected) in cases {
            let decision = decide(&transaction, &[Some(&prepared), second, third]);
            assert_eq!(decision, expected, "{second:?} {third:?}");
        }
    }
}
