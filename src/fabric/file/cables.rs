//! The `cables` list of a mesh.

use ipnet::Ipv4Net;

use super::drafts::{Draft, DraftPort};
use super::scalars::{boolean, nearest};
use super::section::Section;
use super::tree::{Checked, Kind, Parsed, Spot, Value, quoted};
use super::{card, endpoints, networks};
use crate::fabric::{Fabric, MAX_PORTS, Medium, NodeId, PortRef, Rail, Segment, Selector};

const EXAMPLE: &str =
    "Write each cable in brackets, with commas between its ends: `- [n1:PORT, n2:PORT]`.";

#[derive(Default)]
struct WrittenCable<'a> {
    ends: Option<&'a Value>,
    switch: Option<bool>,
    mtu: Option<u32>,
    roce: Option<bool>,
}

struct WrittenEnd {
    node: NodeId,
    port: String,
    at: Spot,
    address: Option<(Ipv4Net, Spot)>,
}

/// Gives each of `nodes` the ports that the cables name, in the order in which they name them.
pub fn read(list: &Value, nodes: &mut [Draft]) -> Checked<Fabric> {
    let Kind::List(items) = &list.kind else {
        return Err(list.at.mistake(format!("is not a list. {EXAMPLE}")));
    };
    let segments = items
        .iter()
        .map(|item| segment(item, nodes))
        .collect::<Checked<_>>()?;
    match nodes.iter().find(|node| node.ports.is_empty()) {
        Some(node) => Err(node.at.mistake(format!(
            "no cable leads to {}. Add one, or take the node out.",
            node.name
        ))),
        None => Ok(Fabric::new(nodes.len(), segments)),
    }
}

fn segment(item: &Value, nodes: &mut [Draft]) -> Checked<Segment> {
    let cable = written_cable(item)?;
    let ends = match cable.ends.map(|ends| &ends.kind) {
        Some(Kind::List(ends)) if ends.len() >= 2 => ends,
        _ => {
            return Err(cable.ends.unwrap_or(item).at.mistake(format!(
                "a cable needs a list of two ends or more. {EXAMPLE}"
            )));
        }
    };
    let mut ports: Vec<PortRef> = Vec::new();
    for end in ends {
        let WrittenEnd {
            node,
            port,
            at,
            address,
        } = written_end(end, nodes)?;
        let device = endpoints::device(&port).map_err(|message| at.mistake(message))?;
        check_end(nodes, node, &device, &ports).map_err(|message| at.mistake(message))?;
        ports.push(PortRef {
            node,
            index: nodes[node].ports.len(),
        });
        nodes[node].ports.push(DraftPort {
            name: port,
            rail: Rail(0),
            device,
            device_at: at,
            address,
            mtu: cable.mtu,
        });
    }
    let medium = match (cable.switch, ports.len()) {
        (None | Some(false), 2) => Medium::Cable,
        (Some(false), _) => {
            return Err(item
                .at
                .mistake("only a switch joins three ends or more. Remove `switch`."));
        }
        _ => Medium::Switch,
    };
    Ok(Segment {
        tcp_only: cable.roce == Some(false),
        ..Segment::new(medium, Rail(0), ports)
    })
}

fn written_cable(item: &Value) -> Checked<WrittenCable<'_>> {
    let Kind::Map(_) = item.kind else {
        return Ok(WrittenCable {
            ends: Some(item),
            ..WrittenCable::default()
        });
    };
    Section::read(Some(item), |keys| {
        Ok(WrittenCable {
            ends: keys.value("ends"),
            switch: keys.get("switch", boolean)?,
            mtu: keys.get("mtu", card::mtu)?,
            roce: keys.get("roce", roce_off)?,
        })
    })
}

fn roce_off(text: &str) -> Parsed<bool> {
    if boolean(text) != Ok(false) {
        return Err(
            "a cable can only turn RoCE off. Write `off`, or set the mode at the top level.".into(),
        );
    }
    Ok(false)
}

