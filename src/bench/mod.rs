//! Runs a bench's rounds, and keeps each figure as soon as it has it.

mod append;
mod collective;
mod experiments;
mod figures;

use std::process::Stdio;
use std::time::Instant;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::job::meter::Meter;
use crate::job::traffic;
use crate::plan::probe::bench;
use crate::plan::probe::spec::Completion;
use crate::progress::Progress;
use crate::record::bench::{Bench, Counters, JobRun};
use crate::record::run::{Evidence, Run, Verdict};
use crate::validate::diagnose;
pub use append::Earlier;

pub struct Options {
    pub rounds: usize,
    pub sizes: Vec<usize>,
    pub completion: Completion,
    pub command: Option<String>,
}

pub struct Outcome {
    pub run: Run,
    /// The rounds met a fault, so they must not be stored with the earlier ones, which passed.
    pub is_withheld: bool,
}

/// Adds rounds to a validation, after those of an `earlier` run, until all are done or `interrupt` ends.
pub async fn run(
    cluster: &Cluster,
    mut run: Run,
    earlier: Option<Earlier>,
    options: &Options,
    interrupt: impl Future,
) -> Result<Outcome> {
    let appends = earlier.is_some();
    let mut record = match earlier {
        Some(earlier) => earlier.into_rounds(&run)?,
        None => Bench::default(),
    };
    let interrupted = tokio::select! {
        biased;
        _ = interrupt => true,
        () = measure(cluster, &run.evidence, options, &mut record) => false,
    };
    record.interrupted |= interrupted;
    record.counters = counters(cluster, &run.evidence).await;
    let findings = diagnose::bench::diagnose(&run, &record);
    diagnose::add(&mut run, findings);
    run.bench = Some(record);
    let is_withheld = appends && run.verdict != Verdict::Pass;
    Ok(Outcome { run, is_withheld })
}

/// May be dropped at any point: `record` then holds what was measured so far.
async fn measure(cluster: &Cluster, evidence: &Evidence, options: &Options, record: &mut Bench) {
    let round = bench::round(
        &evidence.topology,
        &|path, transport| evidence.proves(path, transport),
        &options.sizes,
    );
    let runner = experiments::Runner {
        cluster,
        completion: options.completion,
    };
    let steps = round.len() + usize::from(options.command.is_some());
    let progress = Progress::start("Measuring", options.rounds * steps);
    for _ in 0..options.rounds {
        for experiment in &round {
            progress.step(runner.run(experiment, record)).await;
        }
        if let Some(command) = &options.command {
            match progress.step(job(cluster, evidence, command)).await {
                Ok(run) => record.add_job_run(command, run),
                Err(cause) => record.add_failure(cause),
            }
        }
    }
}

/// The user's own command, on this machine and through `sh`, as they would type it.
async fn job(cluster: &Cluster, evidence: &Evidence, command: &str) -> Result<JobRun, String> {
    let meter = Meter::start_everywhere(cluster).await;
    let start = Instant::now();
    let mut shell = tokio::process::Command::new("sh");
    shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .kill_on_drop(true);
    let status = shell
        .status()
        .await
        .map_err(|error| format!("the job could not be started: {error}"))?;
    let seconds = start.elapsed().as_secs_f64();
    if !status.success() {
        return Err(format!(
            "the job failed ({status}), so that run of it was not timed"
        ));
    }
    let mut rdma_packets = None;
    if evidence.ports().any(|(_, port)| port.facts.rdma.is_some()) {
        rdma_packets = traffic::rdma_packets(&meter.sent().await);
    }
    Ok(JobRun {
        seconds,
        rdma_packets,
    })
}

/// Each port's counters, as they were in `evidence` and as they are now.
/// A port that cannot be read is left out, and the diagnosis says so.
async fn counters(cluster: &Cluster, evidence: &Evidence) -> Vec<Counters> {
    let answers = join_all(cluster.nodes().map(|node| cluster.ports(node, false))).await;
    let mut counters = Vec::new();
    for answer in answers {
        let Ok(ports) = answer else {
            continue;
        };
        for (at, now) in ports {
            let Some(before) = evidence.port(at) else {
                continue;
            };
            let port = cluster.topology.port(at);
            counters.push(Counters {
                node: cluster.name(at.node).into(),
                side: port.name.clone(),
                rail: port.rail,
                before: before.facts.counters.clone(),
                after: now.counters,
            });
        }
    }
    counters
}
