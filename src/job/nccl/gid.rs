//! How NCCL is brought to each device's fabric address. Left alone, it takes a port's first IPv4 address.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::PortRef;
use crate::job::devices::{Device, Rdma};
use crate::job::proof::Proof;

#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    /// The fabric's address is the first on every port.
    First,
    /// It is the first in this network.
    Range(Ipv4Net),
    /// It has one index on all of a node's devices. Here is each node's.
    Index(Vec<u16>),
}

/// An address that NCCL would take in place of the fabric's.
#[derive(Debug)]
pub struct Stray {
    pub at: PortRef,
    pub address: Ipv4Net,
}

pub fn selection(proof: &Proof, rdma: &Rdma) -> Result<Selection, Vec<Stray>> {
    let subnet = proof.topology.subnet;
    let covering = covering(rdma);
    if subnet.contains(&covering) && strays(proof, rdma, subnet).is_empty() {
        return Ok(Selection::Range(subnet));
    }
    if rdma.devices.iter().all(|device| device.is_first_gid) {
        return Ok(Selection::First);
    }
    let strays = strays(proof, rdma, covering);
    if strays.is_empty() {
        return Ok(Selection::Range(covering));
    }
    // An index is the last resort, as it can move at a reboot.
    indices(proof, rdma).map(Selection::Index).ok_or(strays)
}

pub fn indices(proof: &Proof, rdma: &Rdma) -> Option<Vec<u16>> {
    let nodes = proof.nodes.iter();
    nodes.map(|node| rdma.gid_index(*node)).collect()
}

/// The smallest network that holds the address of every device.
fn covering(rdma: &Rdma) -> Ipv4Net {
    let first: Ipv4Addr = rdma.devices[0].address;
    let mut prefix = 32;
    for device in &rdma.devices {
        prefix = prefix.min((first.to_bits() ^ device.address.to_bits()).leading_zeros());
    }
    Ipv4Net::new_assert(first, prefix as u8).trunc()
}

/// The other addresses in `range`, on the ports where the fabric's is not the first.
fn strays(proof: &Proof, rdma: &Rdma, range: Ipv4Net) -> Vec<Stray> {
    let mut strays = Vec::new();
    for device in rdma.devices.iter().filter(|device| !device.is_first_gid) {
        for &address in addresses(proof, device) {
            if address.addr() != device.address && range.contains(&address.addr()) {
                let at = device.at;
                strays.push(Stray { at, address });
            }
        }
    }
    strays
}

fn addresses<'a>(proof: &Proof<'a>, device: &Device) -> &'a [Ipv4Net] {
    let links = &proof.evidence.environment[device.at.node].facts.links;
    match links
        .iter()
        .find(|link| link.name == proof.netdev(device.at))
    {
        Some(link) => &link.addresses,
        None => &[],
    }
}
