//! Derives the addresses that a file leaves out, so that adding a node or a cable renumbers no other.
//!
//! The end of the subnet holds the node addresses. The rest is cut into blocks from the start:
//! one for each rail, or under `routed` one for each cable of each rail.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::drafts::{Draft, DraftPort};
use super::tree::Parsed;
use crate::fabric::{Layout, Node, Port, PortRef, RoceMode, Segment, Topology, Transit};

/// The addresses in a /24 and in a /30.
const USUAL_BLOCK: u64 = 256;
const SMALLEST_BLOCK: u64 = 4;

/// The nodes of a topology that has all but those, or which prefix length their addresses would take.
pub fn assign(topology: &Topology, nodes: &[Draft]) -> Parsed<Vec<Node>> {
    let rails = topology.fabric.rail_count() as u64;
    let highest_id = nodes.iter().map(|node| node.id.into()).max().unwrap_or(1);
    let within = |subnet| {
        Scheme {
            subnet,
            topology,
            nodes,
            rails,
            highest_id,
        }
        .nodes()
    };
    within(topology.subnet).ok_or_else(|| {
        let mut wider = std::iter::successors(topology.subnet.supernet(), Ipv4Net::supernet);
        let prefix = wider.find(|subnet| within(*subnet).is_some()).map_or(0, |subnet| subnet.prefix_len());
        let networks = match topology.layout {
            Layout::Mesh => format!("and {} cable(s)", topology.fabric.segments().len()),
            _ => format!("on {rails} rail(s)"),
        };
        format!(
            "{} is too small for ids up to {highest_id} {networks}. Use a /{prefix} or a larger network.",
            topology.subnet
        )
    })
}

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
    fn nodes(&self) -> Option<Vec<Node>> {
        let Topology {
            fabric, mtu, roce, ..
        } = self.topology;
        let blocks = self.blocks();
        let port = |(at, draft): (PortRef, &DraftPort)| {
            let derived = || self.port_address(at, blocks[fabric.segment_number(at)]?);
            Some(Port {
                name: draft.name.clone(),
                rail: draft.rail,
                device: draft.device.clone(),
                address: draft.address.map(|(own, _)| own).or_else(derived)?,
                mtu: draft.mtu.unwrap_or(*mtu),
                rdma: roce.mode != RoceMode::Off && !fabric.segment(at).tcp_only,
            })
        };
        let node = |(position, node): (usize, &Draft)| {
            Some(Node {
                name: node.name.clone(),
                id: node.id,
                host: node.host.clone(),
                address: node
                    .address
                    .map(|(own, _)| own)
                    .or_else(|| self.node_address(node.id.into()))?,
                ports: fabric
                    .ports_of(position)
                    .zip(&node.ports)
                    .map(port)
                    .collect::<Option<_>>()?,
            })
        };
        self.nodes.iter().enumerate().map(node).collect()
    }

    fn node_address(&self, id: u64) -> Option<Ipv4Addr> {
        // The subnet's last address is its broadcast address.
        (self.room() + id + 1 < self.size()).then(|| self.address(self.room() + id))
    }

    fn port_address(&self, port: PortRef, Block { start, size }: Block) -> Option<Ipv4Net> {
        let fabric = &self.topology.fabric;
        let host = match self.topology.transit {
            Some(Transit::Routed) => {
                fabric
                    .segment(port)
                    .ports
                    .iter()
                    .position(|end| *end == port)? as u64
                    + 1
            }
            Some(_) => 2 * self.id(port) - 1 + u64::from(fabric.is_first_end(port)),
            None => self.id(port),
        };
        (start + size <= self.room())
            .then(|| Ipv4Net::new_assert(self.address(start + host), 32 - size.ilog2() as u8))
    }

    /// One for each segment. It may lie past the subnet's end, which matters only if an address is taken from it.
    fn blocks(&self) -> Vec<Option<Block>> {
        let segments = self.topology.fabric.segments();
        let of_rails = |highest_host| {
            let block = |segment: &Segment| {
                self.rail_block(highest_host).map(|size| Block {
                    start: segment.rail.0 as u64 * size,
                    size,
                })
            };
            segments.iter().map(block).collect()
        };
        match (self.topology.layout, self.topology.transit) {
            (_, None) => of_rails(self.highest_id),
            (_, Some(Transit::Firmware | Transit::Tc)) => of_rails(2 * self.highest_id),
            (Layout::Mesh, _) => self.in_file_order(segments),
            _ => self.by_first_node(segments),
        }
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
        let number = |segment: &Segment| {
            (self.id(segment.ports[0]) - 1) * self.rails + segment.rail.0 as u64
        };
        let size = self.usual_size(segments.iter().map(number).max().unwrap_or(0) + 1);
        segments
            .iter()
            .map(|segment| {
                Some(Block {
                    start: number(segment) * size,
                    size,
                })
            })
            .collect()
    }

    fn in_file_order(&self, segments: &[Segment]) -> Vec<Option<Block>> {
        let least = self.usual_size(segments.len() as u64);
        let mut end = 0_u64;
        let next = |segment: &Segment| {
            let size = (segment.ports.len() as u64 + 2)
                .next_power_of_two()
                .max(least);
            end = end.next_multiple_of(size) + size;
            Some(Block {
                start: end - size,
                size,
            })
        };
        segments.iter().map(next).collect()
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
