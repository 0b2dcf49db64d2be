//! Shows the addresses and routes that a topology gives its nodes, for `plan --offline`.

use serde::Serialize;

use crate::fabric::{NodeId, Outage, Rail, Topology};
use crate::output::style::Tone;
use crate::plan::setting::MAIN_TABLE;
use crate::plan::wanted::routes;
use crate::units::{count, list};

/// How many nodes are listed, unless all are asked for.
const LISTED_NODES: usize = 16;

#[derive(Serialize)]
pub struct Addressing {
    name: String,
    address: String,
    ports: Vec<Port>,
    routes: Vec<Route>,
}

#[derive(Serialize)]
struct Port {
    side: String,
    rail: Rail,
    address: String,
    device: String,
}

#[derive(Serialize)]
struct Route {
    to: String,
    side: String,
    rail: Rail,
    via: Option<String>,
}

pub fn of_nodes(topology: &Topology) -> Vec<Addressing> {
    topology
        .node_ids()
        .map(|node| of_node(topology, node))
        .collect()
}

fn of_node(topology: &Topology, id: NodeId) -> Addressing {
    let node = &topology.nodes[id];
    let mut ports = Vec::new();
    for port in &node.ports {
        ports.push(Port {
            side: port.name.clone(),
            rail: port.rail,
            address: port.address.to_string(),
            device: port.device.to_string(),
        });
    }
    let mut main_routes = Vec::new();
    for (at, route) in routes::of_node(topology, id, &Outage::default()) {
        if route.table != MAIN_TABLE {
            continue;
        }
        let port = topology.port(at);
        main_routes.push(Route {
            to: route.to.to_string(),
            side: port.name.clone(),
            rail: port.rail,
            via: route.via.map(|via| via.to_string()),
        });
    }
    Addressing {
        name: node.name.clone(),
        address: node.address.to_string(),
        ports,
        routes: main_routes,
    }
}

/// Every node, with each of its ports and the routes through it.
pub fn in_full(nodes: &[Addressing]) -> String {
    let mut text = String::new();
    for node in nodes {
        text += &format!("{}  {}\n", Tone::Strong.paint(&node.name), node.address);
        for port in &node.ports {
            text += &port_with_routes(port, &node.routes);
        }
    }
    text + "\n"
}

fn port_with_routes(port: &Port, routes: &[Route]) -> String {
    let name = if port.side == port.device {
        port.side.clone()
    } else {
        format!("{:<6} {}", port.side, port.device)
    };
    let mut text = format!("  {}  {}\n", Tone::Plain.paint(&name), port.address);
    for route in routes {
        if route.side != port.side || route.rail != port.rail {
            continue;
        }
        text += &match &route.via {
            Some(via) => format!("    to {} via {via}\n", route.to),
            None => format!("    to {}\n", route.to),
        };
    }
    text
}

/// One line for each of the first nodes, with its addresses.
pub fn in_brief(nodes: &[Addressing]) -> String {
    let shown = &nodes[..nodes.len().min(LISTED_NODES)];
    let width = shown.iter().map(|node| node.name.len()).max().unwrap_or(0);
    let mut text = String::from("Node addresses, and each port's:\n");
    for node in shown {
        let ports: Vec<String> = node
            .ports
            .iter()
            .map(|port| format!("{} {}", port.device, port.address))
            .collect();
        text += &Tone::Strong.paint(&format!("{:<width$}", node.name));
        text += &Tone::Plain.paint(&format!("  {:<15} {}", node.address, list(&ports, 4)));
        text.push('\n');
    }
    if nodes.len() > shown.len() {
        text += &format!("and {} more\n", nodes.len() - shown.len());
    }
    text + "\n"
}

pub fn summary(topology: &Topology) -> String {
    let Topology { layout, mtu, .. } = topology;
    let transit = match topology.transit {
        Some(transit) => format!(", transit {transit}"),
        None => String::new(),
    };
    let nodes = topology.nodes.len();
    let rails = count(topology.rails().count(), "rail");
    let mode = serde_json::json!(topology.roce.mode);
    let mode = mode.as_str().unwrap_or_default();
    format!(
        "The file is valid: {nodes} nodes, layout {layout}{transit}, {rails}, MTU {mtu}, RoCE {mode}.\n"
    )
}
