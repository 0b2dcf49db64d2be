//! `hopring apply`: configures, persists, validates.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::output::Output;
use super::plan;
use super::probing::Probing;
use crate::control::proposal::{self, Proposal};
use crate::control::{Cluster, reboot, survey};
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::store::history;

/// A 100G link can take ten seconds to train after it is bounced.
const LINK_PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args, Default)]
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
    /// Stop once the nodes are configured, and probe nothing
    #[arg(long, conflicts_with = "out")]
    pub no_validate: bool,
    #[command(flatten)]
    pub probing: Probing,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    args.probing.check(&args.file)?;
    let mut cluster = Cluster::connect(fabric::load(&args.file)?).await;
    let changes = match configure(&mut cluster, &args, out, true).await? {
        Ok(changes) => changes,
        Err(exit) => return Ok(exit),
    };
    if args.no_validate {
        out.result("apply", &json!({"changes": changes}), || "Configured, but not validated.\n".into());
        return Ok(Exit::Done);
    }
    let run = args.probing.run(&mut cluster, None).await;
    history::keep(&args.file, &run);
    Ok(args.probing.finish(&run, json!({"changes": changes}), out))
}

/// Returns the changes that were made or, if a reboot is still needed, the exit status that says so.
pub async fn configure(
    cluster: &mut Cluster,
    args: &Args,
    out: &Output,
    show: bool,
) -> Result<Result<Vec<Value>, Exit>> {
    let (mut changes, mut rebooted) = (Vec::new(), BTreeSet::new());
    loop {
        let proposal = Proposal::to_apply(cluster, !args.no_persist).await?;
        let asks =
            proposal.has_work() || (args.reboot && proposal.nodes.iter().any(|(_, _, diff)| diff.awaits_reboot()));
        if asks && show {
            let reboots = if args.reboot { "Nodes with a firmware change will be rebooted.\n" } else { "" };
            out.confirm(&(plan::shown(cluster, &proposal, false) + reboots), args.yes || !rebooted.is_empty())?;
        } else if show && rebooted.is_empty() {
            out.note("Nothing to change.\n");
        }
        proposal.commit(cluster, "apply").await?;
        changes.extend(plan::listed(cluster, &proposal));

        let waiting = proposal.awaiting_reboot(cluster).await?;
        if waiting.is_empty() {
            if let Some(node) = proposal::infiniband_nodes(cluster).first() {
                let name = cluster.name(*node);
                return Err(Error::could_not_run(format!(
                    "{name}: its firmware says Ethernet, but a port is still InfiniBand. Power cycle it."
                )));
            }
            if !args.no_validate && (proposal.has_work() || !rebooted.is_empty()) {
                survey::settle(cluster, LINK_PATIENCE, false).await;
            }
            return Ok(Ok(changes));
        }
        let may_reboot =
            |node: &usize| args.reboot && !rebooted.contains(node) && !reboot::is_own_machine(cluster, *node);
        let next: Vec<usize> = waiting.iter().copied().filter(may_reboot).collect();
        if next.is_empty() {
            let advice = |node: usize| match () {
                () if rebooted.contains(&node) => {
                    "still pending after a reboot. Power cycle it, then run hopring apply again"
                }
                () if reboot::is_own_machine(cluster, node) => {
                    "hopring runs here. Reboot it yourself, then run hopring apply again"
                }
                () => "run hopring apply --reboot, or reboot it and run hopring apply again",
            };
            return Ok(Err(reboot_needed(
                waiting.iter().map(|node| (cluster.name(*node), advice(*node))),
                changes,
                out,
            )));
        }
        out.note(&format!("Rebooting {}.", next.iter().map(|node| cluster.name(*node)).collect::<Vec<_>>().join(", ")));
        reboot::reboot(cluster, &next).await?;
        rebooted.extend(next);
    }
}

pub fn reboot_needed<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    changes: Vec<Value>,
    out: &Output,
) -> Exit {
    let listed: Vec<Value> = nodes.clone().map(|(node, advice)| json!({"node": node, "advice": advice})).collect();
    let lines: String = nodes.map(|(node, advice)| format!("  {node}: {advice}.\n")).collect();
    out.result("reboot-needed", &json!({"nodes": listed, "changes": changes}), || {
        format!("A firmware change waits for a reboot.\n{lines}")
    });
    Exit::RebootNeeded
}
