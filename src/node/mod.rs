//! What runs on a node: the agent, and all that it reads, changes, probes and starts.

pub mod agent;
pub mod copy;
mod docker;
mod home;
pub mod host;
pub mod job;
pub mod keeper;
pub mod mpi_job;
mod mutex;
pub mod peer;
mod poll;
pub mod probe;
pub mod protocol;
pub mod reconcile;
pub mod relay;
