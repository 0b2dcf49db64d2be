use std::path::Path;

use futures_util::FutureExt;

use super::*;
use crate::fabric::testing::topology;
use crate::fabric::{Layout, NodeId, Outage, PortRef, Topology, Transit};
use crate::facts::{Firmware, FirmwareRow, ForeignRoute, Held, Link, NodeFacts, PortFacts};
use crate::plan::card::CHAINING;
use crate::record::finding::{Finding, Severity};
use crate::validate::diagnose::preflight;

pub fn place(node: usize, index: usize) -> PortRef {
    PortRef {
        node: NodeId(node),
        index,
    }
}

/// Each cable joins two sockets: a node, and the positions of the socket's functions.
pub fn sightings(nodes: usize, ports: usize, cables: &[[(usize, &[usize]); 2]]) -> Sightings {
    let port = |index| PortFacts {
        link: Link {
            name: format!("p{index}"),
            mtu: 1500,
            carrier: true,
            ..Link::default()
        },
        ..PortFacts::default()
    };
    let mut sightings = Sightings {
        ports: vec![(0..ports).map(port).collect(); nodes],
        nodes: vec![NodeFacts::default(); nodes],
        firmware: vec![Vec::new(); nodes],
        ..Sightings::default()
    };
    for [a, b] in cables.iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
        for near in a.1 {
            sightings.cabled.insert(
                place(a.0, *near),
                b.1.iter().map(|far| place(b.0, *far)).collect(),
            );
        }
    }
    sightings
}

/// What `plan` checks before it asks the nodes for their changes, on the facts of the sightings.
pub fn preflight(sightings: &Sightings, draft: &Topology) -> Result<()> {
    let node = |(position, node): (usize, &crate::fabric::Node)| {
        let seen = node.name[1..].parse::<usize>().unwrap() - 1;
        let ports = &sightings.ports[seen];
        let named = |(at, port): (PortRef, &crate::fabric::Port)| {
            (
                at,
                ports
                    .iter()
                    .find(|seen| seen.link.name == port.device.to_string())
                    .unwrap()
                    .clone(),
            )
        };
        let mut facts = sightings.nodes[seen].clone();
        for link in ports.iter().map(|port| &port.link) {
            let connected = |address: &ipnet::Ipv4Net| ForeignRoute {
                is_dynamic: false,
                to: address.trunc(),
                via: None,
                port: Some(link.name.clone()),
            };
            facts.routes.extend(
                link.addresses
                    .iter()
                    .filter(|address| address.prefix_len() < 32)
                    .map(connected),
            );
            facts.links.push(link.clone());
        }
        let ports = draft.ports_of(NodeId(position)).map(named).collect();
        preflight::Node {
            facts,
            ports,
            firmware: sightings.firmware[seen].clone(),
            ssh_client: None,
            persists: true,
        }
    };
    let nodes = Vec::from_iter(draft.nodes.iter().enumerate().map(node));
    let findings = preflight::check(draft, &nodes, &Outage::default());
    let errors = Vec::from_iter(
        findings
            .iter()
            .filter(|found| found.severity == Severity::Error)
            .map(Finding::to_string),
    );
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Error::bad_input(errors.join("\n")))
    }
}

fn written(sightings: &Sightings, transit: Option<Transit>) -> Result<Discovered> {
    let hosts = topology(sightings.ports.len(), "layout: switch");
    let file = topology_file(&hosts, sightings, transit, async |draft| {
        preflight(sightings, &draft)?;
        Ok(Forecast::default())
    });
    file.now_or_never().unwrap()
}

pub fn discovered(
    sightings: &Sightings,
    transit: Option<Transit>,
) -> Result<(Topology, Vec<String>)> {
    let Discovered { text, left_out } = written(sightings, transit)?;
    Ok((
        crate::fabric::parse(&text, Path::new("found.yaml")).unwrap(),
        left_out,
    ))
}

fn found(sightings: &Sightings) -> Result<Topology, String> {
    discovered(sightings, None)
        .map(|(topology, _)| topology)
        .map_err(|error| error.message)
}

fn ring_of_three() -> Sightings {
    sightings(
        3,
        2,
        &[
            [(0, &[1]), (1, &[0])],
            [(1, &[1]), (2, &[0])],
            [(2, &[1]), (0, &[0])],
        ],
    )
}

