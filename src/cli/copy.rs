//! `hopring copy` and `hopring fetch`: files and images to the nodes, and files back.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};

use super::nodes::{self, Nodes};
use super::output::Output;
use crate::cluster::Cluster;
use crate::copy::origin::{self, Origin};
use crate::copy::outcome::Copied;
use crate::copy::{fetch, image, spread};
use crate::error::{Context, Error, Exit, Result};
use crate::fabric::{self, NodeId, Topology};
use crate::job::members;
use crate::output::terminal;
use crate::text::printable;

#[derive(clap::Args)]
pub struct CopyArgs {
    /// The topology file
    file: PathBuf,
    /// A file or folder here, or NODE:PATH
    #[arg(required_unless_present = "image", requires = "dest", value_parser = path())]
    source: Option<OsString>,
    /// The path of the copy on each node, from the home folder unless it is absolute
    #[arg(value_parser = path())]
    dest: Option<OsString>,
    /// Copy this Docker image instead
    #[arg(long, conflicts_with_all = ["source", "checksum"])]
    image: Option<String>,
    /// The node whose image it is [default: this machine if it has one, or else any]
    #[arg(
        long,
        value_name = "NODE",
        requires = "image",
        conflicts_with = "source"
    )]
    from: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct FetchArgs {
    /// The topology file
    file: PathBuf,
    /// A file or folder on the nodes, from the home folder unless it is absolute
    #[arg(value_parser = path())]
    path: OsString,
    /// The folder here, which gets a folder for each node
    dir: PathBuf,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    nodes: Nodes,
    /// Also compare the hashes of files that have not changed since the last copy
    #[arg(long)]
    checksum: bool,
}

/// An empty path, as from a variable that is not set, would be the home folder.
fn path() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new().try_map(|text| {
        if text.is_empty() {
            return Err("it is empty");
        }
        Ok(text)
    })
}

pub async fn copy(args: CopyArgs, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let named = args.common.nodes.positions(&topology)?;
    let (Some(source), Some(dest)) = (&args.source, &args.dest) else {
        let image = args.image.unwrap_or_default();
        let from = nodes::positions("--from", args.from.as_slice(), &topology)?;
        let from = from.map(|nodes| nodes[0]);
        let (cluster, nodes) = connect(topology, named, from, out).await?;
        let copied = image::copy(&cluster, &image, from, &nodes).await?;
        return Ok(report("copy", &copied, &format!("{image} is on"), out));
    };

    let origin = Origin::parse(&topology, source)?;
    refuse_a_node_in(&topology, dest)?;
    let mut file_name = None;
    if dest.as_bytes().ends_with(b"/") || origin::name_in(dest.as_ref()).is_none() {
        file_name.clone_from(&origin.name);
    }
    let (cluster, nodes) = connect(topology, named, origin.node, out).await?;
    let order = spread::Order {
        origin: &origin.on_this_node(&cluster).await,
        place: dest,
        file_name: file_name.as_deref(),
        nodes: &nodes,
        doubts_all: args.common.checksum,
    };
    let (place, copied) = spread::spread(&cluster, &order).await?;
    let is = format!("{} is on", place.display());
    Ok(report("copy", &copied, &is, out))
}

fn refuse_a_node_in(topology: &Topology, dest: &OsString) -> Result<()> {
    let text = dest.to_string_lossy();
    if let Some((name, path)) = text.split_once(':')
        && topology.position(name).is_some()
    {
        return Err(Error::bad_input(format!(
            "DEST is one path for all the nodes. Write {path} --nodes {name}."
        )));
    }
    Ok(())
}

/// Connects the targets and the source, and returns the targets.
async fn connect(
    topology: Topology,
    named: Option<Vec<NodeId>>,
    source: Option<NodeId>,
    out: &Output,
) -> Result<(Cluster, Vec<NodeId>)> {
    let (mut cluster, nodes) = members::connect(topology, named, |line| out.note(line)).await?;
    cluster.connect_too(source).await;
    cluster.require_any_of(&nodes)?;
    Ok((cluster, nodes))
}

pub async fn fetch(args: FetchArgs, out: &Output) -> Result<Exit> {
    let topology = fabric::load(&args.file)?;
    let named = args.common.nodes.positions(&topology)?;
    let folder = std::path::absolute(&args.dir).context(args.dir.display())?;
    let (cluster, nodes) = connect(topology, named, None, out).await?;
    let order = fetch::Order {
        path: &args.path,
        folder: &folder,
        doubts_all: args.common.checksum,
    };
    let fetched = fetch::fetch(&cluster, &nodes, &order).await;
    let has = format!("{} has {} from", args.dir.display(), args.path.display());
    Ok(report("fetch", &fetched, &has, out))
}

fn report(kind: &'static str, copied: &Copied, is: &str, out: &Output) -> Exit {
    for warning in &copied.warnings {
        out.note(&printable(&format!("warning: {warning}")));
    }
    out.result(kind, copied, || terminal::sentences(&copied.summary(is)));
    for failure in copied.failures() {
        out.note(&printable(&format!("error: {failure}")));
    }
    copied.exit()
}
