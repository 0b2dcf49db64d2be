//! A user's topology file as it must read in the lab: the same graph and addresses, on the lab's hosts and devices.

use std::path::Path;

use ipnet::Ipv4Net;
use serde_json::{Map, Value, json};

use super::hardware::{Hardware, Jack};
use crate::fabric::{self, Layout, Medium, NodeId, PortRef, RoceMode, Segment, Selector, Topology};

/// Soft-RoCE has no ECN switch, and only version 2.
const UNSUPPORTED_ROCE_KEYS: [&str; 2] = ["ecn", "version"];

/// The lab's file. `topology` was read from `text`. Each key that is left out adds a sentence to `notes`.
pub fn write(
    topology: &Topology,
    text: &str,
    hardware: &Hardware,
    notes: &mut Vec<String>,
) -> String {
    let settings = settings(topology, text, notes);
    let mut wiring = Wiring {
        topology,
        hardware,
        with_addresses: false,
    };
    let derived = format!("{settings}{}", wiring.text());
    if let Ok(lab) = fabric::parse(&derived, Path::new(""))
        && addresses(&lab) == addresses(topology)
    {
        return derived;
    }
    wiring.with_addresses = true;
    format!("{settings}{}", wiring.text())
}

/// The node addresses, and then those of the ports.
pub fn addresses(topology: &Topology) -> Vec<Ipv4Net> {
    let mut addresses: Vec<Ipv4Net> = topology
        .nodes
        .iter()
        .map(|node| node.address.into())
        .collect();
    addresses.extend(topology.ports().map(|(_, port)| port.address));
    addresses
}

/// Every key but those for nodes and cables, with the lab's ssh and Soft-RoCE.
fn settings(topology: &Topology, text: &str, notes: &mut Vec<String>) -> String {
    let mut file = match fabric::keys_as_json(text) {
        Value::Object(keys) => keys,
        _ => Map::new(),
    };
    if file.remove("expect").is_some() {
        notes.push(left_out("expect"));
    }
    if topology.roce.mode != RoceMode::Off {
        let given = file.remove("roce").unwrap_or_default();
        file.insert("roce".into(), soft_roce(given, notes));
    }
    file.retain(|key, _| !["nodes", "ports", "cables"].contains(&key.as_str()));
    file.insert("ssh".into(), json!({"config": "./ssh_config"}));
    file.iter()
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect()
}

/// The `roce` section that is nearest to the one given, with Soft-RoCE.
fn soft_roce(given: Value, notes: &mut Vec<String>) -> Value {
    let mut roce = Map::new();
    match given {
        Value::Object(keys) => roce = keys,
        Value::Null => {}
        mode => {
            roce.insert("mode".into(), mode);
        }
    }
    for key in UNSUPPORTED_ROCE_KEYS {
        if roce.remove(key).is_some() {
            notes.push(left_out(&format!("roce.{key}")));
        }
    }
    roce.insert("soft".into(), true.into());
    roce.into()
}

fn left_out(key: &str) -> String {
    format!("`{key}` is left out, as the lab cannot meet it.")
}

/// Writes `nodes` and `cables` with the lab's hosts and devices. Each item is a line of JSON, which is YAML too.
struct Wiring<'a> {
    topology: &'a Topology,
    hardware: &'a Hardware,
    with_addresses: bool,
}

impl Wiring<'_> {
    fn text(&self) -> String {
        let mut text = "nodes:\n".to_owned();
        for node in self.topology.node_ids() {
            text += &format!("  - {}\n", self.node(node));
        }
        if self.topology.layout == Layout::Mesh {
            text += "cables:\n";
            for segment in self.topology.fabric.segments() {
                text += &format!("  - {}\n", self.cable(segment));
            }
        }
        text
    }

    fn node(&self, id: NodeId) -> Value {
        let node = &self.topology.nodes[id];
        let mut item = json!({"name": node.name, "id": node.id});
        if self.with_addresses {
            item["address"] = json!(node.address);
        }
        if self.topology.layout == Layout::Mesh {
            return item;
        }
        for (at, port) in self.topology.ports_of(id) {
            let device = self.port(at, "device", "");
            match &mut item[&port.name] {
                Value::Array(rails) => rails.push(device),
                side => *side = json!([device]),
            }
        }
        item
    }

    fn cable(&self, segment: &Segment) -> Value {
        let mut ends = Vec::new();
        for &at in &segment.ports {
            let prefix = format!("{}:", self.topology.node_name(at));
            ends.push(self.port(at, "port", &prefix));
        }
        let mtu = self.topology.port(segment.ports[0]).mtu;
        let mut item = json!({});
        if mtu != self.topology.mtu {
            item["mtu"] = json!(mtu);
        }
        if segment.tcp_only {
            item["roce"] = json!("off");
        }
        if segment.medium == Medium::Switch && segment.ports.len() == 2 {
            item["switch"] = json!(true);
        }
        if item == json!({}) {
            return ends.into();
        }
        item["ends"] = ends.into();
        item
    }

    /// The device after `prefix`; with an address, as the value of `key`.
    fn port(&self, at: PortRef, key: &str, prefix: &str) -> Value {
        let port = self.topology.port(at);
        let device = match port.device {
            Selector::Mac(mac) => format!("{prefix}{mac}"),
            _ => format!("{prefix}{}", self.hardware.port(Jack::of(at)).interface),
        };
        if self.with_addresses {
            json!({key: device, "address": port.address})
        } else {
            json!(device)
        }
    }
}
