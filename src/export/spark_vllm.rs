//! The `.env` file of eugr/spark-vllm-docker. It gives every node the same device names.

use std::collections::{BTreeMap, BTreeSet};

use super::basis::Basis;
use super::script;
use crate::error::{Error, Result};
use crate::fabric::{Path, PortRef};
use crate::job::rdma::{Pairing, Rdma};
use crate::job::settings::{Variable, nccl};

pub fn dotenv(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    if tcp.netdevs.iter().any(|name| *name != tcp.netdevs[0]) {
        return Err(Error::bad_input(
            "this file has one ETH_IF for all nodes, and theirs differ. Run hopring apply.",
        ));
    }
    let mut notes = basis.notes();
    notes.push(
        "Save it as .env on the first node, which needs ssh access to the others' addresses."
            .into(),
    );
    let addresses = Vec::from_iter(tcp.addresses.iter().map(ToString::to_string));
    let mut lines = vec![
        ("CLUSTER_NODES".to_owned(), addresses.join(",")),
        ("LOCAL_IP".into(), addresses[0].clone()),
        ("ETH_IF".into(), tcp.netdevs[0].into()),
    ];
    let mut variables = nccl::variables(proof, tcp, rdma.as_ref());
    // The launcher looks for devices itself unless it is given some, and NCCL then passes over these.
    let mut devices = "none".to_owned();
    if let Some(rdma) = rdma {
        let names = |node: &usize| {
            BTreeSet::from_iter(
                rdma.of_node(*node)
                    .map(|device| device.port.device.as_str()),
            )
        };
        let all = BTreeSet::from_iter(proof.nodes.iter().flat_map(names));
        if rdma.pairing == Pairing::Any && proof.nodes.iter().any(|node| names(node) != all) {
            variables.retain(|variable| variable.name != "NCCL_CROSS_NIC");
            variables.extend(choose_among_all(basis, rdma)?);
            notes.push(
                "The nodes use devices of different names. This needs NCCL 2.30.7 or later.".into(),
            );
        }
        devices = Vec::from_iter(all).join(",");
    }
    lines.push(("IB_IF".into(), devices));
    let shared = variables
        .iter()
        .filter(|variable| variable.per_node_values().is_none());
    lines.extend(shared.filter_map(|variable| {
        Some((
            format!("CONTAINER_{}", variable.name),
            variable.common_value()?.into(),
        ))
    }));

    // The launcher hands these to remote shells as they are, so quoting here would not keep them text.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._,/-".contains(c);
    if let Some((name, value)) = lines.iter().find(|(_, value)| !value.chars().all(is_plain)) {
        return Err(Error::bad_input(format!(
            "{name} would be {value:?}, which that file cannot hold. Rename the device."
        )));
    }
    let mut text = script::header(proof, &basis.named("spark-vllm-docker"), notes);
    text.extend(
        lines
            .iter()
            .map(|(name, value)| format!("{name}={value}\n")),
    );
    if let Some(rdma) = rdma.as_ref().filter(|rdma| !rdma.joins_all(proof)) {
        text += &format!("CLUSTER_LINKS='{}'\n", links(basis, rdma));
    }
    Ok(text)
}

/// Each node is given the other nodes' device names too, and must find its own among them by subnet.
fn choose_among_all(basis: &Basis, rdma: &Rdma) -> Result<[Variable; 3]> {
    let topology = basis.proof.topology;
    if topology.is_bridged() {
        return Err(Error::bad_input(
            "this file has one IB_IF for all nodes, but these need devices of different names, which share a subnet. \
             Use hopring export docker, or `transit: routed`.",
        ));
    }
    Ok(nccl::by_subnet(
        topology.port(rdma.devices[0].at).address.prefix_len(),
    ))
}

/// For each cable and rail, its two nodes' addresses, each with its address on that cable.
fn links(basis: &Basis, rdma: &Rdma) -> serde_json::Value {
    let Basis { proof, tcp, .. } = basis;
    let end = |port: PortRef| {
        let position = proof.nodes.partition_point(|node| *node < port.node);
        (
            tcp.addresses[position],
            proof.topology.port(port).address.addr(),
        )
    };
    serde_json::json!(Vec::from_iter(
        rdma.paths()
            .map(|path: &Path| BTreeMap::from([end(path.from), end(path.to)]))
    ))
}
