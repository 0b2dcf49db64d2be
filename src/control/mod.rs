//! The controller: drives the agents, all at once, over one ssh connection each.

pub mod bench;
mod cabling;
mod cluster;
mod connection;
pub mod discover;
mod latency;
mod login;
mod machines;
pub mod mpi;
mod paths;
mod progress;
pub mod proposal;
pub mod reboot;
mod remote;
mod ssh;
pub mod survey;
mod transaction;
pub mod watch;

pub use cluster::Cluster;
pub use machines::machines;
pub use progress::Progress;
