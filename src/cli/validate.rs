//! `hopring validate`: drift, probes, chain latency and findings. It changes nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::output::Output;
use super::probing::Probing;
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::files;
use crate::measure::paths::Options;
use crate::record::finding::Severity;
use crate::report::junit;
use crate::store::record;
use crate::validate::{self, Extras, history};

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    /// Fail on anything worse than in this run [default: only warn, against the last good run]
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,
    /// Compare with no earlier run, and accept this one's figures
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,
    /// Wait for nodes that are still booting, as in --wait=10m [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "5m")]
    wait: Option<Duration>,
    /// Write JUnit XML, for CI
    #[arg(long, value_name = "OUT")]
    junit: Option<PathBuf>,
    /// Also load all cables at once, then send from many nodes to one, and look for loss
    #[arg(long)]
    load: bool,
    /// Also run a small Open MPI job, and prove which transport carried it
    #[arg(long)]
    mpi: bool,
    /// The mpirun to use on the first node
    #[arg(long, value_name = "PATH", default_value = "mpirun", requires = "mpi")]
    mpirun: String,
    #[command(flatten)]
    probing: Probing,
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    duration
        .ok()
        .filter(|time| time.as_secs() <= 86_400)
        .ok_or_else(|| "give a time of up to a day, such as 90s or 10m".into())
}

pub async fn run(mut args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let inputs: Vec<&Path> = args
        .baseline
        .iter()
        .chain([&args.file])
        .map(AsRef::as_ref)
        .collect();
    files::check_outputs(
        &Vec::from_iter(
            args.probing
                .out
                .iter()
                .chain(&args.junit)
                .map(AsRef::as_ref),
        ),
        &inputs,
    )?;
    let given = args.baseline.as_deref().map(record::load).transpose()?;

    let deadline = args.wait.map(|patience| Instant::now() + patience);
    let mut cluster = Cluster::connect(topology).await;
    if let Some(deadline) = deadline {
        validate::wait(&mut cluster, deadline).await;
    }
    cluster.require_any()?;
    let topology = &cluster.topology;
    history::follow_renames(&args.file, topology, &cluster.binding);
    let last_good = || history::last_good(&args.file, topology).filter(|_| !args.no_baseline);
    let earlier = given
        .map(|run| (run, Severity::Error))
        .or_else(|| Some((last_good()?, Severity::Warning)));
    let accepted = earlier
        .as_ref()
        .filter(|_| args.baseline.is_none())
        .and_then(|_| history::accepted(&args.file, topology));
    args.probing.all_paths |= args.mpi;
    let baseline = earlier.as_ref().map(|(run, worse)| (run, *worse));
    let extras = Extras {
        baseline,
        accepted: accepted.as_ref(),
        mpirun: args.mpi.then_some(&args.mpirun),
    };
    let options = Options {
        loaded: args.load,
        ..args.probing.options()
    };
    let run = validate::validate(&mut cluster, &options, extras).await;
    history::keep(&args.file, &run, args.no_baseline);
    let written = args
        .junit
        .map_or(Ok(()), |path| out.save(&path, &junit::render(&run)));
    let exit = args.probing.finish(&run, json!({}), out);
    Ok(written.map_or_else(|error| out.complain(&error), |()| exit))
}
