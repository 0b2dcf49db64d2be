//! One change to the node, from its journal to its commit or rollback.

use std::io;

use super::store::{self, Lock};
use super::{engine, persist};
use crate::node::host::{Host, inventory, route};
use crate::node::protocol::AgentError;
use crate::plan::change::{Diff, Goal, Live};
use crate::plan::diff::{self, Transition};
use crate::plan::goals;
use crate::plan::setting::Stage;
use crate::plan::state::{Journal, NodeState, Wanted};

pub struct Transaction {
    lock: Lock,
    host: Host,
    wanted: Wanted,
    next: Transition,
    journal: Journal,
    /// The files that make it last have been written.
    installed: bool,
}

pub fn transition(host: &mut Host, state: &NodeState, wanted: &Wanted) -> io::Result<(Transition, Live)> {
    let ports: Vec<&str> = wanted.ports.iter().map(|port| port.name.as_str()).collect();
    let live = host.observe(&diff::concerned(state, wanted), &ports, |_| true)?;
    let mut next = diff::transition(state, wanted, &live);
    next.conflicts.extend(host.obstacles(&goals::changes(&next.goals, &live), &goals::pending(&next.goals, &live))?);
    Ok((next, live))
}

/// What applying `wanted` would do. It changes nothing.
pub fn diff(wanted: &Wanted) -> io::Result<Diff> {
    let mut host = Host::open()?;
    let state = store::state(&host)?;
    let (next, live) = transition(&mut host, &state, wanted)?;
    Ok(Diff {
        changes: goals::changes(&next.goals, &live),
        pending: goals::pending(&next.goals, &live),
        files: persist::outdated(&next.state),
        record_outdated: next.state != state,
        uncommitted: store::journal()?.is_some(),
        conflicts: next.conflicts,
        not_applied: next.not_applied,
    })
}

impl Transaction {
    pub fn begin(holder: &str, wanted: Wanted) -> Result<Self, AgentError> {
        let lock = Lock::take(holder)?;
        let mut host = Host::open()?;
        undo(&lock, &mut host)?;
        let previous = store::state(&host)?;
        let (next, live) = transition(&mut host, &previous, &wanted)?;
        if !next.conflicts.is_empty() {
            return Err(AgentError::Conflicts(next.conflicts));
        }
        let journal = Journal { previous, undo: goals::undo(&next.goals, &live), ports: wanted.ports.clone() };
        lock.write_journal(&journal)?;
        Ok(Self { lock, host, wanted, next, journal, installed: false })
    }

    pub fn apply(&mut self, through: Stage) -> Result<(), AgentError> {
        // First, so that a network manager has let go of the ports before they are configured.
        if !std::mem::replace(&mut self.installed, true) {
            let ports: Vec<&str> = self.wanted.ports.iter().map(|port| port.name.as_str()).collect();
            self.host.keeping(&ports, || persist::install(&self.next.state))?;
        }
        if through > Stage::RdmaDevice && !self.next.deferred.is_empty() {
            self.enforce(Stage::RdmaDevice)?;
            self.read_deferred()?;
        }
        self.enforce(through)?;
        let unmet =
            if through == Stage::Redirect { engine::unmet(&mut self.host, &self.next.goals)? } else { Vec::new() };
        if unmet.is_empty() { Ok(()) } else { Err(AgentError::Unmet(unmet)) }
    }

    /// Reads the values of the RDMA devices that have just been made, and journals them before they are changed.
    fn read_deferred(&mut self) -> Result<(), AgentError> {
        let live = self.host.observe(&self.next.deferred, &[], |stage| stage == Stage::RdmaTuning)?;
        self.journal.undo.extend(live.values().map(|found| Goal::Present(found.setting.clone())));
        self.lock.write_journal(&self.journal)?;
        self.next.resolve_deferred(&self.wanted, &live);
        if self.next.conflicts.is_empty() { Ok(()) } else { Err(AgentError::Conflicts(self.next.conflicts.clone())) }
    }

    /// A default that the driver will not set is recorded as declined, and is no failure.
    fn enforce(&mut self, through: Stage) -> io::Result<()> {
        let mut declined = Vec::new();
        engine::enforce(&mut self.host, &self.next.goals, through, |setting, error| {
            // A card with smaller hairpin queues than the default calls that size invalid.
            let too_much = error.kind() == io::ErrorKind::InvalidInput && setting.stage() == Stage::Devlink;
            let lacking = (too_much || error.kind() == io::ErrorKind::Unsupported)
                && self.wanted.defaults.contains(&setting.slot());
            lacking.then(|| declined.push(setting.clone())).ok_or(error)
        })?;
        self.next.goals.retain(|goal| !declined.contains(goal.setting()));
        for fabric in self.next.state.fabrics.iter_mut().filter(|fabric| fabric.shares_a_port(&self.wanted.ports)) {
            fabric.declined.extend(declined.iter().cloned());
        }
        Ok(())
    }

    pub fn commit(&self) -> io::Result<()> {
        // A container may not be allowed to, and then has learnt no path MTU worth the failure.
        let _ = route::flush_cache();
        persist::finish(&self.next.state)?;
        self.lock.settle(&self.next.state)
    }

    pub fn roll_back(mut self) -> Result<(), AgentError> {
        undo(&self.lock, &mut self.host)
    }
}

/// Takes back the transaction in the journal, if there is one. The journal goes even if something
/// is left: that is reported now, and must not block every later apply.
pub fn undo(lock: &Lock, host: &mut Host) -> Result<(), AgentError> {
    let Some(mut journal) = store::journal()? else { return Ok(()) };
    journal.follow_renames(&inventory::port_ids(host));
    let causes = engine::enforce_most(host, &journal.undo)?;
    let mut left = engine::unmet(host, &journal.undo)?;
    let files = persist::install(&journal.previous).and_then(|_| persist::finish(&journal.previous));
    left.extend(files.err().map(|error| error.to_string()));
    // Recorded, since a controller that has died is not there to be told.
    lock.settle(&NodeState { left: [&journal.previous.left[..], &left].concat(), ..journal.previous })?;
    if left.is_empty() { Ok(()) } else { Err(AgentError::NotRestored([left, causes].concat())) }
}
