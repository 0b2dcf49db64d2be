//! `hopring inspect`: cards, GPUs and the PCIe paths between them.

use std::path::PathBuf;

use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::fabric;
use crate::facts::machine::Machine;
use crate::inspect::{Inspection, text};
use crate::node::host::machine;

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
    if let Some(file) = args.file {
        return Ok(show(
            crate::inspect::survey::machines(&fabric::load(&file)?).await?,
            out,
        ));
    }
    let (name, root) = match args.sysfs {
        Some(folder) => {
            let name = folder.display().to_string();
            let advice =
                "Give a folder that has bus/pci/devices or class/net, itself or in its sys/.";
            let root = machine::find_root(&folder);
            let root = root.ok_or_else(|| {
                Error::bad_input(format!("{name} is no readable copy of sysfs. {advice}"))
            })?;
            (name, root)
        }
        None => {
            let root = machine::find_root("/sys".as_ref());
            (
                "this machine".into(),
                root.ok_or_else(|| Error::could_not_run("sysfs is not mounted at /sys."))?,
            )
        }
    };
    Ok(show(vec![(name, machine::read(&root))], out))
}

/// Prints the inspection of these machines. Its findings are advice, so none is a fault.
fn show(machines: Vec<(String, Machine)>, out: &Output) -> Exit {
    let found = Inspection::of(machines);
    out.result("inspect", &found, || text::render(&found));
    Exit::Done
}
