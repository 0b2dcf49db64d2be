//! hopring configures, proves and measures switchless RDMA rings.
//!
//! The supported interface is the command line and its JSON. This library exposes only [`run`],
//! because whatever is public has to keep working in every later release.

mod agent;
mod cli;
mod compare;
mod controller;
mod diagnose;
mod discover;
mod error;
mod export;
mod files;
mod history;
mod host;
mod inspect;
mod lab;
mod model;
mod mpi_job;
mod plan;
mod probe;
mod protocol;
mod record;
mod report;
mod stats;
#[cfg(test)]
mod testing;
mod topology;
mod watch;

/// Runs the command named by the process's arguments and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
