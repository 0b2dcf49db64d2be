//! The controller: drives the agents, all at once. Each whole job has a file, and reaches the nodes
//! only through [`remote::Dialer`].

pub mod apply;
pub mod bench;
mod cabling;
mod cluster;
mod connection;
pub mod discover;
pub mod down;
pub mod heal;
pub mod inspect;
pub mod job;
mod latency;
mod load;
mod login;
mod mpi;
mod paths;
mod progress;
pub mod proposal;
mod remote;
mod session;
mod ssh;
mod streams;
mod survey;
#[cfg(test)]
mod tests;
mod transaction;
pub mod validate;
pub mod watch;

pub use cluster::Cluster;
pub use paths::Options;
