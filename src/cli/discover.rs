//! `hopring discover`: finds the ports and the real cabling, and prints a topology.

use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use crate::cluster::Cluster;
use crate::discover;
use crate::error::{Context, Exit, Result};
use crate::fabric::{self, Transit};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The nodes, in any order, as ssh knows them
    #[arg(value_name = "HOST", required = true, num_args = 2..)]
    hosts: Vec<String>,
    /// An ssh config file to use
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Who passes a neighbour's traffic on in a ring or chain, in place of what suits the cards and addresses
    #[arg(long, value_enum, ignore_case = true)]
    transit: Option<Transit>,
}

pub async fn run(mut args: Args, out: &Output) -> Result<Exit> {
    // A mistake is named by its place among the arguments.
    fabric::of_hosts(&args.hosts)?;
    discover::sort_hosts(&mut args.hosts);
    let mut hosts = fabric::of_hosts(&args.hosts)?;
    // The file that is printed may be saved anywhere.
    hosts.ssh.config = args
        .ssh_config
        .map(std::path::absolute)
        .transpose()
        .context("--ssh-config")?;
    let cluster = Cluster::connect(hosts).await;
    let found = crate::discover::survey::topology_file(cluster, args.transit).await?;
    if out.is_json() {
        out.result(
            "discover",
            &json!({"text": found.text, "left_out": found.left_out}),
            String::new,
        );
        return Ok(Exit::Done);
    }
    out.file("discover", &found.text);
    // The file has the same as comments, but whoever redirects it does not see those.
    if !found.left_out.is_empty() && !std::io::stdout().is_terminal() {
        let lines = found
            .left_out
            .iter()
            .flat_map(|entry| entry.lines())
            .map(|line| format!("\n  {}", printable(line)));
        out.note(&format!("Left out:{}", String::from_iter(lines)));
    }
    out.note(&format!(
        "The cables of {} nodes are followed, and nothing is changed. With this saved as FILE, run hopring plan FILE.",
        args.hosts.len()
    ));
    Ok(Exit::Done)
}
