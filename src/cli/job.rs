//! The hidden commands that a job's own processes run on a node.

use std::path::PathBuf;

use crate::error::{Context, Result};
use crate::node::job::{mpi_library, supervisor};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one program for the agent
    Supervise,
    /// Run one rank for mpirun
    Rank,
    /// Stand in for mpirun's ssh
    Shell {
        host: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Print the version of the UCX that these libraries load
    UcxVersion { libraries: Vec<PathBuf> },
}

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Supervise => supervisor::started_by_agent(),
        Command::Rank => supervisor::started_by_mpirun(),
        Command::Shell { host, command } => supervisor::remote_shell(host, &command),
        Command::UcxVersion { libraries } => mpi_library::print_ucx_version(&libraries),
    }
    .context("the job")
}
