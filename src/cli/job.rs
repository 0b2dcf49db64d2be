//! The hidden commands that a job's own processes run on a node.

use std::path::PathBuf;

use crate::error::{Context, Result};
use crate::node::job::{supervisor, ucx};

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
    /// Describe the UCX that these libraries load
    Ucx { libraries: Vec<PathBuf> },
}

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Supervise => supervisor::started_by_agent(),
        Command::Rank => supervisor::started_by_mpirun(),
        Command::Shell { host, command } => supervisor::remote_shell(host, &command),
        Command::Ucx { libraries } => ucx::describe(&libraries),
    }
    .context("the job")
}
