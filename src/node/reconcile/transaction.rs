//! One change to the node, from its journal to its commit or rollback.

use std::io;

use super::store::{self, Lock};
use super::survey::Survey;
use super::take_over::System;
use super::{engine, files, persist};
use crate::node::host::{Host, Kept, inventory, route};
use crate::node::protocol::AgentError;
use crate::plan::change::{Diff, Goal};
use crate::plan::diff::Transition;
use crate::plan::goals;
use crate::plan::setting::{Item, Stage};
use crate::plan::state::{Journal, NodeState, PreparedTransaction, Taken, Wanted};

/// How many changes a node remembers having made.
const REMEMBERED: usize = 64;

pub struct Transaction {
    lock: Lock,
    host: Host,
    wanted: Wanted,
    next: Transition,
    journal: Journal,
    /// What is not hopring's on the ports. It is there from the first change on.
    kept: Option<Kept>,
    /// A change has been begun.
    is_touched: bool,
    /// What the user must see to once it is committed.
    notes: Vec<String>,
}

impl Transaction {
    /// Takes the lock, and refuses unless the changes are those that were `shown`.
    pub fn begin(holder: &str, wanted: Wanted, shown: Option<&Diff>) -> Result<Self, AgentError> {
        let lock = Lock::take(holder)?;
        let mut host = Host::open()?;
        let mut survey = Survey::of(&mut host, &wanted)?;
        if shown.is_some_and(|shown| !survey.diff.is_as_shown(shown)) {
            return Err(AgentError::Outdated);
        }
        if survey.diff.uncommitted {
            undo(&lock, &mut host)?;
            survey = Survey::of(&mut host, &wanted)?;
        }
        let Survey {
            previous,
            next,
            live,
            ..
        } = survey;
        if !next.conflicts.is_empty() {
            return Err(AgentError::Conflicts(next.conflicts));
        }
        let undo = goals::undo(&next.goals, &live);
        let journal = Journal {
            previous,
            undo,
            ports: wanted.ports.clone(),
            taken: next.state.taken(),
            prepared: None,
        };
        Ok(Self {
            lock,
            host,
            wanted,
            next,
            journal,
            kept: None,
            is_touched: false,
            notes: Vec::new(),
        })
    }

    /// Writes the journal. Giving the ports back goes ahead without one if there is no room for it.
    pub fn start(&mut self) -> io::Result<()> {
        let kept_aside = self.lock.keep_damaged_aside()?;
        self.notes.extend(
            kept_aside
                .iter()
                .map(|path| format!("the damaged file is kept as {path}")),
        );
        // A change that was left prepared has been built on, and so stays.
        self.lock.close()?;
        self.is_touched = true;
        match self.lock.write_journal(&self.journal) {
            Err(error) if self.wanted.is_release() && files::is_disk_full(&error) => Ok(()),
            written => written,
        }
    }

    pub fn apply(&mut self, through: Stage) -> Result<(), AgentError> {
        if !self.is_touched {
            return Err(AgentError::Unexpected(
                "the journal has not been written".into(),
            ));
        }
        if self.kept.is_none() {
            self.kept = Some(self.install()?);
        }
        if through > Stage::RdmaDevice && !self.next.deferred.is_empty() {
            self.enforce(Stage::RdmaDevice)?;
            self.read_deferred()?;
        }
        self.enforce(through)?;
        let unmet = if through == Stage::Redirect {
            engine::unmet(&mut self.host, &self.next.goals)?
        } else {
            Vec::new()
        };
        if unmet.is_empty() {
            Ok(())
        } else {
            Err(AgentError::Unmet(unmet))
        }
    }

