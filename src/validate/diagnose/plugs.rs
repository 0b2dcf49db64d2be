//! Which ports are cabled otherwise than the file says, and which plug goes where.

use std::collections::BTreeMap;

use crate::fabric::{PortRef, Topology};
use crate::record::finding::{Code, Finding};

pub fn miscabled(topology: &Topology, strays: &BTreeMap<PortRef, PortRef>) -> Option<Finding> {
    // Where a node's two plugs are swapped, it has the most ports astray.
    let worst = *strays
        .keys()
        .rev()
        .max_by_key(|at| strays.keys().filter(|other| other.node == at.node).count())?;
    let fabric = &topology.fabric;
    let label = |at: &PortRef| topology.label(*at);
    let cables = strays
        .iter()
        .filter(|(a, b)| strays.get(b) != Some(a) || a < b);
    let seen: Vec<String> = cables
        .clone()
        .map(|(a, b)| format!("{} is cabled to {}", label(a), label(b)))
        .collect();
    // Each cable keeps one plug: one that is a cable's first end if it has one, and not the worst node's.
    let moves = cables.filter_map(|(a, b)| {
        let stays = |at: &&PortRef| {
            (
                !fabric.is_switched(**at),
                fabric.is_first_end(**at),
                at.node != worst.node,
            )
        };
        let (kept, moved) = if stays(&a) >= stays(&b) {
            (a, b)
        } else {
            (b, a)
        };
        Some((*moved, topology.fabric.peer(*kept)?))
    });
    let belongs_in = |port: PortRef| fabric.peer(*strays.get(&port)?);
    let moves: Vec<(PortRef, PortRef)> = match belongs_in(worst) {
        Some(other)
            if strays.len() <= 4
                && other.node == worst.node
                && belongs_in(other) == Some(worst) =>
        {
            vec![(worst, other), (other, worst)]
        }
        _ => moves.collect(),
    };
    let moves: Vec<String> = moves
        .iter()
        .map(|(from, to)| format!("the plug in {} to {}", label(from), label(to)))
        .collect();
    let fix = format!(
        "Move {}. Or let `hopring discover` write the file as the cables are.",
        moves.join(", and ")
    );
    Some(
        Finding::error(Code::Miscabled, format!("{}.", seen.join("; ")), fix)
            .at_cable(topology, worst),
    )
}
