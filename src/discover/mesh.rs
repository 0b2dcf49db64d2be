//! Any cabling, as the segments that beacons showed.

use std::collections::BTreeSet;

use super::sightings::Sightings;
use crate::fabric::{Fabric, Medium, Outage, PathTable, PortRef, Rail, Segment};

/// The cables, then the switches. Ports keep the indices that they have in `sightings`.
pub fn segments(sightings: &Sightings) -> Vec<Segment> {
    let cables = (0..sightings.ports.len())
        .flat_map(|node| sightings.cables_of(node))
        .filter(|(near, far)| near < far);
    let mut segments: Vec<Segment> = cables
        .map(|(near, far)| Segment::new(Medium::Cable, Rail(0), vec![near, far]))
        .collect();
    let mut taken: BTreeSet<PortRef> = sightings.cabled.keys().copied().collect();
    for (port, hearers) in &sightings.flooded {
        let is_mutual = |other: &&PortRef| {
            sightings
                .flooded
                .get(other)
                .is_some_and(|back| back.contains(port))
        };
        let free = hearers
            .iter()
            .filter(is_mutual)
            .filter(|other| !taken.contains(other));
        let mut ports: Vec<PortRef> = [port].into_iter().chain(free).copied().collect();
        if !taken.contains(port) && ports.len() > 1 {
            // A node's second port on the same switch is as likely meant for something else.
            taken.extend(&ports);
            ports.dedup_by_key(|port| port.node);
            segments.push(Segment::new(Medium::Switch, Rail(0), ports));
        }
    }
    segments
}

/// The first node that `segments` do not join to the first of all.
pub fn cut_off(node_count: usize, segments: &[Segment]) -> Option<usize> {
    let used: BTreeSet<PortRef> = segments
        .iter()
        .flat_map(|segment| &segment.ports)
        .copied()
        .collect();
    let renumbered = |port: &PortRef| PortRef {
        index: used.range(PortRef { index: 0, ..*port }..*port).count(),
        ..*port
    };
    let segments = segments.iter().map(|segment| Segment {
        ports: segment.ports.iter().map(renumbered).collect(),
        ..*segment
    });
    PathTable::new(
        &Fabric::new(node_count, segments.collect()),
        &Outage::default(),
    )
    .cut_off_from(0)
}
