//! Recognises a ring, a chain or a switch, and puts its nodes in cable order.

use std::collections::{BTreeMap, BTreeSet};

use super::sightings::Sightings;
use crate::fabric::{Layout, MAX_RAILS, NodeId, PortRef, Side};

pub struct Shape {
    pub layout: Layout,
    /// Each node, in cable order, with its ports.
    pub nodes: Vec<(NodeId, Sides)>,
}

/// A node's ports, by side and rail.
type Sides = BTreeMap<Side, Vec<PortRef>>;

/// The ports that join two nodes, as (near, far), one pair for each rail.
type Bundle = Vec<(PortRef, PortRef)>;

impl Shape {
    /// One side's ports, rail by rail, of the node at this position in cable order.
    pub fn side(&self, position: usize, side: Side) -> &[PortRef] {
        let (_, sides) = &self.nodes[position];
        sides.get(&side).map_or(&[], Vec::as_slice)
    }

    /// Turns a ring or chain round if it then runs in the order of the nodes' names, which becomes that of their ranks.
    /// NVIDIA's guide cables each first port to the next node's second.
    fn prefer_order_of_names(&mut self) {
        let first_to_move = usize::from(self.layout == Layout::Ring);
        let moved = &mut self.nodes[first_to_move..];
        if moved.len() < 2 || !moved.is_sorted_by(|(a, _), (b, _)| a > b) {
            return;
        }
        moved.reverse();
        for (_, sides) in &mut self.nodes {
            let west = sides.remove(&Side::West);
            let east = sides.remove(&Side::East);
            sides.extend(west.map(|ports| (Side::East, ports)));
            sides.extend(east.map(|ports| (Side::West, ports)));
        }
    }
}

pub fn of(sightings: &Sightings) -> Option<Shape> {
    if sightings.cabled.is_empty() {
        switch(sightings)
    } else {
        ring_or_chain(sightings)
    }
}

fn ring_or_chain(sightings: &Sightings) -> Option<Shape> {
    let bundles: Vec<Vec<Bundle>> = sightings
        .node_ids()
        .map(|node| bundles(sightings, node))
        .collect();
    if bundles.iter().any(|bundles| bundles.len() > 2) {
        return None;
    }

    // Walk east until the cables end, or lead back to a node that has been seen.
    let mut nodes: Vec<(NodeId, Sides)> = Vec::new();
    let mut node = first_node(sightings, &bundles);
    let mut west = Vec::new();
    while nodes.iter().all(|(seen, _)| *seen != node) {
        let onward = bundles[node]
            .iter()
            .rfind(|bundle| !west.contains(&bundle[0].0));
        let (east, far): (Vec<PortRef>, Vec<PortRef>) = match onward {
            Some(bundle) => in_rail_order(sightings, bundle, &west).into_iter().unzip(),
            None => (Vec::new(), Vec::new()),
        };
        nodes.push((node, Sides::from([(Side::West, west), (Side::East, east)])));
        if let Some(next) = far.first() {
            node = next.node;
        }
        west = far;
    }
    if nodes.len() < bundles.len() {
        return None;
    }
    let layout = if west.is_empty() {
        Layout::Chain
    } else {
        Layout::Ring
    };
    nodes[0].1.insert(Side::West, west);

    let mut rail_counts = BTreeSet::new();
    for (_, sides) in &mut nodes {
        sides.retain(|_, ports| !ports.is_empty());
        rail_counts.extend(sides.values().map(Vec::len));
    }
    if rail_counts.len() != 1 {
        return None;
    }
    let mut shape = Shape { layout, nodes };
    shape.prefer_order_of_names();
    Some(shape)
}

/// A rail leaves by the card that it came in by, whatever the order of the node's PCI slots. Only then can a card pass it on.
fn in_rail_order(sightings: &Sightings, east: &Bundle, west: &[PortRef]) -> Bundle {
    let mut ordered = east.clone();
    ordered.sort_by_key(|(near, _)| {
        let slot = sightings.slot(*near)?;
        west.iter()
            .position(|port| sightings.slot(*port) == Some(slot))
    });
    ordered
}

