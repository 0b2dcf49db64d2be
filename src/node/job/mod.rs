//! Runs a user's job on this node, as the user who logged in.
//!
//! Each program runs under a [`supervisor`], which is this binary again. Both the supervisors and the agent adopt
//! orphans and end all their descendants when the other goes, so no one death leaves a process behind.

pub mod mpi_library;
mod processes;
mod relay;
pub mod server;
pub mod supervisor;
