//! A script that prints, on each node, the flags and the env file that put a container on the fabric.

use super::basis::Basis;
use super::script;
use crate::error::Result;
use crate::job::settings::{nccl, ranks};
use crate::node::job::container::{NETWORK_FLAGS, RDMA_FLAGS};

/// torch.distributed's customary one.
const RENDEZVOUS_PORT: u16 = 29500;
const USAGE: &str = "\
#
# usage, on each node:
#   sh FILE env > fabric.env
#   docker run $(sh FILE flags) --env-file fabric.env IMAGE ...
# The image needs rdma-core (libibverbs and its providers) for RDMA.
";

pub fn script(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let mut variables = ranks::variables(proof, tcp, RENDEZVOUS_PORT, None);
    variables.extend(nccl::variables(proof, tcp, rdma.as_ref()));
    let mut flags = NETWORK_FLAGS.to_owned();
    if rdma.is_some() {
        flags += &format!(" {RDMA_FLAGS}");
    }

    let mut notes = basis.notes();
    notes.extend(nccl::copied_by_ray(proof, &variables).map(|note| note.to_string()));

    let mut text = String::from("#!/bin/sh\n");
    text += &script::header(proof, &basis.named("Docker and NCCL"), notes);
    text += USAGE;
    text += "set -eu\n\n";
    text += "case ${1-} in\n";
    text += &format!("  (flags) echo {flags}; exit ;;\n");
    text += "  (env) ;;\n";
    text += "  (*) echo \"usage: sh $0 flags | env\" >&2; exit 2 ;;\n";
    text += "esac\n\n";
    text += &script::per_node_comments(&variables);
    text += &script::by_host(proof, &variables, "exit 1")?;
    text += &format!("\n{}\n", script::exports(&variables)?);
    text += "printf '%s\\n'";
    for variable in &variables {
        text += &format!(" \\\n  \"{0}=${0}\"", variable.name);
    }
    Ok(text + "\n")
}
