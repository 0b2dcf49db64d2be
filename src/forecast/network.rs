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
    /// Each rank waits for its messages one by one. Meanwhile the others send to the node that is as far on from theirs.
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
}

/// For how many µs some flows fill each link.
#[derive(Default)]
struct Load(BTreeMap<Link, f64>);

impl Load {
    fn add(&mut self, flow: &Flow, route: &Route) {
        for link in &route.links {
            *self.0.entry(*link).or_default() += flow.bytes as f64 / route.cost.bytes_per_us;
        }
    }

    fn busiest(&self) -> f64 {
        self.0.values().copied().fold(0.0, f64::max)
    }

    fn busiest_on(&self, route: &Route) -> f64 {
        route.links.iter().map(|it| self.0[it]).fold(0.0, f64::max)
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
        let mut load = Load::default();
        let mut by_shift = BTreeMap::<usize, Load>::new();
        let mut by_peer = BTreeMap::<(usize, usize), Sum>::new();
        let mut by_rank = BTreeMap::<usize, Sum>::new();
        let mut all = Sum::default();
        for flow in flows {
            let from = flow.rank / slots;
            let Some(route) = self.0.get(&(from, flow.to)) else {
                continue;
            };
            load.add(flow, route);
            let shift = self.shift(from, flow.to);
            by_shift.entry(shift).or_default().add(flow, route);
            let is_first = !by_peer.contains_key(&(flow.rank, flow.to));
            let of_peer = by_peer.entry((flow.rank, flow.to)).or_default();
            for sum in [of_peer, by_rank.entry(flow.rank).or_default(), &mut all] {
                sum.add(flow, &route.cost, is_first);
            }
        }
        let mut crowded = BTreeMap::<usize, f64>::new();
        for &(rank, to) in by_peer.keys() {
            let from = rank / slots;
            let beside = &by_shift[&self.shift(from, to)];
            *crowded.entry(rank).or_default() += beside.busiest_on(&self.0[&(from, to)]);
        }
        let busiest = load.busiest();
        let mut in_turn = Vec::new();
        let mut with_handshakes = Vec::new();
        for (rank, sum) in &by_rank {
            let time = sum.waits + crowded[rank].max(busiest);
            in_turn.push(time);
            with_handshakes.push(time + sum.handshakes);
        }
        Waits {
            streaming: busiest / 1e6,
            at_once: longest(by_peer.values().map(|sum| sum.waits + busiest)),
            in_turn: longest(in_turn),
            with_handshakes: longest(with_handshakes),
            most: (all.waits + all.wire + all.handshakes) / 1e6,
        }
    }

    /// How many places on from one node another is, counting round.
    fn shift(&self, from: usize, to: usize) -> usize {
        let nodes = self.0.last_key_value().map_or(1, |((last, _), _)| last + 1);
        (to + nodes - from) % nodes
    }
}

/// In seconds.
fn longest(microseconds: impl IntoIterator<Item = f64>) -> f64 {
    microseconds.into_iter().fold(0.0, f64::max) / 1e6
}
