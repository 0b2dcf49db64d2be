//! The ports that make up the fabric, and how they are joined.

use super::shape::{self, Shape};
use super::sightings::Sightings;
use super::{mesh, unused};
use crate::fabric::{Layout, Medium, NodeId, PortRef, Rail, Segment, Side, Topology};

pub struct Cabling {
    /// The ring, chain or switch that the cables make. `None` for a mesh.
    pub shape: Option<Shape>,
    /// The cables and switches. Ports keep the indices that they have in the sightings.
    pub segments: Vec<Segment>,
}

impl Cabling {
    /// The fabric that the sightings show, or a message that describes the cables which make none.
    pub fn of(hosts: &Topology, sightings: &Sightings) -> Result<Self, String> {
        if let Some(shape) = shape::of(sightings) {
            return Ok(Self {
                segments: segments_of(&shape),
                shape: Some(shape),
            });
        }
        let cabling = Self {
            shape: None,
            segments: mesh::segments(sightings),
        };
        let has_switch = cabling
            .segments
            .iter()
            .any(|segment| segment.medium == Medium::Switch);
        if sightings.is_chained() && has_switch {
            let why = "host chaining is on, and port counters did not show the order. Try again while the fabric is idle";
            return Err(cabling.refusal(hosts, sightings, why));
        }
        if let Some(node) = mesh::cut_off(hosts.nodes.len(), &cabling.segments) {
            let why = format!(
                "no cable leads from {} to {}",
                hosts.nodes[0].name, hosts.nodes[node].name
            );
            return Err(cabling.refusal(hosts, sightings, &why));
        }
        Ok(cabling)
    }

    fn refusal(&self, hosts: &Topology, sightings: &Sightings, why: &str) -> String {
        let mut message = format!("the cabling makes no fabric: {why}.");
        if !self.segments.is_empty() {
            message += " The cables:";
        }
        for segment in &self.segments {
            let ends: Vec<String> = segment
                .ports
                .iter()
                .map(|at| sightings.label(hosts, *at))
                .collect();
            message += &format!("\n  {}", ends.join(" - "));
        }
        let used: Vec<PortRef> = self.ports().collect();
        for line in unused::ports(hosts, sightings, &used) {
            message += &format!("\n{line}");
        }
        message
    }

    pub fn layout(&self) -> Layout {
        self.shape
            .as_ref()
            .map_or(Layout::Mesh, |shape| shape.layout)
    }

    pub fn rails(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.rail.0 + 1)
            .max()
            .unwrap_or(1)
    }

    pub fn ports(&self) -> impl Iterator<Item = PortRef> + Clone {
        self.segments
            .iter()
            .flat_map(|segment| segment.ports.iter().copied())
    }

    pub fn ports_of(&self, node: NodeId) -> impl Iterator<Item = PortRef> + Clone {
        self.ports().filter(move |port| port.node == node)
    }
}

fn segments_of(shape: &Shape) -> Vec<Segment> {
    let count = shape.nodes.len();
    let mut segments = Vec::new();
    for rail in 0..shape.side(0, Side::Uplink).len() {
        let uplinks = (0..count)
            .filter_map(|position| shape.side(position, Side::Uplink).get(rail).copied())
            .collect();
        segments.push(Segment::new(Medium::Switch, Rail(rail), uplinks));
    }
    for position in 0..count {
        let east = shape.side(position, Side::East);
        let west = shape.side((position + 1) % count, Side::West);
        for (rail, (&east, &west)) in east.iter().zip(west).enumerate() {
            segments.push(Segment::new(Medium::Cable, Rail(rail), vec![east, west]));
        }
    }
    segments
}