fn written_end(end: &Value, nodes: &[Draft]) -> Checked<WrittenEnd> {
    let Kind::Map(entries) = &end.kind else {
        let (node, port) = end.parse(|text| split(text, nodes))?;
        return Ok(WrittenEnd {
            node,
            port,
            at: end.at,
            address: None,
        });
    };
    // With a space after its colon, YAML reads `n1: eth0` as a map.
    if let [(key, value)] = &entries[..]
        && let Kind::Text(name) = &key.kind
        && (find(name, nodes).is_ok() || !["port", "address"].contains(&name.as_str()))
    {
        return Ok(WrittenEnd {
            node: find(name, nodes).map_err(|message| key.at.mistake(message))?,
            port: value.parse(|text| Ok(text.to_owned()))?,
            at: value.at,
            address: None,
        });
    }
    let (port, address) = Section::read(Some(end), |keys| {
        let port = keys.located("port", |text| split(text, nodes))?;
        let address = keys.located("address", networks::port_address)?;
        Ok((port, address))
    })?;
    let Some(((node, port), at)) = port else {
        return Err(end
            .at
            .mistake("this end names no port. Add `port: NODE:PORT`."));
    };
    Ok(WrittenEnd {
        node,
        port,
        at,
        address,
    })
}

/// The node and the port of `NODE:PORT`. Both may hold colons, so the longest name of a node counts.
fn split(text: &str, nodes: &[Draft]) -> Parsed<(NodeId, String)> {
    let colons: Vec<usize> = text.match_indices(':').take(8).map(|(at, _)| at).collect();
    for &colon in colons.iter().rev() {
        let Ok(node) = find(&text[..colon], nodes) else {
            continue;
        };
        let port = text[colon + 1..].trim();
        if port.is_empty() {
            return Err(not_node_and_port(text));
        }
        return Ok((node, port.to_owned()));
    }
    match colons.first() {
        Some(&colon) => Err(unknown_node(&text[..colon], nodes)),
        None => Err(not_node_and_port(text)),
    }
}

fn not_node_and_port(text: &str) -> String {
    format!(
        "{} is not NODE:PORT. Write it like n1:enp1s0f0np0.",
        quoted(text)
    )
}

fn find(name: &str, nodes: &[Draft]) -> Parsed<NodeId> {
    nodes
        .iter()
        .position(|node| node.name.eq_ignore_ascii_case(name.trim()))
        .map(NodeId)
        .ok_or_else(|| unknown_node(name, nodes))
}

fn unknown_node(name: &str, nodes: &[Draft]) -> String {
    let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    let guess = match nearest(name, &names) {
        Some(near) => format!(" Did you mean `{near}`?"),
        None => String::new(),
    };
    format!(
        "unknown node {}. Every node of a cable must be listed under `nodes`.{guess}",
        quoted(name)
    )
}

/// Whether a node's device can join a segment that has `ports` so far.
fn check_end(nodes: &[Draft], node: NodeId, device: &Selector, ports: &[PortRef]) -> Parsed<()> {
    let name = &nodes[node].name;
    // A name or a PCI address means something on one machine; a MAC is unique everywhere.
    let owners = match device {
        Selector::Name(_) | Selector::Pci(_) => std::slice::from_ref(&nodes[node]),
        Selector::Mac(_) => nodes,
    };
    for owner in owners {
        if owner.ports.iter().any(|port| port.device == *device) {
            let port = quoted(&format!("{}:{device}", owner.name));
            return Err(format!(
                "the port {port} is used twice. A port takes one cable; ports on one switch go in one list."
            ));
        }
    }
    if ports.iter().any(|port| port.node == node) {
        return Err(format!(
            "{name} is on this cable twice. List a node's second port on a switch with other ends of its own."
        ));
    }
    if nodes[node].ports.len() == MAX_PORTS {
        return Err(format!("{name} is past the limit of {MAX_PORTS} ports."));
    }
    Ok(())
}
