//! The `cables` list of a mesh.

use ipnet::Ipv4Net;

use super::drafts::{Draft, DraftPort};
use super::scalars::{boolean, nearest};
use super::section::Section;
use super::tree::{Checked, Kind, Parsed, Spot, Value, quoted};
use super::{card, endpoints, networks};
use crate::fabric::{Fabric, MAX_PORTS, Medium, PortRef, Rail, Segment, Selector};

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
    node: usize,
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
        if let Some(message) = objection(nodes, node, &device, &ports) {
            return Err(at.mistake(message));
        }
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
            roce: keys.get("roce", |text| match boolean(text) {
                Ok(false) => Ok(false),
                _ => Err("a cable can only turn RoCE off. Write `off`, or set the mode at the top level.".into()),
            })?,
        })
    })
}

fn written_end(end: &Value, nodes: &[Draft]) -> Checked<WrittenEnd> {
    let plain = |(node, port), at| WrittenEnd {
        node,
        port,
        at,
        address: None,
    };
    let Kind::Map(entries) = &end.kind else {
        return Ok(plain(end.parse(|text| split(text, nodes))?, end.at));
    };
    // With a space after its colon, YAML reads `n1: eth0` as a map.
    if let [
        (
            Value {
                kind: Kind::Text(node),
                at,
            },
            port,
        ),
    ] = &entries[..]
        && (find(node, nodes).is_ok() || !["port", "address"].contains(&node.as_str()))
    {
        let node = find(node, nodes).map_err(|message| at.mistake(message))?;
        return Ok(plain(
            (node, port.parse(|text| Ok(text.to_owned()))?),
            port.at,
        ));
    }
    let (port, address) = Section::read(Some(end), |keys| {
        Ok((
            keys.located("port", |text| split(text, nodes))?,
            keys.located("address", networks::port_address)?,
        ))
    })?;
    let (port, at) = port.ok_or_else(|| {
        end.at
            .mistake("this end names no port. Add `port: NODE:PORT`.")
    })?;
    Ok(WrittenEnd {
        address,
        ..plain(port, at)
    })
}

/// The node and the port of `NODE:PORT`. Both may hold colons, so the longest name of a node counts.
fn split(text: &str, nodes: &[Draft]) -> Parsed<(usize, String)> {
    let parts = |(colon, _)| Some((find(&text[..colon], nodes).ok()?, text[colon + 1..].trim()));
    let colons: Vec<(usize, &str)> = text.match_indices(':').take(8).collect();
    match colons.iter().copied().rev().find_map(parts) {
        Some((node, port)) if !port.is_empty() => Ok((node, port.into())),
        None if !colons.is_empty() => {
            find(&text[..colons[0].0], nodes).map(|node| (node, String::new()))
        }
        _ => Err(format!(
            "{} is not NODE:PORT. Write it like n1:enp1s0f0np0.",
            quoted(text)
        )),
    }
}

fn find(name: &str, nodes: &[Draft]) -> Parsed<usize> {
    nodes
        .iter()
        .position(|node| node.name.eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| {
            let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
            let guess = nearest(name, &names)
                .map(|near| format!(" Did you mean `{near}`?"))
                .unwrap_or_default();
            format!(
                "unknown node {}. Every node of a cable must be listed under `nodes`.{guess}",
                quoted(name)
            )
        })
}

/// Why a node's device cannot join a segment that has `ports` so far.
fn objection(nodes: &[Draft], node: usize, device: &Selector, ports: &[PortRef]) -> Option<String> {
    let name = &nodes[node].name;
    // A name or a PCI address means something on one machine; a MAC is unique everywhere.
    let owners = if matches!(device, Selector::Mac(_)) {
        nodes
    } else {
        &nodes[node..=node]
    };
    if let Some(owner) = owners
        .iter()
        .find(|owner| owner.ports.iter().any(|port| port.device == *device))
    {
        let port = quoted(&format!("{}:{device}", owner.name));
        Some(format!(
            "the port {port} is used twice. A port takes one cable; ports on one switch go in one list."
        ))
    } else if ports.iter().any(|port| port.node == node) {
        Some(format!(
            "{name} is on this cable twice. List a node's second port on a switch with other ends of its own."
        ))
    } else {
        (nodes[node].ports.len() == MAX_PORTS)
            .then(|| format!("{name} is past the limit of {MAX_PORTS} ports."))
    }
}