    /// Comes first, so that a network manager has let go of the ports before they are configured.
    /// Returns what is not hopring's on them then.
    fn install(&mut self) -> io::Result<Kept> {
        let held = self
            .journal
            .previous
            .fabrics
            .iter()
            .filter(|fabric| fabric.shares_a_port(&self.wanted.ports));
        let known = held
            .flat_map(|fabric| &fabric.ports)
            .chain(&self.wanted.ports)
            .map(|port| port.name.as_str());
        let raised = self
            .wanted
            .settings
            .iter()
            .filter(|setting| setting.item == Item::Up(true));
        let ports = Vec::from_iter(known.chain(raised.map(|setting| setting.port.as_str())));
        let mut kept = self.host.foreign_on(&ports)?;
        let before = self.journal.previous.taken();
        let let_go = persist::install(&self.next.state)?;
        self.notes
            .extend(System::of(&self.host).change(&before, &taken_meanwhile(&self.journal))?);
        if let_go || self.journal.taken != before {
            self.host.put_back(&mut kept)?;
            kept = self.host.foreign_on(&ports)?;
        }
        // The engine sees to these, and may make one anew with hopring's mark, as after NetworkManager has let go of it.
        for goal in &self.next.goals {
            if let Item::Address { address, .. } = goal.setting().item {
                kept = kept.without_address(address);
            }
        }
        Ok(kept)
    }

    /// Reads the values of the RDMA devices that have just been made, and journals them before they are changed.
    fn read_deferred(&mut self) -> Result<(), AgentError> {
        let live = self
            .host
            .observe(&self.next.deferred, &[], |stage| stage == Stage::RdmaTuning)?;
        self.journal.undo.extend(
            live.values()
                .map(|found| Goal::Present(found.setting.clone())),
        );
        self.lock.write_journal(&self.journal)?;
        self.next.resolve_deferred(&self.wanted, &live);
        if self.next.conflicts.is_empty() {
            Ok(())
        } else {
            Err(AgentError::Conflicts(self.next.conflicts.clone()))
        }
    }

    /// A default that the driver will not set is recorded as declined, and is no failure.
    fn enforce(&mut self, through: Stage) -> io::Result<()> {
        let mut declined = Vec::new();
        engine::enforce(
            &mut self.host,
            &self.next.goals,
            through,
            |setting, error| {
                // A card with smaller hairpin queues than the default calls that size invalid.
                let too_much = error.kind() == io::ErrorKind::InvalidInput
                    && setting.stage() == Stage::Devlink;
                let lacking = (too_much
                    || setting.is_offload_copy()
                    || error.kind() == io::ErrorKind::Unsupported)
                    && self.wanted.defaults.contains(&setting.slot());
                lacking.then(|| declined.push(setting.clone())).ok_or(error)
            },
        )?;
        self.next
            .goals
            .retain(|goal| !declined.contains(goal.setting()));
        for fabric in self
            .next
            .state
            .fabrics
            .iter_mut()
            .filter(|fabric| fabric.shares_a_port(&self.wanted.ports))
        {
            fabric.declined.extend(declined.iter().cloned());
        }
        Ok(())
    }

    /// Names what is not hopring's and has gone for good. The far end's changes can take things away too.
    fn lost(&mut self) -> io::Result<Vec<String>> {
        self.kept
            .as_mut()
            .map_or(Ok(Vec::new()), |kept| self.host.put_back(kept))
    }

    fn finish_files(&mut self) -> io::Result<()> {
        // A container may not be allowed to, and then has learnt no path MTU worth the failure.
        let _ = route::flush_cache();
        // Before the managers are let at the ports, so that they find their own configuration.
        self.notes.extend(
            System::of(&self.host).change(&taken_meanwhile(&self.journal), &self.journal.taken)?,
        );
        persist::finish(&self.next.state)
    }

    /// Does all that can fail, so that committing only removes the journal.
    pub fn prepare(&mut self, prepared: PreparedTransaction) -> Result<(), AgentError> {
        let lost = self.lost()?;
        if !lost.is_empty() {
            return Err(AgentError::Unmet(
                lost.into_iter()
                    .map(|what| format!("{what} is lost"))
                    .collect(),
            ));
        }
        self.finish_files()?;
        let changes = &mut self.next.state.changes;
        changes.push(prepared.number);
        changes.drain(..changes.len().saturating_sub(REMEMBERED));
        let journal = Journal {
            prepared: Some(prepared),
            ..self.journal.clone()
        };
        self.lock.prepare(&self.next.state, &journal)?;
        self.journal = journal;
        Ok(())
    }

