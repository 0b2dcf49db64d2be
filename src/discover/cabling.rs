//! The ports that make up the fabric, and how they are joined.

use super::shape::{self, Shape};
use super::sightings::Sightings;
use super::{mesh, spare, unused};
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
            if let Some(refusal) = ssh_in_the_way(hosts, sightings) {
                let seen = cabling.ports_and_cables(hosts, sightings);
                return Err(format!(
                    "the ports that were tried make no fabric. {refusal}{seen}"
                ));
            }
            let why = format!(
                "no cable leads from {} to {}",
                hosts.nodes[0].name, hosts.nodes[node].name
            );
            return Err(cabling.refusal(hosts, sightings, &why));
        }
        Ok(cabling)
    }

    fn refusal(&self, hosts: &Topology, sightings: &Sightings, why: &str) -> String {
        let seen = self.ports_and_cables(hosts, sightings);
        format!("the cabling makes no fabric: {why}.{seen}")
    }

    fn ports_and_cables(&self, hosts: &Topology, sightings: &Sightings) -> String {
        let mut message = String::new();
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

/// hopring never touches a port that its own ssh runs over, so the cable that the owner means may not have been tried.
pub fn ssh_in_the_way(hosts: &Topology, sightings: &Sightings) -> Option<String> {
    let mut nodes = sightings.nodes.iter();
    nodes.find(|facts| spare::is_reached_by_a_side_port(&facts.links))?;
    let advice = match management_hosts(hosts, sightings) {
        Some(hosts) => format!(": hopring discover {}", hosts.join(" ")),
        None => String::new(),
    };
    Some(format!(
        "hopring leaves alone the ports that its own ssh runs over. \
         If those are the fabric's, name the nodes by their management addresses{advice}."
    ))
}

/// Each host by the address of its port with the default route, and with the user that it was given.
fn management_hosts(hosts: &Topology, sightings: &Sightings) -> Option<Vec<String>> {
    let mut named = Vec::new();
    for (node, facts) in hosts.nodes.iter().zip(&sightings.nodes) {
        let link = facts.links.iter().find(|link| link.default_route)?;
        let address = link.addresses.first()?.addr();
        named.push(match node.host.rsplit_once('@') {
            Some((user, _)) => format!("{user}@{address}"),
            None => address.to_string(),
        });
    }
    Some(named)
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
