//! The root causes that one diagnosis has found so far.

use std::collections::BTreeSet;

use crate::fabric::{CableId, NodeId, Topology};
use crate::record::finding::Finding;
use crate::record::run::StreamRecord;

/// Findings, and what they account for.
#[derive(Default)]
pub struct Causes {
    pub findings: Vec<Finding>,
    /// Nodes that may break anything that touches them.
    pub nodes: BTreeSet<NodeId>,
    /// Nodes at which only RDMA cannot start or end.
    pub rdma_ends: BTreeSet<NodeId>,
    /// Nodes at which only relayed RDMA fails.
    pub relays: BTreeSet<NodeId>,
    /// Cables that may break anything that crosses them.
    pub cables: BTreeSet<CableId>,
}

impl Causes {
    /// Whether one of them lies on a stream's way.
    pub fn explain(&self, topology: &Topology, stream: &StreamRecord) -> bool {
        stream.nodes().iter().any(|node| self.nodes.contains(node))
            || stream
                .cables(topology)
                .iter()
                .any(|cable| self.cables.contains(cable))
    }
}
