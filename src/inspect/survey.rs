//! Reads the cards, GPUs and PCIe tree of each machine that is to be inspected, and gives it a name.

use std::path::Path;

use futures_util::future::join_all;

use crate::cluster::all_or_error;
use crate::error::{Error, Exit, Result};
use crate::fabric::{Node, Topology};
use crate::facts::machine::Machine;
use crate::node::host::machine;
use crate::node::protocol::calls;
use crate::progress::Progress;
use crate::ssh::login;
use crate::ssh::remote::{Answer, Dialer};
use crate::ssh::session::SshDialer;

pub fn this_machine() -> Result<(String, Machine)> {
    let Some(root) = machine::find_root(Path::new("/sys")) else {
        return Err(Error::could_not_run("sysfs is not mounted at /sys."));
    };
    Ok(("this machine".into(), machine::read(&root)))
}

/// The machine whose sysfs is copied in `folder`, or in its `sys/`.
pub fn copy_of_sysfs(folder: &Path) -> Result<(String, Machine)> {
    let name = folder.display().to_string();
    let Some(root) = machine::find_root(folder) else {
        return Err(Error::bad_input(format!(
            "{name} is no readable copy of sysfs. \
             Give a folder that has bus/pci/devices or class/net, itself or in its sys/."
        )));
    };
    Ok((name, machine::read(&root)))
}

/// A topology's nodes, read as the ssh user and without sudo.
pub async fn machines(topology: &Topology) -> Result<Vec<(String, Machine)>> {
    let progress = Progress::start("Reading the nodes", topology.nodes.len());
    let dialer = SshDialer {
        ssh: topology.ssh.clone(),
        script: login::unprivileged_script(),
    };
    let reading = topology
        .nodes
        .iter()
        .map(|node| progress.step(read(&dialer, node)));
    let answers = join_all(reading).await;
    let mut machines = Vec::new();
    for (node, answer) in topology.nodes.iter().zip(answers) {
        machines.push(match answer {
            Ok(machine) => Ok((node.name.clone(), machine)),
            Err(cause) => Err(cause.on(&node.name)),
        });
    }
    all_or_error(Exit::CouldNotRun, machines)
}

async fn read(dialer: &SshDialer, node: &Node) -> Answer<Machine> {
    let remote = dialer.dial(node).await?;
    remote.ask(calls::Machine).await
}
