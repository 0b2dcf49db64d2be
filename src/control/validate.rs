//! Checks for drift, probes every path, and judges what it found. It changes nothing.

use std::time::Duration;

use tokio::time::Instant;

use super::cluster::Cluster;
use super::paths::Options;
use super::{mpi, recovery, survey};
use crate::analysis::diagnose::{self, baseline, slowdown};
use crate::analysis::finding::Severity;
use crate::analysis::run::Run;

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
    let aside = cluster.avoided().aside;
    cluster
        .reconnect_only(left(), |node| !aside.contains(&node), |_, _| true)
        .await;
    recovery::settle(cluster).await;
    survey::settle(cluster, left(), true).await;
}

pub async fn validate(cluster: &mut Cluster, options: &Options, extras: Extras<'_>) -> Run {
    let for_speed = extras
        .baseline
        .map(|(run, worse)| (&extras.accepted.unwrap_or(run).evidence, worse));
    let mut run =
        diagnose::conclude_against(survey::survey(cluster, options, for_speed).await, for_speed);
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
