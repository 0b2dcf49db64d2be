//! The fewest plugs to swap, so that NCCL can connect a ring.

use super::{offer, rule};
use crate::fabric::PortRef;
use crate::job::devices::Rdma;
use crate::job::proof::Proof;

/// Two ports of one node, whose plugs are to change places.
pub type Swap = [PortRef; 2];

/// The swaps for every rail whose ring NCCL cannot connect. The PCI functions of a physical port count once.
pub fn needed(proof: &Proof) -> Vec<Swap> {
    let mut swaps: Vec<Swap> = Vec::new();
    for ring in offer::rings(proof) {
        if rule::holds(proof, &ring) {
            continue;
        }
        for swap in of_ring(proof, &ring) {
            if !swaps.iter().any(|other| is_same_swap(proof, swap, *other)) {
                swaps.push(swap);
            }
        }
    }
    swaps.sort();
    swaps
}

/// Every node's first device must face the same way round, so those of the smaller party turn. Of two equal parties,
/// the first node's stays. A ring through a switch of three or more has no such remedy.
fn of_ring(proof: &Proof, ring: &Rdma) -> Vec<Swap> {
    if ring.networks.iter().any(|network| network.ports.len() > 2) {
        return Vec::new();
    }
    let mut facing_next = Vec::new();
    let mut facing_back = Vec::new();
    for (node, next) in rule::neighbours(proof.nodes) {
        let [first, second] = rule::in_order(proof, ring.of_node(node))[..] else {
            return Vec::new();
        };
        let faces_next = ring
            .networks
            .iter()
            .any(|network| network.ports.contains(&first.at) && offer::joins(network, node, next));
        if faces_next {
            facing_next.push([first.at, second.at]);
        } else {
            facing_back.push([first.at, second.at]);
        }
    }
    let mut parties = [facing_next, facing_back];
    parties.sort_by_key(|party| {
        let has_first_node = party.iter().any(|[port, _]| port.node == proof.nodes[0]);
        (party.len(), has_first_node)
    });
    let [turning, _] = parties;
    turning
}

fn is_same_swap(proof: &Proof, [a, b]: Swap, [c, d]: Swap) -> bool {
    (is_one_plug(proof, a, c) && is_one_plug(proof, b, d))
        || (is_one_plug(proof, a, d) && is_one_plug(proof, b, c))
}

fn is_one_plug(proof: &Proof, a: PortRef, b: PortRef) -> bool {
    let (Some(of_a), Some(of_b)) = (proof.facts(a), proof.facts(b)) else {
        return false;
    };
    a.node == b.node && of_a.physical_port.is_some() && of_a.physical_port == of_b.physical_port
}
