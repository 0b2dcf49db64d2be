//! The node's state file, its journal, and the lock that guards both.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;
use crate::node::host::{Host, inventory, lock};
use crate::node::protocol::AgentError;
use crate::plan::state::{Journal, NodeState, STATE_VERSION};
use crate::store::document::Document;

const FOLDER: &str = "/var/lib/hopring";
const STATE: &str = "/var/lib/hopring/state.json";
const JOURNAL: &str = "/var/lib/hopring/journal.json";
/// The lock's holder while the reconcile service works. It is soon done, so it is waited for.
/// An installed service of an earlier release writes these same words.
pub const SERVICE_HOLDER: &str = "the node's own keeper";
const SERVICE_PATIENCE: Duration = Duration::from_secs(120);

/// What hopring holds here, under the ports' present names.
pub fn state(host: &Host) -> io::Result<NodeState> {
    let mut state: NodeState = read(STATE)?.unwrap_or_default();
    let present = inventory::port_ids(host);
    state.fabrics.iter_mut().for_each(|fabric| fabric.follow_renames(&present));
    Ok(state)
}

pub fn journal() -> io::Result<Option<Journal>> {
    read(JOURNAL)
}

pub fn is_empty() -> bool {
    !Path::new(STATE).exists() && !Path::new(JOURNAL).exists()
}

fn read<T: DeserializeOwned>(path: &str) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => parse(&bytes?).map(Some).map_err(|error| io::Error::other(format!("{path}: {error}"))),
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    if serde_json::from_slice::<Head>(bytes)?.version > STATE_VERSION {
        return Err(io::Error::other("this was written by a newer hopring. Use that one"));
    }
    Ok(serde_json::from_slice(bytes)?)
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
        write(JOURNAL, "journal", journal)
    }

    /// Ends a transaction. Until the journal is gone, a crash means that it is undone.
    pub fn settle(&self, state: &NodeState) -> io::Result<()> {
        if *state == NodeState::default() {
            files::remove(STATE)?;
            files::remove_folder(FOLDER)
        } else {
            write(STATE, "state", state)?;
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

fn write(path: &str, kind: &str, body: &impl Serialize) -> io::Result<()> {
    files::write(path, 0o644, Document::new(kind, body).to_json().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_state_and_journal_open_whole() {
        fn opens_whole<T: DeserializeOwned + Serialize>(kind: &str, stored: &str) {
            let read = serde_json::json!(Document::new(kind, &parse::<T>(stored.as_bytes()).unwrap()));
            assert_eq!(read, serde_json::from_str::<serde_json::Value>(stored).unwrap());
        }
        opens_whole::<NodeState>("state", include_str!("../../../tests/fixtures/state-v1.json"));
        opens_whole::<Journal>("journal", include_str!("../../../tests/fixtures/journal-v1.json"));
    }

    #[test]
    fn a_newer_state_is_refused_and_not_misread() {
        let refusal = parse::<NodeState>(br#"{"version": 2, "kind": "state", "fabrics": []}"#).unwrap_err();
        assert!(refusal.to_string().contains("newer hopring"));
    }
}
