//! Options that name some of a file's nodes.

use std::collections::BTreeSet;

use super::output::Output;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fabric::Topology;

#[derive(clap::Args)]
pub struct Nodes {
    /// Use only these nodes, by name [default: all that heal has not left out]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub nodes: Vec<String>,
}

impl Nodes {
    pub fn positions(&self, topology: &Topology) -> Result<Option<Vec<usize>>> {
        positions("--nodes", &self.nodes, topology)
    }

    /// Connects a job's nodes, and says which are left out.
    pub async fn connect(&self, topology: Topology, out: &Output) -> Result<(Cluster, Vec<usize>)> {
        let named = self.positions(&topology)?;
        let (cluster, nodes) = Cluster::for_job(topology, named.clone()).await;
        let avoided = cluster.avoided();
        for node in cluster
            .nodes()
            .filter(|node| named.is_none() && !nodes.contains(node))
        {
            let why = if avoided.drained.contains(&node) {
                "is set aside"
            } else {
                "was dead at the last heal"
            };
            out.note(&format!(
                "warning: {} {why}, so it is left out. hopring heal takes it back.",
                cluster.name(node)
            ));
        }
        if nodes.is_empty() {
            return Err(Error::could_not_run(
                "every node is set aside or dead. Run hopring heal.",
            ));
        }
        Ok((cluster, nodes))
    }
}

/// The positions of the nodes that `option` names, in the file's order; `None` if it was not given.
pub fn positions(
    option: &str,
    names: &[String],
    topology: &Topology,
) -> Result<Option<Vec<usize>>> {
    if names.is_empty() {
        return Ok(None);
    }
    let all = || topology.names(0..topology.nodes.len()).join(", ");
    let mut positions = BTreeSet::new();
    for name in names
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
    {
        let unknown = || {
            Error::bad_input(format!(
                "{option}: the file has no node {name:?}. Its nodes are {}.",
                all()
            ))
        };
        if !positions.insert(topology.position(name).ok_or_else(unknown)?) {
            return Err(Error::bad_input(format!(
                "{option}: {name} is named twice. Name each node once."
            )));
        }
    }
    if positions.is_empty() {
        return Err(Error::bad_input(format!(
            "{option} names no node. Choose among {}.",
            all()
        )));
    }
    Ok(Some(Vec::from_iter(positions)))
}
