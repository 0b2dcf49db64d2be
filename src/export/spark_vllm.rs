//! The `.env` file of eugr/spark-vllm-docker. It gives every node the same device names.

use std::collections::{BTreeMap, BTreeSet};

use super::basis::Basis;
use super::script;
use crate::error::{Error, Result};
use crate::job::nccl::ray;
use crate::job::rdma::{Device, Pairing, Rdma};
use crate::job::settings::{Value, Variable, nccl};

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
    let mut variables = nccl::variables(proof, tcp, rdma.as_ref());
    // The launcher looks for devices itself unless it is given some, and NCCL then passes over these.
    let mut devices = vec!["none"];
    if let Some(rdma) = rdma {
        if rdma.pairing == Pairing::Any && ray::one_list(proof, rdma).is_none() {
            variables.extend(choose_among_all(basis, rdma)?);
            notes.push(
                "The nodes use devices of different names. This needs NCCL 2.30.7 or later.".into(),
            );
        }
        devices = device_names(&rdma.devices).into_iter().collect();
    }

    let addresses: Vec<String> = tcp.addresses.iter().map(ToString::to_string).collect();
    let mut text = script::header(proof, &basis.named("spark-vllm-docker"), notes);
    text += &line("CLUSTER_NODES", &addresses.join(","))?;
    text += &line("LOCAL_IP", &addresses[0])?;
    text += &line("COPY_HOSTS", &addresses[1..].join(","))?;
    text += &line("ETH_IF", tcp.netdevs[0])?;
    text += &line("IB_IF", &devices.join(","))?;
    for variable in &variables {
        let name = format!("CONTAINER_{}", variable.name);
        if let Value::Shared(value) = &variable.value {
            text += &line(&name, value)?;
        } else if variable.name == nccl::GID_INDEX {
            let index = variable.common_value().ok_or_else(|| {
                Error::bad_input("this file has one GID index for all nodes, and theirs differ. Use hopring export docker.")
            })?;
            text += &line(&name, index)?;
        }
    }
    if let Some(rdma) = rdma
        && !rdma.joins_all(proof)
    {
        text += &format!("CLUSTER_LINKS='{}'\n", links(basis, rdma));
    }
    Ok(text)
}

fn device_names<'a>(devices: impl IntoIterator<Item = &'a Device<'a>>) -> BTreeSet<&'a str> {
    devices
        .into_iter()
        .map(|device| device.port.device.as_str())
        .collect()
}

/// The launcher hands a value to remote shells as it is, so quoting here would not keep it text.
fn line(name: &str, value: &str) -> Result<String> {
    let is_plain = value
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._,/-".contains(c));
    if !is_plain {
        return Err(Error::bad_input(format!(
            "{name} would be {value:?}, which that file cannot hold. Rename the device."
        )));
    }
    Ok(format!("{name}={value}\n"))
}

/// Each node is given the other nodes' device names too, and must find its own among them by subnet.
fn choose_among_all(basis: &Basis, rdma: &Rdma) -> Result<[Variable; 3]> {
    let topology = basis.proof.topology;
    if topology.is_bridged() {
        return Err(Error::bad_input(
            "this file has one IB_IF for all nodes, but these need devices of different names, which share a subnet. \
             Use hopring export docker.",
        ));
    }
    Ok(nccl::by_subnet(
        topology.port(rdma.devices[0].at).address.prefix_len(),
    ))
}

/// For each cable and rail, its two nodes' addresses, each with its address on that cable.
fn links(basis: &Basis, rdma: &Rdma) -> serde_json::Value {
    let Basis { proof, tcp, .. } = basis;
    let mut links = Vec::new();
    for path in rdma.paths() {
        let mut ends = BTreeMap::new();
        for port in [path.from, path.to] {
            let position = proof.nodes.partition_point(|node| *node < port.node);
            ends.insert(
                tcp.addresses[position],
                proof.topology.port(port).address.addr(),
            );
        }
        links.push(ends);
    }
    serde_json::json!(links)
}
