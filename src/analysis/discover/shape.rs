//! Recognises a ring, a chain or a switch, and puts its nodes in cable order.

use std::collections::{BTreeMap, BTreeSet};

use super::Sightings;
use crate::fabric::topology::Layout;
use crate::fabric::{PortRef, Side};
use crate::plan::card::CHAINING;

pub struct Shape {
    pub layout: Layout,
    /// Each node, in cable order, with its ports by side and rail.
    pub nodes: Vec<(usize, BTreeMap<Side, Vec<PortRef>>)>,
}

pub enum Misfit {
    Neighbours(usize, usize),
    /// This node cannot be reached from the first.
    Apart(usize),
    Other(&'static str),
}

/// The ports that join two nodes, as (near, far), one pair for each rail.
type Bundle = Vec<(PortRef, PortRef)>;

pub fn of(sightings: &Sightings) -> Result<Shape, Misfit> {
    let count = sightings.ports.len();
    if sightings.cabled.is_empty() {
        return switch(sightings);
    }
    let bundles: Vec<Vec<Bundle>> = (0..count).map(|node| bundles(sightings, node)).collect();
    if let Some(node) = (0..count).find(|node| bundles[*node].len() > 2) {
        return Err(if count == 2 {
            Misfit::Other("more than two cables join the two nodes")
        } else {
            Misfit::Neighbours(node, bundles[node].len())
        });
    }
    // East is a node's later port. A chain starts at the end that leaves by one, if either does.
    let ends = (0..count).filter(|node| bundles[*node].len() == 1);
    let start = ends.min_by_key(|node| bundles[*node][0][0].0.rail < bundles[*node][0][0].1.rail);
    let (mut node, mut west, mut nodes) =
        (start.unwrap_or(0), Vec::new(), Vec::<(usize, BTreeMap<Side, Vec<PortRef>>)>::new());
    while nodes.iter().all(|(seen, _)| *seen != node) {
        let onward = bundles[node].iter().rev().find(|bundle| !west.contains(&bundle[0].0));
        let (east, far): (Vec<PortRef>, Vec<PortRef>) = onward.into_iter().flatten().copied().unzip();
        let next = far.first().map_or(node, |port| port.node);
        nodes.push((node, BTreeMap::from([(Side::West, std::mem::replace(&mut west, far)), (Side::East, east)])));
        node = next;
    }
    if let Some(apart) = (0..count).find(|node| nodes.iter().all(|(seen, _)| seen != node)) {
        let has_first = nodes.iter().any(|(seen, _)| *seen == 0);
        return Err(Misfit::Apart(if has_first { apart } else { nodes[0].0 }));
    }
    let layout = if west.is_empty() { Layout::Chain } else { Layout::Ring };
    nodes[0].1.insert(Side::West, west);
    nodes.iter_mut().for_each(|(_, sides)| sides.retain(|_, ports| !ports.is_empty()));
    let rails: BTreeSet<usize> = nodes.iter().flat_map(|(_, sides)| sides.values().map(Vec::len)).collect();
    if rails.len() > 1 {
        Err(Misfit::Other("some neighbours are joined by more ports than others"))
    } else {
        Ok(Shape { layout, nodes })
    }
}

/// A node's bundles, in the order of its ports. With only two nodes, each cable is one of its own.
fn bundles(sightings: &Sightings, node: usize) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::new();
    for (near, far) in sightings.cabled.iter().filter(|(near, _)| near.node == node) {
        // The functions of one socket pair off with the other's in order.
        let Some(socket) = sightings.cabled.get(&far[0]) else { continue };
        let Some(twin) = socket.iter().position(|port| port == near).and_then(|rank| far.get(rank)) else { continue };
        let belongs = |bundle: &&mut Bundle| {
            bundle[0].1.node == twin.node && (sightings.ports.len() > 2 || far.contains(&bundle[0].1))
        };
        match bundles.iter_mut().find(belongs) {
            Some(bundle) => bundle.push((*near, *twin)),
            None => bundles.push(vec![(*near, *twin)]),
        }
    }
    bundles
}

fn switch(sightings: &Sightings) -> Result<Shape, Misfit> {
    if sightings.firmware.iter().any(|card| card.rows.get(CHAINING).is_some_and(|row| row.current == Some(1))) {
        return Err(Misfit::Other(
            "host chaining is on, and port counters did not show the order. Try again while the fabric is idle",
        ));
    }
    let count = sightings.ports.len();
    let reaches_all =
        |hearers: &[PortRef]| hearers.iter().map(|port| port.node).collect::<BTreeSet<_>>().len() == count - 1;
    let uplinks = |node| {
        sightings
            .flooded
            .iter()
            .filter(move |(port, hearers)| port.node == node && reaches_all(hearers))
            .map(|(port, _)| *port)
    };
    let first = uplinks(0).next().ok_or(Misfit::Other("no port of the first node reaches all the others"))?;
    // One rail: a second port on the same switch is as likely meant for something else.
    let uplink = |node| {
        uplinks(node).find(|port| *port == first || sightings.flooded[&first].contains(port)).ok_or(Misfit::Apart(node))
    };
    let nodes = (0..count).map(|node| Ok((node, BTreeMap::from([(Side::Uplink, vec![uplink(node)?])]))));
    Ok(Shape { layout: Layout::Switch, nodes: nodes.collect::<Result<_, _>>()? })
}
