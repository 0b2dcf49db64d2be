//! Every path through a fabric. Routes, probes, diagnosis and healing all ask here.
//!
//! Each port is the root of a tree of shortest paths, which enter its node by that port alone. So the
//! address that a packet is sent to decides its path: on a ring, a west port is reached by travelling east.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Fabric, Outage, PortRef, Rail};
use super::ids::{CableId, NodeId};
use super::in_order;

/// How many segments a path crosses. A switch counts as one.
pub type Hops = usize;

/// From one port to another, and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub from: PortRef,
    pub to: PortRef,
    pub rail: Rail,
    /// The length of the way out.
    pub hops: Hops,
    /// The reply comes back over the same cables.
    pub facing: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PathTable {
    fabric: Fabric,
    /// First hops: by the node and index of the port that is to be reached, then by the node that sends.
    trees: Vec<Vec<Vec<Option<Hop>>>>,
}

/// The first segment of a path, and the cost of all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Hop {
    cost: Cost,
    out: PortRef,
    next: PortRef,
}

/// The fields are in order of weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    bypassed: Bypassed,
    /// The segments that are not on rail 0.
    on_other_rails: u16,
    tcp_only: u16,
    hops: u16,
    lost_ties: u16,
    /// Settles the remaining ties alike from both ends, and spreads the pairs over equal paths.
    lots: u64,
}

/// How many of the nodes on a way are to be bypassed, the worse kind first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Bypassed {
    unreliable: u16,
    drained: u16,
}

/// How well two nodes are joined. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    None,
    ThroughUnreliable,
    ThroughDrained,
    Clear,
}

impl Path {
    /// Its first and last node, in the file's order.
    pub fn end_nodes(&self) -> [NodeId; 2] {
        in_order(self.from.node, self.to.node)
    }

    /// Between two ports of one segment.
    pub fn direct(from: PortRef, to: PortRef, rail: Rail) -> Self {
        Self {
            from,
            to,
            rail,
            hops: 1,
            facing: true,
        }
    }

    /// The way back of a facing path.
    pub fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..*self
        }
    }
}

impl PathTable {
    /// Each path stays on its rail.
    pub fn new(fabric: &Fabric, outage: &Outage) -> Self {
        Self::search(fabric, outage, false)
    }

    /// A path may change its rail at any node, as a kernel that routes can.
    pub fn across_rails(fabric: &Fabric, outage: &Outage) -> Self {
        Self::search(fabric, outage, true)
    }

    fn search(fabric: &Fabric, outage: &Outage, changes_rails: bool) -> Self {
        let mut trees = Vec::new();
        for node in fabric.node_ids() {
            let roots = fabric.ports_of(node);
            trees.push(
                roots
                    .map(|root| tree(fabric, outage, root, changes_rails))
                    .collect(),
            );
        }
        Self {
            fabric: fabric.clone(),
            trees,
        }
    }

    fn hop(&self, from: NodeId, to: PortRef) -> Option<Hop> {
        self.trees[to.node][to.index][from]
    }

    /// The path that the node `from` takes to a port's address.
    fn to_port(&self, from: NodeId, to: PortRef) -> Option<Path> {
        let hop = self.hop(from, to)?;
        let facing = self
            .hop(to.node, hop.out)
            .is_some_and(|back| back.out == to);
        Some(Path {
            from: hop.out,
            to,
            rail: self.fabric.rail(to),
            hops: hop.cost.hops.into(),
            facing,
        })
    }

    /// The path to each port that the node reaches by leaving through `from`.
    pub fn leaving(&self, from: PortRef) -> impl Iterator<Item = Path> {
        self.fabric
            .ports()
            .filter_map(move |to| self.to_port(from.node, to))
            .filter(move |path| path.from == from)
    }

    /// Those of [`Self::leaving`] whose replies come back the same way.
    pub fn facing(&self, from: PortRef) -> impl Iterator<Item = Path> {
        self.leaving(from).filter(|path| path.facing)
    }

    /// The best path between two nodes, which their node addresses take. It is on rail 0 where it can be, and faces.
    pub fn between(&self, from: NodeId, to: NodeId) -> Option<Path> {
        let (_, port) = self.best_hop(from, to)?;
        self.to_port(from, port)
    }