fn with_cards(mut seen: Sightings, model: &str) -> Sightings {
    for (ports, cards) in seen.ports.iter_mut().zip(&mut seen.firmware) {
        for (function, port) in ports.iter_mut().enumerate() {
            port.link.pci = Some(format!("0000:01:00.{function}"));
            port.rdma = Some(Default::default());
        }
        let rows = [(CHAINING.into(), FirmwareRow::default())].into();
        cards.push(Firmware {
            pci: "0000:01:00.0".into(),
            model: Some(model.into()),
            rows,
            unreadable: None,
        });
    }
    seen
}

#[test]
fn a_rail_stays_on_its_card_where_a_node_has_its_cards_in_another_order() {
    // Ports 0 and 1 are one card, and 2 and 3 the other. On n2, the first rail is on the later card.
    let card_of_rail = |node: usize, rail: usize| if node == 1 { 1 - rail } else { rail };
    const WEST: [&[usize]; 2] = [&[0], &[2]];
    const EAST: [&[usize]; 2] = [&[1], &[3]];
    let mut cables = Vec::new();
    for node in 0..4 {
        let next = (node + 1) % 4;
        for rail in 0..2 {
            cables.push([
                (node, EAST[card_of_rail(node, rail)]),
                (next, WEST[card_of_rail(next, rail)]),
            ]);
        }
    }
    let mut seen = with_cards(sightings(4, 4, &cables), "ConnectX5");
    for (ports, cards) in seen.ports.iter_mut().zip(&mut seen.firmware) {
        for function in 0..2 {
            ports[2 + function].link.pci = Some(format!("0000:02:00.{function}"));
        }
        cards.push(Firmware {
            pci: "0000:02:00.0".into(),
            ..cards[0].clone()
        });
    }
    let ring = found(&seen).unwrap();
    assert_eq!(ring.transit, Some(Transit::Firmware));
    assert!(
        described(&ring).contains("n2(p2 p0 p3 p1) n3(p0 p2 p1 p3)"),
        "{}",
        described(&ring)
    );
}

#[test]
fn cards_whose_software_is_missing_get_a_file_for_tcp_and_the_refusal() {
    let seen = with_cards(ring_of_three(), "ConnectX5");
    let hosts = topology(3, "layout: switch");
    let file = topology_file(&hosts, &seen, None, async |draft| match draft.transport() {
        crate::fabric::Transport::Tcp => Ok(Forecast::default()),
        crate::fabric::Transport::Rdma => Err(Error::bad_input("install ibverbs-providers")),
    });
    let Discovered { text, left_out } = file.now_or_never().unwrap().unwrap();
    assert!(text.contains("roce: off  # the cards have RDMA"));
    assert_eq!(
        left_out,
        ["RDMA, which hopring plan would refuse:\n  install ibverbs-providers"]
    );
}

fn described(topology: &Topology) -> String {
    let node = |node: &crate::fabric::Node| {
        format!(
            "{}({})",
            node.name,
            node.ports
                .iter()
                .map(|port| port.device.to_string())
                .collect::<Vec<_>>()
                .join(" ")
        )
    };
    format!(
        "{} {}",
        topology.layout,
        topology
            .nodes
            .iter()
            .map(node)
            .collect::<Vec<_>>()
            .join(" ")
    )
}

#[test]
fn a_ring_is_written_in_the_order_of_its_cables_whichever_way_a_node_is_plugged() {
    let ring = sightings(
        4,
        2,
        &[
            [(0, &[1]), (2, &[0])],
            [(2, &[1]), (1, &[1])],
            [(1, &[0]), (3, &[0])],
            [(3, &[1]), (0, &[0])],
        ],
    );
    assert_eq!(
        described(&found(&ring).unwrap()),
        "ring n1(p0 p1) n3(p0 p1) n2(p1 p0) n4(p0 p1)"
    );
}

#[test]
fn two_nodes_make_a_chain_with_one_cable_and_a_ring_with_two() {
    let (first, second) = ([(0, &[1][..]), (1, &[0])], [(1, &[1][..]), (0, &[0])]);
    assert_eq!(
        described(&found(&sightings(2, 2, &[first])).unwrap()),
        "chain n1(p1) n2(p0)"
    );
    assert_eq!(
        described(&found(&sightings(2, 2, &[first, second])).unwrap()),
        "ring n1(p0 p1) n2(p0 p1)"
    );
}

#[test]
fn the_functions_of_one_socket_become_rails() {
    let cables: Vec<_> = (0..3)
        .map(|node| [(node, &[1, 3][..]), ((node + 1) % 3, &[0, 2][..])])
        .collect();
    assert_eq!(
        described(&found(&sightings(3, 4, &cables)).unwrap()),
        "ring n1(p0 p2 p1 p3) n2(p0 p2 p1 p3) n3(p0 p2 p1 p3)"
    );
}

