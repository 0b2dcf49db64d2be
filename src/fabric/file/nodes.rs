//! The `nodes` list, and the checks that no node or device is in it twice.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use super::drafts::Draft;
use super::ports::{Ports, WrittenPorts};
use super::scalars::number;
use super::section::Section;
use super::tree::{Checked, Kind, Spot, Value, quoted};
use super::{endpoints, networks};
use crate::fabric::{MAX_NODES, Selector};

const MAX_ID: u8 = 254;

#[derive(Default)]
struct Written {
    name: Option<String>,
    id: Option<u8>,
    host: Option<String>,
    address: Option<(Ipv4Addr, Spot)>,
    ports: WrittenPorts,
}

pub fn read(list: &Value, ports: &Ports) -> Checked<Vec<Draft>> {
    let Kind::List(items) = &list.kind else {
        return Err(list
            .at
            .mistake("is not a list. Write `[n1, n2]`, or start each node's line with `- `."));
    };
    let count = items.len();
    if !(2..=MAX_NODES).contains(&count) {
        // Names with no commas between them count as one.
        if let Some(first) = items.first() {
            written(first)?;
        }
        return Err(list.at.mistake(format!(
            "lists {count}. List at least 2 nodes and at most {MAX_NODES}."
        )));
    }
    let mut drafts = Vec::new();
    for (position, item) in items.iter().enumerate() {
        let node = written(item)?;
        let name = match (node.name, &node.host) {
            (Some(name), _) => name,
            (None, Some(host)) => endpoints::machine(host).to_owned(),
            (None, None) => return Err(item.at.mistake("this node has no name. Add `name`.")),
        };
        let draft = Draft {
            at: item.at,
            id: node.id.unwrap_or(position as u8 + 1),
            host: node.host.unwrap_or_else(|| name.clone()),
            name,
            address: node.address,
            ports: ports.of_node(&node.ports, item.at, position, count)?,
        };
        check_identity(&draft, &drafts)?;
        drafts.push(draft);
    }
    check_rails(&drafts)?;
    check_devices(&drafts)?;
    Ok(drafts)
}

fn written(item: &Value) -> Checked<Written> {
    let Kind::Map(_) = item.kind else {
        return Ok(Written {
            host: Some(item.parse(endpoints::host)?),
            ..Written::default()
        });
    };
    Section::read(Some(item), |keys| {
        Ok(Written {
            name: keys.get("name", endpoints::name)?,
            id: keys.get("id", number(1..=MAX_ID))?,
            host: keys.get("host", endpoints::host)?,
            address: keys.located("address", networks::node_address)?,
            ports: WrittenPorts::read(keys)?,
        })
    })
}

fn check_identity(node: &Draft, earlier: &[Draft]) -> Checked<()> {
    let machine = endpoints::machine(&node.host);
    for other in earlier {
        let message = if other.name.eq_ignore_ascii_case(&node.name) {
            format!(
                "{} is listed twice. List each node once; a ring closes by itself.",
                node.name
            )
        } else if endpoints::machine(&other.host).eq_ignore_ascii_case(machine) {
            format!(
                "the host {machine} is already {}'s. Give each node its own machine.",
                other.name
            )
        } else if other.id == node.id {
            format!(
                "id {} is already {}'s. Give one of them another `id` (the default is the position).",
                node.id, other.name
            )
        } else {
            continue;
        };
        return Err(node.at.mistake(message));
    }
    Ok(())
}

fn check_rails(nodes: &[Draft]) -> Checked<()> {
    let mut first = None;
    for node in nodes {
        for side in node.ports.chunk_by(|a, b| a.name == b.name) {
            let label = format!("{} {}", node.name, side[0].name);
            let (first_label, rails) = first.get_or_insert((label.clone(), side.len()));
            if side.len() != *rails {
                return Err(node.at.mistake(format!(
                    "the rail count is {} on {label} but {rails} on {first_label}. \
                     List the same number of devices for every port.",
                    side.len()
                )));
            }
        }
    }
    Ok(())
}

fn check_devices(nodes: &[Draft]) -> Checked<()> {
    let mut users = HashMap::new();
    for node in nodes {
        for port in &node.ports {
            // A name or a PCI address means something on one machine; a MAC is unique everywhere.
            let scope = match port.device {
                Selector::Name(_) | Selector::Pci(_) => Some(node.id),
                Selector::Mac(_) => None,
            };
            let label = match port.rail.0 {
                0 => format!("{} {}", node.name, port.name),
                rail => format!("{} {} rail {rail}", node.name, port.name),
            };
            if let Some(other) = users.insert((scope, &port.device), label.clone()) {
                let device = quoted(&port.device.to_string());
                let fix = match scope {
                    Some(_) => "Give each port its own device.",
                    None => "A MAC is one port's, so write it once, on its own node.",
                };
                let message = format!("{device} is both {other} and {label}. {fix}");
                return Err(port.device_at.mistake(message));
            }
        }
    }
    Ok(())
}
