//! Takes back a transaction from its journal.

use std::io;

use super::store::{self, Lock};
use super::take_over::System;
use super::{engine, persist};
use crate::node::host::{Host, inventory};
use crate::node::protocol::AgentError;
use crate::plan::state::{Journal, NodeState};

/// Takes back the transaction in the node's journal, if there is one that was never prepared.
pub fn unprepared(lock: &Lock, host: &mut Host) -> Result<(), AgentError> {
    match store::journal()? {
        Some(journal) if journal.prepared.is_none() => take_back(lock, host, journal),
        _ => Ok(()),
    }
}

/// The journal goes even if something is left: that is reported now, and must not block every later apply.
pub fn take_back(lock: &Lock, host: &mut Host, mut journal: Journal) -> Result<(), AgentError> {
    journal.follow_renames(&inventory::port_ids(host));
    let system = System::of(host);
    let meanwhile = journal.taken_meanwhile();
    let mut left = Vec::new();

    if let Err(error) = system.change(&journal.taken, &meanwhile) {
        left.push(error.to_string());
    }
    let causes = engine::enforce_most(host, &journal.undo)?;
    left.extend(engine::unmet(host, &journal.undo)?);
    if let Err(error) = system.change(&meanwhile, &journal.previous.taken()) {
        left.push(error.to_string());
    }
    let mut state = journal.previous;
    if let Err(error) = restore_files(&state) {
        left.push(error.to_string());
    }

    // Recorded, since a controller that has died is not there to be told.
    state.left.extend(left.iter().cloned());
    lock.write_state(&state)?;
    if left.is_empty() {
        return Ok(());
    }
    left.extend(causes);
    Err(AgentError::NotRestored(left))
}

fn restore_files(state: &NodeState) -> io::Result<()> {
    persist::service::discard_staged()?;
    persist::install(state)?;
    persist::finish(state)?;
    persist::service::commit(state)
}
