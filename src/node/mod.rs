//! What runs on a node, as root: the agent, and all that it reads, changes and probes.

pub mod agent;
pub mod host;
pub mod mpi_job;
pub mod probe;
pub mod protocol;
pub mod reconcile;
