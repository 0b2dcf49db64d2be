//! The ports that make up the fabric, and how they are joined.

use super::shape::{self, Shape};
use super::sightings::Sightings;
use super::{mesh, unused};
use crate::fabric::{Layout, Medium, PortRef, Rail, Segment, Side, Topology};

pub struct Cabling {
    /// `None` for a mesh.
    pub shape: Option<Shape>,
    /// Ports keep the indices that they have in the sightings.
    pub segments: Vec<Segment>,
}

impl Cabling {
    /// The error explains the cabling.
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
        let why = match mesh::cut_off(hosts.nodes.len(), &cabling.segments) {
            _ if sightings.is_chained() && has_switch => {
                "host chaining is on, and port counters did not show the order. Try again while the fabric is idle"
                    .into()
            }
            Some(node) => format!("no cable leads from {} to {}", hosts.nodes[0].name, hosts.nodes[node].name),
            None => return Ok(cabling),
        };
        let label = |port: &PortRef| sightings.label(hosts, *port);
        let line = |segment: &Segment| {
            format!(
                "\n  {}",
                Vec::from_iter(segment.ports.iter().map(label)).join(" - ")
            )
        };
        let mut message = format!("the cabling makes no fabric: {why}.");
        if !cabling.segments.is_empty() {
            message += &format!(
                " The cables:{}",
                String::from_iter(cabling.segments.iter().map(line))
            );
        }
        let unused = unused::ports(hosts, sightings, &cabling.ports().collect::<Vec<_>>());
        Err(unused
            .iter()
            .fold(message, |message, line| message + "\n" + line))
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

    pub fn ports_of(&self, node: usize) -> impl Iterator<Item = PortRef> + Clone {
        self.ports().filter(move |port| port.node == node)
    }
}

fn segments_of(shape: &Shape) -> Vec<Segment> {
    let side = |position: usize, side| {
        shape.nodes[position % shape.nodes.len()]
            .1
            .get(&side)
            .into_iter()
            .flatten()
    };
    let positions = 0..shape.nodes.len();
    let switches = (0..side(0, Side::Uplink).count()).map(|rail| {
        let uplinks = positions
            .clone()
            .filter_map(|position| side(position, Side::Uplink).nth(rail));
        Segment::new(Medium::Switch, Rail(rail), uplinks.copied().collect())
    });
    let cables = positions.clone().flat_map(|position| {
        let ends = side(position, Side::East).zip(side(position + 1, Side::West));
        ends.enumerate()
            .map(|(rail, (east, west))| Segment::new(Medium::Cable, Rail(rail), vec![*east, *west]))
    });
    switches.chain(cables).collect()
}
