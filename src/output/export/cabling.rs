//! The cables that a topology describes, as a list to tick off and as a Graphviz drawing.

use crate::fabric::PortRef;
use crate::fabric::topology::{Layout, Topology};
use crate::plan::geometry;
use crate::text::printable;

/// Each cable's two ends, the second `None` at a switch. A port's rails are one plug.
fn cables(topology: &Topology) -> impl Iterator<Item = (PortRef, Option<PortRef>)> {
    geometry::cables(topology).into_iter().filter(|from| from.rail.0 == 0).map(|from| (from, topology.peer(from)))
}

/// `east (eth0, eth2)`.
fn plug(topology: &Topology, place: PortRef) -> String {
    let rails = topology.ports_of(place.node).filter(|(other, _)| other.side == place.side);
    let devices: Vec<String> = rails.map(|(_, port)| printable(&port.device.to_string())).collect();
    format!("{} ({})", place.side, devices.join(", "))
}

pub fn list(topology: &Topology) -> String {
    let end = |place: PortRef| format!("{} {}", printable(&topology.nodes[place.node].name), plug(topology, place));
    let rows = Vec::from_iter(cables(topology).map(|(from, to)| (end(from), to.map_or("the switch".into(), end))));
    let width = rows.iter().map(|(from, _)| from.chars().count()).max().unwrap_or(0);
    let mut text = format!("Cables for {}\n\n", super::title(topology));
    for (n, (from, to)) in rows.iter().enumerate() {
        text += &format!("[ ] {:>3}  {from:<width$}  to  {to}\n", n + 1);
    }
    if topology.rails().count() > 1 {
        text += "\nWhere a port's devices are separate sockets, cable first to first, second to second, and so on.\n";
    }
    text + "\n`ethtool -p DEVICE` blinks a port's light. `hopring validate` checks the cabling.\n"
}

pub fn dot(topology: &Topology) -> String {
    let escaped = |text: &str| printable(text).replace('\\', r"\\").replace('"', "\\\"");
    let engine = if topology.layout == Layout::Ring { "circo" } else { "dot" };
    let title = escaped(&super::title(topology));
    let mut text = format!("graph fabric {{\n  label=\"{title}\"\n  layout={engine}\n  node [shape=box]\n");
    // Nodes go by position, so that none can be mistaken for the switch.
    for (n, node) in topology.nodes.iter().enumerate() {
        text += &format!("  node{n} [label=\"{}\\n{}\"]\n", escaped(&node.name), node.address);
    }
    for (from, to) in cables(topology) {
        let label = |place| escaped(&plug(topology, place));
        let (far, head) = match to {
            Some(to) => (format!("node{}", to.node), format!(", headlabel=\"{}\"", label(to))),
            None => ("switch".into(), String::new()),
        };
        text += &format!("  node{} -- {far} [fontsize=9, taillabel=\"{}\"{head}]\n", from.node, label(from));
    }
    text + "}\n"
}
