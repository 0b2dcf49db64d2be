//! Holds a job on this node, with no controller and no login.
//!
//! An agent [`start`]s the keeper's [`process`], and reaches it at its socket. The keeper calls the job's conductor, which
//! is a thread of the first node's keeper, and serves it with an agent of its own. It writes what the job prints to the
//! [`log`] in the job's [`folder`], and holds the job's [`input`]. Under `--restart` it comes back at [`boot`].
//! The agents of later logins [`visit`] the job.

mod boot;
mod folder;
mod input;
mod log;
mod login;
pub mod process;
pub mod start;
pub mod state;
pub mod visit;
