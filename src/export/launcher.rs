//! The shell script that starts an MPI job, with each node's own settings made on that node.

use std::net::Ipv4Addr;

use super::basis::Basis;
use super::script;
use crate::error::Result;
use crate::job::rdma::Rdma;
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
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let mut find_gids = "";
    if let Some(rdma) = rdma.as_ref().filter(|_| {
        variables
            .iter()
            .any(|variable| variable.name == ucx::GID_INDEX)
    }) {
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
        "\n{}{find_gids}{ANSWERS}{ASK_PEERS}exec \"$@\"",
        script::by_host(proof, &variables, "exit 1")?
    );
    let hosts = Vec::from_iter(tcp.hosts(proof).iter().map(ToString::to_string));
    let address_of = |(node, host): (&usize, &String)| {
        Ok(format!(
            "    ({}) echo {host} ;;\n",
            script::quote(proof.name(*node))?
        ))
    };
    let names: Result<String> = proof.nodes.iter().zip(&hosts).map(address_of).collect();
    Ok([
        "#!/bin/sh\n".into(),
        script::header(proof, what, notes),
        format!("{USAGE}set -eu\n\n{}\n", script::exports(&variables)?),
        "# Every rank starts through this, so the other nodes need no file.\n".into(),
        script::per_node_comments(&variables),
        format!("per_node='{}'\n\n", wrapper.replace('\'', r"'\''")),
        "# In cable order, so that neighbouring ranks are neighbouring nodes.\n".into(),
        format!(
            "nodes={}\nnode_count={}\n",
            script::quote(&hosts.join(" "))?,
            hosts.len()
        ),
        format!(
            "address_of() {{\n  case $1 in\n{}    (*) printf '%s\\n' \"$1\" ;;\n  esac\n}}\n\n",
            names?
        ),
        format!("{ARGUMENTS}\n{ANSWERS}{ASK_HOSTS}\n{start}"),
    ]
    .concat())
}

/// What `gids.sh` reads.
fn gids(basis: &Basis, rdma: &Rdma) -> [Variable; 3] {
    let proof = basis.proof;
    let wanted = proof.nodes.iter().map(|node| {
        let each = rdma.of_node(*node).map(|one| {
            format!(
                "{}/ports/{}={}",
                one.port.device,
                one.port.port,
                gid(one.address)
            )
        });
        Vec::from_iter(each).join(" ")
    });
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

/// As sysfs spells it.
fn gid(address: Ipv4Addr) -> String {
    address
        .to_ipv6_mapped()
        .segments()
        .map(|group| format!("{group:04x}"))
        .join(":")
}

/// For each node, the way to the next node over TCP, and the first path out of each of its RDMA devices.
fn peers(basis: &Basis) -> Vec<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let address = |port| proof.topology.port(port).address.addr();
    let of_node = |(position, node): (usize, &usize)| {
        let source = if tcp.may_bind {
            tcp.addresses[position].to_string()
        } else {
            String::new()
        };
        let mut ends = Vec::from_iter(
            tcp.addresses
                .get(position + 1)
                .map(|next| format!("{source},{next}")),
        );
        for rdma in rdma.iter() {
            let paths = rdma
                .of_node(*node)
                .filter_map(|device| rdma.paths().find(|path| path.from == device.at));
            ends.extend(paths.map(|path| format!("{},{}", address(path.from), address(path.to))));
        }
        ends.join(" ")
    };
    proof.nodes.iter().enumerate().map(of_node).collect()
}
