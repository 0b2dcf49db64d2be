//! Checks for drift, probes every path, and judges what it found. It changes nothing.

use std::time::Duration;

use tokio::time::Instant;

use super::cluster::Cluster;
use super::paths::Options;
use super::{mpi, survey};
use crate::analysis::diagnose::{self, baseline};
use crate::analysis::finding::Severity;
use crate::analysis::run::Run;

/// What a validation does besides probing.
#[derive(Default)]
pub struct Extras<'a> {
    /// An earlier run, and the severity of whatever is worse than in it.
    pub baseline: Option<(&'a Run, Severity)>,
    /// Run a trial job with this mpirun.
    pub mpirun: Option<&'a str>,
}

/// Gives nodes that are still booting until `deadline` to answer and to restore their fabric.
pub async fn wait(cluster: &mut Cluster, deadline: Instant) {
    let left = || -> Duration { deadline.saturating_duration_since(Instant::now()) };
    cluster.reconnect(left(), |_, _| true).await;
    survey::settle(cluster, left(), true).await;
}

pub async fn validate(cluster: &mut Cluster, options: &Options, extras: Extras<'_>) -> Run {
    let before = extras.baseline.map(|(run, _)| &run.evidence);
    let mut run = diagnose::conclude(survey::survey(cluster, options, before).await);
    if let Some((earlier, worse)) = extras.baseline {
        let differences = baseline::differences(&run.evidence, &earlier.evidence, worse);
        diagnose::add(&mut run, differences);
    }
    if let Some(mpirun) = extras.mpirun {
        let findings = mpi::check(cluster, &run, mpirun).await;
        diagnose::add(&mut run, findings);
    }
    run
}
