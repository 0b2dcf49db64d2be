//! Runs a user's job on this node, as the user who logged in.
//!
//! Each program runs under a [`supervisor`], which is this binary again. Both the supervisors and the agent adopt
//! orphans and end all their descendants when the other goes, so no one death leaves a process behind.

pub mod container;
mod events;
pub mod libfabric;
pub mod meter;
pub mod mpi_library;
pub mod nccl;
pub mod processes;
mod profile;
mod query;
mod relay;
pub mod server;
pub mod socket;
pub mod supervisor;
pub mod ucx;
pub mod work;
