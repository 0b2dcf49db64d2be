//! Recognises a ring, a chain or a switch, and puts its nodes in cable order.

use std::collections::{BTreeMap, BTreeSet};

use super::sightings::Sightings;
use crate::fabric::{Layout, MAX_RAILS, PortRef, Side};

pub struct Shape {
    pub layout: Layout,
    /// Each node, in cable order, with its ports by side and rail.
    pub nodes: Vec<(usize, BTreeMap<Side, Vec<PortRef>>)>,
}

/// The ports that join two nodes, as (near, far), one pair for each rail.
type Bundle = Vec<(PortRef, PortRef)>;

pub fn of(sightings: &Sightings) -> Option<Shape> {
    let count = sightings.ports.len();
    if sightings.cabled.is_empty() {
        return switch(sightings);
    }
    let bundles: Vec<Vec<Bundle>> = (0..count).map(|node| bundles(sightings, node)).collect();
    if bundles.iter().any(|bundles| bundles.len() > 2) {
        return None;
    }
    // East is a node's later port. A chain starts at the end that leaves by one, if either does.
    let ends = (0..count).filter(|node| bundles[*node].len() == 1);
    let start = ends.min_by_key(|node| bundles[*node][0][0].0.index < bundles[*node][0][0].1.index);
    let (mut node, mut west, mut nodes) = (
        start.unwrap_or(0),
        Vec::new(),
        Vec::<(usize, BTreeMap<Side, Vec<PortRef>>)>::new(),
    );
    while nodes.iter().all(|(seen, _)| *seen != node) {
        let onward = bundles[node]
            .iter()
            .rev()
            .find(|bundle| !west.contains(&bundle[0].0));
        let (east, far): (Vec<PortRef>, Vec<PortRef>) =
            onward.into_iter().flatten().copied().unzip();
        let next = far.first().map_or(node, |port| port.node);
        nodes.push((
            node,
            BTreeMap::from([
                (Side::West, std::mem::replace(&mut west, far)),
                (Side::East, east),
            ]),
        ));
        node = next;
    }
    if nodes.len() < count {
        return None;
    }
    let layout = if west.is_empty() {
        Layout::Chain
    } else {
        Layout::Ring
    };
    nodes[0].1.insert(Side::West, west);
    nodes
        .iter_mut()
        .for_each(|(_, sides)| sides.retain(|_, ports| !ports.is_empty()));
    let rails: BTreeSet<usize> = nodes
        .iter()
        .flat_map(|(_, sides)| sides.values().map(Vec::len))
        .collect();
    (rails.len() == 1).then_some(Shape { layout, nodes })
}

/// A node's bundles, in the order of its ports. With only two nodes, each cable is one of its own.
fn bundles(sightings: &Sightings, node: usize) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::new();
    for (near, far) in sightings.cables_of(node) {
        let belongs = |bundle: &&mut Bundle| {
            bundle[0].1.node == far.node
                && (sightings.ports.len() > 2 || sightings.cabled[&near].contains(&bundle[0].1))
        };
        match bundles.iter_mut().find(belongs) {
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
    let count = sightings.ports.len();
    let reaches_all = |hearers: &[PortRef]| {
        hearers
            .iter()
            .map(|port| port.node)
            .collect::<BTreeSet<_>>()
            .len()
            == count - 1
    };
    let uplinks = |node| {
        sightings
            .flooded
            .iter()
            .filter(move |(port, hearers)| port.node == node && reaches_all(hearers))
            .map(|(port, _)| *port)
    };
    // With `first`, a port of every other node on the same switch that `fits` and is in no rail yet.
    let rail = |first: PortRef, rails: &[Vec<PortRef>], fits: &dyn Fn(PortRef) -> bool| {
        let is_free = |port: &PortRef| !rails.iter().flatten().any(|used| used == port);
        let joins = |port: &PortRef| {
            *port == first || (sightings.flooded[&first].contains(port) && fits(*port))
        };
        (0..count)
            .map(|node| uplinks(node).filter(is_free).find(joins))
            .collect::<Option<Vec<_>>>()
    };
    // A second port on the switch may be meant for something else, unless all nodes have one with an address to match.
    let mut rails: Vec<Vec<PortRef>> = Vec::new();
    for first in uplinks(0) {
        let is_like_the_rest = rails.first().is_none_or(|rail| {
            sightings.flooded[&first].contains(&rail[1])
                && sightings.port(first).link.mtu == sightings.port(rail[0]).link.mtu
        });
        let shares_a_network = |port| {
            sightings.addresses(port).any(|own| {
                sightings
                    .addresses(first)
                    .any(|other| own.trunc() == other.trunc())
            })
        };
        if is_like_the_rest && rails.len() < MAX_RAILS {
            rails.extend(rail(first, &rails, &shares_a_network));
        }
    }
    if rails.is_empty() {
        rails.push(rail(uplinks(0).next()?, &[], &|_| true)?);
    }
    let sides = |node: usize| {
        BTreeMap::from([(Side::Uplink, rails.iter().map(|rail| rail[node]).collect())])
    };
    Some(Shape {
        layout: Layout::Switch,
        nodes: (0..count).map(|node| (node, sides(node))).collect(),
    })
}
