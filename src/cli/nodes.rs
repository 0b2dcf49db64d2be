//! Options that name some of a file's nodes.

use crate::error::{Error, Result};
use crate::fabric::{NodeId, Topology};

#[derive(clap::Args)]
pub struct Nodes {
    /// Use only these nodes, by name [default: all that heal has not left out]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub nodes: Vec<String>,
}

impl Nodes {
    pub fn positions(&self, topology: &Topology) -> Result<Option<Vec<NodeId>>> {
        positions("--nodes", &self.nodes, topology)
    }
}

/// The nodes that `option` names, in the file's order; `None` if it was not given.
pub fn positions(
    option: &str,
    names: &[String],
    topology: &Topology,
) -> Result<Option<Vec<NodeId>>> {
    let mut nodes = as_given(option, names, topology)?;
    if let Some(nodes) = &mut nodes {
        nodes.sort();
    }
    Ok(nodes)
}

/// The same in the option's own order.
pub fn as_given(
    option: &str,
    names: &[String],
    topology: &Topology,
) -> Result<Option<Vec<NodeId>>> {
    if names.is_empty() {
        return Ok(None);
    }
    let mut nodes = Vec::new();
    for name in names {
        let name = name.trim();
        if name.is_empty() {
            continue;
        }
        let Some(node) = topology.position(name) else {
            return Err(Error::bad_input(format!(
                "{option}: the file has no node {name:?}. Its nodes are {}.",
                all_names(topology)
            )));
        };
        if nodes.contains(&node) {
            return Err(Error::bad_input(format!(
                "{option}: {name} is named twice. Name each node once."
            )));
        }
        nodes.push(node);
    }
    if nodes.is_empty() {
        return Err(Error::bad_input(format!(
            "{option} names no node. Choose among {}.",
            all_names(topology)
        )));
    }
    Ok(Some(nodes))
}

fn all_names(topology: &Topology) -> String {
    topology.names(topology.node_ids()).join(", ")
}
