//! `hopring inspect`: what a machine's PCIe tree means for its fabric and its GPUs.
//!
//! Only [`survey`] does I/O: it reads the machines. An [`Inspection`] judges them, and [`text`] shows it.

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
use crate::facts::pcie_link;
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

/// The ports to judge where no topology names the fabric's: those of every card that does or could do RDMA.
fn likely_ports(machine: &Machine) -> Vec<(&str, u32)> {
    let mut ports = Vec::new();
    for card in &machine.cards {
        if !card.rdma_devices.is_empty() || card.pci.vendor() == Some("15b3") {
            ports.push((card.pci.address.as_str(), pcie_link::port_speeds(card)));
        }
    }
    ports
}

fn gpu_paths(node: &str, machine: &Machine) -> Vec<GpuPath> {
    let nics: Vec<&Card> = machine.nics().collect();
    let mut users = vec![0; nics.len()];
    let mut paths = Vec::new();
    for gpu in &machine.gpus {
        let kinds: Vec<PathKind> = nics
            .iter()
            .map(|nic| path::between(machine, &gpu.pci, &nic.pci).kind)
            .collect();
        // GPUs that are equally near several NICs are spread over them.
        let best = (0..nics.len()).min_by_key(|&n| (nics[n].soft, kinds[n], users[n]));
        if let Some(best) = best {
            users[best] += 1;
        }
        for (n, nic) in nics.iter().enumerate() {
            let (verdict, reason) = gpudirect::judge(machine, gpu, nic);
            paths.push(GpuPath {
                node: node.into(),
                gpu: gpu.pci.address.clone(),
                nic: nic.pci.address.clone(),
                path: kinds[n],
                verdict,
                reason,
                best: best == Some(n),
            });
        }
    }
    paths
}

fn gpu_peers(node: &str, machine: &Machine) -> Vec<GpuPeer> {
    let mut peers = Vec::new();
    for (n, gpu) in machine.gpus.iter().enumerate() {
        for peer in &machine.gpus[n + 1..] {
            peers.push(GpuPeer {
                node: node.into(),
                gpu: gpu.pci.address.clone(),
                peer: peer.pci.address.clone(),
                path: path::between(machine, &gpu.pci, &peer.pci).kind,
            });
        }
    }
    peers
}

fn root_complexes(machine: &Machine) -> Option<usize> {
    let mut numa_nodes = BTreeSet::new();
    numa_nodes.extend(machine.nics().map(|nic| nic.pci.numa_node));
    numa_nodes.extend(machine.gpus.iter().map(|gpu| gpu.pci.numa_node));
    if numa_nodes.is_empty() {
        return None;
    }
    let cpu = &machine.cpu;
    if cpu.sockets == Some(1) {
        return Some(1);
    }
    if numa_nodes.contains(&None) || !path::numa_follows_sockets(machine) {
        return None;
    }
    // With several nodes to a socket, two nodes may or may not be one CPU.
    if numa_nodes.len() > 1 && cpu.sockets.is_some() && cpu.numa_nodes > cpu.sockets {
        return None;
    }
    Some(numa_nodes.len())
}
