//! The order of a job's nodes that gives its messages the cheapest ways.

use super::network::Network;
use crate::record::job::Flow;

/// Swapping ends at an order that no one swap improves, so it is begun from several.
const SHUFFLED_STARTS: usize = 8;

/// What one node sends another, or what that costs for each message and byte.
#[derive(Clone, Copy, Default)]
struct Amount {
    messages: f64,
    bytes: f64,
}

struct Problem {
    /// By the positions of the ranks.
    sent: Vec<Vec<Amount>>,
    /// By the nodes' present positions.
    price: Vec<Vec<Amount>>,
}

/// For each position, the present position of the node that should have it.
pub fn best(network: &Network, flows: &[Flow], nodes: usize, slots: usize) -> Vec<usize> {
    let problem = Problem::new(network, flows, nodes, slots);
    let mut random = fastrand::Rng::with_seed(0);
    let mut order: Vec<usize> = (0..nodes).collect();
    let mut best = order.clone();
    for _ in 0..=SHUFFLED_STARTS {
        problem.improve(&mut order);
        if is_cheaper(problem.total(&order), problem.total(&best)) {
            best.clone_from(&order);
        }
        random.shuffle(&mut order);
    }
    best
}

/// By more than rounding could account for.
fn is_cheaper(cost: f64, than: f64) -> bool {
    cost < than * (1.0 - 1e-9)
}

impl Problem {
    fn new(network: &Network, flows: &[Flow], nodes: usize, slots: usize) -> Self {
        let mut sent = vec![vec![Amount::default(); nodes]; nodes];
        let mut price = sent.clone();
        for flow in flows {
            let amount = &mut sent[flow.rank / slots][flow.to];
            amount.messages += flow.messages as f64;
            amount.bytes += flow.bytes as f64;
        }
        for (&(from, to), route) in &network.0 {
            // A byte takes room on each cable that it crosses.
            let cables = (route.links.len() / 2) as f64;
            price[from][to] = Amount {
                messages: route.cost.latency_us(),
                bytes: cables / route.cost.bytes_per_us,
            };
        }
        Self { sent, price }
    }

    fn cost(&self, order: &[usize], from: usize, to: usize) -> f64 {
        let sent = self.sent[from][to];
        let price = self.price[order[from]][order[to]];
        sent.messages * price.messages + sent.bytes * price.bytes
    }

    fn total(&self, order: &[usize]) -> f64 {
        let mut total = 0.0;
        for from in 0..order.len() {
            for to in 0..order.len() {
                total += self.cost(order, from, to);
            }
        }
        total
    }

    /// The cost of all that these two positions send and receive.
    fn around(&self, order: &[usize], a: usize, b: usize) -> f64 {
        let mut cost = 0.0;
        for other in 0..order.len() {
            cost += self.cost(order, a, other) + self.cost(order, b, other);
            if other != a && other != b {
                cost += self.cost(order, other, a) + self.cost(order, other, b);
            }
        }
        cost
    }

    fn improve(&self, order: &mut [usize]) {
        let mut has_improved = true;
        while has_improved {
            has_improved = false;
            for a in (0..order.len()).rev() {
                for b in (0..a).rev() {
                    let before = self.around(order, a, b);
                    order.swap(a, b);
                    if is_cheaper(self.around(order, a, b), before) {
                        has_improved = true;
                    } else {
                        order.swap(a, b);
                    }
                }
            }
        }
    }
}
