//! One round of a copy: the nodes connect along the trees, and the blocks flow down those until none is left.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;
use std::time::Duration;

use futures_util::future::{join, join_all};

use super::machine::Machine;
use super::trees::Tree;
use crate::fabric::{NodeId, Path, PortRef, Topology};
use crate::node::peer::Key;
use crate::node::protocol::copy::{Connect, Feed, Flow, Lane, Link, Listen, Put};
use crate::ssh::remote::Answer;

/// One thread cannot read, hash and write as fast as a card carries.
const LANES_PER_TREE: usize = 4;
/// How long a lane may bring nothing. The lanes take turns at what the controller sends, whose line may be slow.
const IDLE: Duration = Duration::from_secs(30);
const IDLE_UNDER_UPLOAD: Duration = Duration::from_secs(300);

pub struct Round<'a> {
    topology: &'a Topology,
    machines: &'a BTreeMap<NodeId, Machine<'a>>,
    root: NodeId,
    /// Each link, by its number: its lane and its path.
    links: Vec<(usize, Path)>,
}

/// What went wrong in a round.
#[derive(Default)]
pub struct Trouble {
    pub paths: Vec<(Path, String)>,
    pub nodes: Vec<(NodeId, String)>,
}

impl Trouble {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.nodes.is_empty()
    }

    fn note<T>(&mut self, node: NodeId, answer: Answer<Vec<T>>) -> Vec<T> {
        answer.unwrap_or_else(|cause| {
            self.nodes.push((node, cause.to_string()));
            Vec::new()
        })
    }
}

impl<'a> Round<'a> {
    pub fn new(
        topology: &'a Topology,
        machines: &'a BTreeMap<NodeId, Machine<'a>>,
        root: NodeId,
        trees: &[Tree],
    ) -> Self {
        let mut links = Vec::new();
        for lane in 0..trees.len() * LANES_PER_TREE {
            links.extend(trees[lane % trees.len()].iter().map(|path| (lane, *path)));
        }
        Self {
            topology,
            machines,
            root,
            links,
        }
    }

    pub fn nodes(&self) -> BTreeSet<NodeId> {
        let mut nodes = BTreeSet::from([self.root]);
        nodes.extend(self.links.iter().map(|(_, path)| path.to.node));
        nodes
    }

    fn numbered(&self) -> impl Iterator<Item = (u32, usize, Path)> {
        let numbered = self.links.iter().zip(0..);
        numbered.map(|((lane, path), number)| (number, *lane, *path))
    }

    /// The round can flow only if there was no trouble.
    pub async fn connect(&self, key: Key) -> Trouble {
        let mut trouble = Trouble::default();
        let nodes = self.nodes();
        let mut listeners = BTreeMap::new();
        let listening = join_all(nodes.iter().map(|node| self.listen(*node, key))).await;
        for (node, answer) in nodes.iter().zip(listening) {
            listeners.extend(trouble.note(*node, answer));
        }
        if !trouble.is_empty() {
            return trouble;
        }
        let calling = nodes.iter().map(|node| self.call(*node, key, &listeners));
        for (node, answer) in nodes.iter().zip(join_all(calling).await) {
            let failed = trouble.note(*node, answer);
            trouble.paths.extend(failed);
        }
        trouble
    }

    async fn listen(&self, node: NodeId, key: Key) -> Answer<Vec<(PortRef, SocketAddrV4)>> {
        let mut ports: BTreeSet<PortRef> = self.links.iter().map(|(_, path)| path.to).collect();
        ports.retain(|port| port.node == node);
        let addresses: Vec<_> = ports.iter().map(|port| self.address(*port)).collect();
        let numbers = self.machines[&node].ask(Listen(key, addresses)).await?;
        let mut listeners = Vec::new();
        for (position, port) in ports.into_iter().enumerate() {
            let number = numbers.get(position).copied().unwrap_or(0);
            listeners.push((port, SocketAddrV4::new(self.address(port), number)));
        }
        Ok(listeners)
    }

    fn address(&self, port: PortRef) -> std::net::Ipv4Addr {
        self.topology.port(port).address.addr()
    }

    /// Returns the paths on which the node could not connect, each with the cause.
    async fn call(
        &self,
        node: NodeId,
        key: Key,
        listeners: &BTreeMap<PortRef, SocketAddrV4>,
    ) -> Answer<Vec<(Path, String)>> {
        let mut paths = Vec::new();
        let mut links = Vec::new();
        for (number, _, path) in self.numbered() {
            if path.from.node == node {
                paths.push(path);
                links.push(Link {
                    number,
                    from: self.address(path.from),
                    to: listeners[&path.to],
                });
            }
        }
        let outcomes = self.machines[&node].ask(Connect(key, links)).await?;
        let failed = paths.into_iter().zip(outcomes);
        Ok(failed
            .filter_map(|(path, outcome)| Some((path, outcome.err()?)))
            .collect())
    }

    /// The root reads the files, unless the controller has them as `upload`.
    pub async fn flow(&self, upload: Option<&Machine<'_>>) -> Trouble {
        let (first_feed, idle_timeout) = match upload {
            Some(_) => (Feed::Controller, IDLE_UNDER_UPLOAD),
            None => (Feed::Files, IDLE),
        };
        let nodes = self.nodes();
        let mut flowing = Vec::new();
        for node in &nodes {
            let lanes = self.lanes(*node, first_feed);
            flowing.push(self.machines[node].ask(Flow {
                lanes,
                idle_timeout,
            }));
        }
        let (answers, ()) = join(join_all(flowing), self.upload(upload)).await;
        let mut trouble = Trouble::default();
        let mut failed: Vec<(usize, Path)> = Vec::new();
        for (node, answer) in nodes.iter().zip(answers) {
            for number in trouble.note(*node, answer) {
                failed.extend(self.links.get(number as usize));
            }
        }
        // A damaged block is passed on, so only the first link of a lane that brought one is at fault.
        for (lane, path) in &failed {
            let mut others = failed.iter();
            if !others.any(|(own, before)| own == lane && before.to.node == path.from.node) {
                let cause = "the connection broke, or changed the bytes";
                trouble.paths.push((*path, cause.into()));
            }
        }
        trouble
    }

    /// A failure here shows as the root's own, or in what the nodes still lack.
    async fn upload(&self, source: Option<&Machine<'_>>) {
        let Some(source) = source else {
            return;
        };
        let root = &self.machines[&self.root];
        let _ = source
            .drain(async |batch| root.ask(Put(Some(batch))).await)
            .await;
        let _ = root.ask(Put(None)).await;
    }

    fn lanes(&self, node: NodeId, first_feed: Feed) -> Vec<Lane> {
        let mut feeds = BTreeMap::new();
        if node == self.root {
            feeds.extend((0..LANES_PER_TREE).map(|lane| (lane, first_feed)));
            feeds.extend(self.links.iter().map(|(lane, _)| (*lane, first_feed)));
        }
        for (number, lane, path) in self.numbered() {
            if path.to.node == node {
                feeds.insert(lane, Feed::Link(number));
            }
        }
        let mut lanes = Vec::new();
        for (own_lane, feed) in feeds {
            let leaving = self
                .numbered()
                .filter(|(_, lane, path)| *lane == own_lane && path.from.node == node);
            let children = leaving.map(|(number, _, _)| number).collect();
            lanes.push(Lane { feed, children });
        }
        lanes
    }
}
