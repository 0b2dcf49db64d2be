//! Copies one file or folder to some nodes, in as many rounds as it takes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Instant;

use super::machine::Machine;
use super::origin::Origin;
use super::outcome::{self, Copied};
use super::round::{Round, Trouble};
use super::targets::Targets;
use super::trees::{self, Avoided, Tree};
use super::{known, steps};
use crate::cluster::Cluster;
use crate::error::{Context, Error, Result};
use crate::fabric::NodeId;
use crate::node::copy::scan::Scanned;
use crate::node::peer::Key;
use crate::node::protocol::copy::{Offer, Queue, Role, Scan, Serve, Unsent};
use crate::progress::Progress;

/// The copy is given up after so many rounds in a row that have brought nothing.
const FRUITLESS_ROUNDS: usize = 3;

pub struct Order<'a> {
    pub origin: &'a Origin,
    /// The path of the copy on each node.
    pub place: &'a OsStr,
    /// The name that a file is given inside `place`, where that is typed as a folder.
    pub file_name: Option<&'a OsStr>,
    pub nodes: &'a [NodeId],
    pub doubts_all: bool,
}

struct Spread<'a> {
    cluster: &'a Cluster,
    targets: Targets<'a>,
    /// The nodes that can pass blocks on.
    machines: BTreeMap<NodeId, Machine<'a>>,
    origin: Machine<'a>,
    /// `None` if the files are the controller's.
    origin_node: Option<NodeId>,
    /// The nodes that have all the files, and can send them.
    holders: Vec<NodeId>,
    avoided: Avoided,
    key: Key,
}

/// Returns the path of the copy too. It is an error only if the source cannot be read. A node that fails is in the result.
pub async fn spread(cluster: &Cluster, order: &Order<'_>) -> Result<(PathBuf, Copied)> {
    let start = Instant::now();
    let origin_node = order.origin.node;
    let source = origin_node.map_or("the source", |node| cluster.name(node));
    let origin = match origin_node {
        Some(node) => Machine::Node(cluster.remote(node).context(source)?),
        None => Machine::here(),
    };
    let listing = Progress::start("Listing the files", 1);
    let scanned = origin.ask(Scan(order.origin.path.clone())).await;
    let scanned = scanned.map_err(|cause| Error::bad_input(format!("{source}: {cause}.")))?;
    drop(listing);

    let mut place = PathBuf::from(order.place);
    if !scanned.manifest.is_folder() {
        place.extend(order.file_name);
    }
    let place = place.as_os_str();
    let mut copies = BTreeMap::new();
    let mut nodes = order.nodes.to_vec();
    // Of nodes that share a disk, one writes. The next pass has the others see for themselves that the copy is there.
    let mut written: Vec<u64> = Vec::new();
    while !nodes.is_empty() {
        let mut targets = Targets::new(cluster, &nodes, &scanned);
        let offered = targets.offer(&origin, |node| {
            let mut offer = offer(cluster, order, node, &scanned, place);
            offer.known.extend(&written);
            offer
        });
        offered.await.context(source)?;
        let mut spread = Spread::new(cluster, order, targets, origin.clone())?;
        spread.send().await;

        for (node, pairs) in &spread.targets.known {
            if known::is_worth_keeping(&scanned.manifest) {
                known::keep(&cluster.topology.nodes[*node].host, place, pairs);
            }
            written.extend(pairs);
        }
        nodes.clone_from(&spread.targets.sharing);
        copies.extend(spread.targets.into_copies());
    }
    let warnings = outcome::warnings(&scanned);
    let copied = Copied::new(copies.into_values().collect(), warnings, start.elapsed());
    Ok((place.into(), copied))
}

fn offer(
    cluster: &Cluster,
    order: &Order,
    node: NodeId,
    scanned: &Scanned,
    place: &OsStr,
) -> Offer {
    let mut offer = Offer {
        manifest: scanned.manifest.clone(),
        place: place.into(),
        role: Role::Target,
        known: Vec::new(),
    };
    if order.origin.node == Some(node) {
        offer.role = Role::TargetAndSource;
    }
    if !order.doubts_all {
        offer.known = known::read(&cluster.topology.nodes[node].host, place);
    }
    offer
}

