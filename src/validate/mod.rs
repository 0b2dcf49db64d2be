//! Checks for drift, probes every path, and judges what it found. It changes nothing on the nodes.
//!
//! [`validate_file`] is the whole command. Its steps, in their order:
//!
//! 1. [`wait`] gives nodes that are still booting time, if the user asks for that.
//! 2. [`baseline`] chooses the earlier run to compare with.
//! 3. [`survey`] gathers the evidence: it reads the nodes ([`read`]), checks the cabling, and probes.
//! 4. [`diagnose`] turns the evidence into findings and a verdict, without I/O.
//! 5. [`mpi`] runs a trial job, if the user asks for that.
//! 6. [`history`] keeps the run, as the next baseline if it is good enough.

pub mod baseline;
pub mod diagnose;
pub mod history;
pub mod mpi;
mod read;
pub mod survey;
pub mod wait;

use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric::Topology;
use crate::measure::paths::Options;
use crate::plan::setting::Stage;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Run, Verdict};
use crate::text::printable;
use baseline::{Baseline, Choice};
use history::History;

/// What the user asks of `hopring validate`.
pub struct Request<'a> {
    /// The topology file, which has a history of its own.
    pub file: &'a Path,
    pub baseline: Choice,
    /// How long to wait for nodes that are still booting.
    pub wait: Option<Duration>,
    pub options: Options,
    /// Run a trial job with this mpirun.
    pub mpirun: Option<&'a str>,
}

/// What a validation does besides probing.
#[derive(Default)]
pub struct Extras<'a> {
    pub baseline: Option<&'a Baseline>,
    /// Run a trial job with this mpirun.
    pub mpirun: Option<&'a str>,
}

/// Fails only if no node can be reached. Every other fault is a finding of the run.
pub async fn validate_file(topology: Topology, request: Request<'_>) -> Result<Run> {
    let Request {
        file,
        baseline: choice,
        wait,
        mut options,
        mpirun,
    } = request;
    let started = Instant::now();
    let mut cluster = Cluster::connect(topology).await;
    if let Some(timeout) = wait {
        wait::for_boot(&mut cluster, started + timeout).await;
    }
    cluster.require_any()?;

    history::follow_renames(file, &cluster.topology, &cluster.binding);
    let accepts_figures = matches!(choice, Choice::StartAfresh);
    let history = History::of(file, &cluster.topology);
    let baseline = Baseline::choose(choice, history.as_ref(), &cluster.topology);

    // The trial job's transport is chosen among the paths that were probed.
    options.all_paths |= mpirun.is_some();
    let extras = Extras {
        baseline: baseline.as_ref(),
        mpirun,
    };
    let run = validate(&mut cluster, &options, extras).await;
    history::keep(file, &run, accepts_figures);
    Ok(run)
}

/// Validates the nodes that an `apply` of this file has configured. Only an edited file has its figures accepted.
pub async fn validate_applied(
    cluster: &mut Cluster,
    file: &Path,
    options: &Options,
    has_changed_nodes: bool,
) -> Run {
    let history = History::of(file, &cluster.topology);
    let baseline = history
        .and_then(|history| Baseline::for_apply(&history, &cluster.topology, has_changed_nodes));
    let extras = Extras {
        baseline: baseline.as_ref(),
        mpirun: None,
    };
    let run = validate(cluster, options, extras).await;
    history::keep(file, &run, baseline.is_none());
    run
}

/// Validates nodes that are connected already, and keeps no history. `bench` and `demo` use it too.
pub async fn validate(cluster: &mut Cluster, options: &Options, extras: Extras<'_>) -> Run {
    let in_use = cluster.job_warnings(
        "so it and these probes slow each other, and their packets count towards its transport",
    );
    for warning in &in_use {
        tracing::warn!("{}", printable(warning));
    }
    let speeds = extras.baseline.map(Baseline::speeds);
    let evidence = survey::survey(cluster, options, speeds).await;
    let mut run = diagnose::conclude_against(evidence, speeds);
    if diagnose::upgrade::diagnose(&run.evidence).is_some() {
        return run;
    }
    let fix = "For figures that are the fabric's own, validate when the job has ended.";
    let in_use = in_use.into_iter();
    let in_use = in_use.map(|cause| Finding::info(Code::JobRunning, cause, fix));
    diagnose::add(&mut run, in_use.collect());
    if let Some(baseline) = extras.baseline {
        let findings = baseline.compare(&run.evidence);
        diagnose::add(&mut run, findings);
    }
    if let Some(mpirun) = extras.mpirun {
        let findings = mpi::check(cluster, &run, mpirun).await;
        diagnose::add(&mut run, findings);
    }
    run
}

/// The exit status of a command that ends in this run.
pub fn exit(run: &Run) -> Exit {
    if run.verdict == Verdict::Pass {
        Exit::Done
    } else if awaits_reboot(run) {
        Exit::RebootNeeded
    } else {
        Exit::Fault
    }
}

/// Whether some node has a firmware setting that takes effect only at its next boot.
fn awaits_reboot(run: &Run) -> bool {
    run.evidence
        .environment
        .iter()
        .filter_map(|node| node.config.seen())
        .flat_map(|config| &config.pending)
        .any(|setting| setting.stage() == Stage::Firmware)
}
