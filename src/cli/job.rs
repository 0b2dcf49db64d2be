//! The hidden commands that a job's own processes run on a node.

use std::path::PathBuf;

use crate::error::{Context, Result};
use crate::job::lead;
use crate::node::agent;
use crate::node::job::{supervisor, ucx};
use crate::node::keeper::process;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hold a new job on this node
    Keep { name: String },
    /// Hold the job in this folder again, after a reboot
    Resume { folder: PathBuf },
    /// Be the agent of a job's keeper
    Serve { name: String },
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
        Command::Keep { name } => process::keep(&name, lead::conduct).map(|()| 0),
        Command::Resume { folder } => process::resume(&folder, lead::conduct).map(|()| 0),
        Command::Serve { name } => agent::serve(Some(&name)).map(|()| 0),
        Command::Supervise => supervisor::started_by_agent(),
        Command::Rank => supervisor::started_by_mpirun(),
        Command::Shell { host, command } => supervisor::remote_shell(host, &command),
        Command::Ucx { libraries } => ucx::describe(&libraries),
    }
    .context("the job")
}
