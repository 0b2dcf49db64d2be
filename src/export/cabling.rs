//! The cables that a topology describes, as a list to tick off and as a Graphviz drawing.

use super::switch;
use super::title::title;
use crate::fabric::{Cable, Layout, PortRef, Topology};
use crate::text::printable;

/// `east (eth0, eth2)`, or in a mesh the port alone. A port's rails are one plug.
fn plug(topology: &Topology, at: PortRef) -> String {
    let name = &topology.port(at).name;
    if topology.layout == Layout::Mesh {
        return printable(name);
    }
    let devices: Vec<String> = topology
        .ports_of(at.node)
        .filter(|(_, port)| port.name == *name)
        .map(|(_, port)| port.device.to_string())
        .collect();
    printable(&format!("{name} ({})", devices.join(", ")))
}

/// `n1 east (eth0, eth2)`.
fn cable_end(topology: &Topology, port: PortRef) -> String {
    let node = printable(&topology.nodes[port.node].name);
    format!("{node} {}", plug(topology, port))
}

/// The number of the switch that a port is on, counted from 1, if the rail has several.
fn switch_number(topology: &Topology, port: PortRef) -> Option<usize> {
    let switches = switch::on_first_rail(topology);
    if switches.len() < 2 {
        return None;
    }
    let position = switches
        .iter()
        .position(|switch| switch.ports.contains(&port))?;
    Some(position + 1)
}

pub fn list(topology: &Topology) -> String {
    let mut rows = Vec::new();
    for cable in topology.fabric.first_rail() {
        let far_end = match cable.to {
            Some(port) => cable_end(topology, port),
            None => match switch_number(topology, cable.from) {
                Some(number) => format!("switch {number}"),
                None => "the switch".into(),
            },
        };
        rows.push((cable_end(topology, cable.from), far_end));
    }
    let width = rows
        .iter()
        .map(|(from, _)| from.chars().count())
        .max()
        .unwrap_or(0);
    let mut text = format!("Cables for {}\n\n", title(topology));
    for (n, (from, to)) in rows.iter().enumerate() {
        text += &format!("[ ] {:>3}  {from:<width$}  to  {to}\n", n + 1);
    }
    if topology.rails().count() > 1 {
        text += "\nWhere a port's devices are separate sockets, cable first to first, second to second, and so on.\n";
    }
    text + "\n`ethtool -p DEVICE` blinks a port's light. `hopring validate` checks the cabling.\n"
}

/// `text` as it may stand between Graphviz's double quotes.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', r"\\").replace('"', "\\\"")
}

pub fn dot(topology: &Topology) -> String {
    let engine = if topology.fabric.has_loop() {
        "circo"
    } else {
        "dot"
    };
    let title = escaped(&title(topology));
    let mut text =
        format!("graph fabric {{\n  label=\"{title}\"\n  layout={engine}\n  node [shape=box]\n");
    // Nodes go by position, so that none can be mistaken for the switch.
    for (position, node) in topology.nodes.iter().enumerate() {
        text += &format!(
            "  node{position} [label=\"{}\\n{}\"]\n",
            escaped(&node.name),
            node.address
        );
    }
    for cable in topology.fabric.first_rail() {
        text += &edge(topology, cable);
    }
    text + "}\n"
}

fn edge(topology: &Topology, cable: &Cable) -> String {
    let mut labels = format!("taillabel=\"{}\"", escaped(&plug(topology, cable.from)));
    let far_end = match cable.to {
        Some(port) => {
            labels += &format!(", headlabel=\"{}\"", escaped(&plug(topology, port)));
            format!("node{}", port.node.0)
        }
        None => match switch_number(topology, cable.from) {
            Some(number) => format!("switch{number}"),
            None => "switch".into(),
        },
    };
    format!(
        "  node{} -- {far_end} [fontsize=9, {labels}]\n",
        cable.from.node.0
    )
}
