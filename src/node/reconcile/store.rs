//! The node's state file, its journal, and the lock that guards both.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::fcntl::{Flock, FlockArg};

use super::files;
use crate::facts::RecordFacts;
use crate::node::host::{Host, activity, inventory, lock, sysfs};
use crate::node::poll::{Timeout, poll_until};
use crate::node::protocol::AgentError;
use crate::plan::state::{Journal, NodeState};
use crate::store::state::{Unreadable, journal_text, parse_journal, parse_state, state_text};

const FOLDER: &str = "/var/lib/hopring";
const STATE: &str = "/var/lib/hopring/state.json";
const JOURNAL: &str = "/var/lib/hopring/journal.json";
/// A second name for the old state file while the new one may yet be taken back, which then needs no free disk.
const PREVIOUS: &str = "/var/lib/hopring/state.previous.json";
/// Begins the ending that a file gets when it is kept aside.
const DAMAGED: &str = ".damaged-";
/// The lock's holder when it has not written its name yet.
const UNNAMED_HOLDER: &str = "another process";
/// The lock's holder while the reconcile service works. It is soon done, so it is waited for.
/// An installed service of an earlier release writes these same words.
pub const SERVICE_HOLDER: &str = "the node's own keeper";
const SERVICE_TIMEOUT: Duration = Duration::from_secs(120);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What hopring holds here, under the ports' present names. A damaged file holds nothing; [`facts`] tells of it.
pub fn state(host: &Host) -> io::Result<NodeState> {
    let mut state: NodeState = read(STATE, parse_state)?.unwrap_or_default();
    let present = inventory::port_ids(host);
    for fabric in &mut state.fabrics {
        fabric.follow_renames(&present);
    }
    Ok(state)
}

pub fn journal() -> io::Result<Option<Journal>> {
    read(JOURNAL, parse_journal)
}

pub fn is_empty() -> bool {
    !Path::new(STATE).exists() && !Path::new(JOURNAL).exists()
}

/// A file that is missing or damaged holds nothing. One that a newer hopring wrote is an error.
fn read<T>(path: &str, parse: fn(&[u8]) -> Result<T, Unreadable>) -> io::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(io::Error::other(format!("{path}: {error}"))),
    };
    match parse(&bytes) {
        Ok(contents) => Ok(Some(contents)),
        Err(Unreadable::Damaged(_)) => Ok(None),
        Err(Unreadable::Newer(what)) => Err(io::Error::other(format!(
            "{path} was written by a newer hopring: it has {what}. It is left as it is. Use that hopring"
        ))),
    }
}

/// Each of the two files that is there but makes no sense, and what is wrong with it.
pub fn damaged() -> Vec<(&'static str, String)> {
    let mut damaged = Vec::new();
    if let Some(what) = damage(STATE, parse_state) {
        damaged.push((STATE, what));
    }
    if let Some(what) = damage(JOURNAL, parse_journal) {
        damaged.push((JOURNAL, what));
    }
    damaged
}

fn damage<T>(path: &str, parse: fn(&[u8]) -> Result<T, Unreadable>) -> Option<String> {
    match parse(&fs::read(path).ok()?) {
        Err(Unreadable::Damaged(what)) => Some(what),
        Ok(_) | Err(Unreadable::Newer(_)) => None,
    }
}

pub fn facts(state: &NodeState) -> io::Result<RecordFacts> {
    let (committed, prepared) = match journal()? {
        Some(journal) => (journal.previous.changes, journal.prepared),
        None => (state.changes.clone(), None),
    };
    Ok(RecordFacts {
        damaged: damaged()
            .into_iter()
            .map(|(path, what)| format!("{path} is {what}"))
            .collect(),
        is_busy: prepared.is_some() && is_locked_by_a_command(),
        committed,
        prepared,
    })
}

fn is_locked_by_a_command() -> bool {
    // Only root can open the lock, and only root could recover the change.
    let Ok(file) = lock::file("lock") else {
        return false;
    };
    if Flock::lock(file, FlockArg::LockSharedNonblock).is_ok() {
        return false;
    }
    let holder = sysfs::text(Path::new(lock::RUN).join("lock"));
    holder.is_none_or(|holder| holder != SERVICE_HOLDER)
}

/// The right to change the node. The kernel lets it go when its process ends.
pub struct Lock(Flock<File>);

impl Lock {
    /// Every change to the node needs the lock, so none is made beside a file that a newer hopring wrote.
    /// That hopring may have been the last holder, so the files are read only once the lock is held.
    pub fn take(holder: &str) -> Result<Self, AgentError> {
        let lock = Self::acquire(holder)?;
        read(STATE, parse_state)?;
        read(JOURNAL, parse_journal)?;
        Ok(lock)
    }

