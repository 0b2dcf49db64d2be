//! The cables that a topology describes, as a list to tick off and as a Graphviz drawing.

use super::title::title;
use crate::fabric::{Cable, Layout, Medium, PortRef, Rail, Topology};
use crate::text::printable;

/// `east (eth0, eth2)`, or in a mesh the port alone. A port's rails are one plug.
fn plug(topology: &Topology, at: PortRef) -> String {
    let name = &topology.port(at).name;
    let rails = topology
        .ports_of(at.node)
        .filter(|(_, port)| port.name == *name);
    let devices: Vec<String> = rails.map(|(_, port)| port.device.to_string()).collect();
    printable(&if topology.layout == Layout::Mesh {
        name.clone()
    } else {
        format!("{name} ({})", devices.join(", "))
    })
}

/// The number of the switch that a port is on, counted from 1, if the rail has several.
fn switch_number(topology: &Topology, port: PortRef) -> Option<usize> {
    let switches = || {
        topology
            .fabric
            .segments()
            .iter()
            .filter(|segment| segment.medium == Medium::Switch && segment.rail == Rail(0))
    };
    switches().nth(1)?;
    Some(switches().position(|switch| switch.ports.contains(&port))? + 1)
}

pub fn list(topology: &Topology) -> String {
    let end = |port: PortRef| {
        format!(
            "{} {}",
            printable(&topology.nodes[port.node].name),
            plug(topology, port)
        )
    };
    let switch = |from| {
        switch_number(topology, from)
            .map_or("the switch".into(), |number| format!("switch {number}"))
    };
    let rows = Vec::from_iter(topology.fabric.first_rail().iter().map(|cable| {
        (
            end(cable.from),
            cable.to.map_or_else(|| switch(cable.from), end),
        )
    }));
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

pub fn dot(topology: &Topology) -> String {
    let escaped = |text: &str| printable(text).replace('\\', r"\\").replace('"', "\\\"");
    let engine = if topology.fabric.has_loop() {
        "circo"
    } else {
        "dot"
    };
    let title = escaped(&title(topology));
    let mut text =
        format!("graph fabric {{\n  label=\"{title}\"\n  layout={engine}\n  node [shape=box]\n");
    // Nodes go by position, so that none can be mistaken for the switch.
    for (n, node) in topology.nodes.iter().enumerate() {
        text += &format!(
            "  node{n} [label=\"{}\\n{}\"]\n",
            escaped(&node.name),
            node.address
        );
    }
    for &Cable { from, to } in topology.fabric.first_rail() {
        let label = |port| escaped(&plug(topology, port));
        let (far, head) = match to {
            Some(to) => (
                format!("node{}", to.node),
                format!(", headlabel=\"{}\"", label(to)),
            ),
            None => (
                switch_number(topology, from)
                    .map_or("switch".into(), |number| format!("switch{number}")),
                String::new(),
            ),
        };
        text += &format!(
            "  node{} -- {far} [fontsize=9, taillabel=\"{}\"{head}]\n",
            from.node,
            label(from)
        );
    }
    text + "}\n"
}
