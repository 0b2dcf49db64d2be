//! A job, as the user asks for it.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::fabric::{NodeId, Transport};
use crate::node::protocol::job::Environment;

/// The size of a command with all its variables. A message to an agent holds up to five times as much.
const MAX_COMMAND_BYTES: usize = 1 << 20;
/// What each word takes besides its own bytes.
const WORD_OVERHEAD: usize = 4;

pub struct Job {
    /// The nodes that run it, in the order of their ranks.
    pub nodes: Vec<NodeId>,
    pub command: Vec<OsString>,
    /// The user's variables, which replace hopring's own.
    pub environment: Environment,
    /// Where it starts, on each node that has this folder.
    pub folder: Option<OsString>,
    /// Without this, each node runs the command once.
    pub mpi: Option<Mpi>,
    /// The transport that the user asks for in place of the best.
    pub transport: Option<Transport>,
}

pub struct Mpi {
    pub mpirun: PathBuf,
    pub slots: usize,
}

impl Job {
    /// Whether one of these programs is named anywhere in the command, as it may be behind a shell or sudo.
    pub fn mentions(&self, programs: &[&str]) -> bool {
        for argument in &self.command {
            let text = argument.to_string_lossy().to_lowercase();
            let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
            if words.any(|word| programs.contains(&word)) {
                return true;
            }
        }
        false
    }

    pub fn ranks_per_node(&self) -> usize {
        self.mpi.as_ref().map_or(1, |mpi| mpi.slots)
    }
}

/// Refuses a command that would not fit in a message to an agent.
pub fn check_size(command: &[OsString], environment: &Environment) -> Result<()> {
    let mut bytes = 0;
    for word in command {
        bytes += word.len() + WORD_OVERHEAD;
    }
    for (name, value) in environment {
        bytes += name.len() + value.len() + 2 * WORD_OVERHEAD;
    }
    if bytes > MAX_COMMAND_BYTES {
        return Err(Error::bad_input(
            "the command and its variables are past the limit of 1 MiB. Put them in a script.",
        ));
    }
    Ok(())
}
