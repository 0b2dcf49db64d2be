//! The node's state file, its journal, and the lock that guards both.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};

use super::files;
use crate::node::host::{Host, inventory, lock};
use crate::node::protocol::AgentError;
use crate::plan::state::{Journal, NodeState};
use crate::store::state::{journal_text, parse_journal, parse_state, state_text};

const FOLDER: &str = "/var/lib/hopring";
const STATE: &str = "/var/lib/hopring/state.json";
const JOURNAL: &str = "/var/lib/hopring/journal.json";
/// The lock's holder while the reconcile service works. It is soon done, so it is waited for.
/// An installed service of an earlier release writes these same words.
pub const SERVICE_HOLDER: &str = "the node's own keeper";
const SERVICE_PATIENCE: Duration = Duration::from_secs(120);

/// What hopring holds here, under the ports' present names.
pub fn state(host: &Host) -> io::Result<NodeState> {
    let mut state: NodeState = read(STATE, parse_state)?.unwrap_or_default();
    let present = inventory::port_ids(host);
    state.fabrics.iter_mut().for_each(|fabric| fabric.follow_renames(&present));
    Ok(state)
}

pub fn journal() -> io::Result<Option<Journal>> {
    read(JOURNAL, parse_journal)
}

pub fn is_empty() -> bool {
    !Path::new(STATE).exists() && !Path::new(JOURNAL).exists()
}

fn read<T>(path: &str, parse: fn(&[u8]) -> io::Result<T>) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => parse(&bytes?).map(Some).map_err(|error| io::Error::other(format!("{path}: {error}"))),
    }
}

/// The right to change the node. The kernel lets it go when its process ends.
pub struct Lock(Flock<File>);

impl Lock {
    /// Refuses, naming the holder, unless that is the service. The service itself waits for anyone.
    pub fn take(holder: &str) -> Result<Self, AgentError> {
        let deadline = Instant::now() + SERVICE_PATIENCE;
        loop {
            let how = if holder == SERVICE_HOLDER { FlockArg::LockExclusive } else { FlockArg::LockExclusiveNonblock };
            let other = match Flock::lock(lock::file("lock")?, how) {
                Ok(mut locked) => {
                    locked.set_len(0)?;
                    locked.write_all(holder.as_bytes())?;
                    return Ok(Self(locked));
                }
                Err((file, _)) => io::read_to_string(file)?,
            };
            if !(other.is_empty() || other == SERVICE_HOLDER) || Instant::now() > deadline {
                return Err(AgentError::Locked { holder: other });
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn write_journal(&self, journal: &Journal) -> io::Result<()> {
        files::write(JOURNAL, 0o644, journal_text(journal).as_bytes())
    }

    /// Ends a transaction. Until the journal is gone, a crash means that it is undone.
    pub fn settle(&self, state: &NodeState) -> io::Result<()> {
        if *state == NodeState::default() {
            files::remove(STATE)?;
            files::remove_folder(FOLDER)
        } else {
            files::write(STATE, 0o644, state_text(state).as_bytes())?;
            files::remove(JOURNAL)
        }
    }
}

impl Drop for Lock {
    /// The next holder has the lock a moment before it has written its name, and must not be taken for this one.
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
