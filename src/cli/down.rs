//! `hopring down`: gives the ports back as they were.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::{apply, plan};
use crate::apply::down;
use crate::apply::proposal::Proposal;
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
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
    if let Some(node) = topology
        .nodes
        .iter()
        .find(|node| args.former.contains(&node.host))
    {
        return Err(Error::bad_input(format!(
            "--former: {} is still in the file. Take it out, and apply.",
            node.host
        )));
    }
    let mut cluster = Cluster::connect(topology).await;
    let confirm = |proposal: &Proposal| plan::confirm(proposal, "", args.yes, out);
    let changed = match &args.former[..] {
        [] => down::down(&mut cluster, &confirm).await?,
        hosts => down::down_former(&mut cluster, hosts, &confirm).await?,
    };
    changed.notes.iter().for_each(|note| out.note(note));
    if let Some(exit) = apply::reboot_needed(&changed, out) {
        return Ok(exit);
    }
    let had_work = changed.proposals.iter().any(Proposal::has_work);
    let done = match (had_work, changed.notes.is_empty()) {
        (true, true) => "The ports are as they were before hopring.",
        (true, false) => "hopring's settings are gone. What is named above is left for you.",
        (false, _) => "Nothing to take down.",
    };
    let next = format!(
        "Jobs cannot use the fabric now. To set it up again, run hopring apply {}.",
        args.file.display()
    );
    let sentences = Vec::from_iter(
        [done.to_owned()]
            .into_iter()
            .chain(args.former.is_empty().then_some(next)),
    );
    let body = json!({"changes": plan::listed(&changed.proposals), "notes": changed.notes});
    out.result("down", &body, || terminal::sentences(&sentences));
    Ok(Exit::Done)
}
