//! Reads each node's cards, GPUs and PCIe tree, as the ssh user and without sudo.

use futures_util::future::join_all;

use super::cluster::all_or_error;
use super::remote::Remote;
use super::{Progress, login};
use crate::analysis::machine::Machine;
use crate::error::{Exit, Result};
use crate::fabric::topology::{Node, Topology};
use crate::node::protocol::NodeRequest;

pub async fn machines(topology: &Topology) -> Result<Vec<(String, Machine)>> {
    let (progress, script) = (Progress::start("Reading the nodes", topology.nodes.len()), login::unprivileged_script());
    let read = async |node: &Node| {
        let machine = async {
            Remote::connect(&node.name, &topology.ssh, &node.host, &script).await?.ask(NodeRequest::Machine).await
        };
        progress
            .step(machine)
            .await
            .map(|machine| (node.name.clone(), machine))
            .map_err(|cause| format!("{}: {cause}", node.name))
    };
    all_or_error(Exit::CouldNotRun, join_all(topology.nodes.iter().map(read)).await)
}
