//! The RDMA devices that a library is given on each node of a job.
//!
//! A library tries any two devices that it thinks are joined, and hangs if they are not. So it gets only
//! devices whose every pairing is proven, by the rule that it is told to pair them by.

pub use super::devices::{Device, Pairing, Rdma};
use super::devices::{one_device_each, tiers};
use super::proof::Proof;
use super::{for_ucx, nccl};
use crate::facts::Ucx;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// The same, but a relay need not do better than TCP.
    Rdma(Vec<Library>),
}

/// The best devices for this library among those whose paths are proven. `None` means TCP.
pub fn choose<'a>(proof: &Proof<'a>, library: Library) -> Option<Rdma<'a>> {
    if proof.nodes.len() < 2 {
        return None;
    }
    match library {
        Library::Ucx(Ucx::Missing) => None,
        Library::Ucx(ucx) => for_ucx::choose(proof, ucx),
        Library::Libfabric if libfabric_takes_ucx(proof) => for_ucx::choose(proof, Ucx::Unknown),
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
