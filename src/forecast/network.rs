//! How long a job's messages would keep it waiting on some network.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::costs::Cost;
use crate::record::job::Flow;

/// From about this size MPI asks before it sends, and is told when the receiver is done.
const HANDSHAKE_BYTES: f64 = 8192.0;
const HANDSHAKE_CROSSINGS: f64 = 3.0;
/// Two ranks connect at their first message, in some three round trips.
const CONNECTION_CROSSINGS: f64 = 6.0;

/// One direction at one port: its node, its index there, and whether it is the way in.
pub type Link = (usize, usize, bool);

#[derive(Clone)]
pub struct Route {
    pub cost: Rc<Cost>,
    pub links: Vec<Link>,
}

/// The route from each of a job's nodes to each other, by their positions among its nodes.
pub struct Network(pub BTreeMap<(usize, usize), Route>);

/// Counts do not say which messages a job waits for together. So these are its waits in seconds under each of four habits,
/// from the least to the most.
#[derive(Clone, Copy, Debug)]
pub struct Waits {
    /// It keeps the busiest cable full, and never waits for a latency.
    pub streaming: f64,
    /// Each rank sends to all its peers at once, and waits for the slowest.
    pub at_once: f64,
    /// Each rank waits for its messages one by one.
    pub in_turn: f64,
    /// The same, with a handshake for each large one and for each connection.
    pub with_handshakes: f64,
    /// Even the ranks take turns. No job can wait longer for its messages.
    pub most: f64,
}

impl Waits {
    pub fn habits(&self) -> [f64; 4] {
        [
            self.streaming,
            self.at_once,
            self.in_turn,
            self.with_handshakes,
        ]
    }
}

/// The times of some messages, in µs.
#[derive(Clone, Copy, Default)]
struct Sum {
    waits: f64,
    handshakes: f64,
    wire: f64,
}

impl Sum {
    /// The rank's `is_first` flow to a node has to connect.
    fn add(&mut self, flow: &Flow, cost: &Cost, is_first: bool) {
        if is_first {
            self.handshakes += CONNECTION_CROSSINGS * cost.latency_us();
        }
        let messages = flow.messages as f64;
        let size = flow.bytes as f64 / messages;
        self.waits += messages * cost.wait_us(size);
        self.wire += flow.bytes as f64 / cost.bytes_per_us;
        if size >= HANDSHAKE_BYTES {
            self.handshakes += messages * HANDSHAKE_CROSSINGS * cost.latency_us();
        }
    }

    /// Others' bytes share its cables, of which the busiest is full for this long.
    fn beside(&self, busiest: f64) -> f64 {
        self.waits + self.wire.max(busiest)
    }
}

impl Network {
    /// Each of so many nodes has one cable to a switch.
    pub fn switch(nodes: usize, cost: Cost) -> Self {
        let cost = Rc::new(cost);
        let mut routes = BTreeMap::new();
        for from in 0..nodes {
            for to in 0..nodes {
                let links = vec![(from, 0, false), (to, 0, true)];
                let cost = cost.clone();
                routes.insert((from, to), Route { cost, links });
            }
        }
        Self(routes)
    }

    /// The same network, with the node at `order[position]` moved to each position.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let mut routes = BTreeMap::new();
        for (from, old_from) in order.iter().enumerate() {
            for (to, old_to) in order.iter().enumerate() {
                if let Some(route) = self.0.get(&(*old_from, *old_to)) {
                    routes.insert((from, to), route.clone());
                }
            }
        }
        Self(routes)
    }

    pub fn waits(&self, flows: &[Flow], slots: usize) -> Waits {
        let mut by_link = BTreeMap::<Link, f64>::new();
        let mut by_peer = BTreeMap::<(usize, usize), Sum>::new();
        let mut by_rank = BTreeMap::<usize, Sum>::new();
        let mut all = Sum::default();
        for flow in flows {
            let Some(Route { cost, links }) = self.0.get(&(flow.rank / slots, flow.to)) else {
                continue;
            };
            for link in links {
                *by_link.entry(*link).or_default() += flow.bytes as f64 / cost.bytes_per_us;
            }
            let is_first = !by_peer.contains_key(&(flow.rank, flow.to));
            let of_peer = by_peer.entry((flow.rank, flow.to)).or_default();
            for sum in [of_peer, by_rank.entry(flow.rank).or_default(), &mut all] {
                sum.add(flow, cost, is_first);
            }
        }
        let busiest = by_link.into_values().fold(0.0, f64::max);
        let ranks = by_rank.values();
        Waits {
            streaming: busiest / 1e6,
            at_once: longest(by_peer.values().map(|sum| sum.beside(busiest))),
            in_turn: longest(ranks.clone().map(|sum| sum.beside(busiest))),
            with_handshakes: longest(ranks.map(|sum| sum.beside(busiest) + sum.handshakes)),
            most: (all.waits + all.wire + all.handshakes) / 1e6,
        }
    }
}

/// In seconds.
fn longest(microseconds: impl Iterator<Item = f64>) -> f64 {
    microseconds.fold(0.0, f64::max) / 1e6
}
