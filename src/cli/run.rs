//! `hopring run`: the user's job, and which transport it ran over.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracing::Level;

use super::job_options::{JobOptions, Requested};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::job::console::{Console, Parting};
use crate::job::{input, members, submit, verdict};
use crate::store::document::Document;
use crate::text::{printable, quoted};
use crate::{fabric, files};

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    job: JobOptions,
    /// Return once the job has started
    #[arg(short, long)]
    detach: bool,
    /// Start it again after a failure, a node's reboot or a heal, until it is stopped
    #[arg(long)]
    restart: bool,
    /// Write each node's exit status and the transport, as JSON
    #[arg(long, value_name = "OUT")]
    report: Option<PathBuf>,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Returns the exit status, which is the job's own if that failed.
pub async fn run(args: Args, out: &Output) -> Result<u8> {
    let topology = fabric::load(&args.file)?;
    let report_path = args.report.as_deref();
    files::check_outputs(report_path.as_slice(), &[&args.file])?;
    let Requested {
        mut job,
        named,
        parcels,
    } = args.job.request(&topology, &args.command)?;
    job.restart = args.restart;
    // A second start could not have the same input.
    job.has_input = !args.restart && input::is_for_the_job(args.detach);
    let wants_details = args.report.is_some() || out.is_json() || tracing::enabled!(Level::INFO);
    job.is_announced = wants_details || args.detach || !parcels.is_empty() || job.is_parallel();
    let options = submit::Options {
        parcels,
        is_detached: args.detach,
    };
    let name = job.work.name.clone();
    // If this controller is killed, an earlier job's report must not be taken for this one's.
    if let Some(path) = report_path.filter(|path| files::is_replaced(path)) {
        save(Some(path), &verdict::report(&name, None), out)?;
    }

    let console = Console {
        is_json: out.is_json(),
        say: &|line| out.note(&printable(line)),
    };
    let running = async {
        let (mut cluster, nodes) = members::connect(topology, named, console.say).await?;
        job.nodes = nodes;
        submit::run(&mut cluster, &job, options, &console).await
    };
    let (end, mut status) = match running.await {
        Ok(Parting::Ended(end)) => (Some(end.clone()), end.status),
        Ok(Parting::Left(status)) => (None, status),
        Err(error) => {
            save(report_path, &verdict::refusal_report(error.exit), out)?;
            return Err(error);
        }
    };

    let report = verdict::report(&name, end.as_ref());
    if let Err(error) = save(report_path, &report, out) {
        let exit = out.complain(&error);
        if status == Exit::Done as u8 {
            status = exit as u8;
        }
    }
    let file = args.file.to_string_lossy();
    let file = quoted(&file);
    let lines = match end {
        Some(end) => end.lines,
        None => vec![
            format!("To follow the job, run hopring logs {file} {name} --follow."),
            format!("To end it, run hopring stop {file} {name}."),
        ],
    };
    for line in &lines {
        (console.say)(line);
    }
    out.result("job", &report, String::new);
    Ok(status)
}

fn save(path: Option<&Path>, report: &Value, out: &Output) -> Result<()> {
    match path {
        Some(path) => out.save(path, &(Document::new("job", report).to_json() + "\n")),
        None => Ok(()),
    }
}
