//! The names by which a run file refers to nodes and ports.

use serde::{Deserialize, Serialize};

use crate::fabric::{NodeId, PortRef, Rail, Topology};

/// A value, or what is wrong with the file.
pub type Checked<T> = Result<T, String>;

pub fn require(holds: bool, otherwise: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn position(topology: &Topology, name: &str) -> Checked<NodeId> {
    topology
        .position(name)
        .ok_or_else(|| format!("the node {name:.64} is not in its topology"))
}

pub fn find_port(topology: &Topology, node: NodeId, side: &str, rail: Rail) -> Checked<PortRef> {
    topology
        .port_named(node, side, rail)
        .ok_or_else(|| format!("a port {side:.64} on rail {rail} is not in its topology"))
}

/// A port, with its node by position.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub node: NodeId,
    pub side: String,
    pub rail: Rail,
}

impl Place {
    pub fn of(topology: &Topology, at: PortRef) -> Self {
        let port = topology.port(at);
        Self {
            node: at.node,
            side: port.name.clone(),
            rail: port.rail,
        }
    }

    pub fn find(&self, topology: &Topology) -> Checked<PortRef> {
        find_port(topology, self.node, &self.side, self.rail)
    }
}

/// A record of something between two ports. The record leaves its ends out when it is serialised, and their names
/// stand beside its other fields.
#[derive(Serialize, Deserialize)]
pub struct Between<T> {
    from: String,
    pub from_side: String,
    to: String,
    pub to_side: String,
    pub rail: Rail,
    #[serde(flatten)]
    pub record: T,
}

impl<T> Between<T> {
    pub fn new(topology: &Topology, from: PortRef, to: PortRef, record: T) -> Self {
        Self {
            from: topology.node_name(from).into(),
            from_side: topology.port(from).name.clone(),
            to: topology.node_name(to).into(),
            to_side: topology.port(to).name.clone(),
            rail: topology.port(from).rail,
            record,
        }
    }

    /// The ports that the names stand for: from, and to.
    pub fn ends(&self, topology: &Topology) -> Checked<(PortRef, PortRef)> {
        let from = find_port(
            topology,
            position(topology, &self.from)?,
            &self.from_side,
            self.rail,
        )?;
        let to = find_port(
            topology,
            position(topology, &self.to)?,
            &self.to_side,
            self.rail,
        )?;
        Ok((from, to))
    }
}
