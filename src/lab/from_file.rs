//! The lab that a topology file describes.

use std::collections::HashSet;
use std::path::Path;

use super::blueprint::Blueprint;
use super::card::Card;
use super::hardware::{End, Guest, Hardware, Jack, MAX_GUESTS, Node, Port};
use super::{spark, topology_file};
use crate::error::{Context, Error, Result};
use crate::fabric::topology::{self, Selector, Topology};
use crate::fabric::{self, Medium, Segment};

/// `IFNAMSIZ` in linux/if.h, less the terminator.
const MAX_INTERFACE_BYTES: usize = 15;
/// A guest has the first two, and the kernel refuses the others, as they are folders of its sysctls.
const RESERVED_NAMES: [&str; 4] = ["lo", "mgmt0", "all", "default"];

/// The lab for the file at `path`, and a sentence for each thing in the file that it cannot honour.
pub fn read(path: &Path, card: Option<Card>) -> Result<(Blueprint, Vec<String>)> {
    let topology = fabric::load(path)?;
    let text = std::fs::read_to_string(path).context(path.display())?;
    blueprint(&topology, &text, card)
        .map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
}

fn blueprint(
    topology: &Topology,
    text: &str,
    named_card: Option<Card>,
) -> Result<(Blueprint, Vec<String>), String> {
    if topology.nodes.len() > MAX_GUESTS {
        return Err(format!(
            "a lab has 2 to {MAX_GUESTS} nodes, not {}. List fewer.",
            topology.nodes.len()
        ));
    }
    let card = named_card.unwrap_or(Card::default_under(topology.transit));
    let mut notes = Vec::new();
    let mut nodes = Vec::new();
    for (index, node) in topology.nodes.iter().enumerate() {
        nodes.push(guest(Guest(index), node, card, &mut notes)?);
    }
    let hardware = Hardware { nodes, named_card };
    check_macs(&hardware)?;
    let topology_file = topology_file::write(topology, text, &hardware, &mut notes);
    let blueprint = Blueprint {
        cables: cables(topology.fabric.segments(), &hardware)?,
        hardware,
        topology_file,
        transit: topology.transit,
        is_preset: false,
    };
    Ok((blueprint, notes))
}

/// Refuses a MAC address from the file that the lab gives to another port.
fn check_macs(hardware: &Hardware) -> Result<(), String> {
    let mut macs: HashSet<_> = hardware.guests().map(Guest::management_mac).collect();
    for port in hardware.nodes.iter().flat_map(|node| &node.ports) {
        if !macs.insert(port.mac) {
            return Err(format!(
                "the lab gives {} to another port. Name this one in another way.",
                port.mac
            ));
        }
    }
    Ok(())
}

fn guest(
    guest: Guest,
    node: &topology::Node,
    card: Card,
    notes: &mut Vec<String>,
) -> Result<Node, String> {
    let taken: Vec<String> = node
        .ports
        .iter()
        .map(|port| port.device.to_string())
        .collect();
    let mut spare_names = (1..)
        .map(|number| format!("port{number}"))
        .filter(|name| !taken.contains(name));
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
        let mut names = Vec::new();
        if is_side {
            names.push(port.name.clone());
        }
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
            slot: port.rail.0 + earlier_on_rail / 2,
            function: earlier_on_rail % 2,
            names,
        });
    }
    if card == Card::Connectx7 {
        spark::arrange(guest, node, &mut ports)?;
    }
    Ok(Node {
        name: node.name.clone(),
        ports,
        card,
        starts_chained: false,
        has_spare_addresses: false,
    })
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

