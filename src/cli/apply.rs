//! `hopring apply`: configures, persists, validates.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::Output;
use super::plan;
use super::probing::Probing;
use crate::apply::changed::{Changed, Waiting};
use crate::apply::proposal::Manner;
use crate::apply::{self, Options, Step};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::output::terminal;
use crate::record::finding::Code;
use crate::report::grouped;
use crate::units::list;
use crate::validate::history;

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
    changed.notes.iter().for_each(|note| out.note(note));
    if let Some(exit) = reboot_needed(&changed, out) {
        return Ok(exit);
    }
    history::follow_renames(&args.file, &cluster.topology, &cluster.binding);
    let changes = plan::listed(&changed.proposals);
    let departures = changed
        .proposals
        .iter()
        .flat_map(|proposal| &proposal.findings)
        .filter(|found| found.code == Code::NodeLeft);
    let notes = Vec::from_iter(
        departures
            .map(ToString::to_string)
            .chain(changed.notes.clone()),
    );
    if args.no_validate {
        out.result("apply", &json!({"changes": changes, "notes": notes}), || {
            let file = args.file.display();
            terminal::sentences(&[format!(
                "Configured, but not validated. Before you start a job, run hopring validate {file}."
            )])
        });
        return Ok(Exit::Done);
    }
    let run = args.probing.run(&mut cluster).await;
    history::keep(&args.file, &run, true);
    Ok(args
        .probing
        .finish(&run, json!({"changes": changes, "notes": notes}), out))
}

async fn configure(cluster: &mut Cluster, args: &Args, out: &Output) -> Result<Changed> {
    let manner = Manner {
        persist: !args.no_persist,
        take_over: args.take_over,
    };
    let options = Options {
        manner,
        reboot: args.reboot,
        settle: !args.no_validate,
    };
    let reboots = if args.reboot {
        "Nodes with a firmware change will be rebooted.\n"
    } else {
        ""
    };
    let tell = |step: Step<'_>| {
        match step {
            Step::Change {
                proposal,
                after_reboot,
            } => plan::confirm(proposal, reboots, args.yes || after_reboot, out)?,
            Step::NothingToChange => out.note("Nothing to change.\n"),
            Step::Reboot(nodes) => out.note(&format!("Rebooting {}.", nodes.join(", "))),
        }
        Ok(())
    };
    apply::apply(cluster, &options, tell).await
}

/// Says which nodes wait for a reboot, if any does.
pub fn reboot_needed(changed: &Changed, out: &Output) -> Option<Exit> {
    changed.waiting.first()?;
    let advice = |why: &Waiting| match why {
        Waiting::NotAsked => "run hopring apply --reboot, or reboot it and run hopring apply again",
        Waiting::RunsTheController => {
            "hopring runs here. Reboot it yourself, then run hopring apply again"
        }
        Waiting::NeedsPowerCycle => {
            "still pending after a reboot. Power cycle it, then run hopring apply again"
        }
        Waiting::TakenDown => "everything else is put back. Reboot it to finish",
    };
    let nodes: Vec<Value> = changed
        .waiting
        .iter()
        .map(|(node, why)| json!({"node": node, "advice": advice(why)}))
        .collect();
    let alike = grouped(
        changed
            .waiting
            .iter()
            .map(|(node, why)| (advice(why), node)),
    );
    let lines: String = alike
        .iter()
        .map(|(advice, nodes)| format!("  {}: {advice}.\n", list(nodes, 16)))
        .collect();
    out.result("reboot-needed", &json!({"nodes": nodes, "changes": plan::listed(&changed.proposals)}), || {
        format!("A firmware change waits for a reboot, and until then jobs should not count on the fabric.\n{lines}")
    });
    Some(Exit::RebootNeeded)
}