    /// Returns what the user must see to. A change that concerns this node alone need not have been prepared.
    pub fn commit(&mut self) -> io::Result<Vec<String>> {
        if self.journal.prepared.is_some() {
            self.lock.close()?;
        } else {
            let lost = self.lost()?;
            self.notes.extend(
                lost.into_iter()
                    .map(|what| format!("{what} is not hopring's, and could not be put back")),
            );
            self.finish_files()?;
            self.lock.write_state(&self.next.state)?;
        }
        Ok(std::mem::take(&mut self.notes))
    }

    pub fn roll_back(mut self) -> Result<(), AgentError> {
        if !self.is_touched {
            return Ok(());
        }
        // From here on, a crash must not leave it looking prepared.
        if self.journal.prepared.take().is_some() {
            let _ = self.lock.write_journal(&self.journal);
        }
        let undone = take_back(&self.lock, &mut self.host, self.journal.clone());
        self.lost().map_err(Into::into).and(undone)
    }

    /// The controller has gone. A prepared change stays, for the next command to settle.
    pub fn abandon(self) -> Result<(), AgentError> {
        if self.journal.prepared.is_some() {
            Ok(())
        } else {
            self.roll_back()
        }
    }
}

/// Commits or takes back the prepared change of this number, if it is still here.
pub fn resolve(holder: &str, number: u64, commit: bool) -> Result<(), AgentError> {
    let lock = Lock::take(holder)?;
    let is_it = |journal: &Journal| {
        journal
            .prepared
            .as_ref()
            .is_some_and(|prepared| prepared.number == number)
    };
    match store::journal()?.filter(is_it) {
        Some(_) if commit => Ok(lock.close()?),
        Some(journal) => take_back(&lock, &mut Host::open()?, journal),
        None => Ok(()),
    }
}

/// While a transaction lasts, the ports of both the old state and the new are out of their managers' files.
fn taken_meanwhile(journal: &Journal) -> Vec<Taken> {
    [journal.previous.taken(), journal.taken.clone()].concat()
}

/// Takes back the transaction in the journal, if there is one that was never prepared.
pub fn undo(lock: &Lock, host: &mut Host) -> Result<(), AgentError> {
    store::journal()?
        .filter(|journal| journal.prepared.is_none())
        .map_or(Ok(()), |journal| take_back(lock, host, journal))
}

/// The journal goes even if something is left: that is reported now, and must not block every later apply.
fn take_back(lock: &Lock, host: &mut Host, mut journal: Journal) -> Result<(), AgentError> {
    journal.follow_renames(&inventory::port_ids(host));
    let (system, meanwhile) = (System::of(host), taken_meanwhile(&journal));
    let mut left = Vec::from_iter(
        system
            .change(&journal.taken, &meanwhile)
            .err()
            .map(|error| error.to_string()),
    );
    let causes = engine::enforce_most(host, &journal.undo)?;
    left.extend(engine::unmet(host, &journal.undo)?);
    left.extend(
        system
            .change(&meanwhile, &journal.previous.taken())
            .err()
            .map(|error| error.to_string()),
    );
    let files =
        persist::install(&journal.previous).and_then(|_| persist::finish(&journal.previous));
    left.extend(files.err().map(|error| error.to_string()));
    // Recorded, since a controller that has died is not there to be told.
    lock.write_state(&NodeState {
        left: [&journal.previous.left[..], &left].concat(),
        ..journal.previous
    })?;
    if left.is_empty() {
        Ok(())
    } else {
        Err(AgentError::NotRestored([left, causes].concat()))
    }
}
