//! Derives the addresses that a file leaves out, so that adding a node or a cable renumbers no other.
//!
//! The end of the subnet holds the node addresses. The rest is cut into blocks from the start:
//! one for each rail, or under `routed` and `relay` one for each cable of each rail.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::drafts::{Draft, DraftPort};
use super::tree::Parsed;
use crate::fabric::{Layout, Node, NodeId, Port, PortRef, RoceMode, Segment, Topology, Transit};

/// The addresses in a /24 and in a /30.
const USUAL_BLOCK: u64 = 256;
const SMALLEST_BLOCK: u64 = 4;

/// The nodes of a topology that has all but those, or which prefix length their addresses would take.
pub fn assign(topology: &Topology, nodes: &[Draft]) -> Parsed<Vec<Node>> {
    let scheme = Scheme {
        subnet: topology.subnet,
        topology,
        nodes,
        rails: topology.fabric.rail_count() as u64,
        highest_id: nodes.iter().map(|node| node.id.into()).max().unwrap_or(1),
    };
    if let Some(nodes) = scheme.nodes() {
        return Ok(nodes);
    }
    let networks = match topology.layout {
        Layout::Mesh => format!("and {} cable(s)", topology.fabric.segments().len()),
        _ => format!("on {} rail(s)", scheme.rails),
    };
    Err(format!(
        "{} is too small for ids up to {} {networks}. Use a /{} or a larger network.",
        topology.subnet,
        scheme.highest_id,
        scheme.prefix_that_fits()
    ))
}

#[derive(Clone, Copy)]
struct Scheme<'a> {
    subnet: Ipv4Net,
    topology: &'a Topology,
    nodes: &'a [Draft],
    rails: u64,
    highest_id: u64,
}

/// A segment's network, as an offset into the subnet and a number of addresses.
#[derive(Clone, Copy)]
struct Block {
    start: u64,
    size: u64,
}

impl Scheme<'_> {
    /// The longest prefix of a wider subnet that has room for every address.
    fn prefix_that_fits(mut self) -> u8 {
        while let Some(wider) = self.subnet.supernet() {
            self.subnet = wider;
            if self.nodes().is_some() {
                return wider.prefix_len();
            }
        }
        0
    }

    /// The nodes with all their addresses, or `None` if the subnet is too small for one.
    fn nodes(&self) -> Option<Vec<Node>> {
        let blocks = self.blocks();
        let nodes = self.topology.fabric.node_ids();
        nodes.map(|node| self.node(node, &blocks)).collect()
    }

    fn node(&self, node: NodeId, blocks: &[Option<Block>]) -> Option<Node> {
        let fabric = &self.topology.fabric;
        let draft = &self.nodes[node];
        let address = match draft.address {
            Some((own, _)) => own,
            None => self.node_address(draft.id.into())?,
        };
        let mut ports = Vec::new();
        for (at, port) in fabric.ports_of(node).zip(&draft.ports) {
            ports.push(self.port(at, port, blocks[fabric.segment_number(at)])?);
        }
        Some(Node {
            name: draft.name.clone(),
            id: draft.id,
            host: draft.host.clone(),
            address,
            ports,
        })
    }

    fn port(&self, at: PortRef, draft: &DraftPort, block: Option<Block>) -> Option<Port> {
        let topology = self.topology;
        let address = match draft.address {
            Some((own, _)) => own,
            None => self.port_address(at, block?)?,
        };
        Some(Port {
            name: draft.name.clone(),
            rail: draft.rail,
            device: draft.device.clone(),
            address,
            short_way: None,
            mtu: draft.mtu.unwrap_or(topology.mtu),
            rdma: topology.roce.mode != RoceMode::Off && !topology.fabric.segment(at).tcp_only,
        })
    }

    fn node_address(&self, id: u64) -> Option<Ipv4Addr> {
        // The subnet's last address is its broadcast address.
        if self.room() + id + 1 >= self.size() {
            return None;
        }
        Some(self.address(self.room() + id))
    }

    fn port_address(&self, port: PortRef, Block { start, size }: Block) -> Option<Ipv4Net> {
        if start + size > self.room() {
            return None;
        }
        let fabric = &self.topology.fabric;
        let host = match self.topology.transit {
            Some(Transit::Routed | Transit::Relay) => {
                let ends = &fabric.segment(port).ports;
                ends.iter().position(|end| *end == port)? as u64 + 1
            }
            Some(_) => 2 * self.id(port) - 1 + u64::from(fabric.is_first_end(port)),
            None => self.id(port),
        };
        let prefix = 32 - size.ilog2() as u8;
        Some(Ipv4Net::new_assert(self.address(start + host), prefix))
    }

    /// A block for each segment. It may lie past the subnet's end, which matters only if an address is taken from it.
    fn blocks(&self) -> Vec<Option<Block>> {
        let segments = self.topology.fabric.segments();
        match (self.topology.layout, self.topology.transit) {
            (_, None) => self.by_rail(segments, self.highest_id),
            (_, Some(Transit::Firmware | Transit::Tc)) => {
                self.by_rail(segments, 2 * self.highest_id)
            }
            (Layout::Mesh, _) => self.in_file_order(segments),
            _ => self.by_first_node(segments),
        }
    }

    /// All segments of a rail share one block.
    fn by_rail(&self, segments: &[Segment], highest_host: u64) -> Vec<Option<Block>> {
        let Some(size) = self.rail_block(highest_host) else {
            return vec![None; segments.len()];
        };
        let mut blocks = Vec::new();
        for segment in segments {
            let start = segment.rail.0 as u64 * size;
            blocks.push(Some(Block { start, size }));
        }
        blocks
    }

    /// The size of a rail's network, which also needs a network and a broadcast address.
    fn rail_block(&self, highest_host: u64) -> Option<u64> {
        let largest = 1 << (self.room() / self.rails).checked_ilog2()?;
        Some(
            (highest_host + 2)
                .next_power_of_two()
                .max(USUAL_BLOCK.min(largest)),
        )
    }

    /// A cable of a ring or chain takes its number from the id of the node whose east port it leaves.
    fn by_first_node(&self, segments: &[Segment]) -> Vec<Option<Block>> {
        let numbers: Vec<u64> = segments
            .iter()
            .map(|segment| (self.id(segment.ports[0]) - 1) * self.rails + segment.rail.0 as u64)
            .collect();
        let size = self.usual_size(numbers.iter().max().unwrap_or(&0) + 1);
        let mut blocks = Vec::new();
        for number in numbers {
            let start = number * size;
            blocks.push(Some(Block { start, size }));
        }
        blocks
    }

    fn in_file_order(&self, segments: &[Segment]) -> Vec<Option<Block>> {
        let least = self.usual_size(segments.len() as u64);
        let mut blocks = Vec::new();
        let mut end = 0_u64;
        for segment in segments {
            let needed = segment.ports.len() as u64 + 2;
            let size = needed.next_power_of_two().max(least);
            let start = end.next_multiple_of(size);
            blocks.push(Some(Block { start, size }));
            end = start + size;
        }
        blocks
    }

    fn usual_size(&self, blocks: u64) -> u64 {
        if blocks * USUAL_BLOCK <= self.room() {
            USUAL_BLOCK
        } else {
            SMALLEST_BLOCK
        }
    }

    fn id(&self, port: PortRef) -> u64 {
        self.nodes[port.node].id.into()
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