impl<'a> Spread<'a> {
    fn new(
        cluster: &'a Cluster,
        order: &Order,
        targets: Targets<'a>,
        origin: Machine<'a>,
    ) -> Result<Self> {
        let origin_node = order.origin.node;
        let mut machines = BTreeMap::new();
        for &node in order.nodes.iter().chain(&origin_node) {
            machines.extend(cluster.remote(node).map(|own| (node, Machine::Node(own))));
        }
        let mut avoided = Avoided::default();
        let fabric = &cluster.topology.fabric;
        for port in fabric.ports() {
            if cluster.has_carrier(port) == Some(false) {
                avoided.cables.insert(fabric.cable_at(port));
            }
        }
        Ok(Self {
            cluster,
            targets,
            machines,
            origin,
            origin_node,
            holders: origin_node.into_iter().collect(),
            avoided,
            key: Key::new().context("making the copy's key")?,
        })
    }

    async fn send(&mut self) {
        let bar = Progress::of_bytes("Copying", self.targets.bytes_lacking());
        let mut fruitless = 0;
        while fruitless < FRUITLESS_ROUNDS {
            let whole = self.targets.finish_whole().await;
            if self.targets.waiting().is_empty() {
                return;
            }
            self.add_holders(whole).await;
            let before = self.targets.count_lacking();
            let Some(root) = self.choose_root() else {
                // A path that has failed once is better than none, but one more try will do.
                self.avoided.paths.clear();
                fruitless += FRUITLESS_ROUNDS - 1;
                continue;
            };
            let has_flowed = self.run_round(root, &bar).await;
            if self.targets.count_lacking() < before {
                fruitless = 0;
            } else if has_flowed {
                fruitless += 1;
            }
        }
        let unsent = self.origin.ask(Unsent).await.unwrap_or_else(|cause| {
            vec![format!(
                "the source was lost ({cause}). The same command resumes the copy"
            )]
        });
        self.targets.give_up(&unsent).await;
    }

    async fn add_holders(&mut self, whole: BTreeSet<NodeId>) {
        for node in whole {
            if Some(node) != self.origin_node
                && let Some(machine) = self.machines.get(&node)
                && machine.ask(Serve).await.is_ok()
            {
                self.holders.push(node);
            }
        }
    }

    /// The node at which the blocks enter the fabric: one that has them or, failing that, one that the controller sends them to.
    fn choose_root(&self) -> Option<NodeId> {
        let mut holders = self.holders.iter().copied();
        let holder = holders.find(|node| !self.reached(*node, &self.trees(*node)).is_empty());
        if holder.is_some() || self.origin_node.is_some() {
            return holder;
        }
        self.targets.waiting().first().copied()
    }

    fn trees(&self, root: NodeId) -> Vec<Tree> {
        let nodes = self.machines.keys().copied().collect();
        let wanting = self.targets.waiting();
        trees::choose(
            &self.cluster.topology,
            root,
            &nodes,
            &wanting,
            &self.avoided,
        )
    }

    /// The targets that would get the blocks.
    fn reached(&self, root: NodeId, trees: &[Tree]) -> BTreeSet<NodeId> {
        let mut reached = BTreeSet::from([root]);
        reached.extend(trees.iter().flatten().map(|path| path.to.node));
        &reached & &self.targets.waiting()
    }

    /// Returns false if the round did not get as far as sending, and has learnt what to do without.
    async fn run_round(&mut self, root: NodeId, bar: &Progress) -> bool {
        let trees = self.trees(root);
        let reached = self.reached(root, &trees);
        let mut upload = None;
        if !self.holders.contains(&root) {
            upload = Some(&self.origin);
        }
        let source = upload.unwrap_or(&self.machines[&root]);
        // A source that has gone fails the round's first call too.
        let _ = source.ask(Queue(self.targets.lacked_by(&reached))).await;

        let round = Round::new(&self.cluster.topology, &self.machines, root, &trees);
        let mut trouble = round.connect(self.key).await;
        let has_flowed = trouble.is_empty();
        if has_flowed {
            let targets = reached.iter().map(|node| &self.machines[node]).collect();
            trouble = steps::showing_progress(bar, targets, round.flow(upload)).await;
        }
        self.learn(trouble);
        self.targets.ask_what_is_lacking().await;
        has_flowed
    }

    fn learn(&mut self, trouble: Trouble) {
        for (path, cause) in trouble.paths {
            self.avoided.paths.insert((path.from, path.to));
            let from = self.cluster.topology.label(path.from);
            let cause = format!("{from} does not reach it ({cause})");
            self.targets.note_broken_path(path.to.node, cause);
        }
        for (node, cause) in trouble.nodes {
            self.machines.remove(&node);
            self.holders.retain(|holder| *holder != node);
            self.targets.lose(node, cause);
        }
    }
}
