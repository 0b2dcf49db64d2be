//! `hopring bench`: validates, then measures in rounds.

use std::path::PathBuf;

use serde_json::json;

use super::output::Output;
use super::probing::Probing;
use crate::bench::{self, Earlier};
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::plan::probe::spec::{Completion, MAX_BYTES};
use crate::{fabric, plan};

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

fn size(text: &str) -> Result<usize, String> {
    match parse_bytes(text) {
        Some(bytes @ 1..=MAX_BYTES) => Ok(bytes),
        _ => Err("give a size from 1 to 8M, such as 64K".into()),
    }
}

/// K and M are binary, as in perftest, with or without `B` or `iB`.
fn parse_bytes(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = match text[digits.len()..].trim() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(unit)
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let mut probing = Probing {
        out: Some(args.out.clone()),
        completion: args.completion,
        ..Probing::default()
    };
    probing.check(&args.file)?;
    let earlier = if args.append {
        Earlier::load(&args.out, &topology, args.command.as_deref())?
    } else {
        None
    };
    let options = bench::Options {
        rounds: args.rounds.into(),
        sizes: plan::probe::bench::sizes(args.full, args.max_size),
        completion: args.completion,
        command: args.command,
    };
    let mut cluster = Cluster::connect(topology).await;
    cluster.require_configured()?;
    let run = probing.run(&mut cluster).await;
    let outcome = bench::run(&cluster, run, earlier, &options, tokio::signal::ctrl_c()).await?;
    if outcome.is_withheld {
        out.note("These rounds met a fault, so nothing was added to the file.");
        probing.out = None;
    }
    Ok(probing.finish(&outcome.run, json!({}), out))
}
