//! `hopring heal`: routes node addresses round a dead cable, or back.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::plan;
use crate::analysis::diagnose;
use crate::analysis::finding::Severity;
use crate::analysis::run::{CableState, Run};
use crate::control::proposal::Proposal;
use crate::control::{Cluster, survey};
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::fabric::topology::Layout;
use crate::plan::geometry::is_large;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Do not ask before changing the nodes
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    if topology.layout != Layout::Ring {
        return Err(Error::bad_input(format!(
            "only a ring has a second way round, and this is a {}.",
            topology.layout
        )));
    }
    let mut cluster = Cluster::connect(topology).await;
    cluster.require_configured()?;
    let run = diagnose::conclude(survey::cabling_only(&mut cluster).await);
    let avoid = to_avoid(&run)?;
    let proposal = Proposal::to_reroute(&cluster, avoid).await?;
    if proposal.has_work() {
        out.confirm(&plan::shown(&cluster, &proposal, false), args.yes)?;
    }
    proposal.commit(&cluster, "heal").await?;
    if let Some(path) = survey::node_paths(&cluster, avoid).await.iter().find(|path| !path.outcome.passed()) {
        let reason = path.outcome.reason.as_deref().unwrap_or_default();
        let message = format!(
            "the routes are moved, but {} does not reach {} ({reason}). Run hopring validate.",
            path.from, path.to
        );
        return Err(Error { exit: Exit::Fault, message });
    }

    let all = if is_large(cluster.nodes().len()) { "a sample of them" } else { "all" };
    let cable = avoid.map(|cable| &run.cables[cable]);
    out.result("heal", &json!({"avoiding": cable, "changes": plan::listed(&cluster, &proposal)}), || match cable {
        Some(cable) => format!(
            "Node addresses go round the cable at {} east, and {all} answer. RDMA across it stays down.\n",
            cable.from
        ),
        None => format!("Node addresses take the short way, and {all} answer.\n"),
    });
    Ok(Exit::Done)
}

/// Node addresses use rail 0 only.
fn to_avoid(run: &Run) -> Result<Option<usize>> {
    let cables = run.cables.iter().enumerate().take(run.evidence.topology.nodes.len());
    let broken: Vec<_> =
        cables.filter(|(_, cable)| !matches!(cable.state, CableState::Up | CableState::Unverified)).collect();
    match broken[..] {
        [] => Ok(None),
        [(number, cable)] if cable.state != CableState::Miscabled => Ok(Some(number)),
        _ => {
            let errors = run
                .findings
                .iter()
                .filter(|finding| finding.severity == Severity::Error)
                .map(|finding| format!("\n{finding}"));
            Err(Error {
                exit: Exit::Fault,
                message: format!("no one cable is to blame, so nothing was changed.{}", errors.collect::<String>()),
            })
        }
    }
}
