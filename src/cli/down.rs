//! `hopring down`: gives the ports back as they were.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::{apply, plan};
use crate::apply::proposal::Confirm;
use crate::apply::{down, text};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::output::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Clean only this machine, which the file no longer has; may be repeated
    #[arg(long, value_name = "HOST", value_parser = fabric::ssh_host)]
    former: Vec<String>,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    down::require_former(&topology, &args.former)?;
    let mut cluster = Cluster::connect(topology).await;
    let confirm: Confirm<'_> = &|proposal| plan::confirm(proposal, "", args.yes, out);
    let changed = match &args.former[..] {
        [] => down::down(&mut cluster, confirm).await?,
        hosts => down::down_former(&mut cluster, hosts, confirm).await?,
    };
    for note in &changed.notes {
        out.note(note);
    }
    if let Some(exit) = apply::reboot_needed(&changed, out) {
        return Ok(exit);
    }
    let mut sentences = vec![text::taken_down(&changed).to_owned()];
    if args.former.is_empty() {
        let file = &cluster.topology.file;
        sentences.push(format!(
            "Jobs cannot use the fabric now. To set it up again, run hopring apply {file}."
        ));
    }
    let body = json!({"changes": text::listed(&changed.proposals), "notes": changed.notes});
    out.result("down", &body, || terminal::sentences(&sentences));
    Ok(Exit::Done)
}
