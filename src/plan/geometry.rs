//! Ring arithmetic: the cables of a fabric, and the ways from one port to another.

use crate::analysis::run::{Evidence, PathRecord};
use crate::fabric::topology::{Layout, Topology};
use crate::fabric::{Hops, PortRef, Rail, Side};

/// With so many nodes, only a sample of the longer paths is probed unless all are asked for.
pub fn is_large(node_count: usize) -> bool {
    node_count > 16
}

/// A way from one port to another, and back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub from: PortRef,
    pub to: PortRef,
    pub hops: Hops,
}

/// The number of cables on each rail.
fn cables_per_rail(topology: &Topology) -> usize {
    topology.nodes.len() - usize::from(topology.layout == Layout::Chain)
}

/// Every cable, named by its east port or uplink. A cable's number is its position here.
pub fn cables(topology: &Topology) -> Vec<PortRef> {
    let side = if topology.layout == Layout::Switch { Side::Uplink } else { Side::East };
    let of_rail = |rail| (0..cables_per_rail(topology)).map(move |node| PortRef { node, side, rail });
    topology.rails().flat_map(of_rail).collect()
}

/// The ports of the cable that [`cables`] names `from`: two, or one on a switch.
pub fn ends(topology: &Topology, from: PortRef) -> Vec<PortRef> {
    [from].into_iter().chain(topology.peer(from)).collect()
}

/// The number of the cable plugged in at `place`.
pub fn cable_at(topology: &Topology, place: PortRef) -> usize {
    let owner = if place.side == Side::West { step(topology, place.node, Side::West, 1) } else { place.node };
    place.rail.0 * cables_per_rail(topology) + owner
}

/// The node `hops` cables from `node`, leaving by `side`.
pub fn step(topology: &Topology, node: usize, side: Side, hops: Hops) -> usize {
    let count = topology.nodes.len();
    if side == Side::West { (node + count - hops % count) % count } else { (node + hops) % count }
}

/// The cables from node `from` to node `to` leaving by `side`, if that way exists.
pub fn distance(topology: &Topology, from: usize, to: usize, side: Side) -> Option<Hops> {
    let count = topology.nodes.len();
    let hops = match (topology.layout, side) {
        _ if from == to => return None,
        (Layout::Switch, Side::Uplink) => 1,
        (Layout::Ring, Side::East) => (to + count - from) % count,
        (Layout::Ring, Side::West) => (from + count - to) % count,
        (Layout::Chain, Side::East) => to.checked_sub(from)?,
        (Layout::Chain, Side::West) => from.checked_sub(to)?,
        _ => return None,
    };
    Some(hops)
}

/// The facing ways out of `from`, one to each node that can be reached in that direction.
pub fn facing_ways(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    (0..topology.nodes.len()).filter_map(move |node| {
        let hops = distance(topology, from.node, node, from.side)?;
        Some(Path { from, to: PortRef { node, ..from.sibling() }, hops })
    })
}

/// The way that tests the cable at an east port or an uplink: to the next node in the file.
pub fn across(topology: &Topology, from: PortRef) -> Option<Path> {
    facing_ways(topology, from)
        .find(|way| from.side != Side::West && way.to.node == (from.node + 1) % topology.nodes.len())
}

/// The ways out of `from` to the other nodes' ports of the same side. They need a layer-2 ring,
/// since the reply leaves by that side too and has to get round to the sender.
pub fn same_port_ways(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    let possible = topology.is_bridged() && topology.layout == Layout::Ring;
    facing_ways(topology, from).filter(move |_| possible).map(|way| Path { to: way.to.sibling(), ..way })
}

