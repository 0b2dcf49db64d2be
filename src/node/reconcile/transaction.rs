//! One change to the node, from its journal to its commit or rollback.
//!
//! The controller calls `begin`, `start`, `apply` for one stage after another, `prepare` and `commit`.

use std::io;

use super::store::{self, Lock};
use super::survey::Survey;
use super::take_over::System;
use super::{engine, files, persist, undo};
use crate::node::host::{Host, Kept, route};
use crate::node::protocol::AgentError;
use crate::plan::change::{Diff, Goal};
use crate::plan::diff::Transition;
use crate::plan::goals;
use crate::plan::request::Wanted;
use crate::plan::setting::{Item, Setting, Stage};
use crate::plan::state::{Journal, NodeState, PreparedTransaction, Taken};

/// How many changes a node remembers having made.
const REMEMBERED: usize = 64;

pub struct Transaction {
    lock: Lock,
    host: Host,
    wanted: Wanted,
    next: Transition,
    journal: Journal,
    /// See [`Survey::unrecorded_taken`].
    unrecorded_taken: Vec<Taken>,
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
            undo::unprepared(&lock, &mut host)?;
            survey = Survey::of(&mut host, &wanted)?;
        }
        let next = survey.next;
        if !next.conflicts.is_empty() {
            return Err(AgentError::Conflicts(next.conflicts));
        }
        let journal = Journal {
            previous: survey.previous,
            undo: goals::undo(&next.goals, &survey.live),
            ports: wanted.ports().to_vec(),
            taken: next.state.taken(),
            prepared: None,
        };
        Ok(Self {
            lock,
            host,
            wanted,
            next,
            journal,
            unrecorded_taken: survey.unrecorded_taken,
            kept: None,
            is_touched: false,
            notes: Vec::new(),
        })
    }

    /// Writes the journal. Giving the ports back goes ahead without one if there is no room for it.
    pub fn start(&mut self) -> io::Result<()> {
        for path in self.lock.keep_damaged_aside()? {
            self.notes
                .push(format!("the damaged file is kept as {path}"));
        }
        // `begin` has undone any other. A change that was left prepared has been built on, and so stays.
        if store::journal()?.is_some() {
            persist::service::commit(&self.journal.previous)?;
        }
        self.lock.close()?;
        persist::service::discard_staged()?;
        self.is_touched = true;
        let is_release = matches!(self.wanted, Wanted::Release(_));
        match self.lock.write_journal(&self.journal) {
            Err(error) if is_release && files::is_disk_full(&error) => Ok(()),
            written => written,
        }
    }

    /// Meets the goals up to this stage. After the last stage, it reads them all back.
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
        if through == Stage::Redirect {
            let unmet = engine::unmet(&mut self.host, &self.next.goals)?;
            if !unmet.is_empty() {
                return Err(AgentError::Unmet(unmet));
            }
        }
        Ok(())
    }

    /// Comes first, so that a network manager has let go of the ports before they are configured.
    /// Returns what is not hopring's on them then.
    fn install(&mut self) -> io::Result<Kept> {
        let ports = touched_ports(&self.journal.previous, &self.wanted);
        let mut kept = self.host.foreign_on(&ports)?;
        let taken_before = self.journal.previous.taken();
        let let_go = persist::install(&self.next.state)?;
        if matches!(self.wanted, Wanted::Configure(_)) {
            persist::service::stage(&self.next.state)?;
            if self.next.state.fabrics.iter().any(|fabric| fabric.persist)
                && persist::service::cannot_read(&self.journal.previous, &self.next.state)
            {
                // It could neither undo this change after a crash, nor restore it at the next boot.
                persist::service::commit(&self.next.state)?;
            }
        }
        let notes =
            System::of(&self.host).change(&taken_before, &self.journal.taken_meanwhile())?;
        self.notes.extend(notes);
        if let_go || self.journal.taken != taken_before {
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
        for found in live.values() {
            self.journal.undo.push(Goal::Present(found.setting.clone()));
        }
        self.lock.write_journal(&self.journal)?;
        self.next.resolve_deferred(&self.wanted, &live);
        if !self.next.conflicts.is_empty() {
            return Err(AgentError::Conflicts(self.next.conflicts.clone()));
        }
        Ok(())
    }

    /// A default that the driver will not set is recorded as declined, and is no failure.
    fn enforce(&mut self, through: Stage) -> io::Result<()> {
        let mut declined = Vec::new();
        engine::enforce(
            &mut self.host,
            &self.next.goals,
            through,
            |setting, error| {
                if !(self.wanted.is_default(setting) && is_declined(setting, &error)) {
                    return Err(error);
                }
                if setting.is_relay_filter() {
                    self.notes
                        .push(format!("its card refuses a relay's filter. {error}"));
                }
                declined.push(setting.clone());
                Ok(())
            },
        )?;
        self.next
            .goals
            .retain(|goal| !declined.contains(goal.setting()));
        for fabric in self.next.state.fabrics_on_mut(self.wanted.ports()) {
            fabric.declined.extend(declined.iter().cloned());
        }
        Ok(())
    }

    /// Puts back what is not hopring's, and names what has gone for good. The far end's changes can take things away too.
    fn put_back_foreign(&mut self) -> io::Result<Vec<String>> {
        match &mut self.kept {
            Some(kept) => self.host.put_back(kept),
            None => Ok(Vec::new()),
        }
    }

    fn finish_files(&mut self) -> io::Result<()> {
        // A container may not be allowed to, and then has learnt no path MTU worth the failure.
        let _ = route::flush_cache();
        // Before the managers are let at the ports, so that they find their own configuration.
        let taken = [
            self.journal.taken_meanwhile(),
            self.unrecorded_taken.clone(),
        ]
        .concat();
        let notes = System::of(&self.host).change(&taken, &self.journal.taken)?;
        self.notes.extend(notes);
        persist::finish(&self.next.state)
    }

    /// Does all that can fail, so that committing only removes and renames files.
    pub fn prepare(&mut self, prepared: PreparedTransaction) -> Result<(), AgentError> {
        let lost = self.put_back_foreign()?;
        if !lost.is_empty() {
            let unmet = lost.iter().map(|what| format!("{what} is lost")).collect();
            return Err(AgentError::Unmet(unmet));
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
            // Before the journal goes, so that a command that finishes this commit does it too.
            // A commit that is taken back instead leaves the new service, which reads the old state.
            if let Err(error) = persist::service::commit(&self.next.state) {
                self.notes.push(format!(
                    "its service is not up to date: {error}. Run hopring apply again"
                ));
            }
            self.lock.close()?;
        } else {
            for what in self.put_back_foreign()? {
                self.notes.push(format!(
                    "{what} is not hopring's, and could not be put back"
                ));
            }
            self.finish_files()?;
            persist::service::commit(&self.next.state)?;
            self.lock.write_state(&self.next.state)?;
        }
        self.forget_arp_answers();
        Ok(std::mem::take(&mut self.notes))
    }

    /// Until now, any port of a neighbour could answer ARP for any of its addresses. By the commit, every node has put an
    /// end to that.
    fn forget_arp_answers(&mut self) {
        let Wanted::Configure(wanted) = &self.wanted else {
            return;
        };
        let ports: Vec<&str> = wanted.ports.iter().map(|port| port.name.as_str()).collect();
        if let Err(error) = self.host.forget_learnt_neighbours(&ports) {
            self.notes.push(format!(
                "its ARP cache could not be emptied: {error}. A path may fail for a minute"
            ));
        }
    }

    pub fn roll_back(mut self) -> Result<(), AgentError> {
        if !self.is_touched {
            return Ok(());
        }
        if self.journal.prepared.is_some() {
            // From here on, a crash must not leave it looking prepared.
            self.journal.prepared = None;
            let _ = self.lock.write_journal(&self.journal);
        }
        let undone = undo::take_back(&self.lock, &mut self.host, self.journal.clone());
        self.put_back_foreign()?;
        undone
    }

    /// The controller has gone. A prepared change stays, for the next command to recover.
    pub fn abandon(self) -> Result<(), AgentError> {
        if self.journal.prepared.is_some() {
            return Ok(());
        }
        self.roll_back()
    }
}

