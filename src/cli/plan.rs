//! `hopring plan`: what apply would change.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::output::Output;
use crate::apply::proposal::Proposal;
use crate::apply::{Options, addressing, propose, text};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric::{self, Topology};
use crate::output::terminal;
use crate::record::finding::Finding;
use crate::validate::diagnose::advice;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Contact no node; check the file, and show the addresses
    #[arg(long)]
    offline: bool,
    /// List every setting of every node, and every notice
    #[arg(long)]
    full: bool,
    /// Plan for apply --no-persist
    #[arg(long, conflicts_with = "offline")]
    no_persist: bool,
    /// Plan for apply --take-over
    #[arg(long, conflicts_with_all = ["offline", "no_persist"])]
    take_over: bool,
}

#[derive(Serialize)]
struct Offline<'a> {
    nodes: &'a [addressing::Addressing],
    findings: &'a [Finding],
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    if args.offline {
        offline(&args, &topology, out);
        return Ok(Exit::Done);
    }
    let nodes = addressing::of_nodes(&topology);
    let options = Options {
        persist: !args.no_persist,
        take_over: args.take_over,
        ..Options::default()
    };
    let cluster = Cluster::connect(topology).await;
    let proposal = propose::with_former_nodes(&cluster, &options).await?;
    let changes = text::listed(std::slice::from_ref(&proposal));
    let body = json!({"nodes": nodes, "changes": changes, "findings": proposal.findings});
    out.result("plan", &body, || {
        let next = text::after_plan(&proposal, &options, args.full, &cluster.topology.file);
        text::proposal(&proposal, args.full) + &terminal::sentences(&[next])
    });
    Ok(Exit::Done)
}

fn offline(args: &Args, topology: &Topology, out: &Output) {
    let body = Offline {
        nodes: &addressing::of_nodes(topology),
        findings: &advice::of(topology),
    };
    out.result("plan", &body, || {
        let mut shown = if args.full {
            addressing::in_full(body.nodes)
        } else {
            addressing::in_brief(body.nodes)
        };
        shown += &text::findings(body.findings, args.full);
        shown += &addressing::summary(topology);
        let file = &topology.file;
        let next = format!(
            "No node was asked. To see what would change on them, run hopring plan {file}."
        );
        shown + &terminal::sentences(&[next])
    });
}

/// Shows what there is to change, and `more`, and asks unless that was agreed in advance.
pub fn confirm(proposal: &Proposal, more: &str, is_agreed: bool, out: &Output) -> Result<()> {
    if !proposal.outdated.is_empty() {
        let outdated = proposal.outdated.join(", ");
        out.note(&format!("{outdated} changed after that plan was made, so it was not carried out. The plan is now:"));
    }
    let plan = text::proposal(proposal, false) + more;
    if let Err(refusal) = proposal.require_same_plan(is_agreed) {
        out.note(&plan);
        return Err(refusal);
    }
    if !proposal.has_work() && more.is_empty() {
        return Ok(());
    }
    out.confirm(&plan, is_agreed)
}