    /// The best path between two nodes that ends on this rail.
    pub fn between_on(&self, rail: Rail, from: NodeId, to: NodeId) -> Option<Path> {
        let ports = self.fabric.ports_of(to);
        let (_, port) = ports
            .filter(|port| self.fabric.rail(*port) == rail)
            .filter_map(|port| Some((self.hop(from, port)?, port)))
            .min()?;
        self.to_port(from, port)
    }

    /// The first hop of the best path, and the port at which that ends.
    fn best_hop(&self, from: NodeId, to: NodeId) -> Option<(Hop, PortRef)> {
        let ports = self.fabric.ports_of(to);
        ports
            .filter_map(|port| Some((self.hop(from, port)?, port)))
            .min()
    }

    pub fn reach(&self, from: NodeId, to: NodeId) -> Reach {
        let Some((hop, _)) = self.best_hop(from, to) else {
            return Reach::None;
        };
        if hop.cost.bypassed.unreliable > 0 {
            Reach::ThroughUnreliable
        } else if hop.cost.bypassed.drained > 0 {
            Reach::ThroughDrained
        } else {
            Reach::Clear
        }
    }

    /// Whether the best path of any pair leaves rail 0.
    pub fn uses_other_rails(&self) -> bool {
        self.between_all().any(|path| {
            self.hop(path.from.node, path.to)
                .is_some_and(|hop| hop.cost.on_other_rails > 0)
        })
    }

    /// [`Self::between`] for each pair that is joined, once.
    pub fn between_all(&self) -> impl Iterator<Item = Path> {
        self.fabric.node_ids().flat_map(move |from| {
            let later = self.fabric.node_ids().filter(move |to| *to > from);
            later.filter_map(move |to| self.between(from, to))
        })
    }

    /// The path that tests a cable: to its other end or, through a switch, to the next port there.
    pub fn across(&self, cable: CableId) -> Path {
        let from = self.fabric.cables()[cable].from;
        let ports = &self.fabric.segment(from).ports;
        let to = ports
            .iter()
            .copied()
            .skip_while(|port| *port != from)
            .nth(1)
            .unwrap_or(ports[0]);
        Path::direct(from, to, self.fabric.rail(from))
    }

    /// The first node that has no path to `from`.
    pub fn cut_off_from(&self, from: NodeId) -> Option<NodeId> {
        self.fabric
            .node_ids()
            .find(|to| *to != from && self.between(from, *to).is_none())
    }

