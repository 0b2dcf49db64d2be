//! `hopring run`: the user's job, and which transport it ran over.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use super::nodes::Nodes;
use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Context, Error, Exit, Result};
use crate::fabric;
use crate::files;
use crate::job::conduct::Ending;
use crate::job::launch::{Job, Mpi, Outcome, Ready};
use crate::job::marked;
use crate::job::text::Choice;
use crate::job::traffic::{self, Carrier};
use crate::node::protocol::job::{Role, Swept};
use crate::store::document::Document;
use crate::text::printable;

/// How many chunks of output may wait for a slow reader.
const QUEUED_CHUNKS: usize = 16;
/// With all their variables. A message to an agent holds up to five times as much.
const MAX_COMMAND_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    nodes: Nodes,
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

fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut parts = text
        .as_bytes()
        .splitn(2, |byte| *byte == b'=')
        .map(|part| OsString::from_vec(part.into()));
    let name = parts
        .next()
        .filter(|name| !name.is_empty())
        .ok_or("it has no name")?;
    let value = parts
        .next()
        .or_else(|| std::env::var_os(&name))
        .ok_or("it is not set here. Write NAME=VALUE")?;
    Ok((name, value))
}

/// Returns the exit status, which is the job's own if that failed.
pub async fn run(args: Args, out: &Output) -> Result<u8> {
    let topology = fabric::load(&args.file)?;
    files::check_outputs(args.report.as_deref().as_slice(), &[&args.file])?;
    let words = args
        .command
        .iter()
        .chain(args.env.iter().flat_map(|(name, value)| [name, value]));
    if words.map(|word| word.len() + 4).sum::<usize>() > MAX_COMMAND_BYTES {
        return Err(Error::bad_input(
            "the command and its variables are past the limit of 1 MiB. Put them in a script.",
        ));
    }
    let (mut cluster, nodes) = args.nodes.connect(topology, out).await?;
    let job = Job {
        nodes,
        command: args.command,
        environment: args.env,
        folder: std::env::current_dir().ok().map(Into::into),
        mpi: args.mpi.then_some(Mpi {
            mpirun: args.mpirun,
            slots: args.slots.into(),
        }),
    };
    let save = |report: &Value| {
        args.report
            .iter()
            .try_for_each(|path| out.save(path, &(Document::new("job", report).to_json() + "\n")))
    };
    let ready = match job.prepare(&mut cluster).await {
        Ok(ready) => ready,
        Err(Error { message, .. }) => {
            // An earlier job's report must not be taken for this one's. Exit status 1 is kept for the job itself.
            save(
                &json!({"transport": Carrier::Unknown, "exit": Exit::CouldNotRun as u8, "nodes": []}),
            )?;
            return Err(Error::could_not_run(message));
        }
    };
    announce(&cluster, &job, &ready, args.require.is_some(), out);
    let choice = ready.choice.clone();
    let outcome = follow(&cluster, &job, ready, out).await?;

    let carrier = traffic::carrier(
        &Vec::from_iter(outcome.nodes.iter().map(|node| node.sent)),
        choice.set_up(),
    );
    let status = match outcome.ending {
        Ending::Failed { status, .. } => status,
        Ending::Lost { .. } => Exit::CouldNotRun as u8,
        Ending::Interrupted(signal) => 128 + signal as u8,
        Ending::Finished if args.require.is_some() && carrier != Carrier::Rdma => Exit::Fault as u8,
        Ending::Finished => Exit::Done as u8,
    };
    let report = report(&cluster, &job, &choice, &outcome, carrier, status);
    let unsaved = save(&report).err().map(|error| out.complain(&error) as u8);
    conclude(&cluster, &job, &outcome, out);
    let sent = job
        .nodes
        .iter()
        .zip(&outcome.nodes)
        .map(|(node, outcome)| (cluster.name(*node), outcome.sent));
    out.note(&printable(&choice.closing(carrier, &Vec::from_iter(sent))));
    out.result("job", &report, String::new);
    Ok(unsaved.filter(|_| status == 0).unwrap_or(status))
}

fn slots(job: &Job) -> usize {
    job.mpi.as_ref().map_or(1, |mpi| mpi.slots)
}

fn announce(cluster: &Cluster, job: &Job, ready: &Ready, requires_rdma: bool, out: &Output) {
    let names = |nodes: &[usize]| Vec::from_iter(nodes.iter().map(|node| cluster.name(*node)));
    let warn = |text: &str| out.note(&printable(&format!("warning: {text}")));
    out.note(&printable(
        &ready
            .choice
            .opening(&names(&job.nodes), job.nodes.len() * slots(job)),
    ));
    ready
        .choice
        .warnings
        .iter()
        .for_each(|warning| warn(&format!("{warning}.")));
    if let Some(why) = ready.choice.why_tcp.as_ref().filter(|_| requires_rdma) {
        warn(&format!("--require rdma is unlikely to be met. {why}"));
    }
    if !ready.homeless.is_empty() {
        warn(&format!(
            "this folder is not on {}, so the job starts in the home folder there.",
            names(&ready.homeless).join(", ")
        ));
    }
    if has_input() {
        warn(
            "a job's standard input is empty. To give it a file on the nodes, run sh -c 'CMD < FILE'.",
        );
    }
}

