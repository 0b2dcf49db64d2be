//! The command line: one file per subcommand.

mod apply;
mod bench;
mod compare;
mod copy;
mod demo;
mod discover;
mod down;
mod export;
mod forecast;
mod formats;
mod heal;
mod inspect;
mod job;
mod job_options;
mod lab;
mod logs;
mod manual;
mod nodes;
mod output;
mod plan;
mod probing;
mod reaching;
mod report;
mod run;
mod status;
mod validate;
mod values;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;

use crate::error::{Context, Error, Exit, Result};
use crate::node::reconcile::service;
use crate::node::{agent, mpi_job, relay};
use crate::ssh::askpass;
use output::Output;
use reaching::Reaching;

const EXIT_STATUS: &str = "Exit status: 0 healthy or done; 1 a fault, drift or regression; 2 bad input or usage; \
    3 could not run; 4 a reboot is needed.";

/// Configures, proves and measures switchless RDMA rings.
#[derive(Parser)]
#[command(name = "hopring", version, after_help = EXIT_STATUS, max_term_width = 100)]
struct Cli {
    /// Print one JSON document on stdout, errors included
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Log each node's steps on stderr; twice for more
    #[arg(short, long, global = true, display_order = 100, action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find the ports and the real cabling, and print a topology file
    Discover(Reaching<discover::Args>),
    /// Show what apply would change
    Plan(Reaching<plan::Args>),
    /// Configure the nodes, make that last across reboots, and validate
    Apply(Reaching<apply::Args>),
    /// Check for drift, probe every path and report latency; changes nothing
    Validate(Reaching<validate::Args>),
    /// Run a job on the nodes, and prove which transport carried it
    Run(Reaching<run::Args>),
    /// Show the nodes, the cables and the jobs
    Status(Reaching<status::Args>),
    /// Print a job's output
    Logs(Reaching<logs::Args>),
    /// End a job on all its nodes
    Stop(Reaching<logs::Named>),
    /// Copy a file, a folder or a Docker image to the nodes, over the fabric
    Copy(Reaching<copy::CopyArgs>),
    /// Copy a file or a folder from each node to here
    Fetch(Reaching<copy::FetchArgs>),
    /// Route node addresses round dead cables and nodes, or back
    Heal(Reaching<heal::Args>),
    /// Keep probing lightly, and print what changes
    Watch(Reaching<watch::Args>),
    /// Put back what was there before hopring
    Down(Reaching<down::Args>),
    /// Time your job and measure the fabric, for compare and forecast
    Bench(Reaching<bench::Args>),
    /// Say which of two or more runs is faster, and by how much
    Compare(compare::Args),
    /// Say how long a benched job would take on a switch, and in which order its nodes suit it
    Forecast(forecast::Args),
    /// Show a saved run, or write it as HTML, CSV, Markdown or JUnit XML
    Report(report::Args),
    /// Print settings for MPI, NCCL or a switch, or a cabling list
    Export(Reaching<export::Args>),
    /// Show cards, GPUs and the PCIe paths between them
    Inspect(Reaching<inspect::Args>),
    /// Run a virtual cluster to rehearse on
    Lab(lab::Args),
    /// Boot a virtual ring, apply it, report, and clear up
    Demo(demo::Args),
    /// Print a JSON Schema of the topology file, for editors
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { dir: std::path::PathBuf },
    /// Serve a controller on stdin and stdout
    #[command(hide = true)]
    Agent,
    /// Restore this node's fabrics, and keep them restored
    #[command(hide = true)]
    Keep,
    /// Hold a port's relay tags in its card
    #[command(hide = true)]
    HoldTags { index: u32, tags: String },
    /// Be one rank of the job that validate --mpi runs
    #[command(hide = true)]
    MpiJob,
    /// Be a part of a job on this node
    #[command(hide = true, subcommand)]
    Job(job::Command),
}

pub fn main() -> ExitCode {
    if let Some(exit) = askpass::help() {
        return exit;
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && asks_for_json() => {
            let message = usage.to_string();
            let error = Error::bad_input(message.trim_start_matches("error: "));
            return ExitCode::from(Output::new(true).failure(&error) as u8);
        }
        Err(usage) => usage.exit(),
    };
    start_log(cli.verbose);
    let out = Output::new(cli.json);
    ExitCode::from(dispatch(cli.command, &out).unwrap_or_else(|error| out.failure(&error) as u8))
}

/// Whether `--json` is among arguments that could not be parsed.
fn asks_for_json() -> bool {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    own.any(|word| word == "--json")
}

fn start_log(verbose: u8) {
    let level = match verbose {
        0 => Level::WARN,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    if verbose > 0 {
        log.with_timer(tracing_subscriber::fmt::time::uptime())
            .init();
    } else {
        log.without_time().init();
    }
}

fn dispatch(command: Command, out: &Output) -> Result<u8> {
    let exit = match command {
        // These pass on the exit status of the user's program.
        Command::Run(args) => return block_on(run::run(args.prepare()?, out)),
        Command::Logs(args) => return block_on(logs::logs(args.prepare()?, out)),
        Command::Job(command) => return job::run(command),
        Command::Discover(args) => block_on(discover::run(args.prepare()?, out)),
        Command::Plan(args) => block_on(plan::run(args.prepare()?, out)),
        Command::Apply(args) => block_on(apply::run(args.prepare()?, out)),
        Command::Validate(args) => block_on(validate::run(args.prepare()?, out)),
        Command::Status(args) => block_on(status::run(args.prepare()?, out)),
        Command::Stop(args) => block_on(logs::stop(args.prepare()?, out)),
        Command::Copy(args) => block_on(copy::copy(args.prepare()?, out)),
        Command::Fetch(args) => block_on(copy::fetch(args.prepare()?, out)),
        Command::Heal(args) => block_on(heal::run(args.prepare()?, out)),
        Command::Watch(args) => block_on(watch::run(args.prepare()?, out)),
        Command::Down(args) => block_on(down::run(args.prepare()?, out)),
        Command::Bench(args) => block_on(bench::run(args.prepare()?, out)),
        Command::Compare(args) => compare::run(args, out),
        Command::Forecast(args) => forecast::run(args, out),
        Command::Report(args) => report::run(args, out),
        Command::Export(args) => block_on(export::run(args.prepare()?, out)),
        Command::Inspect(args) => block_on(inspect::run(args.prepare()?, out)),
        Command::Lab(args) => lab::run(args, out),
        Command::Demo(args) => block_on(demo::run(args, out)),
        Command::Schema => Ok(manual::schema()),
        Command::Completions { shell } => Ok(manual::completions(Cli::command(), shell, out)),
        Command::Man { dir } => manual::pages(Cli::command(), &dir),
        Command::Agent => agent::serve(None).context("the agent").map(|()| Exit::Done),
        Command::Keep => service::keep()
            .context("the reconcile service")
            .map(|()| Exit::Done),
        Command::HoldTags { index, tags } => relay::hold(index, &tags)
            .context("holding the relay's tags")
            .map(|()| Exit::Done),
        Command::MpiJob => mpi_job::run().context("the MPI job").map(|()| Exit::Done),
    };
    Ok(exit? as u8)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("starting the runtime")?
        .block_on(command)
}
