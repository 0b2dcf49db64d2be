//! `hopring demo`: a lab comes up, is applied and reported on, and goes again.

use std::path::Path;

use serde_json::json;

use super::apply;
use super::output::Output;
use super::probing::Probing;
use crate::cluster::Cluster;
use crate::error::{Context, Exit, Result};
use crate::fabric::topology::Layout;
use crate::fabric::{self, FileName};
use crate::lab;

#[derive(clap::Args)]
pub struct Args {
    /// Use KVM instead of emulation
    #[arg(long)]
    kvm: bool,
    #[command(flatten)]
    probing: Probing,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    // The lab makes this folder, and removes it again however this process ends.
    let dir = std::env::temp_dir().join(format!("hopring-demo-{:016x}", fastrand::u64(..)));
    args.probing.check(&dir)?;
    out.note("Booting a ring of four virtual machines, with Soft-RoCE on a model of a chained ConnectX-5.");
    let options = lab::Options {
        system: lab::System::default(),
        kvm: args.kvm,
        owner: Some(std::process::id()),
    };
    let mut ring = lab::Blueprint::preset(4, Layout::Ring, None, Some(lab::Card::Connectx5))?;
    ring.start_chained()?;
    let file = lab::up(&dir, &ring, &options)?;
    let result = apply_and_validate(&file, &args.probing, out).await;
    lab::down(&dir).context("taking the lab down")?;
    let exit = result?;
    out.note("\nThe demo's machines are gone again. For some that stay, run hopring lab up DIR.");
    Ok(exit)
}

async fn apply_and_validate(file: &Path, probing: &Probing, out: &Output) -> Result<Exit> {
    out.note("Configuring them over ssh, and probing every path.\n");
    let mut topology = fabric::load(file)?;
    // That file goes with the demo.
    topology.file = FileName::default();
    let mut cluster = Cluster::connect(topology).await;
    let options = crate::apply::Options::default();
    let applied = crate::apply::apply(&mut cluster, &options, |_| Ok(())).await?;
    if let Some(exit) = apply::reboot_needed(&applied, out) {
        return Ok(exit);
    }
    let run = probing.run(&mut cluster).await;
    Ok(probing.finish(&run, json!({}), out))
}
