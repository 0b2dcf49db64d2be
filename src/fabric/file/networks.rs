//! Reads the addresses that a file gives, and checks that with the derived ones they make a fabric.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::drafts::Draft;
use super::tree::{Checked, Mistake, Parsed, Spot, quoted};
use crate::fabric::{PortRef, Topology};

/// "This network", loopback, and multicast with the reserved range above it.
const NOT_UNICAST: [Ipv4Net; 3] = [
    Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];

pub fn subnet(text: &str) -> Parsed<Ipv4Net> {
    let subnet = unicast(text, None, "10.77.0.0/16")?;
    if subnet != subnet.trunc() {
        return Err(format!(
            "{subnet} has host bits set. Did you mean {}?",
            subnet.trunc()
        ));
    }
    Ok(subnet)
}

pub fn port_address(text: &str) -> Parsed<Ipv4Net> {
    let address = unicast(text, None, "192.168.100.1/24")?;
    if is_edge(address, address.addr()) {
        return Err(format!(
            "{address} is its network's first or last address. Choose a host address between them."
        ));
    }
    Ok(address)
}

pub fn node_address(text: &str) -> Parsed<Ipv4Addr> {
    match unicast(text, Some(32), "10.77.255.9")? {
        address if address.prefix_len() == 32 => Ok(address.addr()),
        address => Err(format!(
            "a node address is a /32. Write {}, or move {address} to a port.",
            address.addr()
        )),
    }
}

fn unicast(text: &str, default_prefix: Option<u8>, example: &str) -> Parsed<Ipv4Net> {
    let refuse = |cause| format!("{} {cause}. Write it like {example}.", quoted(text));
    let (address, prefix) = text
        .split_once('/')
        .map_or((text, None), |(address, prefix)| (address, Some(prefix)));
    let address: Ipv4Addr = address
        .trim()
        .parse()
        .map_err(|_| refuse("is not an IPv4 address"))?;
    let prefix = match prefix.map(str::trim) {
        Some(prefix) => prefix
            .parse()
            .ok()
            .or_else(|| ipnet::ipv4_mask_to_prefix(prefix.parse().ok()?).ok()),
        None => default_prefix,
    };
    let network = prefix.and_then(|prefix| Ipv4Net::new(address, prefix).ok());
    let network = network.ok_or_else(|| refuse("needs a prefix length of at most 32"))?;
    if NOT_UNICAST.iter().any(|&range| overlap(range, network)) {
        return Err(refuse(
            "is not unicast: it has loopback, multicast or reserved addresses",
        ));
    }
    Ok(network)
}

fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.network() <= b.broadcast() && b.network() <= a.broadcast()
}

/// One address of the fabric.
struct Claim {
    address: Ipv4Net,
    label: String,
    node_at: Spot,
    /// Where the file gives it, unless it is derived.
    own_at: Option<Spot>,
}

impl Claim {
    /// Points at an address that the file gives, since derived ones never clash with each other.
    fn clash(&self, earlier: &Self, cause_and_fix: &str) -> Mistake {
        let show = |claim: &Self| {
            let origin = if claim.own_at.is_none() {
                " (derived)"
            } else {
                ""
            };
            format!("{} has {}{origin}", claim.label, claim.address)
        };
        let at = self.own_at.or(earlier.own_at).unwrap_or(self.node_at);
        at.mistake(format!(
            "{} and {}, {cause_and_fix}",
            show(self),
            show(earlier)
        ))
    }
}

/// `drafts` are the nodes of `topology` as the file gave them.
pub fn check(topology: &Topology, drafts: &[Draft]) -> Checked<()> {
    let mut nodes = Vec::new();
    let mut ports = Vec::new();
    for (position, (node, draft)) in topology.nodes.iter().zip(drafts).enumerate() {
        let claim = |address, label, own_at| Claim {
            address,
            label,
            node_at: draft.at,
            own_at,
        };
        nodes.push(claim(
            node.address.into(),
            node.name.clone(),
            draft.address.map(|(_, at)| at),
        ));
        for ((port_ref, port), written) in topology.ports_of(position).zip(&draft.ports) {
            ports.push((
                port_ref,
                claim(
                    port.address,
                    topology.label(port_ref),
                    written.address.map(|(_, at)| at),
                ),
            ));
        }
    }
    let mut holders = HashMap::new();
    for claim in ports.iter().map(|(_, claim)| claim).chain(&nodes) {
        if let Some(earlier) = holders.insert(claim.address.addr(), claim) {
            return Err(claim.clash(earlier, "so one address is used twice. Change one."));
        }
    }
    for (index, (port_ref, claim)) in ports.iter().enumerate() {
        for (other, earlier) in &ports[..index] {
            if let Some(fault) = fault(topology, (*port_ref, claim), (*other, earlier)) {
                return Err(claim.clash(earlier, fault));
            }
        }
        if let Some(node) = nodes
            .iter()
            .find(|node| is_edge(claim.address, node.address.addr()))
        {
            return Err(node.clash(
                claim,
                "whose network or broadcast address that is. Choose another node address.",
            ));
        }
    }
    Ok(())
}

/// Whether `address` is the network or the broadcast address. A /31 has neither (RFC 3021).
fn is_edge(network: Ipv4Net, address: Ipv4Addr) -> bool {
    network.prefix_len() < 31 && [network.network(), network.broadcast()].contains(&address)
}

/// What is wrong with two ports having these networks.
fn fault(
    topology: &Topology,
    (a, one): (PortRef, &Claim),
    (b, other): (PortRef, &Claim),
) -> Option<&'static str> {
    let fabric = &topology.fabric;
    let differ = one.address.trunc() != other.address.trunc();
    // A file may give several cables the very same network. Their ports then get a route to each peer.
    let is_meant = !differ && one.own_at.is_some() && other.own_at.is_some();
    let overlap = overlap(one.address, other.address) && !is_meant;
    if fabric.rail(a) != fabric.rail(b) {
        overlap.then_some("so two rails share a network. Give each rail its own.")
    } else if topology.is_bridged() {
        None
    } else if fabric.segment_number(a) != fabric.segment_number(b) {
        overlap.then_some(
            "so two cables' networks overlap. Give each cable its own, and check the nodes' order.",
        )
    } else if fabric.is_switched(a) {
        differ.then_some(
            "but a switch's uplinks must share one network. Give them all addresses in it.",
        )
    } else {
        differ.then_some("but a cable's two ends must share a network. Give both addresses in it.")
    }
}