/// The way between two nodes' own addresses: the shorter one, on rail 0. A tie goes east from the
/// earlier node and west from the later, so both use the same cables. It keeps off `avoid`.
pub fn node_way(topology: &Topology, from: usize, to: usize, avoid: Option<usize>) -> Option<Path> {
    let sides = if from < to { [Side::East, Side::West, Side::Uplink] } else { [Side::West, Side::East, Side::Uplink] };
    let ways = sides.into_iter().filter_map(|side| {
        let from = PortRef { node: from, side, rail: Rail(0) };
        Some(Path { from, to: PortRef { node: to, ..from.sibling() }, hops: distance(topology, from.node, to, side)? })
    });
    ways.filter(|way| avoid.is_none_or(|dead| !way.cables(topology).contains(&dead))).min_by_key(|way| way.hops)
}

/// Whether a sampled run probes this way: every cable, and from four nodes spread round the ring,
/// the ways whose length is a power of two or the longest there is.
pub fn in_sample(topology: &Topology, way: &Path) -> bool {
    let count = topology.nodes.len();
    if topology.layout == Layout::Switch {
        let apart = way.from.node.abs_diff(way.to.node);
        return apart == 1 || apart == count - 1;
    }
    let west_end = if way.from.side == Side::East { way.from.node } else { way.to.node };
    let chosen = west_end % count.div_ceil(4) == 0 && (way.hops.is_power_of_two() || way.hops == count - 1);
    if way.is_facing() { way.hops == 1 || chosen } else { way.from.node == 0 && way.hops.is_power_of_two() }
}

impl Path {
    pub fn of(evidence: &Evidence, path: &PathRecord) -> Option<Self> {
        evidence.ends(path).map(|[from, to]| Self { from, to, hops: path.hops })
    }

    pub fn is_facing(&self) -> bool {
        self.to.side == self.from.side.facing()
    }

    /// The port by which a round trip enters each cable that it uses, in order.
    fn departures(&self, topology: &Topology) -> Vec<PortRef> {
        if self.from.side == Side::Uplink {
            return vec![self.from, self.to];
        }
        let length = if self.is_facing() { self.hops } else { topology.nodes.len() };
        let nodes = (0..length).map(|hops| step(topology, self.from.node, self.from.side, hops));
        nodes.map(|node| PortRef { node, ..self.from }).collect()
    }

    /// The numbers of the cables that a round trip crosses.
    pub fn cables(&self, topology: &Topology) -> Vec<usize> {
        self.departures(topology).into_iter().map(|place| cable_at(topology, place)).collect()
    }

    /// The nodes that a round trip touches, its ends included.
    pub fn nodes(&self, topology: &Topology) -> Vec<usize> {
        let mut nodes: Vec<usize> = self.departures(topology).iter().map(|place| place.node).collect();
        if !nodes.contains(&self.to.node) {
            nodes.push(self.to.node);
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::plan::testing::topology;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 64, ..Default::default() })]

        #[test]
        fn a_pairs_two_facing_ways_share_no_cable_and_cover_the_ring(count in 2..=64usize, a in 0..64usize, b in 1..64usize) {
            let ring = topology(count, "transit: tc");
            let (a, b) = (a % count, (a + 1 + b % (count - 1)) % count);
            let mut crossed: Vec<usize> = [Side::East, Side::West].into_iter().flat_map(|side| {
                let mut ways = facing_ways(&ring, PortRef { node: a, side, rail: Rail(0) });
                ways.find(|way| way.to.node == b).unwrap().cables(&ring)
            }).collect();
            crossed.sort_unstable();
            prop_assert_eq!(crossed, (0..count).collect::<Vec<_>>());
        }

        #[test]
        fn a_sample_has_every_cable_both_ways_and_grows_with_the_ring_not_its_square(count in 17..=64usize) {
            let ring = topology(count, "transit: tc");
            let sample: Vec<Path> = ring.ports().flat_map(|(from, _)| facing_ways(&ring, from)).filter(|way| in_sample(&ring, way)).collect();
            prop_assert_eq!(sample.iter().filter(|way| way.hops == 1).count(), 2 * count);
            prop_assert!(sample.iter().map(|way| way.hops).collect::<BTreeSet<_>>().len() >= 5);
            prop_assert!(sample.len() <= 2 * count + 48);
        }
    }
}