    /// Refuses, naming the holder, unless that is the service. The service itself waits for anyone.
    fn acquire(holder: &str) -> Result<Self, AgentError> {
        let mut timeout = Timeout::after(SERVICE_TIMEOUT);
        let ended = poll_until(&mut timeout, LOCK_POLL_INTERVAL, || {
            match Self::try_take(holder) {
                Err(AgentError::Locked { holder: other })
                    if other == UNNAMED_HOLDER || other == SERVICE_HOLDER =>
                {
                    activity::step();
                    None
                }
                ended => Some(ended),
            }
        });
        ended.unwrap_or_else(|| Self::try_take(holder))
    }

    fn try_take(holder: &str) -> Result<Self, AgentError> {
        let how = if holder == SERVICE_HOLDER {
            FlockArg::LockExclusive
        } else {
            FlockArg::LockExclusiveNonblock
        };
        match Flock::lock(lock::file("lock")?, how) {
            Ok(mut locked) => {
                // The name only informs, and a full /run must not keep a node from being cleaned.
                let _ = locked
                    .set_len(0)
                    .and_then(|()| locked.write_all(holder.as_bytes()));
                Ok(Self(locked))
            }
            Err((file, _)) => {
                let mut holder = io::read_to_string(file)?;
                if holder.is_empty() {
                    holder = UNNAMED_HOLDER.into();
                }
                Err(AgentError::Locked { holder })
            }
        }
    }

    pub fn write_journal(&self, journal: &Journal) -> io::Result<()> {
        files::write(JOURNAL, 0o644, journal_text(journal).as_bytes())
    }

    /// Returns where each damaged file is now.
    pub fn keep_damaged_aside(&self) -> io::Result<Vec<String>> {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let mut kept = Vec::new();
        for (path, _) in damaged() {
            let aside = format!("{path}{DAMAGED}{time}");
            files::rename(path, &aside)?;
            kept.push(aside);
        }
        Ok(kept)
    }

    /// Writes all that committing needs. `journal` must say that it is prepared.
    pub fn prepare(&self, state: &NodeState, journal: &Journal) -> io::Result<()> {
        if Path::new(STATE).exists() {
            fs::hard_link(STATE, PREVIOUS)
                .map_err(|error| io::Error::other(format!("making {PREVIOUS}: {error}")))?;
        }
        files::write(STATE, 0o644, state_text(state).as_bytes())?;
        self.write_journal(journal)
    }

    /// Ends a transaction, with the state as it is. Until the journal is gone, the change can be undone.
    pub fn close(&self) -> io::Result<()> {
        files::remove(JOURNAL)?;
        files::remove(PREVIOUS)
    }

    /// Ends a transaction with this state. It needs no free disk to write a smaller state, or the one before.
    pub fn write_state(&self, state: &NodeState) -> io::Result<()> {
        if state.fabrics.is_empty() && state.left.is_empty() {
            return self.remove_state();
        }
        if holds(PREVIOUS, state) {
            files::rename(PREVIOUS, STATE)?;
        } else if !holds(STATE, state) {
            overwrite_state(&state_text(state))?;
        }
        self.close()
    }

    /// The folder goes too, unless a damaged file is kept in it.
    fn remove_state(&self) -> io::Result<()> {
        files::remove(STATE)?;
        self.close()?;
        if sysfs::names(FOLDER)
            .iter()
            .any(|name| name.contains(DAMAGED))
        {
            return Ok(());
        }
        files::remove_folder(FOLDER)
    }
}

fn holds(path: &str, state: &NodeState) -> bool {
    matches!(read(path, parse_state), Ok(Some(stored)) if stored == *state)
}

/// On a full disk, a text that is no longer than the old one is written over it.
fn overwrite_state(text: &str) -> io::Result<()> {
    let length = text.len() as u64;
    let Err(error) = files::write(STATE, 0o644, text.as_bytes()) else {
        return Ok(());
    };
    let fits_in_place = fs::metadata(STATE).is_ok_and(|old| old.len() >= length);
    if !(files::is_disk_full(&error) && fits_in_place) {
        return Err(error);
    }
    let mut file = File::options().write(true).open(STATE)?;
    file.write_all(text.as_bytes())?;
    file.set_len(length)?;
    file.sync_all()
}

impl Drop for Lock {
    /// The next holder has the lock a moment before it has written its name, and must not be taken for this one.
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
