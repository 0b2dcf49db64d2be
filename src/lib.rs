//! hopring configures, proves and measures switchless RDMA rings.
//!
//! The supported interface is the command line and its JSON. This library exposes only [`run`],
//! because whatever is public has to keep working in every later release.

mod analysis;
mod cli;
mod control;
mod error;
mod fabric;
mod files;
mod lab;
mod node;
mod output;
mod plan;
mod store;
#[cfg(test)]
mod testing;
mod text;
mod units;

/// Runs the command named by the process's arguments and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
