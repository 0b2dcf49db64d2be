//! vLLM on Ray copies each `NCCL_*` variable from the head to its workers, so one value should suit every node.

use std::collections::BTreeSet;

use crate::job::devices::Rdma;
use crate::job::proof::Proof;

/// The names of all the nodes' devices, if on each node that list selects its own and no others.
/// NCCL passes over a device that is not there, and a port that is down.
pub fn one_list(proof: &Proof, rdma: &Rdma) -> Option<BTreeSet<String>> {
    let all: BTreeSet<String> = rdma.devices.iter().map(|device| device.name()).collect();
    for (&node, record) in proof.nodes.iter().zip(proof.records()) {
        let own: BTreeSet<String> = rdma.of_node(node).map(|device| device.name()).collect();
        let up = record.facts.rdma_ports_up.iter().cloned().collect();
        if own != all && own != &all & &up {
            return None;
        }
    }
    Some(all)
}
