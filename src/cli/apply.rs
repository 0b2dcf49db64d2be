//! `hopring apply`: configures, persists, validates.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::plan;
use super::probing::Probing;
use crate::apply::changed::Changed;
use crate::apply::{self, Options, Step, text};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::output::terminal;
use crate::validate::{self, history};

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    pub file: PathBuf,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    pub yes: bool,
    /// Reboot the nodes whose firmware needs it, wait, and carry on
    #[arg(long)]
    pub reboot: bool,
    /// Do not have the nodes restore the fabric at boot
    #[arg(long)]
    pub no_persist: bool,
    /// Take the ports out of the files of netplan, ifupdown, NetworkManager and networkd; down puts them back
    #[arg(long, conflicts_with = "no_persist")]
    pub take_over: bool,
    /// Stop once the nodes are configured, and probe nothing
    #[arg(long, conflicts_with = "out")]
    pub no_validate: bool,
    #[command(flatten)]
    pub probing: Probing,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    args.probing.check(&args.file)?;
    let mut cluster = Cluster::connect(fabric::load(&args.file)?).await;
    let changed = configure(&mut cluster, &args, out).await?;
    for note in &changed.notes {
        out.note(note);
    }
    if let Some(exit) = reboot_needed(&changed, out) {
        return Ok(exit);
    }
    history::follow_renames(&args.file, &cluster.topology, &cluster.binding);
    let changes = text::listed(&changed.proposals);
    let notes = changed.notes_with_departures();
    if args.no_validate {
        out.result("apply", &json!({"changes": changes, "notes": notes}), || {
            let file = &cluster.topology.file;
            terminal::sentences(&[format!(
                "Configured, but not validated. Before you start a job, run hopring validate {file}."
            )])
        });
        return Ok(Exit::Done);
    }
    let run = validate::validate_applied(
        &mut cluster,
        &args.file,
        &args.probing.options(),
        !changes.is_empty(),
    )
    .await;
    Ok(args
        .probing
        .finish(&run, json!({"changes": changes, "notes": notes}), out))
}

async fn configure(cluster: &mut Cluster, args: &Args, out: &Output) -> Result<Changed> {
    let options = Options {
        persist: !args.no_persist,
        take_over: args.take_over,
        reboot: args.reboot,
        is_validated: !args.no_validate,
    };
    apply::apply(cluster, &options, |step| tell(step, args, out)).await
}

fn tell(step: Step<'_>, args: &Args, out: &Output) -> Result<()> {
    match step {
        Step::Change {
            proposal,
            after_reboot,
        } => {
            let reboots = if args.reboot && text::needs_reboot(proposal) {
                "Nodes with a firmware change will be rebooted.\n"
            } else {
                ""
            };
            plan::confirm(proposal, reboots, args.yes || after_reboot, out)?;
        }
        Step::NothingToChange => out.note("Nothing to change.\n"),
        Step::Reboot(nodes) => out.note(&format!("Rebooting {}.", nodes.join(", "))),
    }
    Ok(())
}

/// Says which nodes wait for a reboot, if any does.
pub fn reboot_needed(changed: &Changed, out: &Output) -> Option<Exit> {
    if changed.waiting.is_empty() {
        return None;
    }
    let mut nodes = Vec::new();
    for (node, why) in &changed.waiting {
        nodes.push(json!({"node": node, "advice": text::reboot_advice(*why)}));
    }
    let body = json!({"nodes": nodes, "changes": text::listed(&changed.proposals)});
    out.result("reboot-needed", &body, || text::reboot_needed(changed));
    Some(Exit::RebootNeeded)
}
