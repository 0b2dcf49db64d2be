//! The lab that a topology file describes, and that file as it must read there.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::blueprint::Blueprint;
use super::hardware::{End, Guest, Hardware, MAX_GUESTS, Node, Port};
use crate::error::{Context, Error, Result};
use crate::fabric::topology::{self, Layout, RoceMode, Selector, Topology};
use crate::fabric::{self, Medium, PortRef, Segment};

/// `IFNAMSIZ` in linux/if.h, less the terminator.
const MAX_INTERFACE_BYTES: usize = 15;
/// A guest has the first two, and the kernel refuses the others, as they are folders of its sysctls.
const RESERVED_NAMES: [&str; 4] = ["lo", "mgmt0", "all", "default"];
/// Soft-RoCE has no ECN switch, and only version 2.
const UNSUPPORTED_ROCE_KEYS: [&str; 2] = ["ecn", "version"];

/// With the lab comes a sentence for each thing in the file that it cannot honour.
pub fn read(path: &Path) -> Result<(Blueprint, Vec<String>)> {
    let topology = fabric::load(path)?;
    let text = std::fs::read_to_string(path).context(path.display())?;
    blueprint(&topology, &text)
        .map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
}

fn blueprint(topology: &Topology, text: &str) -> Result<(Blueprint, Vec<String>), String> {
    if topology.nodes.len() > MAX_GUESTS {
        return Err(format!(
            "a lab has 2 to {MAX_GUESTS} nodes, not {}. List fewer.",
            topology.nodes.len()
        ));
    }
    let mut notes = Vec::new();
    let nodes = topology
        .nodes
        .iter()
        .enumerate()
        .map(|(index, node)| guest(Guest(index), node, &mut notes));
    let hardware = Hardware {
        nodes: nodes.collect(),
    };
    let mut macs: HashSet<_> = hardware.guests().map(Guest::management_mac).collect();
    if let Some(port) = hardware
        .nodes
        .iter()
        .flat_map(|node| &node.ports)
        .find(|port| !macs.insert(port.mac))
    {
        return Err(format!(
            "the lab gives {} to another port. Name this one in another way.",
            port.mac
        ));
    }

    let settings = settings(topology, text, &mut notes);
    let render = |with_addresses| {
        settings.clone()
            + &Wiring {
                topology,
                hardware: &hardware,
                with_addresses,
            }
            .text()
    };
    let derived = render(false);
    let derives_the_same = fabric::parse(&derived, Path::new(""))
        .is_ok_and(|lab| addresses(&lab) == addresses(topology));
    let topology_file = if derives_the_same {
        derived
    } else {
        render(true)
    };
    Ok((
        Blueprint {
            hardware,
            cables: cables(topology.fabric.segments()),
            topology_file,
            is_preset: false,
        },
        notes,
    ))
}

fn guest(guest: Guest, node: &topology::Node, notes: &mut Vec<String>) -> Node {
    let is_taken = |name: &String| {
        node.ports
            .iter()
            .any(|port| port.device.to_string() == *name)
    };
    let mut spare_names = (1..)
        .map(|number| format!("port{number}"))
        .filter(|name| !is_taken(name));
    let mut ports = Vec::new();
    for (index, port) in node.ports.iter().enumerate() {
        let interface = match &port.device {
            Selector::Name(name) if can_name_an_interface(name) => name.clone(),
            _ => spare_names.next().expect("they never end"),
        };
        let (mac, device) = match port.device {
            Selector::Mac(mac) => (mac, mac.to_string()),
            _ => (guest.jack(index).default_mac(), interface.clone()),
        };
        if device != port.device.to_string() {
            notes.push(format!(
                "{}:{} is {}:{device} in the lab.",
                node.name, port.device, node.name
            ));
        }
        let is_side = port.rail.0 == 0 && ["west", "east", "uplink"].contains(&port.name.as_str());
        let mut names = Vec::from_iter(is_side.then(|| port.name.clone()));
        names.extend([device, interface.clone(), port.device.to_string()]);
        if let Selector::Pci(address) = &port.device {
            names.push(address.trim_start_matches("0000:").into());
        }
        // A rail's west and east ports share a card, so that host chaining joins them. A mesh has one rail.
        let earlier_on_rail = node.ports[..index]
            .iter()
            .filter(|earlier| earlier.rail == port.rail)
            .count();
        ports.push(Port {
            interface,
            mac,
            card: port.rail.0 + earlier_on_rail / 2,
            names,
        });
    }
    Node {
        name: node.name.clone(),
        ports,
    }
}

/// The name also passes through the guest's shell and a module parameter.
fn can_name_an_interface(name: &str) -> bool {
    name.len() <= MAX_INTERFACE_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !RESERVED_NAMES.contains(&name)
}

