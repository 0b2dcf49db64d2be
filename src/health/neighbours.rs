//! Neighbour discovery: who heard whose beacons, and what that says about the cabling.

use std::collections::BTreeMap;

use crate::fabric::{PortRef, Topology};
use crate::plan::probe::spec::Heard;
use crate::record::run::Evidence;

/// What each port that listened has heard.
pub struct Neighbours<'a>(BTreeMap<PortRef, &'a [Heard]>);

impl<'a> Neighbours<'a> {
    pub fn new(heard: impl IntoIterator<Item = (PortRef, &'a [Heard])>) -> Self {
        Self(heard.into_iter().collect())
    }

    pub fn of(evidence: &'a Evidence) -> Self {
        let mut all = BTreeMap::new();
        for (at, port) in evidence.ports() {
            if let Some(heard) = port.heard.seen() {
                all.insert(at, heard.as_slice());
            }
        }
        Self(all)
    }

    pub fn has_listened(&self, at: PortRef) -> bool {
        self.0.contains_key(&at)
    }

    /// How many of `from`'s beacons arrived `at` a port; `None` if nobody listened there.
    pub fn count(&self, from: PortRef, at: PortRef) -> Option<u16> {
        let heard = self.0.get(&at)?.iter().find(|heard| heard.from == from);
        Some(heard.map_or(0, |heard| heard.beacons))
    }

    /// The ports of other nodes that heard `from`.
    pub fn hearers(&self, from: PortRef) -> Vec<PortRef> {
        self.0
            .keys()
            .copied()
            .filter(|at| at.node != from.node && self.count(from, *at) > Some(0))
            .collect()
    }

    /// The node's other ports that heard `from`, if no other node did. On a chained ring beacons come back too.
    pub fn own_hearers(&self, from: PortRef) -> Vec<PortRef> {
        if !self.hearers(from).is_empty() {
            return Vec::new();
        }
        self.0
            .keys()
            .copied()
            .filter(|at| *at != from && self.count(from, *at) > Some(0))
            .collect()
    }

    /// Whether beacons got further than the next node. The PCI functions of one physical port all hear the same.
    pub fn is_passed_on(&self, from: PortRef) -> bool {
        self.hearers(from)
            .windows(2)
            .any(|pair| pair[0].node != pair[1].node)
    }

    /// The port at the other end of the cable, if beacons alone show it.
    pub fn peer(&self, topology: &Topology, from: PortRef) -> Option<PortRef> {
        let fabric = &topology.fabric;
        let hearers = self.hearers(from);
        let is_one_port = hearers
            .windows(2)
            .all(|pair| topology.may_share_a_cable(pair[0], pair[1]));
        if !is_one_port {
            return None;
        }
        // Of its PCI functions, the likeliest is on the same rail, and is the one that the file names.
        hearers.into_iter().min_by_key(|at| {
            (
                fabric.rail(*at) != fabric.rail(from),
                fabric.peer(from) != Some(*at),
            )
        })
    }
}

/// The port at the other end of the cable, as beacons or else counters show it.
pub fn found_peer(
    evidence: &Evidence,
    neighbours: &Neighbours<'_>,
    port: PortRef,
) -> Option<PortRef> {
    let counted = evidence.port(port)?.counted_peer;
    neighbours.peer(&evidence.topology, port).or(counted)
}

/// Each port that is cabled to another than the file says, with that other.
pub fn strays(evidence: &Evidence, neighbours: &Neighbours<'_>) -> BTreeMap<PortRef, PortRef> {
    let fabric = &evidence.topology.fabric;
    let mut strays = BTreeMap::new();
    for (port, _) in evidence.ports() {
        if fabric.is_switched(port) {
            continue;
        }
        let Some(expected) = fabric.peer(port) else {
            continue;
        };
        // Behind a node that did not listen, a beacon that was passed on would look like a neighbour's.
        if !neighbours.has_listened(expected) {
            continue;
        }
        let found = found_peer(evidence, neighbours, port)
            .or_else(|| looped_to(evidence, neighbours, port, expected));
        if let Some(found) = found
            && found != expected
        {
            strays.insert(port, found);
        }
    }
    strays
}

/// The port of the same node to which this one's cable leads back.
fn looped_to(
    evidence: &Evidence,
    neighbours: &Neighbours<'_>,
    port: PortRef,
    expected: PortRef,
) -> Option<PortRef> {
    // A chained card passes beacons on while its ports are down.
    if !evidence.port(expected)?.facts.link.up {
        return None;
    }
    let topology = &evidence.topology;
    let physical_port = &evidence.port(port)?.facts.physical_port;
    let mut others = neighbours.own_hearers(port);
    // The PCI functions of one physical port hear each other inside the card.
    others.retain(|other| {
        let is_twin = physical_port.is_some()
            && evidence
                .port(*other)
                .map(|other| &other.facts.physical_port)
                == Some(physical_port);
        !is_twin && !topology.may_share_a_cable(port, *other)
    });
    others
        .into_iter()
        .min_by_key(|other| topology.fabric.rail(*other) != topology.fabric.rail(port))
}
