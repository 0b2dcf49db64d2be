//! The cabling as a graph: nodes have ports, and segments join ports.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::{CableId, NodeId};

/// Which of a port's PCI functions is meant, counted from 0. Each rail is a network of its own.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Rail(pub usize);

/// A port, by its node's position in the topology and its own among that node's ports.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PortRef {
    pub node: NodeId,
    pub index: usize,
}

/// Ports that reach each other without passing through a node. No node has two on one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub medium: Medium,
    pub rail: Rail,
    pub ports: Vec<PortRef>,
    /// The file turns RoCE off here. That marks an ordinary LAN, which paths keep off where they can.
    pub tcp_only: bool,
    /// Of two paths of one length, the one over fewer such segments is taken.
    pub loses_ties: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// Joins exactly two ports.
    Cable,
    Switch,
}

/// One rail of something that can be pulled out. It is known by its position in [`Fabric::cables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cable {
    pub from: PortRef,
    /// `None` where it leads to a switch.
    pub to: Option<PortRef>,
}

/// The cables and nodes that are out of use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outage {
    pub cables: BTreeSet<CableId>,
    /// These are dead.
    pub nodes: BTreeSet<NodeId>,
    /// These run, but are to be switched off. A path goes through one only if it has no other way.
    pub drained: BTreeSet<NodeId>,
    /// These run, but do not forward, or their routes cannot be changed. A path goes through one only as a last resort.
    pub unreliable: BTreeSet<NodeId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fabric {
    segments: Vec<Segment>,
    cables: Vec<Cable>,
    /// What each port is plugged into, by node and port.
    plugs: Vec<Vec<Plug>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Plug {
    segment: usize,
    cable: CableId,
}

impl Plug {
    const UNSET: Self = Self {
        segment: 0,
        cable: CableId(0),
    };
}

impl Segment {
    pub fn new(medium: Medium, rail: Rail, ports: Vec<PortRef>) -> Self {
        Self {
            medium,
            rail,
            ports,
            tcp_only: false,
            loses_ties: medium == Medium::Switch,
        }
    }

    /// The cable between two ports, or one cable from each port to the switch.
    fn cables(&self) -> Vec<Cable> {
        match (self.medium, &self.ports[..]) {
            (Medium::Cable, &[from, to]) => vec![Cable { from, to: Some(to) }],
            (_, ports) => ports.iter().map(|&from| Cable { from, to: None }).collect(),
        }
    }
}

impl Cable {
    pub fn ends(self) -> impl Iterator<Item = PortRef> + Clone {
        std::iter::once(self.from).chain(self.to)
    }
}

impl Outage {
    #[cfg(test)]
    pub fn of_cables(cables: impl IntoIterator<Item = CableId>) -> Self {
        Self {
            cables: cables.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the node is dead or drained, and so has no part in a job or a verdict.
    pub fn is_away(&self, node: NodeId) -> bool {
        self.nodes.contains(&node) || self.drained.contains(&node)
    }
}

impl Fabric {
    /// Each port must be on exactly one of `segments`, which come rail by rail, with all rails alike.
    pub fn new(node_count: usize, segments: Vec<Segment>) -> Self {
        let mut plugs = vec![Vec::new(); node_count];
        for port in segments.iter().flat_map(|segment| &segment.ports) {
            plugs[port.node].push(Plug::UNSET);
        }
        let mut cables = Vec::new();
        for (number, segment) in segments.iter().enumerate() {
            for cable in segment.cables() {
                for end in cable.ends() {
                    plugs[end.node][end.index] = Plug {
                        segment: number,
                        cable: CableId(cables.len()),
                    };
                }
                cables.push(cable);
            }
        }
        Self {
            segments,
            cables,
            plugs,
        }
    }

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.node_count())
    }

    pub fn cable_ids(&self) -> impl DoubleEndedIterator<Item = CableId> + Clone + use<> {
        (0..self.cables.len()).map(CableId)
    }

    pub fn node_count(&self) -> usize {
        self.plugs.len()
    }

    pub fn rail_count(&self) -> usize {
        self.segments.last().map_or(1, |segment| segment.rail.0 + 1)
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn cables(&self) -> &[Cable] {
        &self.cables
    }

    /// The cables of rail 0, which carries the node addresses while it can. They come first in [`Self::cables`].
    pub fn first_rail(&self) -> &[Cable] {
        &self.cables[..self.cables.len() / self.rail_count()]
    }

    /// The cable of rail 0 that runs between the same nodes as `cable`, and may be the same piece of wire.
    pub fn on_first_rail(&self, cable: CableId) -> CableId {
        CableId(cable.0 % self.first_rail().len())
    }

    pub fn ports_of(&self, node: NodeId) -> impl Iterator<Item = PortRef> + Clone + use<> {
        (0..self.plugs[node].len()).map(move |index| PortRef { node, index })
    }

    pub fn ports(&self) -> impl Iterator<Item = PortRef> + Clone {
        self.node_ids().flat_map(|node| self.ports_of(node))
    }

    /// The node's other ports on the same rail, between which it can pass traffic on.
    pub fn siblings(&self, port: PortRef) -> impl Iterator<Item = PortRef> {
        self.ports_of(port.node)
            .filter(move |other| *other != port && self.rail(*other) == self.rail(port))
    }

    /// The position in [`Self::segments`] of the port's segment.
    pub fn segment_number(&self, port: PortRef) -> usize {
        self.plugs[port.node][port.index].segment
    }

    pub fn segment(&self, port: PortRef) -> &Segment {
        &self.segments[self.segment_number(port)]
    }

    pub fn rail(&self, port: PortRef) -> Rail {
        self.segment(port).rail
    }

    pub fn is_switched(&self, port: PortRef) -> bool {
        self.segment(port).medium == Medium::Switch
    }

    /// The cable that is plugged in at `port`.
    pub fn cable_at(&self, port: PortRef) -> CableId {
        self.plugs[port.node][port.index].cable
    }

    /// Whether its cable is named by this port. In a ring or chain, that is an east port.
    pub fn is_first_end(&self, port: PortRef) -> bool {
        self.cables[self.cable_at(port)].from == port
    }

    /// The port at the cable's other end; none on a switch.
    pub fn peer(&self, port: PortRef) -> Option<PortRef> {
        self.cables[self.cable_at(port)]
            .ends()
            .find(|end| *end != port)
    }

    /// Whether any cable can be gone round, by a loop or on another rail.
    pub fn has_second_way(&self) -> bool {
        self.has_loop() || self.rail_count() > 1
    }

    /// Whether rail 0 has a loop, and so a cable that the nodes can do without.
    pub fn has_loop(&self) -> bool {
        // Take nodes and segments as vertices and ports as edges. A tree has one edge fewer than vertices.
        let segments = self
            .segments
            .iter()
            .filter(|segment| segment.rail == Rail(0));
        segments
            .map(|segment| segment.ports.len() - 1)
            .sum::<usize>()
            >= self.node_count()
    }
}

impl fmt::Display for Rail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
