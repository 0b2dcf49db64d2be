//! Derives the addresses that a file leaves out from node ids, so that adding a node renumbers no other.
//!
//! The end of the subnet holds the node addresses. The rest is cut into equal blocks from the start:
//! one for each rail, or under `routed` one for each cable of each rail.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::nodes::Draft;
use super::ports::DraftPort;
use super::tree::Parsed;
use crate::fabric::Side;
use crate::fabric::topology::{Node, Port, Transit};

/// The addresses in a /24 and in a /30.
const USUAL_BLOCK: u64 = 256;
const SMALLEST_BLOCK: u64 = 4;

#[derive(Clone, Copy)]
pub struct Scheme<'a> {
    subnet: Ipv4Net,
    transit: Option<Transit>,
    nodes: &'a [Draft],
    rails: u64,
    highest_id: u64,
}

impl<'a> Scheme<'a> {
    pub fn new(subnet: Ipv4Net, transit: Option<Transit>, nodes: &'a [Draft]) -> Self {
        let rails = nodes.iter().flat_map(|node| &node.ports).map(|port| port.rail.0 as u64 + 1).max().unwrap_or(1);
        let highest_id = nodes.iter().map(|node| node.id.into()).max().unwrap_or(1);
        Self { subnet, transit, nodes, rails, highest_id }
    }

    /// The nodes with every address decided, or which prefix length that would take.
    pub fn assign(self) -> Parsed<Vec<Node>> {
        self.all().ok_or_else(|| {
            let mut wider = std::iter::successors(self.subnet.supernet(), Ipv4Net::supernet);
            let enough = wider.find(|&subnet| Self { subnet, ..self }.all().is_some());
            format!(
                "{} is too small for ids up to {} on {} rail(s). Use a /{} or a larger network.",
                self.subnet,
                self.highest_id,
                self.rails,
                enough.map_or(0, |subnet| subnet.prefix_len())
            )
        })
    }

    fn all(&self) -> Option<Vec<Node>> {
        (0..self.nodes.len()).map(|position| self.node(position)).collect()
    }

    fn node(&self, position: usize) -> Option<Node> {
        let node = &self.nodes[position];
        let ports = node.ports.iter().map(|port| {
            let address = port.address.map(|(own, _)| own).or_else(|| self.port_address(position, port))?;
            Some(Port { side: port.side, rail: port.rail, device: port.device.clone(), address })
        });
        Some(Node {
            name: node.name.clone(),
            id: node.id,
            host: node.host.clone(),
            address: node.address.map(|(own, _)| own).or_else(|| self.node_address(node.id.into()))?,
            ports: ports.collect::<Option<_>>()?,
        })
    }

    fn node_address(&self, id: u64) -> Option<Ipv4Addr> {
        // The subnet's last address is its broadcast address.
        (self.room() + id + 1 < self.size()).then(|| self.address(self.room() + id))
    }

    fn port_address(&self, position: usize, port: &DraftPort) -> Option<Ipv4Net> {
        let id = u64::from(self.nodes[position].id);
        let rail = port.rail.0 as u64;
        let cable = |id: u64| (id - 1) * self.rails + rail;
        let (size, block, host) = match (self.transit, port.side) {
            (Some(Transit::Routed), Side::East) => (self.cable_block(), cable(id), 1),
            (Some(Transit::Routed), _) => {
                let previous = &self.nodes[(position + self.nodes.len() - 1) % self.nodes.len()];
                (self.cable_block(), cable(previous.id.into()), 2)
            }
            (_, Side::West) => (self.rail_block(2 * self.highest_id)?, rail, 2 * id - 1),
            (_, Side::East) => (self.rail_block(2 * self.highest_id)?, rail, 2 * id),
            (_, Side::Uplink) => (self.rail_block(self.highest_id)?, rail, id),
        };
        let prefix = 32 - size.ilog2() as u8;
        ((block + 1) * size <= self.room()).then(|| Ipv4Net::new_assert(self.address(block * size + host), prefix))
    }

    /// The size of a rail's network, which also needs a network and a broadcast address.
    fn rail_block(&self, highest_host: u64) -> Option<u64> {
        let largest = 1 << (self.room() / self.rails).checked_ilog2()?;
        Some((highest_host + 2).next_power_of_two().max(USUAL_BLOCK.min(largest)))
    }

    fn cable_block(&self) -> u64 {
        let cabled = self.nodes.iter().filter(|node| node.ports.last().is_some_and(|port| port.side == Side::East));
        let blocks = cabled.map(|node| u64::from(node.id) * self.rails).max().unwrap_or(0);
        if blocks * USUAL_BLOCK <= self.room() { USUAL_BLOCK } else { SMALLEST_BLOCK }
    }

    fn size(&self) -> u64 {
        1 << (32 - self.subnet.prefix_len())
    }

    /// How many addresses come before the node block.
    fn room(&self) -> u64 {
        self.size() - USUAL_BLOCK.min(self.size() / 2)
    }

    fn address(&self, offset: u64) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.subnet.network().to_bits() + offset as u32)
    }
}
