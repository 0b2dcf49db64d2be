//! `hopring status`: the nodes, the cables and the jobs.

use std::path::PathBuf;

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Exit, Result};
use crate::fabric;
use crate::status::{look, text};

#[derive(clap::Args)]
pub struct Args {
    /// The topology file
    file: PathBuf,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let cluster = Cluster::to_look(fabric::load(&args.file)?).await?;
    let status = look::look(&cluster).await;
    out.result("status", &status, || text::show(&status));
    Ok(status.exit())
}
