//! The plugs that NCCL can work with. The witness plays NCCL's handshake on the variables that a job is given.

use std::path::Path;

use super::{rule, shortfalls};
use crate::fabric::testing::{mesh, nodes_at};
use crate::fabric::{self, NodeId, PortRef};
use crate::job::proof::Proof;
use crate::job::rdma::{Library, choose};
use crate::job::settings::{nccl, of_node};
use crate::job::tcp::Tcp;
use crate::job::testing::{ROCE, failing, proven};
use crate::record::run::Evidence;

/// A Spark's ports, each with its two PCI functions.
const PORTS: [&str; 2] = [
    "[enp1s0f0np0, enP2p1s0f0np0]",
    "[enp1s0f1np1, enP2p1s0f1np1]",
];

/// A routed ring of Sparks. Port 1 leads east, but on the nodes whose bit is set in `turned`.
pub fn sparks(count: usize, turned: usize) -> Evidence {
    sparks_under(count, turned, "transit: routed")
}

pub fn sparks_under(count: usize, turned: usize, head: &str) -> Evidence {
    let mut text = format!("{head}\n{ROCE}\nnodes:\n");
    for node in 0..count {
        let west = turned >> node & 1;
        text += &format!(
            "  - {{name: n{}, west: {}, east: {}}}\n",
            node + 1,
            PORTS[west],
            PORTS[1 - west]
        );
    }
    let mut evidence = proven(fabric::parse(&text, Path::new("test.yaml")).unwrap());
    for port in evidence
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports)
    {
        let name = port.facts.link.name.clone();
        let (function, number) = name["en".len()..].rsplit_once("np").unwrap();
        let domain = if name.starts_with("enP2") { 2 } else { 0 };
        port.facts.link.pci = Some(format!("000{domain}:01:00.{number}"));
        port.facts.physical_port = Some(format!("card p{number}"));
        port.facts.rdma.as_mut().unwrap().device = format!("roce{function}");
    }
    evidence
}

/// A mesh whose port `pN` is PCI function N, and the device `mlx5_N`.
fn cards(count: usize, cables: &[[usize; 2]]) -> Evidence {
    let mut evidence = proven(mesh(count, cables, ROCE));
    for port in evidence
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports)
    {
        let number = port.facts.link.name[1..].to_owned();
        port.facts.link.pci = Some(format!("0000:3b:00.{number}"));
        port.facts.rdma.as_mut().unwrap().device = format!("mlx5_{number}");
    }
    evidence
}

pub fn all_nodes(evidence: &Evidence) -> Vec<NodeId> {
    evidence.topology.node_ids().collect()
}

/// The value of one variable on each of the nodes; empty where it is not set.
pub fn values(evidence: &Evidence, nodes: &[NodeId], name: &str) -> Vec<String> {
    let proof = Proof::of(evidence, nodes);
    let rdma = choose(&proof, Library::Nccl);
    let variables = nccl::variables(&proof, &Tcp::of(&proof).unwrap(), rdma.as_ref());
    let mut values = Vec::new();
    for position in 0..nodes.len() {
        let found = of_node(&variables, position).find(|(other, _)| *other == name);
        values.push(found.map_or("", |(_, value)| value).to_owned());
    }
    values
}

/// The node's ports that this value of `NCCL_IB_HCA` selects, in PCI order.
fn selected(evidence: &Evidence, node: NodeId, list: &str) -> Vec<PortRef> {
    let mut ports = Vec::new();
    for at in evidence.topology.fabric.ports_of(node) {
        let facts = &evidence.port(at).unwrap().facts;
        let name = format!("{}:1", facts.rdma.as_ref().unwrap().device);
        if list[1..].split(',').any(|listed| listed == name) {
            ports.push((facts.link.pci.clone(), at));
        }
    }
    ports.sort();
    ports.into_iter().map(|(_, at)| at).collect()
}

/// The one of `ports` that is on the subnet of `remote`, or else `default`.
fn find_by_subnet(
    evidence: &Evidence,
    ports: &[PortRef],
    remote: PortRef,
    default: PortRef,
) -> PortRef {
    let topology = &evidence.topology;
    let subnet = topology.port(remote).address.trunc();
    let found = ports
        .iter()
        .find(|port| topology.port(**port).address.trunc() == subnet);
    found.copied().unwrap_or(default)
}