fn cables(segments: &[Segment]) -> Vec<[End; 2]> {
    let end = |port: &PortRef| End::Port(Guest(port.node).jack(port.index));
    let mut cables = Vec::new();
    let mut switches = 0;
    for segment in segments {
        match segment.medium {
            Medium::Cable => cables.push([end(&segment.ports[0]), end(&segment.ports[1])]),
            Medium::Switch => {
                cables.extend(
                    segment
                        .ports
                        .iter()
                        .map(|port| [end(port), End::Switch(switches)]),
                );
                switches += 1;
            }
        }
    }
    cables
}

fn addresses(topology: &Topology) -> Vec<String> {
    let of_ports = topology
        .nodes
        .iter()
        .flat_map(|node| &node.ports)
        .map(|port| port.address.to_string());
    topology
        .nodes
        .iter()
        .map(|node| node.address.to_string())
        .chain(of_ports)
        .collect()
}

/// Every key but those for nodes and cables, with the lab's ssh and Soft-RoCE.
fn settings(topology: &Topology, text: &str, notes: &mut Vec<String>) -> String {
    let mut file = fabric::keys_as_json(text)
        .as_object()
        .cloned()
        .unwrap_or_default();
    let mut leave_out = |keys: &mut Map<String, Value>, prefix: &str, key: &str| {
        if keys.remove(key).is_some() {
            notes.push(format!(
                "`{prefix}{key}` is left out, as the lab cannot meet it."
            ));
        }
    };
    leave_out(&mut file, "", "expect");
    if topology.roce.mode != RoceMode::Off {
        let mut roce = match file.remove("roce").unwrap_or_default() {
            Value::Object(keys) => keys,
            Value::Null => Map::new(),
            mode => Map::from_iter([("mode".into(), mode)]),
        };
        UNSUPPORTED_ROCE_KEYS
            .iter()
            .for_each(|key| leave_out(&mut roce, "roce.", key));
        roce.insert("soft".into(), true.into());
        file.insert("roce".into(), roce.into());
    }
    file.retain(|key, _| !["nodes", "ports", "cables"].contains(&key.as_str()));
    file.insert("ssh".into(), json!({"config": "./ssh_config"}));
    file.iter()
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect()
}

/// Writes `nodes` and `cables` with the lab's hosts and devices. Each item is a line of JSON, which is YAML too.
struct Wiring<'a> {
    topology: &'a Topology,
    hardware: &'a Hardware,
    with_addresses: bool,
}

