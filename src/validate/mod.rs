//! Checks for drift, probes every path, and judges what it found. It changes nothing.

pub mod diagnose;
pub mod history;
pub mod mpi;
pub mod survey;

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{Cluster, recovery};
use crate::measure::paths::Options;
use crate::record::finding::Severity;
use crate::record::run::Run;
use diagnose::{baseline, slowdown};

/// What a validation does besides probing.
#[derive(Default)]
pub struct Extras<'a> {
    /// An earlier run, and the severity of whatever is worse than in it.
    pub baseline: Option<(&'a Run, Severity)>,
    /// An older one, to hold speed against in its place.
    pub accepted: Option<&'a Run>,
    /// Run a trial job with this mpirun.
    pub mpirun: Option<&'a str>,
}

/// Gives nodes that are still booting until `deadline` to answer and to restore their fabric.
pub async fn wait(cluster: &mut Cluster, deadline: Instant) {
    let left = || -> Duration { deadline.saturating_duration_since(Instant::now()) };
    // A node that is set aside may be off for days.
    let drained = cluster.avoided().drained;
    let nodes: Vec<_> = cluster
        .nodes()
        .filter(|node| !drained.contains(node))
        .collect();
    cluster.reconnect(&nodes, left(), |_, _| true).await;
    recovery::recover(cluster).await;
    survey::settle(cluster, left(), true).await;
}

pub async fn validate(cluster: &mut Cluster, options: &Options, extras: Extras<'_>) -> Run {
    let for_speed = extras
        .baseline
        .map(|(run, worse)| (&extras.accepted.unwrap_or(run).evidence, worse));
    let mut run =
        diagnose::conclude_against(survey::survey(cluster, options, for_speed).await, for_speed);
    if diagnose::upgrade::diagnose(&run.evidence).is_some() {
        return run;
    }
    if let Some(((earlier, worse), (timed, _))) = extras.baseline.zip(for_speed) {
        let differences = baseline::differences(&run.evidence, &earlier.evidence, worse);
        let slowdowns = slowdown::findings(&run.evidence, timed, worse);
        diagnose::add(&mut run, [differences, slowdowns].concat());
    }
    if let Some(mpirun) = extras.mpirun {
        let findings = mpi::check(cluster, &run, mpirun).await;
        diagnose::add(&mut run, findings);
    }
    run
}