/// The cables between physical ports. Segments that join functions of the same physical ports are one.
fn cables(segments: &[Segment], hardware: &Hardware) -> Result<Vec<[End; 2]>, String> {
    let mut cables = Vec::new();
    let mut switches = 0;
    let mut joined: Vec<HashSet<Jack>> = Vec::new();
    for segment in segments {
        let plugs: Vec<Jack> = segment
            .ports
            .iter()
            .map(|port| hardware.plug(Jack::of(*port)))
            .collect();
        let together: HashSet<Jack> = plugs.iter().copied().collect();
        if joined.contains(&together) {
            continue;
        }
        for plug in &plugs {
            if joined.iter().any(|earlier| earlier.contains(plug)) {
                return Err(two_cables(hardware, *plug));
            }
        }
        joined.push(together);
        let ends: Vec<End> = plugs.into_iter().map(End::Port).collect();
        match segment.medium {
            Medium::Cable => cables.push([ends[0], ends[1]]),
            Medium::Switch => {
                for end in ends {
                    cables.push([end, End::Switch(switches)]);
                }
                switches += 1;
            }
        }
    }
    Ok(cables)
}

fn two_cables(hardware: &Hardware, plug: Jack) -> String {
    let interfaces: Vec<&str> = hardware
        .functions(plug)
        .map(|jack| hardware.port(jack).interface.as_str())
        .collect();
    format!(
        "on a connectx7, {}'s {} are one physical port, which takes one cable. Give both the same neighbour, or choose another --card.",
        hardware.node(plug.guest).name,
        interfaces.join(" and ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::RoceMode;
    use crate::lab::topology_file::addresses;

    fn lab_of(text: &str) -> Result<(Blueprint, Vec<String>), String> {
        with_card(text, None)
    }

    fn with_card(text: &str, card: Option<Card>) -> Result<(Blueprint, Vec<String>), String> {
        let topology = fabric::parse(text, Path::new("given.yaml")).unwrap();
        blueprint(&topology, text, card)
    }

    /// Each cable of a lab of Sparks, by the nodes and numbers of its physical ports.
    fn spark_cables(text: &str) -> Result<Vec<String>, String> {
        let Blueprint {
            hardware, cables, ..
        } = with_card(text, Some(Card::Connectx7))?.0;
        for node in &hardware.nodes {
            let places: HashSet<_> = node
                .ports
                .iter()
                .map(|port| (port.slot, port.function))
                .collect();
            assert_eq!((node.ports.len(), places.len()), (4, 4));
        }
        let mut texts = Vec::new();
        for cable in cables {
            let ends = cable.map(|end| match end {
                End::Port(jack) => format!(
                    "{}{}",
                    hardware.node(jack.guest).name,
                    hardware.port(jack).function
                ),
                End::Switch(index) => format!("switch{index}"),
            });
            texts.push(ends.join("-"));
        }
        Ok(texts)
    }

    #[test]
    fn a_sparks_rails_share_a_cable_and_its_interfaces_are_where_their_names_say() {
        for (file, expected) in [
            (
                "transit: routed\nports: {west: [w0, w1], east: [e0, e1]}\nnodes: [a, b, c]",
                &["a0-b1", "b0-c1", "c0-a1"][..],
            ),
            (
                "layout: chain\ntransit: routed\nports: {west: [enp1s0f0np0, w1], east: [enp1s0f0np0x, e1]}\nnodes: [a, b]",
                &["a0-b0"],
            ),
            (
                "layout: mesh\nnodes: [a, b]\ncables: [[a:enP2p1s0f1np1, b:enp1s0f1np1]]",
                &["a1-b1"],
            ),
            (
                "layout: switch\nports: {uplink: [enp1s0f1np1, enP2p1s0f1np1]}\nnodes: [a, b]",
                &["a1-switch0", "b1-switch0"],
            ),
        ] {
            assert_eq!(spark_cables(file).unwrap(), expected, "{file}");
        }
    }

    #[test]
    fn cabling_that_a_spark_cannot_have_is_refused() {
        let three_ports = include_str!("../../topologies/full-mesh.yaml");
        assert!(
            spark_cables(three_ports)
                .unwrap_err()
                .contains("no room for")
        );
        let split =
            "transit: routed\nports: {west: enp1s0f0np0, east: enP2p1s0f0np0}\nnodes: [a, b, c]";
        assert!(
            spark_cables(split)
                .unwrap_err()
                .contains("are one physical port")
        );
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
