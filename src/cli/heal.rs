//! `hopring heal`: routes node addresses round whatever is dead or drained, or back.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::Output;
use super::{nodes, plan};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric::{self, CableId};
use crate::heal::{self, Healed, Wishes};
use crate::output::terminal;
use crate::store::v1;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Also move traffic off these nodes, so that they can be switched off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    without: Vec<String>,
    /// Take back these nodes, which --without has set aside
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    with: Vec<String>,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    heal::require_a_second_way(&topology)?;
    let without = nodes::positions("--without", &args.without, &topology)?;
    let with = nodes::positions("--with", &args.with, &topology)?;
    let wishes = Wishes {
        without: without.into_iter().flatten().collect(),
        with: with.into_iter().flatten().collect(),
    };
    wishes.check(&topology)?;

    let mut cluster = Cluster::connect(topology).await;
    let healed = heal::heal(&mut cluster, wishes, &|proposal| {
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
        "avoiding_all": cables(healed, &avoided.cables),
        "impaired_in_use": cables(healed, &healed.impaired_in_use()),
        "dead_nodes": topology.names(avoided.nodes.iter().copied()),
        "set_aside": topology.names(avoided.drained.iter().copied()),
        "taken_back": topology.names(healed.taken_back.iter().copied()),
        "not_moved": topology.names(healed.not_moved()),
        "not_forwarding": topology.names(healed.condition.not_forwarding.iter().copied()),
        "parts": parts,
        "changes": crate::apply::text::listed(&healed.proposals),
        "exit": healed.exit() as u8,
        "message": message,
    })
}

fn cables(healed: &Healed, ids: &BTreeSet<CableId>) -> Vec<v1::Cable> {
    ids.iter()
        .map(|id| v1::Cable::of(&healed.run, *id))
        .collect()
}
