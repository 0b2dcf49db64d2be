//! `hopring bench`: validates, then measures in rounds.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::Output;
use super::probing::Probing;
use crate::bench;
use crate::cluster::Cluster;
use crate::compare;
use crate::error::{Error, Exit, Result};
use crate::fabric::{self, Topology};
use crate::plan;
use crate::plan::probe::spec::{Completion, MAX_BYTES};
use crate::record::run::{Run, Verdict};
use crate::store::record;
use crate::validate::diagnose;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Save the run in this file
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// How many times to go through all the measurements
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
    rounds: u16,
    /// Sweep every power of two, not seven sizes
    #[arg(long)]
    full: bool,
    /// The largest message, such as 64K
    #[arg(long, value_name = "SIZE", default_value = "8M", value_parser = size)]
    max_size: usize,
    /// Also time this shell command, once in each round
    #[arg(long = "run", value_name = "COMMAND")]
    command: Option<String>,
    /// Add these rounds to those already in the file
    #[arg(long)]
    append: bool,
    /// How RDMA probes wait
    #[arg(long, value_enum, default_value_t)]
    completion: Completion,
}

/// K and M are binary, as in perftest, with or without `B` or `iB`.
fn size(text: &str) -> Result<usize, String> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = match text[digits.len()..].trim() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        _ => None,
    };
    let bytes = digits
        .parse::<usize>()
        .ok()
        .zip(unit)
        .and_then(|(number, unit)| number.checked_mul(unit));
    bytes
        .filter(|bytes| (1..=MAX_BYTES).contains(bytes))
        .ok_or_else(|| "give a size from 1 to 8M, such as 64K".into())
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let mut probing = Probing {
        out: Some(args.out.clone()),
        completion: args.completion,
        ..Probing::default()
    };
    probing.check(&args.file)?;
    let earlier = (args.append && args.out.exists())
        .then(|| earlier(&args.out, &topology, &args))
        .transpose()?;
    let mut cluster = Cluster::connect(topology).await;
    cluster.require_configured()?;
    let mut run = probing.run(&mut cluster).await;

    earlier
        .iter()
        .try_for_each(|earlier| check_alike(earlier, &run, &args.out))?;
    let appends = earlier.is_some();
    let mut record = earlier
        .and_then(|earlier| earlier.bench)
        .unwrap_or_default();

    let sizes = plan::probe::bench::sizes(args.full, args.max_size);
    let options = bench::Options {
        rounds: args.rounds.into(),
        sizes,
        completion: args.completion,
        command: args.command,
    };
    let interrupted = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => true,
        () = bench::measure(&cluster, &run.evidence, &options, &mut record) => false,
    };
    record.interrupted |= interrupted;
    record.counters = bench::counters(&cluster, &run.evidence).await;
    diagnose::add(
        &mut run,
        diagnose::bench::diagnose(&record.failures, &record.counters),
    );
    run.bench = Some(record);
    if appends && run.verdict != Verdict::Pass {
        out.note("These rounds met a fault, so nothing was added to the file.");
        probing.out = None;
    }
    Ok(probing.finish(&run, json!({}), out))
}

fn earlier(path: &Path, topology: &Topology, args: &Args) -> Result<Run> {
    let run = record::load(path)?;
    let mut recorded = run.evidence.topology.clone();
    recorded.ssh = topology.ssh.clone();
    // That was learnt from the cards, and no file says it.
    recorded.roce.found_v1 = topology.roce.found_v1;
    let same_fabric = recorded == *topology;
    let job = run.bench.as_ref().and_then(|bench| bench.job.as_ref());
    let other_job = job
        .zip(args.command.as_ref())
        .is_some_and(|(job, command)| job.command != *command);
    let cause = match () {
        () if !same_fabric || other_job => "it is a run of another topology or job",
        () if run.verdict != Verdict::Pass => {
            "it did not pass, so its rounds may be those of a fault"
        }
        () => return Ok(run),
    };
    Err(Error::bad_input(format!(
        "{}: {cause}. Name another file.",
        path.display()
    )))
}

/// The file has one verdict and one environment for all its rounds.
fn check_alike(earlier: &Run, now: &Run, path: &Path) -> Result<()> {
    if now.verdict != Verdict::Pass {
        let message = format!(
            "the fabric does not pass, so nothing was added to {}. Run hopring validate.",
            path.display()
        );
        return Err(Error {
            exit: Exit::Fault,
            message,
        });
    }
    compare::unlike(earlier, now).map_or(Ok(()), |what| {
        Err(Error::bad_input(format!(
            "{}: it was measured with other {what}. Name another file.",
            path.display()
        )))
    })
}
