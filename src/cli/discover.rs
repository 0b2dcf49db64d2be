//! `hopring discover`: finds the ports and the real cabling, and prints a topology.

use std::path::PathBuf;

use super::output::Output;
use crate::analysis::discover;
use crate::control::{self, Cluster};
use crate::error::{Context, Error, Exit, Result};
use crate::fabric;

#[derive(clap::Args)]
pub struct Args {
    /// The nodes, in any order, as ssh knows them
    #[arg(value_name = "HOST", required = true, num_args = 2..)]
    hosts: Vec<String>,
    /// An ssh config file to use
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let mut hosts = fabric::of_hosts(&args.hosts)?;
    // The file that is printed may be saved anywhere.
    hosts.ssh.config = args.ssh_config.map(std::path::absolute).transpose().context("--ssh-config")?;
    let cluster = Cluster::connect(hosts).await;
    let sightings = control::discover::sightings(&cluster).await?;
    let text = discover::topology_file(&cluster.topology, &sightings)
        .map_err(|message| Error { exit: Exit::Fault, message })?;
    out.file("discover", &text);
    Ok(Exit::Done)
}
