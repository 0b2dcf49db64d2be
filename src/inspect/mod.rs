//! What a machine's PCIe tree means for its fabric and its GPUs. Nothing here does I/O.

mod findings;
mod gpudirect;
pub mod path;
pub mod survey;
pub mod text;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::facts::machine::{Card, Machine};
use crate::record::finding::Finding;
pub use findings::fabric_findings;
pub use gpudirect::Verdict;
use path::PathKind;

pub const BASIS: &str = "GPUDirect verdicts come from the PCIe topology. They are no measurement and no vendor \
                     certification.";

/// The result of `inspect`.
#[derive(Debug, Serialize)]
pub struct Inspection {
    basis: &'static str,
    pub machines: Vec<Inspected>,
    pub gpu_paths: Vec<GpuPath>,
    gpu_peers: Vec<GpuPeer>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Inspected {
    pub name: String,
    /// How many CPUs' root complexes the GPUs and RDMA cards hang from, counted by NUMA node.
    pub root_complexes: Option<usize>,
    #[serde(flatten)]
    pub machine: Machine,
}

#[derive(Debug, Serialize)]
pub struct GpuPath {
    pub node: String,
    pub gpu: String,
    pub nic: String,
    pub path: PathKind,
    pub verdict: Verdict,
    pub reason: String,
    /// This is the NIC that the GPU should use.
    pub best: bool,
}

#[derive(Debug, Serialize)]
struct GpuPeer {
    node: String,
    gpu: String,
    peer: String,
    path: PathKind,
}

impl Inspection {
    /// Takes machines with distinct names, and keeps their order.
    pub fn of(machines: impl IntoIterator<Item = (String, Machine)>) -> Self {
        let mut all = Self {
            basis: BASIS,
            machines: vec![],
            gpu_paths: vec![],
            gpu_peers: vec![],
            findings: vec![],
        };
        for (name, machine) in machines {
            all.gpu_paths.extend(gpu_paths(&name, &machine));
            all.gpu_peers.extend(gpu_peers(&name, &machine));
            all.findings
                .extend(fabric_findings(&name, &machine, &likely_ports(&machine)));
            all.machines.push(Inspected {
                name,
                root_complexes: root_complexes(&machine),
                machine,
            });
        }
        all
    }
}

/// With no topology to name the fabric's ports: those of every card that does or could do RDMA.
fn likely_ports(machine: &Machine) -> Vec<(&str, u32)> {
    let likely = |card: &&Card| !card.rdma_devices.is_empty() || card.pci.vendor() == Some("15b3");
    machine
        .cards
        .iter()
        .filter(likely)
        .map(|card| {
            (
                card.pci.address.as_str(),
                crate::facts::pcie_link::port_speeds(card),
            )
        })
        .collect()
}

fn gpu_paths(node: &str, machine: &Machine) -> Vec<GpuPath> {
    let nics: Vec<&Card> = machine.nics().collect();
    let mut users = vec![0; nics.len()];
    let mut paths = Vec::new();
    for gpu in &machine.gpus {
        let kind = |nic: &Card| path::between(machine, &gpu.pci, &nic.pci).kind;
        // GPUs that are equally near several NICs are spread over them.
        let best = (0..nics.len()).min_by_key(|&n| (nics[n].soft, kind(nics[n]), users[n]));
        for (n, nic) in nics.iter().enumerate() {
            let (verdict, reason) = gpudirect::judge(machine, gpu, nic);
            let (gpu, address, best) = (
                gpu.pci.address.clone(),
                nic.pci.address.clone(),
                best == Some(n),
            );
            users[n] += usize::from(best);
            paths.push(GpuPath {
                node: node.into(),
                gpu,
                nic: address,
                path: kind(nic),
                verdict,
                reason,
                best,
            });
        }
    }
    paths
}

fn gpu_peers(node: &str, machine: &Machine) -> Vec<GpuPeer> {
    let gpus = &machine.gpus;
    let pairs = gpus
        .iter()
        .enumerate()
        .flat_map(|(n, a)| gpus[n + 1..].iter().map(move |b| (&a.pci, &b.pci)));
    let peers = pairs.map(|(a, b)| GpuPeer {
        node: node.into(),
        gpu: a.address.clone(),
        peer: b.address.clone(),
        path: path::between(machine, a, b).kind,
    });
    peers.collect()
}

fn root_complexes(machine: &Machine) -> Option<usize> {
    let functions = machine
        .nics()
        .map(|nic| &nic.pci)
        .chain(machine.gpus.iter().map(|gpu| &gpu.pci));
    let nodes: BTreeSet<Option<u32>> = functions.map(|pci| pci.numa_node).collect();
    match machine.cpu.sockets {
        _ if nodes.is_empty() => None,
        Some(1) => Some(1),
        _ if nodes.contains(&None) || !path::numa_follows_sockets(machine) => None,
        // With several nodes to a socket, two nodes may or may not be one CPU.
        Some(sockets) if nodes.len() > 1 && machine.cpu.numa_nodes > Some(sockets) => None,
        _ => Some(nodes.len()),
    }
}
