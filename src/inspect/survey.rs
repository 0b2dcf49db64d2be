//! Reads each node's cards, GPUs and PCIe tree, as the ssh user and without sudo.

use futures_util::future::join_all;

use crate::cluster::all_or_error;
use crate::error::{Exit, Result};
use crate::fabric::{Node, Topology};
use crate::facts::machine::Machine;
use crate::node::protocol::calls;
use crate::progress::Progress;
use crate::ssh::login;
use crate::ssh::remote::Dialer;
use crate::ssh::session::SshDialer;

pub async fn machines(topology: &Topology) -> Result<Vec<(String, Machine)>> {
    let progress = Progress::start("Reading the nodes", topology.nodes.len());
    let dialer = SshDialer {
        ssh: topology.ssh.clone(),
        script: login::unprivileged_script(),
    };
    let read = async |node: &Node| {
        let machine = progress
            .step(async { dialer.dial(node).await?.ask(calls::Machine).await })
            .await;
        machine
            .map(|machine| (node.name.clone(), machine))
            .map_err(|cause| cause.on(&node.name))
    };
    all_or_error(
        Exit::CouldNotRun,
        join_all(topology.nodes.iter().map(read)).await,
    )
}