/// Where the walk starts. East is a node's later port, so a chain starts at the end that leaves by one, if either does.
fn first_node(sightings: &Sightings, bundles: &[Vec<Bundle>]) -> NodeId {
    let ends = sightings
        .node_ids()
        .filter(|node| bundles[*node].len() == 1);
    let start = ends.min_by_key(|node| {
        let (near, far) = bundles[*node][0][0];
        near.index < far.index
    });
    start.unwrap_or(NodeId::FIRST)
}

/// A node's bundles, in the order of its ports. With only two nodes, each cable is one of its own.
fn bundles(sightings: &Sightings, node: NodeId) -> Vec<Bundle> {
    let has_two_nodes = sightings.ports.len() <= 2;
    let mut bundles: Vec<Bundle> = Vec::new();
    for (near, far) in sightings.cables_of(node) {
        let bundle = bundles.iter_mut().find(|bundle| {
            let (_, first_far) = bundle[0];
            let is_same_cable = sightings.cabled[&near].contains(&first_far);
            first_far.node == far.node && (is_same_cable || !has_two_nodes)
        });
        match bundle {
            Some(bundle) => bundle.push((near, far)),
            None => bundles.push(vec![(near, far)]),
        }
    }
    bundles
}

fn switch(sightings: &Sightings) -> Option<Shape> {
    if sightings.is_chained() {
        return None;
    }
    // Each rail has one port of every node, in the nodes' order.
    let mut rails: Vec<Vec<PortRef>> = Vec::new();
    let first_ports = uplinks(sightings, NodeId::FIRST);
    // A second port on the switch may be meant for something else, unless all nodes have one with an address to match.
    for &first in &first_ports {
        let is_like_the_rest = rails.first().is_none_or(|rail| {
            sightings.flood_hearers(first).contains(&rail[1])
                && sightings.port(first).link.mtu == sightings.port(rail[0]).link.mtu
        });
        if is_like_the_rest
            && rails.len() < MAX_RAILS
            && let Some(rail) = rail(sightings, first, &rails, |port| {
                share_a_network(sightings, first, port)
            })
        {
            rails.push(rail);
        }
    }
    if rails.is_empty() {
        rails.push(rail(sightings, *first_ports.first()?, &[], |_| true)?);
    }
    let mut nodes = Vec::new();
    for node in sightings.node_ids() {
        let uplinks = rails.iter().map(|rail| rail[node]).collect();
        nodes.push((node, Sides::from([(Side::Uplink, uplinks)])));
    }
    Some(Shape {
        layout: Layout::Switch,
        nodes,
    })
}

/// The node's ports whose flooded beacons every other node heard.
fn uplinks(sightings: &Sightings, node: NodeId) -> Vec<PortRef> {
    let mut uplinks = Vec::new();
    for (port, hearers) in &sightings.flooded {
        if port.node != node {
            continue;
        }
        let reached: BTreeSet<NodeId> = hearers.iter().map(|hearer| hearer.node).collect();
        if reached.len() == sightings.ports.len() - 1 {
            uplinks.push(*port);
        }
    }
    uplinks
}

/// With `first`, a port of every other node on the same switch that `fits` and is in none of `rails` yet.
fn rail(
    sightings: &Sightings,
    first: PortRef,
    rails: &[Vec<PortRef>],
    fits: impl Fn(PortRef) -> bool,
) -> Option<Vec<PortRef>> {
    let hearers = sightings.flood_hearers(first);
    let mut rail = Vec::new();
    for node in sightings.node_ids() {
        let port = uplinks(sightings, node)
            .into_iter()
            .filter(|port| !rails.iter().any(|rail| rail.contains(port)))
            .find(|port| *port == first || (hearers.contains(port) && fits(*port)))?;
        rail.push(port);
    }
    Some(rail)
}

fn share_a_network(sightings: &Sightings, a: PortRef, b: PortRef) -> bool {
    sightings.addresses(a).any(|own| {
        sightings
            .addresses(b)
            .any(|other| own.trunc() == other.trunc())
    })
}
