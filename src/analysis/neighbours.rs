//! Who heard whose beacons, and what that says about the cabling.

use std::collections::BTreeMap;

use crate::fabric::PortRef;
use crate::plan::probe::spec::Heard;

pub struct Neighbours<'a>(BTreeMap<PortRef, &'a [Heard]>);

impl<'a> Neighbours<'a> {
    pub fn new(heard: impl IntoIterator<Item = (PortRef, &'a [Heard])>) -> Self {
        Self(heard.into_iter().collect())
    }

    /// How many of `from`'s beacons arrived `at` a port; `None` if nobody listened there.
    pub fn count(&self, from: PortRef, at: PortRef) -> Option<u16> {
        Some(self.0.get(&at)?.iter().find(|heard| heard.from == from).map_or(0, |heard| heard.beacons))
    }

    /// The ports of other nodes that heard `from`.
    pub fn hearers(&self, from: PortRef) -> Vec<PortRef> {
        self.0.keys().copied().filter(|at| at.node != from.node && self.count(from, *at) > Some(0)).collect()
    }

    /// The ports of other nodes that were heard `at` this one.
    pub fn senders(&self, at: PortRef) -> impl Iterator<Item = Heard> {
        self.0.get(&at).into_iter().copied().flatten().copied().filter(move |heard| heard.from.node != at.node)
    }

    /// Whether beacons got further than the next node. Functions of one socket all hear the same.
    pub fn is_passed_on(&self, from: PortRef) -> bool {
        self.hearers(from).windows(2).any(|pair| pair[0].node != pair[1].node)
    }

    /// The port at the other end of the cable, if beacons alone show it.
    pub fn peer(&self, from: PortRef) -> Option<PortRef> {
        let hearers = Some(self.hearers(from))
            .filter(|all| all.windows(2).all(|p| (p[0].node, p[0].side) == (p[1].node, p[1].side)))?;
        hearers.into_iter().min_by_key(|at| at.rail != from.rail)
    }
}
