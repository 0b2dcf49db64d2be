//! `hopring heal`: routes node addresses round whatever is dead or drained, or back.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::Output;
use super::{nodes, plan};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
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
    let without = nodes::positions("--without", &args.without, &topology)?;
    let drained = without.unwrap_or_default().into_iter().collect();
    heal::require_a_node_left(&topology, &drained)?;

    let mut cluster = Cluster::connect(topology).await;
    let healed = heal::heal(&mut cluster, drained, &|proposal| {
        plan::confirm(proposal, "", args.yes, out)
    })
    .await?;

    // Scripts tell a failure by its kind.
    let kind = match healed.exit() {
        Exit::Done => "heal",
        _ => "error",
    };
    out.result(kind, &to_json(&healed), || {
        terminal::sentences(&healed.sentences())
    });
    Ok(healed.exit())
}

fn to_json(healed: &Healed) -> Value {
    let topology = healed.topology();
    let avoided = &healed.avoided;
    let cables: Vec<v1::Cable> = avoided
        .cables
        .iter()
        .map(|cable| v1::Cable::of(&healed.run, *cable))
        .collect();
    let parts: Vec<Vec<&str>> = healed
        .parts
        .iter()
        .map(|part| topology.names(part.iter().copied()))
        .collect();
    let faults = healed.faults();
    let message = if faults.is_empty() {
        None
    } else {
        Some(faults.join("\n"))
    };
    json!({
        "avoiding_all": cables,
        "dead_nodes": topology.names(avoided.nodes.iter().copied()),
        "set_aside": topology.names(avoided.drained.iter().copied()),
        "not_moved": topology.names(avoided.unasked.iter().copied()),
        "parts": parts,
        "changes": crate::apply::text::listed(std::slice::from_ref(&healed.proposal)),
        "exit": healed.exit() as u8,
        "message": message,
    })
}