/// Commits or takes back the prepared change of this number, if it is still here.
pub fn resolve(holder: &str, number: u64, commit: bool) -> Result<(), AgentError> {
    let lock = Lock::take(holder)?;
    let Some(journal) = store::journal()? else {
        return Ok(());
    };
    if journal
        .prepared
        .as_ref()
        .is_none_or(|prepared| prepared.number != number)
    {
        return Ok(());
    }
    if !commit {
        return undo::take_back(&lock, &mut Host::open()?, journal);
    }
    let replaced = persist::service::commit(&store::state(&Host::open()?)?);
    lock.close()?;
    Ok(replaced?)
}

/// The ports of the fabrics that the request replaces, its own, and any other that it sets up.
fn touched_ports<'a>(previous: &'a NodeState, wanted: &'a Wanted) -> Vec<&'a str> {
    let mut ports = Vec::new();
    for fabric in previous.fabrics_on(wanted.ports()) {
        ports.extend(fabric.ports.iter().map(|port| port.name.as_str()));
    }
    ports.extend(wanted.ports().iter().map(|port| port.name.as_str()));
    for setting in wanted.settings() {
        if setting.item == Item::Up(true) {
            ports.push(&setting.port);
        }
    }
    ports
}

/// Whether the failure means that the card cannot have this setting.
fn is_declined(setting: &Setting, error: &io::Error) -> bool {
    // A card with smaller hairpin queues than the default calls that size invalid.
    let is_too_much =
        error.kind() == io::ErrorKind::InvalidInput && setting.stage() == Stage::Devlink;
    is_too_much || setting.is_filter_for_card() || error.kind() == io::ErrorKind::Unsupported
}
