//! The devices that UCX is given. It chooses a transport for each peer, so a job can have RDMA between some of its
//! pairs and TCP between the rest.

use super::devices::{self, Device, Pairing, Rdma, has_ip, one_device_each, proven};
use super::networks::{self, Network, pairs};
use super::proof::Proof;
use super::tcp::Tcp;
use crate::fabric::short_way;
use crate::facts::Ucx;

/// The first way that joins every pair, from the shortest to the longest. Failing that, the one that joins the most.
pub fn choose<'a>(proof: &Proof<'a>, ucx: Ucx) -> Option<Rdma<'a>> {
    let Proof {
        topology, nodes, ..
    } = proof;
    if let Some(rdma) = among(proof, ucx, networks::direct(topology, nodes)) {
        return Some(rdma);
    }
    let mut partial = Vec::new();
    if nodes.len() > 2 {
        let shortest = by_short_way(proof).filter(|rdma| can_route(ucx, rdma));
        for rdma in shortest.into_iter().chain(neighbours(proof, ucx)) {
            if rdma.joins_all(proof) {
                return Some(rdma);
            }
            partial.push(rdma);
        }
    }
    if let Some(rdma) = among(proof, ucx, networks::bridged(topology, nodes)) {
        return Some(rdma);
    }
    if let Some(rdma) = by_route(proof)
        && rdma.joins_all(proof)
        && can_route(ucx, &rdma)
    {
        return Some(rdma);
    }
    if !takes_tcp_beside(proof, ucx) {
        return None;
    }
    partial.into_iter().next()
}

/// Those of these networks that are proven, if they join every pair.
fn among<'a>(proof: &Proof<'a>, ucx: Ucx, networks: Vec<Network>) -> Option<Rdma<'a>> {
    let networks = proven(proof, networks);
    if let Some(rdma) = devices::by_subnet(proof, &networks)
        && rdma.joins_all(proof)
        && finds_its_gids(proof, ucx, &rdma)
    {
        return Some(rdma);
    }
    one_device_each(proof, &networks)
}

fn finds_its_gids(proof: &Proof, ucx: Ucx, rdma: &Rdma) -> bool {
    ucx.reads_routes() || rdma.gid_clash(proof).is_none()
}

fn can_route(ucx: Ucx, rdma: &Rdma) -> bool {
    ucx.reads_routes() && rdma.look_alikes().is_none()
}

/// Whether UCX will use the node addresses for the pairs that have no RDMA.
pub fn takes_tcp_beside(proof: &Proof, ucx: Ucx) -> bool {
    let is_known_old = matches!(ucx, Ucx::Version(..)) && !ucx.reads_routes();
    let has_node_addresses = Tcp::of(proof).is_ok_and(|tcp| tcp.ports.is_empty());
    has_node_addresses && (is_known_old || proof.unguided().is_none())
}

/// The nodes' own cables and switches, each paired by its subnet.
pub fn neighbours<'a>(proof: &Proof<'a>, ucx: Ucx) -> Option<Rdma<'a>> {
    let topology = proof.topology;
    // Under layer-2 transit, only the short-way addresses have a subnet for each cable.
    let proof = if topology.is_bridged() {
        &proof.by_short_way()
    } else {
        proof
    };
    let mut direct = networks::direct(topology, proof.nodes);
    direct.retain(|network| {
        let mut paths = network.paths.iter();
        !paths.any(|path| networks::crosses_avoided_cable(topology, path, &proof.withdrawn))
    });
    let all = devices::one_or_more_by_subnet(proof, &proven(proof, direct))?;
    if finds_its_gids(proof, ucx, &all) {
        return Some(all);
    }
    let mut kept = Vec::new();
    for network in all.networks {
        kept.push(network);
        if !finds_its_gids(proof, ucx, &Rdma::new(proof, kept.clone(), all.pairing)) {
            kept.pop();
        }
    }
    Some(Rdma::new(proof, kept, all.pairing))
}

/// Each pair by the shortest way that carries RDMA.
pub fn by_short_way<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    if !short_way::exist(proof.topology) {
        return None;
    }
    let networks = networks::short_ways(proof.topology, proof.nodes, &proof.withdrawn);
    paired_by_routes(&proof.by_short_way(), networks)
}

/// Each pair of a layer-2 chain by the one way that the ports' own addresses have.
pub fn by_route<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    if !proof.topology.is_bridged() {
        return None;
    }
    let networks = networks::by_routes(proof.topology, proof.nodes, &proof.withdrawn);
    paired_by_routes(proof, networks)
}

/// `None` if a route that is not hopring's would lead UCX to pair others.
fn paired_by_routes<'a>(proof: &Proof<'a>, networks: Vec<Network>) -> Option<Rdma<'a>> {
    let networks = proven(proof, networks);
    if !has_ip(proof) || networks.is_empty() {
        return None;
    }
    let rdma = Rdma::new(proof, networks, Pairing::Route);
    let devices: Vec<&Device> = rdma.devices.iter().collect();
    for (a, b) in pairs(&devices) {
        if has_foreign_route(proof, a, b) || has_foreign_route(proof, b, a) {
            return None;
        }
    }
    Some(rdma)
}

fn has_foreign_route(proof: &Proof, from: &Device, to: &Device) -> bool {
    let netdev = proof.netdev(from.at);
    let routes = &proof.evidence.environment[from.at.node].facts.routes;
    routes
        .iter()
        .any(|route| route.port.as_deref() == Some(netdev) && route.to.contains(&to.address))
}
