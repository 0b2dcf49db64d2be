//! `hopring bench`: validates, then measures the fabric and the user's job in rounds.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use regex_lite::Regex;
use serde_json::json;

use super::job_options::{JobOptions, Requested};
use super::output::Output;
use super::probing::Probing;
use super::values;
use crate::bench::launcher::{self, Launcher};
use crate::bench::schedule::Schedule;
use crate::bench::{self, Earlier, UsersJob, figure};
use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::fabric::{self, Topology};
use crate::job::members;
use crate::plan;
use crate::plan::probe::spec::Completion;
use crate::record::job::Job;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Save the run in this file, for compare, forecast and report
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// How many times to go through all the measurements [default: 5; with a job, as many as settle it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    rounds: Option<u16>,
    /// Start no round that would end after this time [default: 10m with a job, but three of its rounds]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    time: Option<Duration>,
    /// Sweep every power of two, not seven sizes, and show the whole validation
    #[arg(long)]
    full: bool,
    /// The largest message, such as 64K
    #[arg(long, value_name = "SIZE", default_value = "8M", value_parser = values::message_size)]
    max_size: usize,
    /// Time this shell command on this machine, in place of a job on the nodes
    #[arg(long = "run", value_name = "COMMAND", conflicts_with = "command")]
    shell_command: Option<String>,
    /// Add these rounds to those already in the file
    #[arg(long, requires = "out")]
    append: bool,
    /// How RDMA probes wait
    #[arg(long, value_enum, default_value_t)]
    completion: Completion,
    /// Take the job's time in seconds from its output: the first group of this pattern
    #[arg(long, value_name = "REGEX", requires = "command", value_parser = figure::pattern)]
    figure: Option<Regex>,
    /// The figure is a rate, of which more is better
    #[arg(long, requires = "figure")]
    rate: bool,
    /// Load nothing into the MPI ranks, and skip the run that counts their messages; their time then includes MPI's start, and there is no forecast
    #[arg(long, requires = "mpi")]
    no_profile: bool,
    #[command(flatten)]
    job: JobOptions,
    /// The job to time, as run would start it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let start = Instant::now();
    let topology = fabric::load(&args.file)?;
    let mut probing = Probing {
        out: args.out.clone(),
        completion: args.completion,
        full: args.full,
        ..Probing::default()
    };
    probing.check(&args.file)?;
    let mut earlier = None;
    if let Some(path) = &args.out
        && args.append
    {
        earlier = Earlier::load(path, &topology)?;
    }
    let say = &|line: &str| out.note(&printable(line));
    let job = users_job(&args, &topology, say).await?;
    if let Some((earlier, job)) = earlier.as_ref().zip(job.as_ref()) {
        earlier.check_job(&job.blank_records()[0])?;
    }

    let mut cluster = Cluster::connect(topology).await;
    cluster.require_configured()?;
    let run = probing.run(&mut cluster).await;
    let options = bench::Options {
        schedule: Schedule {
            rounds: args.rounds.map(Into::into),
            time: args.time,
            has_job: !args.command.is_empty(),
        },
        sizes: plan::probe::bench::sizes(args.full, args.max_size),
        completion: args.completion,
        start,
        interrupt: tokio::signal::ctrl_c().map(drop).boxed_local().shared(),
        say,
    };
    let outcome = bench::run(&cluster, run, earlier, job, &options).await?;
    if outcome.is_withheld {
        out.note("These rounds met a fault, so nothing was added to the file.");
        probing.out = None;
    }
    let exit = probing.finish(&outcome.run, json!({}), out);
    if args.out.is_none() {
        out.note("This run was not saved. To keep one, add --out RUN.");
    }
    Ok(exit)
}

async fn users_job(
    args: &Args,
    topology: &Topology,
    say: &dyn Fn(&str),
) -> Result<Option<UsersJob>> {
    if !args.command.is_empty() {
        let launcher = launcher(args, topology, say).await?;
        return Ok(Some(UsersJob::OnNodes(Box::new(launcher))));
    }
    if args.job.is_any_given() {
        return Err(Error::bad_input(
            "those options are for a job, and none is given. Put its command at the end, after --.",
        ));
    }
    let Some(command) = args.shell_command.clone() else {
        return Ok(None);
    };
    Ok(Some(UsersJob::Shell(Box::new(Job {
        command,
        file: args
            .file
            .file_name()
            .map(|name| name.to_string_lossy().into()),
        ..Job::default()
    }))))
}

async fn launcher(args: &Args, topology: &Topology, say: &dyn Fn(&str)) -> Result<Launcher> {
    let Requested {
        mut job,
        named,
        parcels,
    } = args.job.request(topology, &args.command)?;
    let (cluster, nodes) = members::connect(topology.clone(), named, say).await?;
    job.nodes = nodes;
    let options = launcher::Options {
        parcels,
        figure: args.figure.clone(),
        is_rate: args.rate,
        is_profiled: !args.no_profile,
    };
    Launcher::prepare(cluster, job, options, say).await
}
