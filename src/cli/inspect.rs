//! `hopring inspect`: cards, GPUs and the PCIe paths between them.

use std::path::PathBuf;

use super::output::Output;
use crate::error::{Exit, Result};
use crate::fabric::{self, FileName};
use crate::inspect::{Inspection, survey, text};

#[derive(clap::Args)]
pub struct Args {
    /// Inspect this topology's nodes instead of this machine
    #[arg(conflicts_with = "sysfs")]
    file: Option<PathBuf>,
    /// Read a copy of sysfs, or a folder that holds one as sys/, instead of this machine
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let machines = match (&args.file, &args.sysfs) {
        (Some(file), _) => survey::machines(&fabric::load(file)?).await?,
        (None, Some(folder)) => vec![survey::copy_of_sysfs(folder)?],
        (None, None) => vec![survey::this_machine()?],
    };
    let found = Inspection::of(machines);
    let file = args.file.as_deref().map(FileName::of).unwrap_or_default();
    out.result("inspect", &found, || text::render(&found, &file));
    // The findings are advice, so none is a fault.
    Ok(Exit::Done)
}
