//! Lists of node addresses: a hostfile for mpirun, and lines for /etc/hosts.

use super::script::{comment, header};
use crate::error::Result;
use crate::job::proof::Proof;
use crate::job::tcp::node_addresses;

/// A hostfile of bare addresses, the one form that every mpirun reads.
pub fn hostfile(proof: &Proof) -> Result<String> {
    let note = "In cable order. It does not choose the job's transport; the openmpi and intelmpi exports do.";
    let mut text = header(proof, "A hostfile", [note.into()]);
    for (&node, address) in proof.nodes.iter().zip(node_addresses(proof)?) {
        text += &comment(proof.name(node));
        text += &format!("{address}\n");
    }
    Ok(text)
}

pub fn etc_hosts(proof: &Proof) -> Result<String> {
    let note = "The suffix keeps each node's own name on the management network.";
    let nodes = &proof.topology.nodes;
    let mut text = header(proof, "Lines of /etc/hosts", [note.into()]);
    for (&node, address) in proof.nodes.iter().zip(node_addresses(proof)?) {
        let label = host_label(proof.name(node));
        let namesakes = nodes
            .iter()
            .filter(|other| host_label(&other.name) == label);
        if namesakes.count() == 1 {
            text += &format!("{address:<15} {label}-fabric\n");
        } else {
            text += &format!("{address:<15} {label}-fabric-{}\n", nodes[node].id);
        }
    }
    Ok(text)
}

/// A node's name in the characters that a host name may have.
fn host_label(name: &str) -> String {
    name.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
