//! `hopring heal`: routes node addresses round dead cables, or back.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::plan;
use crate::control::Cluster;
use crate::control::heal::{self, Healed};
use crate::control::proposal::Proposal;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::store::v1;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    heal::require_a_loop(&topology)?;
    let mut cluster = Cluster::connect(topology).await;
    let confirm = |proposal: &Proposal| out.confirm(&plan::shown(proposal, false), args.yes);
    let Healed { run, avoided, proposal, sampled } = heal::heal(&mut cluster, &confirm).await?;

    let cables: Vec<v1::Cable> = avoided.cables.iter().map(|cable| v1::Cable::of(&run, *cable)).collect();
    let body = json!({"avoiding": cables.first(), "avoiding_all": cables, "changes": plan::listed(&[proposal])});
    let all = if sampled { "a sample of them" } else { "all" };
    let names: Vec<String> =
        avoided.cables.iter().map(|cable| printable(&cluster.topology.cable_label(*cable))).collect();
    out.result("heal", &body, || match &names[..] {
        [] => format!("Node addresses take the short way, and {all} answer.\n"),
        [only] => {
            format!("Node addresses go round the cable at {only}, and {all} answer. RDMA across it stays down.\n")
        }
        _ => format!(
            "Node addresses go round the cables at {}, and {all} answer. RDMA across them stays down.\n",
            names.join(", ")
        ),
    });
    Ok(Exit::Done)
}
