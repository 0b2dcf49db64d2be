//! `hopring run`: the user's job, and which transport it ran over.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use serde_json::Value;
use tracing::Level;

use super::nodes::{self, Nodes};
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::fabric::{self, NodeId, Topology, Transport};
use crate::files;
use crate::job::console::{Console, Parting};
use crate::job::spec::{self, Job, Mpi};
use crate::job::{input, members, send, submit, verdict};
use crate::node::protocol::job::{Container, Work};
use crate::store::document::Document;
use crate::text::{printable, quoted};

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
    mpirun: OsString,
    /// The job's name, for logs and stop [default: the program's, and four letters]
    #[arg(long, value_parser = spec::check_name)]
    name: Option<String>,
    /// Return once the job has started
    #[arg(short, long)]
    detach: bool,
    /// First copy this file or folder to the job's own folder, where it then starts; may be repeated
    #[arg(long, value_name = "PATH")]
    send: Vec<OsString>,
    /// Run it in a Docker container of this image on each node
    #[arg(long, conflicts_with = "mpi")]
    image: Option<String>,
    /// Mount a folder of the node in the container; may be repeated
    #[arg(long, value_name = "FROM:TO", requires = "image")]
    volume: Vec<OsString>,
    /// One more word for docker run, as in --docker-arg=--entrypoint=sh; may be repeated
    #[arg(
        long,
        value_name = "WORD",
        requires = "image",
        allow_hyphen_values = true
    )]
    docker_arg: Vec<OsString>,
    /// Start it again after a failure, a node's reboot or a heal, until it is stopped
    #[arg(long)]
    restart: bool,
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
    let options = submit::Options {
        parcels: send::parcels(&topology, &args.send)?,
        is_detached: args.detach,
    };
    let mut job = job(&args, out);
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

/// All but its nodes.
fn job(args: &Args, out: &Output) -> Job {
    let name = args.name.clone();
    let mut job = Job {
        nodes: Vec::new(),
        work: Work {
            name: name.unwrap_or_else(|| spec::invent_name(&args.command[0])),
            command: args.command.clone(),
            environment: args.env.clone(),
            folder: None,
            container: args.image.clone().map(|image| Container {
                image,
                volumes: args.volume.clone(),
                arguments: args.docker_arg.clone(),
            }),
        },
        mpi: None,
        transport: args.transport,
        requires_rdma: args.require.is_some(),
        restart: args.restart,
        // A second start could not have the same input.
        has_input: !args.restart && input::is_for_the_job(args.detach),
        is_announced: false,
    };
    if !args.send.is_empty() {
        job.work.folder = Some(send::folder(&job.work.name).into());
    } else if args.image.is_none() {
        job.work.folder = std::env::current_dir().ok().map(Into::into);
    }
    if args.mpi {
        job.mpi = Some(Mpi {
            mpirun: args.mpirun.clone(),
            slots: args.slots.into(),
        });
    }
    let wants_details = args.report.is_some() || out.is_json() || tracing::enabled!(Level::INFO);
    job.is_announced = wants_details || args.detach || !args.send.is_empty() || job.is_parallel();
    job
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
