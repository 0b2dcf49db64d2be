//! `hopring discover`: finds the ports and the real cabling, and prints a topology.

use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use crate::cluster::Cluster;
use crate::discover;
use crate::error::{Exit, Result};
use crate::fabric::Transit;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The nodes, in any order, as ssh knows them, with spaces or commas between
    #[arg(value_name = "HOST", required_unless_present = "hostfile")]
    hosts: Vec<String>,
    /// Take the nodes from an MPI hostfile or an Ansible inventory
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,
    /// An ssh config file to use
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Who passes a neighbour's traffic on in a ring or chain, in place of what suits the cards and addresses
    #[arg(long, value_enum, ignore_case = true)]
    transit: Option<Transit>,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let named = discover::hosts::named(&args.hosts, args.hostfile.as_deref())?;
    let node_count = named.len();
    let hosts = discover::hosts::topology(named, args.ssh_config.as_deref())?;
    let cluster = Cluster::connect(hosts).await;
    let found = discover::survey::topology_file(cluster, args.transit).await?;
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
        let mut note = "Left out:".to_owned();
        for line in found.left_out.iter().flat_map(|entry| entry.lines()) {
            note += &format!("\n  {}", printable(line));
        }
        out.note(&note);
    }
    out.note(&format!(
        "The cables of {node_count} nodes are followed, and nothing is changed. With this saved as FILE, run hopring plan FILE."
    ));
    Ok(Exit::Done)
}
