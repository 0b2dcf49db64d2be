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
    unicast_network(text, default_prefix)
        .map_err(|cause| format!("{} {cause}. Write it like {example}.", quoted(text)))
}

fn unicast_network(text: &str, default_prefix: Option<u8>) -> Result<Ipv4Net, &'static str> {
    let (address, prefix) = match text.split_once('/') {
        Some((address, prefix)) => (address, prefix_length(prefix.trim())),
        None => (text, default_prefix),
    };
    let Ok(address) = address.trim().parse::<Ipv4Addr>() else {
        return Err("is not an IPv4 address");
    };
    let Some(network) = prefix.and_then(|prefix| Ipv4Net::new(address, prefix).ok()) else {
        return Err("needs a prefix length of at most 32");
    };
    if NOT_UNICAST.iter().any(|&range| overlap(range, network)) {
        return Err("is not unicast: it has loopback, multicast or reserved addresses");
    }
    Ok(network)
}

/// A prefix length, written as one or as a netmask.
fn prefix_length(text: &str) -> Option<u8> {
    if let Ok(length) = text.parse() {
        return Some(length);
    }
    ipnet::ipv4_mask_to_prefix(text.parse().ok()?).ok()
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
        let at = self.own_at.or(earlier.own_at).unwrap_or(self.node_at);
        at.mistake(format!(
            "{} and {}, {cause_and_fix}",
            self.describe(),
            earlier.describe()
        ))
    }

    fn describe(&self) -> String {
        let origin = match self.own_at {
            Some(_) => "",
            None => " (derived)",
        };
        format!("{} has {}{origin}", self.label, self.address)
    }
}

/// Checks the addresses against each other. `drafts` are the nodes of `topology` as the file gave them.
pub fn check(topology: &Topology, drafts: &[Draft]) -> Checked<()> {
    let mut nodes = Vec::new();
    let mut ports = Vec::new();
    for (id, draft) in topology.node_ids().zip(drafts) {
        let node = &topology.nodes[id];
        nodes.push(Claim {
            address: node.address.into(),
            label: node.name.clone(),
            node_at: draft.at,
            own_at: draft.address.map(|(_, at)| at),
        });
        for ((port_ref, port), written) in topology.ports_of(id).zip(&draft.ports) {
            let claim = Claim {
                address: port.address,
                label: topology.label(port_ref),
                node_at: draft.at,
                own_at: written.address.map(|(_, at)| at),
            };
            ports.push((port_ref, claim));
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
            if let Err(fault) = check_pair(topology, (*port_ref, claim), (*other, earlier)) {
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

/// Whether two ports may have these networks.
fn check_pair(
    topology: &Topology,
    (a, one): (PortRef, &Claim),
    (b, other): (PortRef, &Claim),
) -> Result<(), &'static str> {
    let fabric = &topology.fabric;
    let differ = one.address.trunc() != other.address.trunc();
    // A file may give several cables the very same network. Their ports then get a route to each peer.
    let is_meant = !differ && one.own_at.is_some() && other.own_at.is_some();
    let overlap = overlap(one.address, other.address) && !is_meant;
    if fabric.rail(a) != fabric.rail(b) {
        if overlap {
            return Err("so two rails share a network. Give each rail its own.");
        }
        return Ok(());
    }
    if topology.is_bridged() {
        return Ok(());
    }
    let share_a_segment = fabric.segment_number(a) == fabric.segment_number(b);
    if !share_a_segment && overlap {
        return Err(
            "so two cables' networks overlap. Give each cable its own, and check the nodes' order.",
        );
    }
    if share_a_segment && differ {
        if fabric.is_switched(a) {
            return Err(
                "but a switch's uplinks must share one network. Give them all addresses in it.",
            );
        }
        return Err("but a cable's two ends must share a network. Give both addresses in it.");
    }
    Ok(())
}