#[test]
fn a_network_on_each_cable_is_kept_and_means_routed() {
    let mut chain = sightings(3, 2, &[[(0, &[1]), (1, &[0])], [(1, &[1]), (2, &[0])]]);
    for (node, port, address) in [
        (0, 1, "192.168.1.1/24"),
        (1, 0, "192.168.1.2/24"),
        (1, 1, "192.168.2.1/24"),
        (2, 0, "192.168.2.2/24"),
    ] {
        chain.ports[node][port]
            .link
            .addresses
            .push(address.parse().unwrap());
    }
    let chain = found(&chain).unwrap();
    assert_eq!(
        (chain.layout, chain.transit, chain.mtu),
        (Layout::Chain, Some(Transit::Routed), 1500)
    );
    assert_eq!(
        chain.nodes[2].ports[0].address.to_string(),
        "192.168.2.2/24"
    );
}

#[test]
fn cabling_of_another_shape_is_a_mesh() {
    let star = sightings(
        4,
        3,
        &[
            [(0, &[0]), (1, &[0])],
            [(0, &[1]), (2, &[0])],
            [(0, &[2]), (3, &[2])],
        ],
    );
    assert_eq!(
        described(&found(&star).unwrap()),
        "mesh n1(p0 p1 p2) n2(p0) n3(p0) n4(p2)"
    );
}

#[test]
fn a_switch_beside_the_cards_cables_keeps_its_addresses_and_mtu_and_gets_no_roce() {
    let mut seen = sightings(4, 2, &[[(0, &[1]), (1, &[0])]]);
    let lan = [place(1, 1), place(2, 0), place(3, 0)];
    for port in lan {
        seen.flooded.insert(
            port,
            lan.into_iter().filter(|other| *other != port).collect(),
        );
        seen.ports[port.node][port.index]
            .link
            .addresses
            .push(format!("192.168.5.{}/24", port.node.0).parse().unwrap());
    }
    [place(0, 1), place(1, 0)]
        .iter()
        .for_each(|at| seen.ports[at.node][at.index].rdma = Some(Default::default()));
    let mesh = found(&seen).unwrap();
    let ports = mesh.ports_of(NodeId(1)).map(|(at, port)| {
        format!(
            "{} {} {} {}",
            port.address,
            port.mtu,
            port.rdma,
            mesh.fabric.is_switched(at)
        )
    });
    assert_eq!(
        Vec::from_iter(ports),
        [
            "10.77.0.2/24 9000 true false",
            "192.168.5.1/24 1500 false true"
        ]
    );
}

#[test]
fn cabling_in_two_parts_is_explained_with_its_cables() {
    let halves = found(&sightings(
        4,
        2,
        &[[(0, &[1]), (1, &[0])], [(2, &[1]), (3, &[0])]],
    ))
    .unwrap_err();
    assert!(
        halves.contains("no cable leads from n1 to n3") && halves.contains("n3 p1 - n4 p0"),
        "{halves}"
    );
}

#[test]
fn cards_that_cannot_be_read_are_taken_as_chained_if_they_pass_floods_on() {
    let mut ring = with_cards(ring_of_three(), "ConnectX-7");
    for card in ring.firmware.iter_mut().flatten() {
        *card = Firmware {
            pci: card.pci.clone(),
            unreadable: Some("no".into()),
            ..Default::default()
        };
    }
    ring.flooded = ring.cabled.clone();
    assert_ne!(found(&ring).unwrap().transit, Some(Transit::Firmware));
    ring.flooded
        .insert(place(0, 1), vec![place(1, 0), place(2, 0)]);
    assert_eq!(found(&ring).unwrap().transit, Some(Transit::Firmware));
}

fn ring_of_four() -> Sightings {
    sightings(
        4,
        2,
        &[
            [(0, &[1]), (1, &[0])],
            [(1, &[1]), (2, &[0])],
            [(2, &[1]), (3, &[0])],
            [(3, &[1]), (0, &[0])],
        ],
    )
}

fn transit(seen: &Sightings, asked: Option<Transit>) -> Transit {
    discovered(seen, asked).unwrap().0.transit.unwrap()
}

#[test]
fn a_ring_in_which_every_pair_has_a_cable_is_routed_on_any_ports() {
    assert_eq!(transit(&ring_of_three(), None), Transit::Routed);
    for model in ["ConnectX5", "ConnectX7"] {
        assert_eq!(
            transit(&with_cards(ring_of_three(), model), None),
            Transit::Routed,
            "{model}"
        );
    }
}

