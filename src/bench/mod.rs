//! Runs a bench's rounds, and keeps each figure as soon as it has it.

mod experiments;

use std::process::Stdio;
use std::time::Instant;

use crate::cluster::Cluster;
use crate::fabric::PortRef;
use crate::facts::PortFacts;
use crate::plan::probe::bench;
use crate::plan::probe::spec::Completion;
use crate::plan::probe::subject::Subject;
use crate::progress::Progress;
use crate::record::bench::{Bench, Counters, Job, JobRun, Measurement, Round};
use crate::record::run::Evidence;

pub struct Options {
    pub rounds: usize,
    pub sizes: Vec<usize>,
    pub completion: Completion,
    pub command: Option<String>,
}

/// May be dropped at any point: `record` then holds what was measured so far.
pub async fn measure(
    cluster: &Cluster,
    evidence: &Evidence,
    options: &Options,
    record: &mut Bench,
) {
    let round = bench::round(
        &evidence.topology,
        &|path, transport| evidence.proves(path, transport),
        &options.sizes,
    );
    let progress = Progress::start(
        "Measuring",
        options.rounds * (round.len() + usize::from(options.command.is_some())),
    );
    for _ in 0..options.rounds {
        for experiment in &round {
            let keep = |subject: &Subject, round| add(record, subject, round);
            if let Err(cause) = progress
                .step(experiments::run(
                    cluster,
                    experiment,
                    options.completion,
                    keep,
                ))
                .await
            {
                fail(record, cause);
            }
        }
        if let Some(command) = &options.command {
            match progress.step(job(cluster, command)).await {
                Ok(run) => record
                    .job
                    .get_or_insert_with(|| Job {
                        command: command.clone(),
                        runs: Vec::new(),
                    })
                    .runs
                    .push(run),
                Err(cause) => fail(record, cause),
            }
        }
    }
}

fn add(record: &mut Bench, subject: &Subject, round: Round) {
    match record
        .measurements
        .iter_mut()
        .find(|measurement| measurement.subject == *subject)
    {
        Some(measurement) => measurement.rounds.push(round),
        None => record.measurements.push(Measurement {
            subject: subject.clone(),
            rounds: vec![round],
        }),
    }
}

fn fail(record: &mut Bench, cause: String) {
    if !record.failures.contains(&cause) {
        record.failures.push(cause);
    }
}

/// The user's own command, on this machine and through `sh`, as they would type it.
async fn job(cluster: &Cluster, command: &str) -> Result<JobRun, String> {
    let (before, start) = (cluster.rdma_packets().await, Instant::now());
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
    let sent = cluster
        .rdma_packets()
        .await
        .into_iter()
        .zip(before)
        .map(|(after, before)| after?.checked_sub(before?));
    Ok(JobRun {
        seconds,
        rdma_packets: sent.sum(),
    })
}

/// Each port's counters, as they were in `evidence` and as they are now.
pub async fn counters(cluster: &Cluster, evidence: &Evidence) -> Vec<Counters> {
    let now =
        futures_util::future::join_all(cluster.nodes().map(|node| cluster.ports(node, false)))
            .await;
    let of_port = |(port, now): (PortRef, PortFacts)| {
        let before = evidence.port(port)?.facts.counters.clone();
        Some(Counters {
            node: cluster.name(port.node).into(),
            side: cluster.topology.port(port).name.clone(),
            rail: cluster.topology.port(port).rail,
            before,
            after: now.counters,
        })
    };
    now.into_iter()
        .flatten()
        .flatten()
        .filter_map(of_port)
        .collect()
}
