//! `hopring validate`: drift, probes, chain latency and findings. It changes nothing.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::output::Output;
use super::probing::Probing;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::files;
use crate::measure::paths::Options;
use crate::report::junit;
use crate::store::record;
use crate::validate::baseline::Choice;
use crate::validate::{self, Request};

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
    #[arg(long, value_name = "TIME", value_parser = super::values::duration)]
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

impl Args {
    fn check_outputs(&self) -> Result<()> {
        let mut inputs = vec![self.file.as_path()];
        inputs.extend(self.baseline.as_deref());
        let mut outputs = Vec::new();
        outputs.extend(self.probing.out.as_deref());
        outputs.extend(self.junit.as_deref());
        files::check_outputs(&outputs, &inputs)
    }

    fn request(&self) -> Result<Request<'_>> {
        let baseline = match &self.baseline {
            Some(path) => Choice::Named(Box::new(record::load(path)?)),
            None if self.no_baseline => Choice::StartAfresh,
            None => Choice::LastGood,
        };
        Ok(Request {
            file: &self.file,
            baseline,
            wait: self.wait,
            options: Options {
                loaded: self.load,
                ..self.probing.options()
            },
            mpirun: if self.mpi { Some(&self.mpirun) } else { None },
        })
    }
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    args.check_outputs()?;
    let run = validate::validate_file(topology, args.request()?).await?;

    let written = match &args.junit {
        Some(path) => out.save(path, &junit::render(&run)),
        None => Ok(()),
    };
    // The run is printed even if the XML could not be written.
    let exit = args.probing.finish(&run, json!({}), out);
    match written {
        Ok(()) => Ok(exit),
        Err(error) => Ok(out.complain(&error)),
    }
}
