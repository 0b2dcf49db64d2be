//! The RDMA devices that a library is given on each node of a job.
//!
//! A library tries any two devices that it thinks are joined, and hangs if they are not. So it gets only
//! devices whose every pairing is proven, by the rule that it is told to pair them by.

pub use super::devices::{Device, Pairing, Rdma};
use super::devices::{by_subnet, has_ip, one_device_each, proven, tiers};
use super::nccl;
use super::networks::{self, pairs};
use super::proof::Proof;
use crate::facts::Ucx;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Ucx(Ucx),
    /// Intel MPI's: UCX on ConnectX cards, and otherwise plain verbs through one device.
    Libfabric,
    Nccl,
}

/// What has to be proven for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Needs {
    NodeAddresses,
    /// TCP in any way, and RDMA for these libraries if they can have it.
    Transport(Vec<Library>),
}

/// The best devices for this library among those whose paths are proven. `None` means TCP.
pub fn choose<'a>(proof: &Proof<'a>, library: Library) -> Option<Rdma<'a>> {
    if proof.nodes.len() < 2 {
        return None;
    }
    match library {
        Library::Ucx(Ucx::Missing) => None,
        Library::Ucx(ucx) => for_ucx(proof, ucx),
        Library::Libfabric if libfabric_takes_ucx(proof) => for_ucx(proof, Ucx::Unknown),
        Library::Libfabric => tiers(proof).find_map(|tier| one_device_each(proof, &tier)),
        Library::Nccl => nccl::choose(proof),
    }
}

/// Intel's provider for ConnectX cards is built on the system's UCX.
pub fn libfabric_takes_ucx(proof: &Proof) -> bool {
    for record in proof.records() {
        let mut devices = record
            .ports
            .iter()
            .filter(|port| port.facts.link.carrier)
            .filter_map(|port| port.facts.rdma.as_ref());
        if devices.any(|rdma| record.facts.libraries.ucx.lacks(&rdma.device)) {
            return false;
        }
    }
    is_connectx(proof)
}

/// Whether every RDMA port of the job's nodes is on a ConnectX card.
pub fn is_connectx(proof: &Proof) -> bool {
    let mut ports = proof
        .records()
        .flat_map(|record| &record.ports)
        .filter(|port| port.facts.rdma.is_some());
    ports.all(|port| {
        port.facts.has_hardware_rdma() && port.facts.driver.as_deref() == Some("mlx5_core")
    })
}

fn for_ucx<'a>(proof: &Proof<'a>, ucx: Ucx) -> Option<Rdma<'a>> {
    for tier in tiers(proof) {
        if let Some(rdma) = by_subnet(proof, &tier)
            && suits_ucx(proof, &rdma, ucx)
        {
            return Some(rdma);
        }
        if let Some(rdma) = one_device_each(proof, &tier) {
            return Some(rdma);
        }
    }
    if !ucx.reads_routes() {
        return None;
    }
    by_route(proof).filter(|rdma| suits_ucx(proof, rdma, ucx) && rdma.look_alikes().is_none())
}

fn suits_ucx(proof: &Proof, rdma: &Rdma, ucx: Ucx) -> bool {
    rdma.joins_all(proof) && (ucx.reads_routes() || rdma.gid_clash(proof).is_none())
}

/// The devices that hopring's routes pair, unless someone else's route would pair others.
pub fn by_route<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    if !has_ip(proof) {
        return None;
    }
    let networks = networks::by_routes(proof.topology, proof.nodes, &proof.withdrawn);
    let rdma = Rdma::new(proof, proven(proof, networks), Pairing::Route);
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
