//! `hopring export`: settings for jobs, and papers for people.

use std::path::PathBuf;

use super::nodes::Nodes;
use super::output::Output;
use crate::error::{Exit, Result};
use crate::export::{self, Kind};
use crate::fabric;
use crate::job::members;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// What to print; all but switch, dot, cabling and ceph first probe the nodes
    kind: Kind,
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    nodes: Nodes,
    /// For openmpi: the mpirun whose UCX the launcher should suit
    #[arg(long, value_name = "PATH", default_value = "mpirun")]
    mpirun: PathBuf,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let named = args.nodes.positions(&topology)?;
    if let Some(paper) = export::paper_for(args.kind, &topology, named.as_deref())? {
        out.file("export", &paper);
        return Ok(Exit::Done);
    }
    let (mut cluster, nodes) = members::connect(topology, named, |line| out.note(line)).await?;
    let probed = export::probe_and_write(&mut cluster, &nodes, args.kind, &args.mpirun).await?;
    out.file("export", &probed.text);
    // The output goes to a file, where nobody may read its comments.
    if let Some(why) = probed.why_tcp {
        out.note(&printable(&format!(
            "warning: these settings use TCP. {why}"
        )));
    }
    Ok(Exit::Done)
}
