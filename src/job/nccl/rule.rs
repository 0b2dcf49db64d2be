//! Which devices NCCL joins, given each node's list of them.
//!
//! NCCL sorts a node's devices by PCI address, whatever the order of `NCCL_IB_HCA`. It spreads its channels over the
//! list, and starts a channel from the same position on every node. Without subnet-aware routing, those two devices
//! are the connection's. With it, the listener names its own one, and the sender moves to that subnet if it has a
//! device there. The listener then moves to the sender's subnet if it can. So at each position, one of the two nodes
//! must have a device that faces the other: on a ring, every cable must lead from a first port to a second.

use crate::fabric::NodeId;
use crate::job::devices::{Device, Pairing, Rdma};
use crate::job::networks::pairs;
use crate::job::proof::Proof;

/// Whether every channel between two nodes connects. A device is given as the network that it is on, in NCCL's order.
pub fn connects<T: PartialEq>(ours: &[T], theirs: &[T], by_subnet: bool) -> bool {
    if ours.is_empty() || theirs.is_empty() {
        return false;
    }
    for (position, our) in ours.iter().enumerate() {
        for (their_position, their) in theirs.iter().enumerate() {
            // Lists of two lengths wrap round at different channels, so any two of their devices may meet.
            if ours.len() == theirs.len() && position != their_position {
                continue;
            }
            let is_joined = if by_subnet {
                ours.contains(their) || theirs.contains(our)
            } else {
                our == their
            };
            if !is_joined {
                return false;
            }
        }
    }
    true
}

/// Whether NCCL connects all the nodes that it will try: every two, or on a ring each to the next.
pub fn holds(proof: &Proof, rdma: &Rdma) -> bool {
    let tried: Vec<(NodeId, NodeId)> = if rdma.joins_all(proof) {
        pairs(proof.nodes).collect()
    } else {
        neighbours(proof.nodes)
    };
    tried
        .into_iter()
        .all(|(a, b)| holds_between(proof, rdma, a, b))
}

pub fn holds_between(proof: &Proof, rdma: &Rdma, a: NodeId, b: NodeId) -> bool {
    connects(
        &networks_of(proof, rdma, a),
        &networks_of(proof, rdma, b),
        rdma.pairing != Pairing::Any,
    )
}

/// Each node with the next in rank order, and the last with the first.
pub fn neighbours(nodes: &[NodeId]) -> Vec<(NodeId, NodeId)> {
    let next = nodes.iter().cycle().skip(1);
    nodes.iter().copied().zip(next.copied()).collect()
}

/// For each of the node's devices, the position of its network among the job's.
fn networks_of(proof: &Proof, rdma: &Rdma, node: NodeId) -> Vec<usize> {
    let mut networks = Vec::new();
    for device in in_order(proof, rdma.of_node(node)) {
        let position = rdma
            .networks
            .iter()
            .position(|network| network.ports.contains(&device.at));
        networks.extend(position);
    }
    networks
}

/// One node's devices, as NCCL lists them.
pub fn in_order<'a, 'b>(
    proof: &Proof,
    devices: impl IntoIterator<Item = &'a Device<'b>>,
) -> Vec<&'a Device<'b>> {
    let mut devices: Vec<&Device> = devices.into_iter().collect();
    devices.sort_by_key(|device| {
        let pci = pci_address(proof, device);
        let name = device.port.device.as_str();
        // Devices without an address come last. Of two numbers in text, the shorter is the smaller.
        (
            pci.is_none(),
            pci.map(str::len),
            pci,
            name.len(),
            name,
            device.port.port,
        )
    });
    devices
}

fn pci_address<'a>(proof: &Proof<'a>, device: &Device) -> Option<&'a str> {
    if !device.port.has_pci_address() {
        return None;
    }
    proof.facts(device.at)?.link.pci.as_deref()
}
