//! Any cabling, as the segments that beacons showed.

use std::collections::BTreeSet;

use super::sightings::Sightings;
use crate::fabric::{Fabric, Medium, NodeId, Outage, PathTable, PortRef, Rail, Segment};

/// The cables, then the switches. Ports keep the indices that they have in `sightings`.
pub fn segments(sightings: &Sightings) -> Vec<Segment> {
    let mut segments = Vec::new();
    for node in sightings.node_ids() {
        for (near, far) in sightings.cables_of(node) {
            if near < far {
                segments.push(Segment::new(Medium::Cable, Rail(0), vec![near, far]));
            }
        }
    }
    let mut taken: BTreeSet<PortRef> = sightings.cabled.keys().copied().collect();
    for (&port, hearers) in &sightings.flooded {
        if taken.contains(&port) {
            continue;
        }
        let mut ports = vec![port];
        for &other in hearers {
            let is_mutual = sightings.flood_hearers(other).contains(&port);
            if is_mutual && !taken.contains(&other) {
                ports.push(other);
            }
        }
        if ports.len() > 1 {
            // A node's second port on the same switch is as likely meant for something else.
            taken.extend(&ports);
            ports.dedup_by_key(|port| port.node);
            segments.push(Segment::new(Medium::Switch, Rail(0), ports));
        }
    }
    segments
}

/// The first node that `segments` do not join to the first of all.
pub fn cut_off(node_count: usize, segments: &[Segment]) -> Option<NodeId> {
    let used: BTreeSet<PortRef> = segments
        .iter()
        .flat_map(|segment| &segment.ports)
        .copied()
        .collect();
    // A fabric counts only the ports that are cabled.
    let mut renumbered = segments.to_vec();
    for port in renumbered.iter_mut().flat_map(|segment| &mut segment.ports) {
        let first_of_node = PortRef { index: 0, ..*port };
        port.index = used.range(first_of_node..*port).count();
    }
    let fabric = Fabric::new(node_count, renumbered);
    PathTable::new(&fabric, &Outage::default()).cut_off_from(NodeId::FIRST)
}
