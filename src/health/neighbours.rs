//! Neighbour discovery: who heard whose beacons, and what that says about the cabling.

use std::collections::BTreeMap;

use crate::fabric::{PortRef, Topology};
use crate::plan::probe::spec::Heard;

pub struct Neighbours<'a>(BTreeMap<PortRef, &'a [Heard]>);

impl<'a> Neighbours<'a> {
    pub fn new(heard: impl IntoIterator<Item = (PortRef, &'a [Heard])>) -> Self {
        Self(heard.into_iter().collect())
    }

    /// How many of `from`'s beacons arrived `at` a port; `None` if nobody listened there.
    pub fn count(&self, from: PortRef, at: PortRef) -> Option<u16> {
        Some(
            self.0
                .get(&at)?
                .iter()
                .find(|heard| heard.from == from)
                .map_or(0, |heard| heard.beacons),
        )
    }

    /// The ports of other nodes that heard `from`.
    pub fn hearers(&self, from: PortRef) -> Vec<PortRef> {
        self.0
            .keys()
            .copied()
            .filter(|at| at.node != from.node && self.count(from, *at) > Some(0))
            .collect()
    }

    /// Whether beacons got further than the next node. Functions of one socket all hear the same.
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
        let likeliest = hearers.into_iter().min_by_key(|at| {
            (
                fabric.rail(*at) != fabric.rail(from),
                fabric.peer(from) != Some(*at),
            )
        });
        is_one_port.then_some(likeliest?)
    }
}
