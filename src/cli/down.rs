//! `hopring down`: gives the ports back as they were.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::{apply, plan};
use crate::control::Cluster;
use crate::control::proposal::Proposal;
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::node::protocol::NodeRequest;
use crate::plan::wanted;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

/// Unlike apply, this goes ahead on the nodes that it can reach: a dead node must not keep the others configured.
pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let cluster = Cluster::connect(fabric::load(&args.file)?).await;
    let reached: Vec<usize> = cluster.nodes().filter(|node| cluster.member(*node).is_ok()).collect();
    let wanted = reached.iter().map(|node| (*node, wanted::released(&cluster.topology, &cluster.binding, *node)));
    let proposal = Proposal::new(&cluster, wanted.collect()).await?;
    proposal.spare_management(&cluster)?;
    if proposal.has_work() {
        out.confirm(&plan::shown(&cluster, &proposal, false), args.yes)?;
    }
    proposal.commit(&cluster, "down").await?;
    let waiting = proposal.awaiting_reboot(&cluster).await?;
    cluster.each(reached, async |node| cluster.ask::<()>(node, NodeRequest::Leave).await).await?;
    cluster.require_all().map_err(|absent| {
        Error::could_not_run(format!("{absent}\nAny other node is done. Run hopring down again for these."))
    })?;

    let changes = plan::listed(&cluster, &proposal);
    if !waiting.is_empty() {
        let advice = "everything else is put back. Reboot it to finish";
        return Ok(apply::reboot_needed(waiting.iter().map(|node| (cluster.name(*node), advice)), changes, out));
    }
    let text =
        if proposal.has_work() { "The ports are as they were before hopring.\n" } else { "Nothing to take down.\n" };
    out.result("down", &json!({"changes": changes}), || text.into());
    Ok(Exit::Done)
}
