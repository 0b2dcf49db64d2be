//! Which ports are cabled otherwise than the file says, and which plug goes where.

use std::collections::BTreeMap;

use crate::fabric::{Fabric, PortRef, Topology};
use crate::record::finding::{Code, Finding};

pub fn miscabled(topology: &Topology, strays: &BTreeMap<PortRef, PortRef>) -> Option<Finding> {
    // Where a node's two plugs are swapped, it has the most ports astray.
    let worst = *strays
        .keys()
        .rev()
        .max_by_key(|at| strays.keys().filter(|other| other.node == at.node).count())?;
    let seen: Vec<String> = stray_cables(strays)
        .map(|(a, b)| format!("{} is cabled to {}", topology.label(a), topology.label(b)))
        .collect();
    let moves: Vec<String> = moves(&topology.fabric, strays, worst)
        .into_iter()
        .map(|(from, to)| {
            format!(
                "the plug in {} to {}",
                topology.label(from),
                topology.label(to)
            )
        })
        .collect();
    let cause = format!("{}.", seen.join("; "));
    let fix = format!(
        "Move {}. Or let `hopring discover` write the file as the cables are.",
        moves.join(", and ")
    );
    Some(Finding::error(Code::Miscabled, cause, fix).at_cable(topology, worst))
}

/// The ends of each cable that is astray, once even if both ends have seen it.
fn stray_cables(strays: &BTreeMap<PortRef, PortRef>) -> impl Iterator<Item = (PortRef, PortRef)> {
    strays
        .iter()
        .filter(|(a, b)| strays.get(b) != Some(a) || a < b)
        .map(|(a, b)| (*a, *b))
}

/// Each port whose plug is to move, and the port that it belongs in.
fn moves(
    fabric: &Fabric,
    strays: &BTreeMap<PortRef, PortRef>,
    worst: PortRef,
) -> Vec<(PortRef, PortRef)> {
    if strays.len() <= 4
        && let Some(other) = belongs_in(fabric, strays, worst)
        && other.node == worst.node
        && belongs_in(fabric, strays, other) == Some(worst)
    {
        return vec![(worst, other), (other, worst)];
    }
    let mut moves = Vec::new();
    for (mut kept, mut moved) in stray_cables(strays) {
        if claim_to_stay(fabric, moved, worst) > claim_to_stay(fabric, kept, worst) {
            std::mem::swap(&mut kept, &mut moved);
        }
        if let Some(right) = fabric.peer(kept) {
            moves.push((moved, right));
        }
    }
    moves
}

/// Where the plug in `port` belongs, if the cable's other plug stays.
fn belongs_in(
    fabric: &Fabric,
    strays: &BTreeMap<PortRef, PortRef>,
    port: PortRef,
) -> Option<PortRef> {
    fabric.peer(*strays.get(&port)?)
}

/// Each cable keeps one plug: one that is a cable's first end if it has one, and not the worst node's.
fn claim_to_stay(fabric: &Fabric, port: PortRef, worst: PortRef) -> impl Ord {
    (
        !fabric.is_switched(port),
        fabric.is_first_end(port),
        port.node != worst.node,
    )
}
