//! How nodes and cables are known within one topology.

/// A node, by its position in the topology.
pub type NodeId = usize;

/// A cable, by its position in [`Fabric::cables`](super::Fabric::cables).
pub type CableId = usize;
