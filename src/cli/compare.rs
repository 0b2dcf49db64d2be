//! `hopring compare`: which of several runs is faster.

use std::path::{Path, PathBuf};

use super::formats::{self, Formats};
use super::output::Output;
use crate::compare;
use crate::compare::contenders::{self, Source};
use crate::compare::text::{self, Naming};
use crate::error::{Exit, Result};
use crate::output::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Run files, or the output of perftest, OSU, Intel MPI Benchmarks, NetPIPE, qperf, nccl-tests or iperf.
    /// RUN:tcp picks a file's TCP figures, and RUN:2 its second set-up
    #[arg(required = true, num_args = 2..=compare::MAX_SIDES, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    formats: Formats,
}

pub fn run(args: Args, out: &Output) -> Result<Exit> {
    let sources: Vec<Source> = args
        .runs
        .iter()
        .map(|argument| Source::new(argument))
        .collect();
    let compared = compare::compare(contenders::load(&sources)?)?;
    let page = text::page(&compared, Naming::Letters);
    let outputs = args
        .formats
        .render(&text::page(&compared, Naming::Titles), &page);
    let inputs: Vec<&Path> = sources.iter().map(|source| source.path.as_path()).collect();
    formats::write(&outputs, &inputs, out)?;
    out.result("comparison", &compared, || terminal::page(&page));
    Ok(Exit::Done)
}
