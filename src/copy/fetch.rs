//! Copies a file or folder from each node to the controller, over ssh.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Instant;

use futures_util::future::join_all;

use super::machine::Machine;
use super::outcome::{self, Copied, NodeCopy};
use super::{known, origin, steps};
use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::copy::target::Lack;
use crate::node::protocol::copy::{Begin, Hashes, Lacking, Offer, Queue, Role, Scan, Take, Unsent};
use crate::progress::Progress;
use crate::ssh::remote::{Answer, NodeError};

/// How often blocks are asked for before a file is given up.
const ROUNDS: usize = 3;
/// No node has this for its host.
const HERE: &str = "";

pub struct Order<'a> {
    pub path: &'a OsStr,
    /// Each node gets a folder in this one, which is absolute.
    pub folder: &'a Path,
    pub doubts_all: bool,
}

/// One node's files, and the folder here that is ready for them.
struct Fetch<'a> {
    source: Machine<'a>,
    target: Machine<'a>,
    lack: Lack,
    copy: NodeCopy,
    warnings: Vec<String>,
    place: OsString,
    is_worth_knowing: bool,
}

pub async fn fetch(cluster: &Cluster, nodes: &[NodeId], order: &Order<'_>) -> Copied {
    let start = Instant::now();
    let comparing = Progress::start("Comparing the files", 1);
    let begun = join_all(nodes.iter().map(|node| begin(cluster, *node, order))).await;
    drop(comparing);

    let fetches = begun.iter().flatten();
    let bar = Progress::of_bytes("Fetching", fetches.clone().map(|fetch| fetch.lack.bytes));
    let targets = fetches.clone().map(|fetch| &fetch.target).collect();
    let carrying = join_all(begun.iter().map(carry));
    let carried = steps::showing_progress(&bar, targets, carrying).await;

    let mut copies = Vec::new();
    for (node, copy) in nodes.iter().zip(carried) {
        copies.push(copy.unwrap_or_else(|cause| NodeCopy::failed(cluster.name(*node), cause)));
    }
    let warnings = fetches.flat_map(|fetch| fetch.warnings.clone()).collect();
    Copied::new(copies, warnings, start.elapsed())
}

async fn begin<'a>(cluster: &'a Cluster, node: NodeId, order: &Order<'_>) -> Answer<Fetch<'a>> {
    let name = cluster.name(node);
    if name.contains('/') || matches!(name, "." | "..") {
        return Err(NodeError::Unusable("its name cannot be a folder's".into()));
    }
    let source = Machine::Node(cluster.remote(node)?);
    let target = Machine::here();
    let scanned = source.ask(Scan(order.path.into())).await?;
    let copy = NodeCopy::of(name, &scanned);
    let mut warnings = outcome::warnings(&scanned);
    for warning in &mut warnings {
        warning.insert_str(0, &format!("{name}: "));
    }

    let mut place = order.folder.join(name);
    place.extend(origin::name_in(order.path.as_ref()));
    let place = place.into_os_string();
    let is_worth_knowing = known::is_worth_keeping(&scanned.manifest);
    let mut offer = Offer {
        manifest: scanned.manifest,
        place: place.clone(),
        role: Role::Fetching,
        known: Vec::new(),
    };
    if !order.doubts_all {
        offer.known = known::read(HERE, &place);
    }
    let doubts = target.ask(offer).await?;
    let hashes = source.ask(Hashes(doubts)).await?;
    let pass = fastrand::u64(..);
    let lack = target
        .ask(Begin { pass, hashes })
        .await?
        .unwrap_or_default();
    Ok(Fetch {
        source,
        target,
        lack,
        copy,
        warnings,
        place,
        is_worth_knowing,
    })
}

async fn carry(begun: &Answer<Fetch<'_>>) -> Answer<NodeCopy> {
    let fetch = begun.as_ref().map_err(Clone::clone)?;
    let Fetch { source, target, .. } = fetch;
    let mut copy = fetch.copy.clone();
    copy.sent_bytes = fetch.lack.bytes;
    let mut blocks = fetch.lack.blocks.clone();
    for _ in 0..ROUNDS {
        if blocks.is_empty() {
            break;
        }
        source.ask(Queue(blocks)).await?;
        source
            .drain(async |batch| target.ask(Take(batch)).await)
            .await?;
        let lack = target.ask(Lacking).await?;
        copy.damaged_blocks = lack.damaged;
        blocks = lack.blocks;
    }
    let unsent = source.ask(Unsent).await?;
    let pairs = steps::finish(target, &unsent, None).await?;
    if fetch.is_worth_knowing {
        known::keep(HERE, &fetch.place, &pairs);
    }
    Ok(copy)
}