/// Whether a job gets RDMA. If so, every connection that NCCL would make must lie on one cable.
pub fn gets_rdma(evidence: &Evidence, nodes: &[NodeId]) -> bool {
    if values(evidence, nodes, "NCCL_NET")[0] == "Socket" {
        return false;
    }
    let lists = values(evidence, nodes, "NCCL_IB_HCA");
    let by_subnet = values(evidence, nodes, "NCCL_IB_SUBNET_AWARE_ROUTING")[0] == "1";
    let only_rings = values(evidence, nodes, "NCCL_ALGO")[0] == "Ring";
    for from in 0..nodes.len() {
        for to in 0..nodes.len() {
            if from == to || (only_rings && to != (from + 1) % nodes.len()) {
                continue;
            }
            let sending = selected(evidence, nodes[from], &lists[from]);
            let listening = selected(evidence, nodes[to], &lists[to]);
            for channel in 0..12 {
                let mut sender = sending[channel % sending.len()];
                let mut listener = listening[channel % listening.len()];
                if by_subnet {
                    sender = find_by_subnet(evidence, &sending, listener, sender);
                    listener = find_by_subnet(evidence, &listening, sender, listener);
                }
                let cabled = &evidence.topology.fabric.segment(sender).ports;
                assert!(cabled.contains(&listener), "{sender:?} to {listener:?}");
            }
        }
    }
    true
}

pub fn said(evidence: &Evidence, nodes: &[NodeId]) -> String {
    let found = shortfalls(&Proof::of(evidence, nodes));
    let sentences: Vec<String> = found.iter().map(ToString::to_string).collect();
    sentences.join(" ")
}

/// The nodes on which the advice swaps a Spark's two plugs, as bits.
fn advised(evidence: &Evidence) -> usize {
    let text = said(evidence, &all_nodes(evidence));
    let mut bits = 0;
    for node in 0..evidence.topology.nodes.len() {
        if text.contains(&format!(
            "the plugs in enp1s0f0np0 and enp1s0f1np1 on n{}",
            node + 1
        )) {
            bits |= 1 << node;
        }
    }
    assert_eq!(
        text.matches("the plugs in").count(),
        usize::count_ones(bits) as usize
    );
    bits
}

#[test]
fn one_of_two_nodes_must_face_the_other_at_each_position() {
    assert!(rule::connects(&["ab", "ac"], &["bc", "ab"], true));
    assert!(!rule::connects(&["ab", "ac"], &["ab", "bc"], true));
    assert!(!rule::connects(&["ab", "ac"], &["bc", "ab"], false));
    assert!(rule::connects(&["r0", "r1"], &["r0", "r1"], false));
    assert!(!rule::connects(&["r0", "r1"], &["r1", "r0"], false));
    assert!(rule::connects(&["ab"], &["bc", "ab"], true));
    assert!(!rule::connects(&["ab", "ac"], &["bc", "ab", "bd"], true));
}

#[test]
fn two_pluggings_of_a_ring_work_and_the_fewest_swaps_mend_each_of_the_others() {
    for count in 3..=6 {
        let all = (1 << count) - 1;
        for turned in 0..=all {
            let ring = sparks(count, turned);
            let nodes = all_nodes(&ring);
            assert_eq!(
                gets_rdma(&ring, &nodes),
                [0, all].contains(&turned),
                "{turned:b}"
            );

            let swapped = advised(&ring);
            assert_eq!(
                swapped.count_ones(),
                turned.count_ones().min((all ^ turned).count_ones())
            );
            let mended = sparks(count, turned ^ swapped);
            assert!(gets_rdma(&mended, &nodes));
            assert_eq!(
                values(&mended, &nodes, "NCCL_IB_HCA")[0].split(',').count(),
                4
            );
        }
    }
}

#[test]
fn the_advice_names_the_plugs_and_what_to_do_with_the_file() {
    let mut triangle = sparks(3, 0b010);
    let nodes = all_nodes(&triangle);
    assert_eq!(
        said(&triangle, &nodes),
        "NCCL connects a ring only where each cable leads from one node's first port to the next one's second, so it \
         gets sockets. Swap the plugs in enp1s0f0np0 and enp1s0f1np1 on n2. Then write the file again with hopring \
         discover, and run hopring apply."
    );
    // Its paths have not been probed when a job is prepared.
    let before = said(&triangle, &nodes);
    triangle.paths.clear();
    assert_eq!(said(&triangle, &nodes), before);

    triangle.topology.subnet = "10.99.0.0/16".parse().unwrap();
    assert!(said(&triangle, &nodes).contains("Run hopring down. Swap the plugs"));
}

#[test]
fn two_neighbours_and_a_bridged_ring_work_however_they_are_plugged() {
    for turned in 0..16 {
        let ring = sparks(4, turned);
        for pair in [[0, 1], [1, 2], [0, 3]] {
            assert!(gets_rdma(&ring, &nodes_at(&pair)));
            assert_eq!(said(&ring, &nodes_at(&pair)), "");
        }
        assert_eq!(
            said(&ring, &nodes_at(&[0, 1, 2])),
            "",
            "no swap closes a chain"
        );
        let bridged = sparks_under(4, turned, "transit: firmware");
        assert_eq!(values(&bridged, &all_nodes(&bridged), "NCCL_NET")[0], "IB");
        assert_eq!(said(&bridged, &all_nodes(&bridged)), "");
    }
}

