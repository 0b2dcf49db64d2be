//! The shell script that starts an MPI job, with each node's own settings made on that node.

use super::basis::Basis;
use super::script;
use crate::error::Result;
use crate::job::memlock::RAISE_SOFT;
use crate::job::rdma::{Device, Rdma};
use crate::job::settings::{Variable, ucx};
use crate::plan::roce::Profile;

const USAGE: &str = "\
#
# usage: sh FILE [mpirun options] -- PROGRAM [ARGS...]
#        sh FILE PROGRAM [ARGS...]
# Run it on one of the nodes. SLOTS is the number of ranks on each; MPIRUN names another mpirun.
";

/// Reads the arguments, and leaves them as the options, the wrapper and the program.
const ARGUMENTS: &str = include_str!("launcher.sh");
const FIND_GIDS: &str = include_str!("gids.sh");
const ANSWERS: &str = include_str!("answers.sh");
/// Only each node's first rank asks.
const ASK_PEERS: &str = "[ \"${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-0}}\" != 0 ] ||\n  \
    for ends in ${HOPRING_PEERS-}; do answers \"${ends%,*}\" \"${ends#*,}\"; done\n";
const ASK_HOSTS: &str =
    "[ -n \"$own_hosts\" ] || { for node in $nodes; do answers '' \"$node\" & done; wait; }\n";

/// `start` is the shell that runs mpirun, given `$nodes`, `$slots`, `$own_hosts` and the arguments.
pub fn write(
    basis: &Basis,
    what: &str,
    notes: Vec<String>,
    mut variables: Vec<Variable>,
    start: &str,
) -> Result<String> {
    let proof = basis.proof;
    let mut find_gids = "";
    if let Some(rdma) = &basis.rdma
        && variables
            .iter()
            .any(|variable| variable.name == ucx::GID_INDEX)
    {
        variables.retain(|variable| ![ucx::GID_INDEX, ucx::GID_SUBNETS].contains(&variable.name));
        variables.extend(gids(basis, rdma));
        find_gids = FIND_GIDS;
    }
    variables.push(Variable::per_node(
        "HOPRING_PEERS",
        peers(basis),
        "Its addresses, each with one that it must reach.",
    ));
    let wrapper = format!(
        "\n{}{RAISE_SOFT}\n{find_gids}{ANSWERS}{ASK_PEERS}exec \"$@\"",
        script::by_host(proof, &variables, "exit 1")?
    );
    let hosts = hosts(basis)?;

    let mut text = String::from("#!/bin/sh\n");
    text += &script::header(proof, what, notes);
    text += &format!("{USAGE}set -eu\n\n{}\n", script::exports(&variables)?);
    text += "# Every rank starts through this, so the other nodes need no file.\n";
    text += &script::per_node_comments(&variables);
    text += &format!("per_node='{}'\n\n", wrapper.replace('\'', r"'\''"));
    text += &hosts;
    text += &format!("{ARGUMENTS}\n{ANSWERS}{ASK_HOSTS}\n{start}");
    Ok(text)
}

/// The shell that sets `$nodes` and `$node_count`, and defines `address_of`.
fn hosts(basis: &Basis) -> Result<String> {
    let Basis { proof, tcp, .. } = basis;
    let hosts: Vec<String> = tcp.hosts(proof).iter().map(ToString::to_string).collect();
    let mut text =
        String::from("# In cable order, so that neighbouring ranks are neighbouring nodes.\n");
    text += &format!("nodes={}\n", script::quote(&hosts.join(" "))?);
    text += &format!("node_count={}\n", hosts.len());
    text += "address_of() {\n  case $1 in\n";
    for (&node, host) in proof.nodes.iter().zip(&hosts) {
        text += &format!(
            "    ({}) echo {host} ;;\n",
            script::quote(proof.name(node))?
        );
    }
    text += "    (*) printf '%s\\n' \"$1\" ;;\n  esac\n}\n\n";
    Ok(text)
}

/// What `gids.sh` reads.
fn gids(basis: &Basis, rdma: &Rdma) -> [Variable; 3] {
    let proof = basis.proof;
    let mut wanted = Vec::new();
    for &node in proof.nodes {
        let devices: Vec<String> = rdma.of_node(node).map(wanted_gid).collect();
        wanted.push(devices.join(" "));
    }
    let kind = Profile::of(proof.topology).version.gid_type();
    [
        Variable::per_node(
            "HOPRING_GIDS",
            wanted,
            "Each device, and its fabric address as a GID.",
        ),
        Variable::per_node(
            "HOPRING_GID_TYPE",
            proof.nodes.iter().map(|_| kind),
            "The RoCE version.",
        ),
        Variable::per_node(
            ucx::GID_SUBNETS,
            ucx::gid_subnets(proof, rdma),
            "Those addresses, for UCX.",
        ),
    ]
}

/// The device's folder in sysfs, and its address as sysfs spells a GID.
fn wanted_gid(device: &Device) -> String {
    let groups = device.address.to_ipv6_mapped().segments();
    let groups: Vec<String> = groups.iter().map(|group| format!("{group:04x}")).collect();
    format!(
        "{}/ports/{}={}",
        device.port.device,
        device.port.port,
        groups.join(":")
    )
}

/// For each node, the way to the next node over TCP, and the first path out of each of its RDMA devices.
fn peers(basis: &Basis) -> Vec<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let mut peers = Vec::new();
    for (position, &node) in proof.nodes.iter().enumerate() {
        let mut ends = Vec::new();
        if let Some(next) = tcp.addresses.get(position + 1) {
            if tcp.may_bind {
                ends.push(format!("{},{next}", tcp.addresses[position]));
            } else {
                ends.push(format!(",{next}"));
            }
        }
        if let Some(rdma) = rdma {
            for device in rdma.of_node(node) {
                if let Some(path) = rdma.paths().find(|path| path.from == device.at)
                    && let Some(far_end) = rdma.devices.iter().find(|far| far.at == path.to)
                {
                    ends.push(format!("{},{}", device.address, far_end.address));
                }
            }
        }
        peers.push(ends.join(" "));
    }
    peers
}
