//! `hopring export`: settings for jobs, and papers for people.

use std::path::PathBuf;

use super::output::Output;
use crate::control::validate::{Extras, validate};
use crate::control::{Cluster, Options};
use crate::error::{Exit, Result};
use crate::fabric;
use crate::output::export::{self, Kind};

#[derive(clap::Args)]
pub struct Args {
    /// What to print; all but switch, dot and cabling first probe the nodes
    kind: Kind,
    /// The topology file
    file: PathBuf,
}

pub async fn run(args: Args, out: &Output) -> Result<Exit> {
    let (topology, mut run) = (fabric::load(&args.file)?, None);
    if args.kind.is_live() {
        let mut cluster = Cluster::connect(topology.clone()).await;
        cluster.require_configured()?;
        let options = Options { all_paths: true, same_port_tcp: true, ..Options::default() };
        run = Some(validate(&mut cluster, &options, Extras::default()).await);
    }
    out.file("export", &export::render(args.kind, &topology, run.as_ref())?);
    // The output goes to a file, where nobody may read its comments.
    run.iter().flat_map(|run| export::cautions(args.kind, run)).for_each(|text| out.note(&format!("warning: {text}")));
    Ok(Exit::Done)
}
