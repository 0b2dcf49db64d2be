//! hopring configures, proves and measures switchless RDMA rings.
//!
//! The supported interface is the command line and its JSON. This library exposes only [`run`],
//! because whatever is public has to keep working in every later release.

mod apply;
mod bench;
mod cli;
mod cluster;
mod compare;
mod copy;
mod discover;
mod error;
mod export;
mod fabric;
mod facts;
mod files;
mod forecast;
mod heal;
mod health;
mod inspect;
mod job;
mod lab;
mod measure;
mod node;
mod output;
mod plan;
mod progress;
mod record;
mod report;
mod ssh;
mod status;
mod stopwatch;
mod store;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod text;
mod units;
mod validate;
mod watch;

/// Runs the command named by the process's arguments and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