impl Wiring<'_> {
    fn text(&self) -> String {
        let line = |item: Value| format!("  - {item}\n");
        let nodes: String = (0..self.topology.nodes.len())
            .map(|node| line(self.node(node)))
            .collect();
        if self.topology.layout != Layout::Mesh {
            return format!("nodes:\n{nodes}");
        }
        let cables: String = self
            .topology
            .fabric
            .segments()
            .iter()
            .map(|segment| line(self.cable(segment)))
            .collect();
        format!("nodes:\n{nodes}cables:\n{cables}")
    }

    fn node(&self, position: usize) -> Value {
        let node = &self.topology.nodes[position];
        let mut item = json!({"name": node.name, "id": node.id});
        if self.with_addresses {
            item["address"] = json!(node.address);
        }
        if self.topology.layout != Layout::Mesh {
            for (index, port) in node.ports.iter().enumerate() {
                let rails = item
                    .as_object_mut()
                    .expect("a map")
                    .entry(&port.name)
                    .or_insert(json!([]));
                rails.as_array_mut().expect("a list").push(self.port(
                    PortRef {
                        node: position,
                        index,
                    },
                    "device",
                    "",
                ));
            }
        }
        item
    }

    fn cable(&self, segment: &Segment) -> Value {
        let end = |port: &PortRef| {
            self.port(
                *port,
                "port",
                &format!("{}:", self.topology.nodes[port.node].name),
            )
        };
        let ends: Value = segment.ports.iter().map(end).collect();
        let first = segment.ports[0];
        let mtu = self.topology.nodes[first.node].ports[first.index].mtu;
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
            return ends;
        }
        item["ends"] = ends;
        item
    }

    /// The device after `prefix`; with an address, as the value of `key`.
    fn port(&self, at: PortRef, key: &str, prefix: &str) -> Value {
        let port = &self.topology.nodes[at.node].ports[at.index];
        let device = match port.device {
            Selector::Mac(mac) => format!("{prefix}{mac}"),
            _ => format!(
                "{prefix}{}",
                self.hardware.port(Guest(at.node).jack(at.index)).interface
            ),
        };
        if self.with_addresses {
            json!({key: device, "address": port.address})
        } else {
            json!(device)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lab_of(text: &str) -> Result<(Blueprint, Vec<String>), String> {
        blueprint(&fabric::parse(text, Path::new("given.yaml")).unwrap(), text)
    }

    const MESH: &str = r#"
        layout: mesh
        roce: {mode: lossy, ecn: true}
        nodes: [root@a.example, {name: b, host: 192.0.2.2, id: 7, address: 10.9.0.2}, c]
        cables:
          - ["a.example:3B:00.1", "b:B8:CE:F6:00:00:02"]
          - {ends: [a.example:port1, b:mgmt0, c:a-name-that-is-an-altname], mtu: 1500, roce: off}
          - {ends: [b:x0, c:x0], switch: true}
    "#;

    #[test]
    fn the_labs_file_has_the_same_graph_and_addresses_on_the_labs_hosts() {
        let examples =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/topologies")).unwrap();
        let examples =
            examples.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
        for text in examples.chain([MESH.into()]) {
            let given = fabric::parse(&text, Path::new("")).unwrap();
            let Blueprint {
                topology_file,
                hardware,
                cables,
                ..
            } = lab_of(&text).unwrap().0;
            let lab = fabric::parse(&topology_file, Path::new("")).unwrap();
            assert_eq!(
                (&lab.fabric, addresses(&lab)),
                (&given.fabric, addresses(&given)),
                "{topology_file}"
            );
            assert_eq!(cables.len(), given.fabric.cables().len());
            assert!(
                lab.roce.mode == given.roce.mode
                    && lab.roce.soft == (lab.roce.mode != RoceMode::Off)
            );
            assert!(lab.expect == Default::default() && lab.ssh.user.is_none());
            for ((node, given), guest) in lab.nodes.iter().zip(&given.nodes).zip(&hardware.nodes) {
                assert_eq!((&node.host, node.id), (&guest.name, given.id));
                for ((port, given), real) in node.ports.iter().zip(&given.ports).zip(&guest.ports) {
                    assert!(
                        [
                            Selector::Mac(real.mac),
                            Selector::Name(real.interface.clone())
                        ]
                        .contains(&port.device)
                    );
                    assert_eq!((port.mtu, port.rdma), (given.mtu, given.rdma));
                }
            }
        }
    }

    #[test]
    fn a_port_that_cannot_keep_its_name_is_reported_and_answers_to_both() {
        let (Blueprint { hardware, .. }, notes) = lab_of(MESH).unwrap();
        let expected = [
            "a.example:0000:3b:00.1 is a.example:port2 in the lab.",
            "b:mgmt0 is b:port2 in the lab.",
            "c:a-name-that-is-an-altname is c:port1 in the lab.",
            "`roce.ecn` is left out, as the lab cannot meet it.",
        ];
        assert_eq!(notes, expected);
        let label = |text| {
            hardware
                .port_name(text)
                .and_then(|name| hardware.jack(&name))
                .map(|jack| hardware.label(jack))
        };
        for text in [
            "a.example:3B:00.1",
            "a.example:0000:3b:00.1",
            "a.example:port2",
        ] {
            assert_eq!(label(text).unwrap(), "a.example:port2");
        }
        assert_eq!(label("b:B8:CE:F6:00:00:02").unwrap(), "b:b8:ce:f6:00:00:02");
        assert_eq!(
            label("c:east").unwrap_err().message,
            "c has no port east. Its ports are port1, x0."
        );
        assert_eq!(
            label("d:x0").unwrap_err().message,
            "this lab has no d. Its nodes are a.example, b, c."
        );
    }

    #[test]
    fn each_rail_has_a_card_of_its_own() {
        let chain = "layout: chain\ntransit: firmware\nports: {west: [w0, w1], east: [e0, e1]}\nnodes: [a, b, c]";
        let hardware = lab_of(chain).unwrap().0.hardware;
        let sibling = |guest, port| {
            hardware
                .sibling(Guest(guest).jack(port))
                .map(|jack| hardware.label(jack))
        };
        assert_eq!(
            [sibling(0, 0), sibling(1, 0), sibling(1, 1)],
            [None, Some("b:east".into()), Some("b:e1".into())]
        );
    }

    #[test]
    fn too_many_nodes_and_a_mac_of_the_labs_own_are_refused() {
        let switch = |nodes: &str| {
            lab_of(&format!(
                "layout: switch\nports: {{uplink: eth0}}\nnodes: [{nodes}]"
            ))
        };
        let many: Vec<String> = (1..=17).map(|number| format!("n{number}")).collect();
        assert!(
            switch(&many.join(", "))
                .unwrap_err()
                .contains("2 to 16 nodes, not 17")
        );
        assert!(
            switch("a, {name: b, uplink: '52:54:00:77:01:01'}")
                .unwrap_err()
                .contains("to another port")
        );
    }
}
