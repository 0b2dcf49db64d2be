//! `hopring run`: the user's job, and which transport it ran over.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use serde_json::Value;

use super::nodes::{self, Nodes};
use super::output::Output;
use crate::error::{Error, Result};
use crate::fabric::{self, NodeId, Topology, Transport};
use crate::files;
use crate::job::spec::{self, Job, Mpi};
use crate::job::{self, members, verdict};
use crate::store::document::Document;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    nodes: Nodes,
    /// The nodes in the order of their ranks [default: the file's]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    order: Vec<String>,
    /// Use this transport in place of the best
    #[arg(long, ignore_case = true)]
    transport: Option<Transport>,
    /// Run it as one Open MPI job
    #[arg(long)]
    mpi: bool,
    /// MPI ranks on each node
    #[arg(long, value_name = "N", default_value_t = 1, requires = "mpi", value_parser = clap::value_parser!(u16).range(1..=4096))]
    slots: u16,
    /// The mpirun to use, as the nodes name it
    #[arg(long, value_name = "PATH", default_value = "mpirun", requires = "mpi")]
    mpirun: PathBuf,
    /// Set a variable, or pass on its value from here; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsString, OsString)>,
    /// Exit with 1 unless the counters prove this transport
    #[arg(long, value_name = "TRANSPORT", value_parser = ["rdma"], ignore_case = true)]
    require: Option<String>,
    /// Write each node's exit status and the transport, as JSON
    #[arg(long, value_name = "OUT")]
    report: Option<PathBuf>,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Reads `NAME=VALUE`, or `NAME` for its value here.
fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = OsStr::from_bytes(parts.next().unwrap_or_default());
    if name.is_empty() {
        return Err("it has no name");
    }
    let value = match parts.next() {
        Some(value) => OsStr::from_bytes(value).into(),
        None => std::env::var_os(name).ok_or("it is not set here. Write NAME=VALUE")?,
    };
    Ok((name.into(), value))
}

/// Returns the exit status, which is the job's own if that failed.
pub async fn run(args: Args, out: &Output) -> Result<u8> {
    let topology = fabric::load(&args.file)?;
    let report_path = args.report.as_deref();
    files::check_outputs(report_path.as_slice(), &[&args.file])?;
    spec::check_size(&args.command, &args.env)?;
    if args.require.is_some() && args.transport == Some(Transport::Tcp) {
        return Err(Error::bad_input(
            "--transport tcp cannot meet --require rdma. Leave one out.",
        ));
    }
    let named = named_nodes(&args, &topology)?;
    let (mut cluster, nodes) = members::connect(topology, named, |line| out.note(line)).await?;

    let mut job = Job {
        nodes,
        command: args.command,
        environment: args.env,
        folder: std::env::current_dir().ok().map(Into::into),
        mpi: None,
        transport: args.transport,
    };
    if args.mpi {
        job.mpi = Some(Mpi {
            mpirun: args.mpirun,
            slots: args.slots.into(),
        });
    }
    let options = job::Options {
        requires_rdma: args.require.is_some(),
        is_json: out.is_json(),
    };
    let ran = job::run(&mut cluster, &job, &options, |line| {
        out.note(&printable(line))
    })
    .await;
    let verdict = match ran {
        Ok(verdict) => verdict,
        Err(error) => {
            save(report_path, &verdict::refusal_report(), out)?;
            return Err(error);
        }
    };

    let mut status = verdict.status;
    if let Err(error) = save(report_path, &verdict.report, out) {
        let exit = out.complain(&error);
        if status == 0 {
            status = exit as u8;
        }
    }
    for line in &verdict.last_lines {
        out.note(&printable(line));
    }
    out.result("job", &verdict.report, String::new);
    Ok(status)
}

/// The nodes in the order of their ranks, if an option names them.
fn named_nodes(args: &Args, topology: &Topology) -> Result<Option<Vec<NodeId>>> {
    let chosen = args.nodes.positions(topology)?;
    let Some(order) = nodes::as_given("--order", &args.order, topology)? else {
        return Ok(chosen);
    };
    if chosen.is_some() && chosen != nodes::positions("--order", &args.order, topology)? {
        return Err(Error::bad_input(
            "--order and --nodes name different nodes. --order alone chooses them too.",
        ));
    }
    Ok(Some(order))
}

fn save(path: Option<&Path>, report: &Value, out: &Output) -> Result<()> {
    match path {
        Some(path) => out.save(path, &(Document::new("job", report).to_json() + "\n")),
        None => Ok(()),
    }
}