/// Whether a file or a pipe has bytes waiting on standard input.
fn has_input() -> bool {
    let stdin = std::io::stdin();
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    let is_readable =
        poll(&mut watched, PollTimeout::ZERO).is_ok() && watched[0].all() == Some(true);
    is_readable
        && std::fs::metadata("/dev/stdin")
            .is_ok_and(|input| input.file_type().is_fifo() || input.len() > 0)
}

/// Runs the job, and returns once its output has been printed.
async fn follow(cluster: &Cluster, job: &Job, ready: Ready, out: &Output) -> Result<Outcome> {
    let listen = |kind| signal(kind).context("listening for signals");
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    // Suspended, the controller would fall silent, and the nodes would end the job.
    let _suspend = listen(SignalKind::from_raw(libc::SIGTSTP))?;
    let mut interruption = async || tokio::select! { _ = interrupt.recv() => libc::SIGINT, _ = terminate.recv() => libc::SIGTERM };

    let (output, chunks) = mpsc::channel(QUEUED_CHUNKS);
    let (done, printed) = oneshot::channel();
    let names = Vec::from_iter(cluster.nodes().map(|node| printable(cluster.name(node))));
    let is_json = out.is_json();
    // On a thread, so that a reader that stalls holds up neither the heartbeats nor Ctrl-C.
    std::thread::spawn(move || done.send(marked::print(chunks, &names, is_json)));
    let mut outcome = job.run(cluster, ready, output, interruption()).await;
    let patience = if let Ending::Interrupted(_) = outcome.ending {
        Duration::from_secs(1)
    } else {
        Duration::MAX
    };
    match tokio::time::timeout(patience, printed).await {
        Ok(Ok(Err(error))) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            out.complain(&Error::could_not_run(format!(
                "the job's output could not be written: {error}"
            )));
            if let Ending::Finished = outcome.ending {
                outcome.ending = Ending::Interrupted(libc::SIGPIPE);
            }
        }
        Ok(_) => {}
        // The thread that is stuck holds the streams, so nothing more can be said.
        Err(_) => std::process::exit(128 + libc::SIGINT),
    }
    Ok(outcome)
}

/// Says why the job ended early, and where it may not have.
fn conclude(cluster: &Cluster, job: &Job, outcome: &Outcome, out: &Output) {
    let say = |text: String| out.note(&printable(&text));
    match &outcome.ending {
        Ending::Finished => {}
        Ending::Failed { node, role, status } => {
            let what = match role {
                Role::Rank | Role::MpiRank => "A rank",
                Role::Mpirun => "mpirun",
                Role::Daemon => "Open MPI's daemon",
            };
            say(format!(
                "{what} on {} exited with status {status}, which ended the job.",
                cluster.name(*node)
            ));
        }
        Ending::Lost { node, cause } => say(format!(
            "{} was lost, which ended the job: {cause}.",
            cluster.name(*node)
        )),
        Ending::Interrupted(_) => say("The job was interrupted.".into()),
    }
    for (name, swept) in job
        .nodes
        .iter()
        .zip(&outcome.nodes)
        .map(|(node, outcome)| (cluster.name(*node), outcome.swept))
    {
        match swept {
            Some(Swept::Signalled | Swept::Killed)
                if matches!(outcome.ending, Ending::Finished) =>
            {
                say(format!(
                    "warning: the job left processes running on {name}, which were ended. If they had work to do, wait for them."
                ))
            }
            Some(Swept::Nothing | Swept::Signalled) => {}
            Some(Swept::Killed) => say(format!(
                "warning: processes on {name} had to be killed. A container of theirs may still run."
            )),
            Some(Swept::Left(left)) => say(format!(
                "warning: {left} of the job's processes on {name} could not be ended."
            )),
            None => say(format!(
                "warning: {name} did not confirm the job's end. If it still runs, it ends the job by itself."
            )),
        }
    }
}

fn report(
    cluster: &Cluster,
    job: &Job,
    choice: &Choice,
    outcome: &Outcome,
    carrier: Carrier,
    status: u8,
) -> Value {
    let nodes = job.nodes.iter().zip(&outcome.nodes).enumerate().map(|(position, (node, outcome))| {
        json!({"name": cluster.name(*node), "rank": position * slots(job), "exit": outcome.status, "sent": outcome.sent})
    });
    json!({
        "transport": carrier,
        "exit": status,
        "why_tcp": choice.why_tcp,
        "most_hops": choice.most_hops,
        "nodes": Vec::from_iter(nodes),
    })
}
