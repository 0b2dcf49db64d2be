//! The root causes that one diagnosis has found so far.

use std::collections::BTreeSet;

use crate::fabric::{CableId, NodeId};
use crate::record::finding::Finding;

/// Findings, and what they account for.
#[derive(Default)]
pub struct Causes {
    pub findings: Vec<Finding>,
    /// Nodes that may break anything that touches them.
    pub nodes: BTreeSet<NodeId>,
    /// Nodes at which only RDMA cannot start or end.
    pub rdma_ends: BTreeSet<NodeId>,
    /// Cables that may break anything that crosses them.
    pub cables: BTreeSet<CableId>,
}