    /// `nodes`, in groups within which each has a path to every other.
    pub fn parts(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<Vec<NodeId>> {
        let mut parts: Vec<Vec<NodeId>> = Vec::new();
        for node in nodes {
            match parts
                .iter_mut()
                .find(|part| self.between(part[0], node).is_some())
            {
                Some(part) => part.push(node),
                None => parts.push(vec![node]),
            }
        }
        parts
    }

    /// The port at which the path's first segment ends.
    pub fn next_hop(&self, path: &Path) -> PortRef {
        self.walk(path.from, path.to)
            .next()
            .map_or(path.to, |hop| hop.next)
    }

    /// For each hop of the way out, the port that it leaves by and the one that it enters.
    pub fn segments(&self, path: &Path) -> Vec<[PortRef; 2]> {
        let hops = self.walk(path.from, path.to);
        hops.map(|hop| [hop.out, hop.next]).collect()
    }

    /// The cables that a round trip crosses, in order.
    pub fn cables(&self, path: &Path) -> Vec<CableId> {
        let mut cables = Vec::new();
        for hop in self.round_trip(path) {
            cables.push(self.fabric.cable_at(hop.out));
            cables.push(self.fabric.cable_at(hop.next));
        }
        cables.dedup();
        cables
    }

    /// The nodes that a round trip touches, in order, its ends included.
    pub fn nodes(&self, path: &Path) -> Vec<NodeId> {
        let hops = self.round_trip(path);
        let mut nodes: Vec<NodeId> = hops.iter().map(|hop| hop.out.node).collect();
        if path.facing {
            nodes.push(path.to.node);
        }
        nodes
    }

    /// The hops out, and those back unless they are the same.
    fn round_trip(&self, path: &Path) -> Vec<Hop> {
        let mut hops: Vec<Hop> = self.walk(path.from, path.to).collect();
        if !path.facing {
            hops.extend(self.walk(path.to, path.from));
        }
        hops
    }

    /// The hops out of `from` to the node of `to`. They end at another of its ports if that is where they lead.
    fn walk(&self, from: PortRef, to: PortRef) -> impl Iterator<Item = Hop> {
        let mut ports = std::iter::once(to).chain(self.fabric.siblings(to));
        let entry = ports
            .find(|port| {
                self.hop(from.node, *port)
                    .is_some_and(|hop| hop.out == from)
            })
            .unwrap_or(to);
        std::iter::successors(self.hop(from.node, entry), move |hop| {
            self.hop(hop.next.node, entry)
        })
    }
}

/// Each node's first hop towards `root`, by Dijkstra's algorithm.
fn tree(fabric: &Fabric, outage: &Outage, root: PortRef, changes_rails: bool) -> Vec<Option<Hop>> {
    let mut search = Search {
        fabric,
        outage,
        root,
        crossed: vec![None; fabric.segments().len()],
        queue: BinaryHeap::new(),
    };
    let mut tree = vec![None; fabric.node_count()];
    search.cross(root, Cost::default());
    while let Some(Reverse(hop)) = search.queue.pop() {
        if tree[hop.out.node].is_some() {
            continue;
        }
        tree[hop.out.node] = Some(hop);
        for next in fabric.ports_of(hop.out.node) {
            if next != hop.out && (changes_rails || fabric.rail(next) == fabric.rail(hop.out)) {
                search.cross(next, hop.cost);
            }
        }
    }
    tree
}

/// The search for one tree, which works outwards from the root.
struct Search<'a> {
    fabric: &'a Fabric,
    outage: &'a Outage,
    root: PortRef,
    /// For each segment that has been crossed, the fewest bypassed nodes on a way over it.
    crossed: Vec<Option<Bypassed>>,
    queue: BinaryHeap<Reverse<Hop>>,
}

impl Search<'_> {
    fn works(&self, port: PortRef) -> bool {
        !self.outage.nodes.contains(&port.node)
            && !self.outage.cables.contains(&self.fabric.cable_at(port))
    }

    /// Queues a hop to `next` from each other port of its segment. `onward` is the cost from there to the root.
    fn cross(&mut self, next: PortRef, onward: Cost) {
        let number = self.fabric.segment_number(next);
        // The nearest node on a segment is the first to cross it. Another need try only if that one is to be bypassed.
        let best = self.crossed[number];
        let is_first_or_better = best.is_none_or(|best| onward.bypassed < best);
        if !self.works(next) || !is_first_or_better {
            return;
        }
        let mut bypassed = onward.bypassed;
        if next != self.root {
            bypassed.unreliable += u16::from(self.outage.unreliable.contains(&next.node));
            bypassed.drained += u16::from(self.outage.drained.contains(&next.node));
        }
        self.crossed[number] = Some(best.map_or(bypassed, |best| best.min(bypassed)));

        let segment = self.fabric.segment(next);
        for &out in &segment.ports {
            if out.node == self.root.node || out == next || !self.works(out) {
                continue;
            }
            let cost = Cost {
                bypassed,
                on_other_rails: onward.on_other_rails + u16::from(segment.rail != Rail(0)),
                tcp_only: onward.tcp_only + u16::from(segment.tcp_only),
                hops: onward.hops + 1,
                lost_ties: onward.lost_ties + u16::from(segment.loses_ties),
                lots: onward.lots + lot(2 * number) + lot(2 * out.node.0 + 1),
            };
            self.queue.push(Reverse(Hop { cost, out, next }));
        }
    }
}

/// 48 scattered bits for a number. Applied routes rest on these, so they must be the same in every release.
fn lot(number: usize) -> u64 {
    let mut bits = number as u64 + 1;
    for _ in 0..3 {
        bits = (bits ^ (bits >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    bits >> 16
}
