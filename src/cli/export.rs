//! `hopring export`: settings for jobs, and papers for people.

use std::path::PathBuf;

use super::nodes::Nodes;
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::export::{self, Kind};
use crate::fabric;
use crate::facts::Ucx;
use crate::job::proof::Proof;
use crate::job::survey;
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
    if let Some(paper) = export::paper(args.kind, &topology) {
        if named.is_some_and(|nodes| nodes.len() < topology.nodes.len()) {
            return Err(Error::bad_input(
                "this export is of the whole fabric. Leave out --nodes.",
            ));
        }
        out.file("export", &paper?);
        return Ok(Exit::Done);
    }
    let (mut cluster, nodes) = args.nodes.connect(topology, out).await?;
    cluster.require_configured_on(&nodes)?;
    let ucx = match args.kind {
        // The launcher may be run with another mpirun, so one without UCX rules nothing out.
        Kind::Openmpi => survey::ucx(&cluster, &nodes, &args.mpirun, &Vec::new())
            .await?
            .max(Ucx::Unknown),
        _ => Ucx::Unknown,
    };
    let evidence = survey::survey(&mut cluster, &nodes, args.kind.needs(ucx)).await?;
    let proof = Proof::of(&evidence, &nodes);
    out.file("export", &export::settings(args.kind, &proof, ucx)?);
    // The output goes to a file, where nobody may read its comments.
    if let Some(why) = export::why_tcp(args.kind, &proof, ucx) {
        out.note(&printable(&format!(
            "warning: these settings use TCP. {why}"
        )));
    }
    Ok(Exit::Done)
}
