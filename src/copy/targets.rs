//! The nodes that a copy is for, and how far each has got.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::machine::Machine;
use super::outcome::NodeCopy;
use super::steps;
use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::copy::block::{self, Blocks};
use crate::node::copy::scan::Scanned;
use crate::node::copy::target::Lack;
use crate::node::protocol::Call;
use crate::node::protocol::copy::{Begin, CopyRequest, Hashes, Lacking, Offer};
use crate::progress::Progress;
use crate::ssh::remote::Answer;

pub struct Targets<'a> {
    cluster: &'a Cluster,
    /// What each lacks, until it has finished or failed.
    lacks: BTreeMap<NodeId, Lack>,
    copies: BTreeMap<NodeId, NodeCopy>,
    /// Why the last path to each has failed.
    causes: BTreeMap<NodeId, String>,
    /// Those that share their disk with another, which writes for them.
    pub sharing: Vec<NodeId>,
    /// What is [`super::known`] of each that has finished.
    pub known: BTreeMap<NodeId, Vec<u64>>,
}

impl<'a> Targets<'a> {
    pub fn new(cluster: &'a Cluster, nodes: &[NodeId], scanned: &Scanned) -> Self {
        let mut copies = BTreeMap::new();
        for &node in nodes {
            copies.insert(node, NodeCopy::of(cluster.name(node), scanned));
        }
        Self {
            cluster,
            lacks: BTreeMap::new(),
            copies,
            causes: BTreeMap::new(),
            sharing: Vec::new(),
            known: BTreeMap::new(),
        }
    }

    async fn ask<C: Call<Request = CopyRequest>>(&self, node: NodeId, call: C) -> Answer<C::Reply> {
        Machine::Node(self.cluster.remote(node)?).ask(call).await
    }

    /// Has each find out what it lacks, and make room for that. The error is the source's.
    pub async fn offer(
        &mut self,
        source: &Machine<'_>,
        offer_for: impl Fn(NodeId) -> Offer,
    ) -> Answer<()> {
        let _progress = Progress::start("Comparing the files", 1);
        let nodes: Vec<NodeId> = self.copies.keys().copied().collect();
        let mut offers = Vec::new();
        for &node in &nodes {
            offers.push(self.ask(node, offer_for(node)));
        }
        let mut doubts = BTreeMap::new();
        for (node, answer) in nodes.into_iter().zip(join_all(offers).await) {
            match answer {
                Ok(entries) => drop(doubts.insert(node, entries)),
                Err(cause) => self.fail(node, cause),
            }
        }

        let all: BTreeSet<usize> = doubts.values().flatten().copied().collect();
        let hashes = source.ask(Hashes(all.into_iter().collect())).await?;
        let pass = fastrand::u64(..);
        let mut beginnings = Vec::new();
        for (&node, entries) in &doubts {
            let own = entries
                .iter()
                .filter_map(|entry| Some((*entry, hashes.get(entry)?.clone())));
            let hashes = own.collect();
            beginnings.push(self.ask(node, Begin { pass, hashes }));
        }
        for (node, answer) in doubts.into_keys().zip(join_all(beginnings).await) {
            let Some(answer) = answer.transpose() else {
                self.sharing.push(node);
                continue;
            };
            if let Ok(lack) = &answer {
                self.copy_of(node).sent_bytes = lack.bytes;
            }
            self.note_lack(node, answer);
        }
        Ok(())
    }

    pub async fn ask_what_is_lacking(&mut self) {
        let nodes = self.waiting();
        let answers = join_all(nodes.iter().map(|node| self.ask(*node, Lacking))).await;
        for (node, answer) in nodes.into_iter().zip(answers) {
            self.note_lack(node, answer);
        }
    }

    fn note_lack(&mut self, node: NodeId, answer: Answer<Lack>) {
        match answer {
            Ok(lack) => {
                self.copy_of(node).damaged_blocks = lack.damaged;
                self.lacks.insert(node, lack);
            }
            Err(cause) => self.fail(node, cause),
        }
    }

    fn copy_of(&mut self, node: NodeId) -> &mut NodeCopy {
        self.copies.entry(node).or_default()
    }

    fn fail(&mut self, node: NodeId, cause: impl ToString) {
        self.lacks.remove(&node);
        self.copy_of(node).error = Some(cause.to_string());
    }

    /// A node that has finished keeps its copy.
    pub fn lose(&mut self, node: NodeId, cause: String) {
        if self.lacks.contains_key(&node) {
            self.fail(node, cause);
        }
    }

    pub fn note_broken_path(&mut self, to: NodeId, cause: String) {
        self.causes.insert(to, cause);
    }

    /// Those that have neither finished nor failed.
    pub fn waiting(&self) -> BTreeSet<NodeId> {
        self.lacks.keys().copied().collect()
    }

    pub fn bytes_lacking(&self) -> impl Iterator<Item = u64> {
        self.lacks.values().map(|lack| lack.bytes)
    }

    /// How many blocks have still to arrive, over all the nodes.
    pub fn count_lacking(&self) -> u64 {
        let ranges = self.lacks.values().flat_map(|lack| &lack.blocks);
        ranges.map(|range| range.end - range.start).sum()
    }

    pub fn lacked_by(&self, nodes: &BTreeSet<NodeId>) -> Blocks {
        let lacks = nodes.iter().filter_map(|node| self.lacks.get(node));
        block::union(lacks.flat_map(|lack| lack.blocks.clone()).collect())
    }

    /// Finishes those that lack nothing, and returns the ones that then have the whole copy.
    pub async fn finish_whole(&mut self) -> BTreeSet<NodeId> {
        let mut whole = self.waiting();
        whole.retain(|node| self.lacks[node].blocks.is_empty());
        self.finish(&whole, &[]).await;
        whole.retain(|node| self.copies[node].error.is_none());
        whole
    }

    /// Has the rest keep the files that they have whole. `unsent` says why the source could not send some.
    pub async fn give_up(&mut self, unsent: &[String]) {
        self.finish(&self.waiting(), unsent).await;
    }

    async fn finish(&mut self, nodes: &BTreeSet<NodeId>, unsent: &[String]) {
        let outcomes = join_all(nodes.iter().map(|node| self.finish_one(*node, unsent))).await;
        for (&node, outcome) in nodes.iter().zip(outcomes) {
            self.lacks.remove(&node);
            match outcome {
                Ok(pairs) => drop(self.known.insert(node, pairs)),
                Err(cause) => self.fail(node, cause),
            }
        }
    }

    async fn finish_one(&self, node: NodeId, unsent: &[String]) -> Answer<Vec<u64>> {
        let machine = Machine::Node(self.cluster.remote(node)?);
        let cause = self.causes.get(&node).map(String::as_str);
        steps::finish(&machine, unsent, cause).await
    }

    pub fn into_copies(self) -> BTreeMap<NodeId, NodeCopy> {
        self.copies
    }
}
