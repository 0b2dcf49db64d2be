//! A job, as the user asks for it.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fabric::{NodeId, Transport};
use crate::node::protocol::job::{Environment, PYTHON_PROGRAMS, Work};

/// The size of a command with all its variables. A message to an agent holds up to five times as much.
const MAX_COMMAND_BYTES: usize = 1 << 20;
/// What each word takes besides its own bytes.
const WORD_OVERHEAD: usize = 4;

/// The most that a job's name may have.
const MAX_NAME_BYTES: usize = 48;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    /// The nodes that run it, in the order of their ranks.
    pub nodes: Vec<NodeId>,
    /// Each node is given this apart.
    #[serde(skip)]
    pub work: Work,
    /// Without this, each node runs the command once.
    pub mpi: Option<Mpi>,
    /// The transport that the user asks for in place of the best.
    pub transport: Option<Transport>,
    /// A job that succeeds has failed all the same, unless the counters prove RDMA.
    pub requires_rdma: bool,
    /// It starts again after a failure, a reboot or a heal.
    pub restart: bool,
    /// Its first rank gets the controller's standard input.
    pub has_input: bool,
    /// It is known to be a parallel job, so its ranks and its transport are worth telling of.
    pub is_announced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Mpi {
    pub mpirun: OsString,
    pub slots: usize,
}

impl Job {
    /// Whether one of these programs is named anywhere in the command, as it may be behind a shell or sudo.
    pub fn mentions(&self, programs: &[&str]) -> bool {
        for argument in &self.work.command {
            let text = argument.to_string_lossy().to_lowercase();
            let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
            if words.any(|word| programs.contains(&word)) {
                return true;
            }
        }
        false
    }

    /// Whether its options or its command show that it is more than a command to be run everywhere.
    pub fn is_parallel(&self) -> bool {
        self.mpi.is_some()
            || self.work.container.is_some()
            || self.transport.is_some()
            || self.requires_rdma
            || self.restart
            || self.mentions(&PYTHON_PROGRAMS)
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

/// A name is part of paths, of units and of containers' names.
pub fn check_name(name: &str) -> Result<String, String> {
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(is_for_names)
    {
        return Ok(name.into());
    }
    Err(format!(
        "give up to {MAX_NAME_BYTES} letters, digits, '.', '_' and '-', with a letter or a digit first"
    ))
}

fn is_for_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// The program's name, and four letters by chance.
pub fn invent_name(program: &OsStr) -> String {
    let stem = Path::new(program).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy();
    let stem: String = stem.chars().filter(|c| is_for_names(*c)).take(24).collect();
    let letters: String = (0..4).map(|_| fastrand::lowercase()).collect();
    check_name(&format!("{stem}-{letters}")).unwrap_or(format!("job-{letters}"))
}
