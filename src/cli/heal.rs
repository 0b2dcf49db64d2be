//! `hopring heal`: routes node addresses round whatever is dead or set aside, or back.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::{nodes, plan};
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::heal::text::Healing;
use crate::heal::{self, Healed};
use crate::output::terminal;
use crate::store::v1;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Also move traffic off these nodes, so that they can be switched off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    without: Vec<String>,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    heal::require_a_loop(&topology)?;
    let drained = nodes::positions("--without", &args.without, &topology)?.unwrap_or_default();
    if drained.len() == topology.nodes.len() {
        return Err(Error::bad_input(
            "--without names every node. Leave at least one.",
        ));
    }
    let mut cluster = Cluster::connect(topology).await;
    let healed = heal::heal(&mut cluster, drained.into_iter().collect(), &|proposal| {
        plan::confirm(proposal, "", args.yes, out)
    })
    .await?;
    let Healed {
        run,
        avoided,
        parts,
        proposal,
        ..
    } = &healed;

    let topology = &cluster.topology;
    let running = run
        .evidence
        .environment
        .iter()
        .enumerate()
        .filter(|(node, _)| !avoided.is_away(*node));
    let healing = Healing {
        topology,
        avoided,
        parts,
        parts_without_drained: &healed.parts_without_drained,
        over_fabric: &healed.over_fabric,
        unreached: running
            .filter_map(|(_, node)| Some((node.name.as_str(), node.unreachable.as_deref()?)))
            .collect(),
        stuck: &healed.stuck,
        failed: &healed.failed,
        has_moved: proposal.diffs().any(|(_, diff)| !diff.changes.is_empty()),
        sampled: healed.sampled,
    };
    let cables: Vec<v1::Cable> = avoided
        .cables
        .iter()
        .map(|cable| v1::Cable::of(run, *cable))
        .collect();
    let faults = healing.faults();
    let exit = if faults.is_empty() {
        Exit::Done
    } else {
        Exit::Fault
    };
    let body = json!({
        "avoiding_all": cables,
        "dead_nodes": topology.names(avoided.nodes.iter().copied()),
        "set_aside": topology.names(avoided.drained.iter().copied()),
        "not_moved": topology.names(avoided.unasked.iter().copied()),
        "parts": Vec::from_iter(parts.iter().map(|part| topology.names(part.iter().copied()))),
        "changes": plan::listed(std::slice::from_ref(proposal)),
        "exit": exit as u8,
        "message": (!faults.is_empty()).then(|| faults.join("\n")),
    });
    // The first release's scripts tell a failure by its kind.
    out.result(
        if faults.is_empty() { "heal" } else { "error" },
        &body,
        || terminal::sentences(&healing.sentences()),
    );
    Ok(exit)
}
