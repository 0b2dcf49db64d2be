//! The sets of devices that NCCL could be given, before its [`rule`] for joining them is asked.

use super::rule;
use crate::fabric::{NodeId, Rail};
use crate::job::devices::{self, Pairing, Rdma, proven, reaches_every_node, tiers};
use crate::job::networks::{self, Network};
use crate::job::proof::Proof;

/// The first network of each rail that reaches every node. NCCL then need not choose by subnet.
pub fn one_device_a_rail<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    for tier in tiers(proof) {
        let mut taken = Vec::new();
        for rail in proof.topology.rails() {
            let whole = tier.iter().find(|network| {
                reaches_every_node(proof, network) && network.paths[0].rail == rail
            });
            taken.extend(whole.cloned());
        }
        if !taken.is_empty() {
            return Some(Rdma::new(proof, taken, Pairing::Any));
        }
    }
    None
}

/// Sets with a subnet for each cable, best first: all the cables, the rings of all rails, and each ring alone.
pub fn by_cable<'a>(proof: &Proof<'a>) -> Vec<Rdma<'a>> {
    let direct = direct(proof);
    let rings = ring_networks(proof, &direct);
    let mut sets = vec![direct, rings.concat()];
    sets.extend(rings);
    by_subnet(proof, &sets)
}

/// For each rail that has one, the ring through the nodes in rank order.
pub fn rings<'a>(proof: &Proof<'a>) -> Vec<Rdma<'a>> {
    by_subnet(proof, &ring_networks(proof, &direct(proof)))
}

fn direct(proof: &Proof) -> Vec<Network> {
    proven(proof, networks::direct(proof.topology, proof.nodes))
}

/// The sets that still close a ring, once they are down to the networks that a prefix tells apart.
fn by_subnet<'a>(proof: &Proof<'a>, sets: &[Vec<Network>]) -> Vec<Rdma<'a>> {
    let mut offers = Vec::new();
    for set in sets {
        if let Some(rdma) = devices::by_subnet(proof, set)
            && closes_a_ring(proof, &rdma.networks)
        {
            offers.push(rdma);
        }
    }
    offers
}

fn closes_a_ring(proof: &Proof, networks: &[Network]) -> bool {
    rule::neighbours(proof.nodes)
        .into_iter()
        .all(|(a, b)| networks.iter().any(|network| joins(network, a, b)))
}

fn ring_networks(proof: &Proof, direct: &[Network]) -> Vec<Vec<Network>> {
    let rails = proof.topology.rails();
    rails.filter_map(|rail| ring(proof, direct, rail)).collect()
}

fn ring(proof: &Proof, direct: &[Network], rail: Rail) -> Option<Vec<Network>> {
    let mut ring: Vec<Network> = Vec::new();
    for (a, b) in rule::neighbours(proof.nodes) {
        if ring.iter().any(|network| joins(network, a, b)) {
            continue;
        }
        let link = direct
            .iter()
            .find(|network| network.paths[0].rail == rail && joins(network, a, b))?;
        ring.push(link.clone());
    }
    Some(ring)
}

pub fn joins(network: &Network, a: NodeId, b: NodeId) -> bool {
    [a, b]
        .iter()
        .all(|node| network.ports.iter().any(|port| port.node == *node))
}
