//! The `--nodes` option.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::fabric::Topology;

#[derive(clap::Args)]
pub struct Nodes {
    /// Use only these nodes, by name [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub nodes: Vec<String>,
}

impl Nodes {
    /// Their positions, in the file's order.
    pub fn positions(&self, topology: &Topology) -> Result<Vec<usize>> {
        if self.nodes.is_empty() {
            return Ok(Vec::from_iter(0..topology.nodes.len()));
        }
        let all = || Vec::from_iter(topology.nodes.iter().map(|node| node.name.as_str())).join(", ");
        let mut positions = BTreeSet::new();
        for name in self.nodes.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            let unknown =
                || Error::bad_input(format!("--nodes: the file has no node {name:?}. Its nodes are {}.", all()));
            if !positions.insert(topology.position(name).ok_or_else(unknown)?) {
                return Err(Error::bad_input(format!("--nodes: {name} is named twice. Name each node once.")));
            }
        }
        if positions.is_empty() {
            return Err(Error::bad_input(format!("--nodes names no node. Choose among {}.", all())));
        }
        Ok(Vec::from_iter(positions))
    }
}
