//! Lists of node addresses: a hostfile for mpirun, and lines for /etc/hosts.

use super::script::{comment, header};
use crate::error::Result;
use crate::job::proof::Proof;
use crate::job::tcp::node_addresses;

/// Bare addresses, as the one form that every mpirun reads.
pub fn hostfile(proof: &Proof) -> Result<String> {
    let note = "In cable order. It does not choose the job's transport; the openmpi and intelmpi exports do.";
    let nodes = proof
        .nodes
        .iter()
        .map(|node| &proof.topology.nodes[*node])
        .zip(node_addresses(proof)?);
    let lines: String = nodes
        .map(|(node, address)| format!("{}{address}\n", comment(&node.name)))
        .collect();
    Ok(header(proof, "A hostfile", [note.into()]) + &lines)
}

pub fn etc_hosts(proof: &Proof) -> Result<String> {
    let note = "The suffix keeps each node's own name on the management network.";
    let nodes = &proof.topology.nodes;
    let label = |name: &str| {
        name.to_ascii_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    };
    let lines = proof
        .nodes
        .iter()
        .map(|node| &nodes[*node])
        .zip(node_addresses(proof)?)
        .map(|(node, address)| {
            let name = label(&node.name);
            match nodes
                .iter()
                .filter(|other| label(&other.name) == name)
                .count()
            {
                1 => format!("{address:<15} {name}-fabric\n"),
                _ => format!("{address:<15} {name}-fabric-{}\n", node.id),
            }
        });
    Ok(header(proof, "Lines of /etc/hosts", [note.into()]) + &lines.collect::<String>())
}
