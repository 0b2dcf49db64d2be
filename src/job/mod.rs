//! Runs a user's job on some of the nodes, and says which transport carried it.
//!
//! [`members::connect`] logs in to the job's nodes as the ssh user. [`run`] then takes these steps:
//!
//! 1. [`prepare`] has [`survey`] probe the paths that the job would take. From that [`proof`], [`tcp`] and
//!    [`rdma`] choose addresses and devices among the [`networks`]. A choice rests only on paths that a probe crossed.
//!    [`readiness`] holds it against the [`libraries`] and the limits that the job's user will meet.
//! 2. [`settings`] turns the [`choice`] into variables, and [`programs`] into what each node is to start.
//! 3. [`launch`] reads the [`meter`], and has [`conduct`] start the programs, follow them and end them.
//!    Meanwhile [`console`] prints their output, and listens for Ctrl-C.
//! 4. [`traffic`] judges the transport by the counters, and [`verdict`] gives the exit status and the report.
//!
//! [`text`] has the lines that open and close a job; [`why_tcp`] and [`cut`] explain a fallback and a refusal.
//! `validate --mpi` starts its trial with [`prepare`] and [`launch`] too.

pub mod choice;
pub mod conduct;
mod console;
mod cut;
mod devices;
mod for_ucx;
pub mod launch;
pub mod libraries;
mod marked;
pub mod members;
pub mod memlock;
pub mod meter;
pub mod nccl;
mod networks;
#[cfg(test)]
mod pair_tests;
pub mod prepare;
mod programs;
pub mod proof;
pub mod rdma;
pub mod readiness;
#[cfg(test)]
mod readiness_tests;
mod rendezvous;
pub mod settings;
pub mod shortfall;
pub mod spec;
pub mod survey;
pub mod tcp;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod text;
pub mod traffic;
mod verbs;
pub mod verdict;
mod why_tcp;

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use spec::Job;
use verdict::Verdict;

pub struct Options {
    /// A job that succeeds has failed all the same, unless the counters prove RDMA.
    pub requires_rdma: bool,
    /// Standard output is kept for the report, so all the job's output goes to standard error.
    pub is_json: bool,
}

/// Runs the job to its end. An error means that it was never started. `say` shows the user one line.
pub async fn run(
    cluster: &mut Cluster,
    job: &Job,
    options: &Options,
    say: impl Fn(&str),
) -> Result<Verdict> {
    // Exit status 1 is kept for the job itself.
    let ready = prepare::prepare(cluster, job)
        .await
        .map_err(|error| Error::could_not_run(error.message))?;

    let topology = &cluster.topology;
    say(&text::opening(topology, job, &ready.choice));
    for line in text::pairs(topology, &ready.choice) {
        say(&line);
    }
    for warning in text::warnings(topology, &ready, options.requires_rdma) {
        say(&warning);
    }
    if console::has_input() {
        say(text::INPUT_IS_DROPPED);
    }

    let outcome = console::run_attached(cluster, &ready, options.is_json, &say).await?;
    Ok(Verdict::of(
        topology,
        job,
        &ready.choice,
        &outcome,
        options.requires_rdma,
    ))
}