#[test]
fn a_full_mesh_of_four_is_at_best_a_ring() {
    let mut cables = [[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]];
    // Each order of the cables is another plugging. In all of them, a ring's first cable joins two lower ports.
    for step in 0..60 {
        cables.swap(step % 6, step * step / 7 % 6);
        let full = cards(4, &cables);
        let nodes = all_nodes(&full);
        assert!(!gets_rdma(&full, &nodes));
        assert!(said(&full, &nodes).contains("Swap the plugs in p"));
        for three in [[0, 1, 2], [0, 1, 3], [1, 2, 3]] {
            let nodes = nodes_at(&three);
            assert!(!gets_rdma(&full, &nodes));
            assert_eq!(said(&full, &nodes).matches("the plugs in").count(), 1);
        }
    }

    let mut turning = cards(4, &[[1, 2], [2, 3], [3, 4], [4, 1], [1, 3], [2, 4]]);
    let nodes = all_nodes(&turning);
    assert!(said(&turning, &nodes).contains("Swap the plugs in p0 and p1 on n1."));
    turning.environment[0].ports[0].facts.link.pci = Some("0000:5e:00.0".into());
    assert!(gets_rdma(&turning, &nodes));
    assert_eq!(values(&turning, &nodes, "NCCL_ALGO")[0], "Ring");
    assert_eq!(
        values(&turning, &nodes, "NCCL_IB_HCA")[0],
        "=mlx5_0:1,mlx5_1:1"
    );
}

#[test]
fn a_rail_that_has_failed_on_one_cable_is_left_out_on_all() {
    let triangle = failing(sparks(3, 0), |path| {
        path.rail.0 == 1 && path.from.node != NodeId(2) && path.to.node != NodeId(2)
    });
    let nodes = all_nodes(&triangle);
    assert!(gets_rdma(&triangle, &nodes));
    assert_eq!(
        values(&triangle, &nodes, "NCCL_IB_HCA"),
        ["=rocep1s0f0:1,rocep1s0f1:1"; 3]
    );
    assert_eq!(said(&triangle, &nodes), "");
}

#[test]
fn rails_with_cards_of_their_own_are_swapped_each_for_itself() {
    let mut triangle = sparks(3, 0);
    for port in triangle
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports)
    {
        port.facts.physical_port = None;
    }
    // The west port of n3's second rail.
    triangle.environment[2].ports[1].facts.link.pci = Some("0002:01:00.7".into());
    let nodes = all_nodes(&triangle);
    assert!(gets_rdma(&triangle, &nodes));
    assert!(said(&triangle, &nodes).contains(
        "so it gets fewer rails. Swap the plugs in enP2p1s0f1np1 and enP2p1s0f0np0 on n3. Then"
    ));
}

#[test]
fn rails_in_another_pci_order_give_one_rail() {
    let mut ring = sparks(3, 0);
    ring.environment[1].ports[0].facts.link.pci = Some("0003:01:00.0".into());
    let pair = nodes_at(&[0, 1]);
    assert!(gets_rdma(&ring, &pair));
    assert_eq!(
        values(&ring, &pair, "NCCL_IB_HCA"),
        ["=rocep1s0f1:1", "=rocep1s0f0:1"]
    );
    assert!(said(&ring, &pair).contains(
        "so it gets one rail. On n2, move the plug in enp1s0f0np0 to enP2p1s0f0np0, and the plug in enP2p1s0f0np0 to enp1s0f0np0."
    ));
}

#[test]
fn nccl_is_kept_from_a_ports_other_addresses_or_else_gets_sockets() {
    let mut triangle = sparks(3, 0);
    let nodes = all_nodes(&triangle);
    triangle.topology.subnet = "10.99.0.0/16".parse().unwrap();
    let mut link = triangle.environment[1].ports[0].facts.link.clone();
    link.addresses = vec!["169.254.3.3/16".parse().unwrap()];
    triangle.environment[1].facts.links.insert(0, link);
    assert_eq!(
        values(&triangle, &nodes, "NCCL_IB_ADDR_RANGE")[0],
        "10.77.0.0/21"
    );

    triangle.environment[1].facts.links[0].addresses = vec!["10.77.7.9/24".parse().unwrap()];
    assert_eq!(
        values(&triangle, &nodes, "NCCL_IB_GID_INDEX"),
        ["3", "4", "3"]
    );

    triangle.environment[1].ports[0]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .gid_index = Some(6);
    assert!(!gets_rdma(&triangle, &nodes));
    assert!(
        said(&triangle, &nodes)
            .ends_with("run `sudo ip address del 10.77.7.9/24 dev enp1s0f0np0` on n2.")
    );

    triangle.environment[1].ports[0]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .first_gid = true;
    assert!(gets_rdma(&triangle, &nodes));
}
