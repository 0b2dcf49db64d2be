//! Why a command stopped, and the exit status that says so.

use std::fmt::Display;

/// The exit statuses. Their numbers are part of the command line's contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Healthy, or done.
    Done = 0,
    /// A fault, drift or a regression.
    Fault = 1,
    /// Bad input or usage.
    BadInput = 2,
    /// Could not run: a node out of reach, no privilege.
    CouldNotRun = 3,
    /// A firmware change waits for a reboot.
    RebootNeeded = 4,
    /// A job's program cannot be executed or is not there, as a shell says it.
    NotExecutable = 126,
    NotFound = 127,
}

/// A command's failure. The message says where, what, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub exit: Exit,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::BadInput,
            message: message.into(),
        }
    }

    pub fn could_not_run(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::CouldNotRun,
            message: message.into(),
        }
    }
}

/// Names the operation that a lower-level failure interrupted.
pub trait Context<T> {
    /// Gives "`doing`: cause", with exit status 3.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::could_not_run(format!("{doing}: {cause}")))
    }
}