#[test]
fn tc_is_chosen_for_soft_roce_and_for_no_card() {
    assert_eq!(transit(&ring_of_four(), None), Transit::Tc);
    for model in ["ConnectX4", "ConnectX6DX", "ConnectX7"] {
        assert_eq!(
            transit(&with_cards(ring_of_four(), model), None),
            Transit::Routed,
            "{model}"
        );
    }
}

#[test]
fn the_relay_is_mentioned_for_four_connectx7_and_chosen_only_on_request() {
    let of = |seen, pci_id: &str| {
        let mut seen = with_cards(seen, "ConnectX7");
        for port in seen.ports.iter_mut().flatten() {
            port.pci_id = Some(pci_id.into());
        }
        seen
    };
    let is_mentioned = |seen: &Sightings| written(seen, None).unwrap().text.contains("`relay`");
    let sparks = of(ring_of_four(), "15b3:1021");
    assert!(is_mentioned(&sparks));
    assert!(!is_mentioned(&of(ring_of_three(), "15b3:1021")));
    assert!(!is_mentioned(&of(ring_of_four(), "15b3:101d")));
    assert_eq!(transit(&sparks, None), Transit::Routed);
    assert_eq!(transit(&sparks, Some(Transit::Relay)), Transit::Relay);
}

#[test]
fn only_a_connectx5_is_chained_by_default_and_only_if_plan_allows_it() {
    let mut seen = with_cards(ring_of_four(), "ConnectX5");
    assert_eq!(
        [None, Some(Transit::Routed)].map(|asked| transit(&seen, asked)),
        [Transit::Firmware, Transit::Routed]
    );

    seen.firmware[1][0].rows.clear();
    let (topology, left_out) = discovered(&seen, None).unwrap();
    assert_eq!(topology.transit, Some(Transit::Routed));
    assert!(
        left_out[0].contains("`transit: firmware`") && left_out[0].contains("n2: The card"),
        "{left_out:?}"
    );
    assert_eq!(
        discovered(&seen, Some(Transit::Firmware)).unwrap_err().exit,
        Exit::Fault
    );
}

#[test]
fn a_transit_that_the_cabling_cannot_have_is_bad_input() {
    let star = sightings(
        4,
        3,
        &[
            [(0, &[0]), (1, &[0])],
            [(0, &[1]), (2, &[0])],
            [(0, &[2]), (3, &[2])],
        ],
    );
    assert_eq!(
        discovered(&star, Some(Transit::Tc)).unwrap_err().exit,
        Exit::BadInput
    );
}

#[test]
fn thunderbolt_ports_get_their_largest_mtu_and_no_roce() {
    let mut seen = ring_of_three();
    for port in seen.ports.iter_mut().flatten() {
        port.driver = Some("thunderbolt-net".into());
        port.link.max_mtu = Some(65522);
    }
    let ring = found(&seen).unwrap();
    assert_eq!(
        (ring.mtu, ring.transit, ring.nodes[0].ports[0].rdma),
        (65520, Some(Transit::Routed), false)
    );
}

#[test]
fn a_subnet_that_a_node_uses_is_not_chosen() {
    let mut seen = ring_of_three();
    seen.nodes[2].routes.push(ForeignRoute {
        is_dynamic: false,
        to: "10.0.0.0/8".parse().unwrap(),
        via: None,
        port: Some("mgmt".into()),
    });
    assert_eq!(found(&seen).unwrap().subnet.to_string(), "172.30.0.0/16");
}

#[test]
fn applied_nodes_keep_their_subnet_and_ids_when_another_joins() {
    let mut seen = ring_of_three();
    for (node, address) in [(0, "10.88.255.7/32"), (2, "10.88.255.1/32")] {
        let name = "hop0a580000p16".to_owned();
        let held = Held {
            ports: vec!["p0".into(), "p1".into()],
            node_device: Some(name.clone()),
            ..Held::default()
        };
        seen.nodes[node].fabrics.push(held);
        seen.nodes[node].links.push(Link {
            name,
            addresses: vec![address.parse().unwrap()],
            ..Link::default()
        });
    }
    let addresses = Vec::from_iter(
        found(&seen)
            .unwrap()
            .nodes
            .iter()
            .map(|node| node.address.to_string()),
    );
    assert_eq!(addresses, ["10.88.255.7", "10.88.255.2", "10.88.255.1"]);
}

#[test]
fn hosts_are_sorted_by_their_machines_with_numbers_as_numbers() {
    let mut hosts = ["n10", "zoe@n1", "N2", "gpu"].map(String::from);
    hosts::sort(&mut hosts);
    assert_eq!(hosts, ["gpu", "zoe@n1", "N2", "n10"]);
}
