//! Which transport a job gets, and why.

use proptest::prelude::*;

use super::networks::pairs;
use super::proof::Proof;
use super::rdma::{Library, Pairing, choose};
use super::tcp::Tcp;
use super::testing::*;
use super::{cut, why_tcp};
use crate::fabric::testing::nodes_at;
use crate::fabric::testing::{full_mesh, with_workstations};
use crate::fabric::{CableId, NodeId, Outage, PortRef, Transport};
use crate::facts::{ForeignRoute, Ucx};
use crate::measure::connection::Addresses;
use crate::plan::wanted::routes;
use crate::record::run::{Evidence, Outcome};

const OLD_UCX: Library = Library::Ucx(Ucx::Version(1, 13));
const NEW_UCX: Library = Library::Ucx(Ucx::Version(1, 22));

/// The chosen ports and how they pair, or else why some of UCX's pairs, or all of NCCL's, have none.
fn choice(evidence: &Evidence, nodes: &[usize], library: Library) -> String {
    let nodes = nodes_at(nodes);
    let proof = Proof::of(evidence, &nodes);
    let chosen = choose(&proof, library);
    let Some(rdma) = chosen.filter(|rdma| library == Library::Nccl || rdma.joins_all(&proof))
    else {
        return why_tcp::explain(&proof, library);
    };
    let ports = rdma
        .devices
        .iter()
        .map(|device| format!("{}:{}", proof.name(device.at.node), proof.netdev(device.at)));
    format!(
        "{:?}, {} hops: {}",
        rdma.pairing,
        rdma.most_hops(&proof),
        Vec::from_iter(ports).join(" ")
    )
}

#[test]
fn two_neighbours_use_the_ports_that_face_each_other_on_every_rail() {
    for transit in ["routed", "tc", "firmware"] {
        let ring = fabric(5, &format!("transit: {transit}"));
        assert_eq!(
            choice(&ring, &[1, 2], OLD_UCX),
            "Any, 1 hops: n2:east0 n3:west0"
        );
        assert_eq!(
            choice(&ring, &[0, 4], OLD_UCX),
            "Any, 1 hops: n1:west0 n5:east0"
        );
        let ring = fabric(5, &format!("transit: {transit}\n{TWO_RAILS}"));
        assert_eq!(
            choice(&ring, &[1, 2], OLD_UCX),
            "Subnet(24), 1 hops: n2:e0 n2:e1 n3:w0 n3:w1"
        );
    }
}

#[test]
fn two_nodes_further_apart_take_the_shorter_way_or_else_the_other() {
    let ring = fabric(5, "transit: tc");
    assert_eq!(
        choice(&ring, &[0, 3], OLD_UCX),
        "Any, 2 hops: n1:west0 n4:east0"
    );
    assert_eq!(
        choice(&healed(ring, 4), &[0, 3], OLD_UCX),
        "Any, 3 hops: n1:east0 n4:west0"
    );
}

#[test]
fn each_pair_of_a_triangle_or_a_full_mesh_has_its_own_cable() {
    let expected = "Subnet(24), 1 hops: n1:west0 n1:east0 n2:west0 n2:east0 n3:west0 n3:east0";
    assert_eq!(
        choice(&fabric(3, "transit: routed"), &[0, 1, 2], OLD_UCX),
        expected
    );
    assert_eq!(
        choice(&proven(full_mesh()), &[0, 1, 2, 3], OLD_UCX)
            .matches(" n")
            .count(),
        12
    );
    assert_eq!(
        choice(&proven(full_mesh()), &[0, 1, 3], OLD_UCX)
            .matches(" n")
            .count(),
        6
    );
}

#[test]
fn a_whole_layer_2_ring_uses_one_side_whose_every_path_passed() {
    let ring = fabric(4, "transit: tc");
    assert_eq!(
        choice(&ring, &[0, 1, 2, 3], NEW_UCX),
        "Any, 3 hops: n1:east0 n2:east0 n3:east0 n4:east0"
    );
    let is_one = |from: PortRef, to: PortRef, index| {
        [from, to] == [NodeId(2), NodeId(0)].map(|node| PortRef { node, index })
    };
    let mut ring = failing(ring, |path| is_one(path.from, path.to, 1));
    assert!(choice(&ring, &[0, 1, 2, 3], NEW_UCX).ends_with("n4:west0"));
    ring.paths
        .iter_mut()
        .filter(|path| is_one(path.from, path.to, 0))
        .for_each(|path| path.outcome = Outcome::not_checked("no"));
    assert!(choice(&ring, &[0, 1, 2, 3], NEW_UCX).contains(" failed (no"));
    ring.paths.retain(|path| path.facing);
    assert!(choose(&Proof::of(&ring, &nodes_at(&[0, 1, 2, 3])), NEW_UCX).is_none());
}

#[test]
fn ucx_is_not_left_to_route_between_soft_roce_devices_that_it_takes_for_one() {
    let mut chain = fabric(3, "layout: chain\ntransit: tc");
    let ports = chain
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports);
    ports
        .filter_map(|port| port.facts.rdma.as_mut())
        .for_each(|rdma| rdma.soft = true);
    let unprobed = Evidence {
        paths: Vec::new(),
        ..chain.clone()
    };
    assert!(
        choice(&unprobed, &[0, 1, 2], NEW_UCX)
            .starts_with("UCX cannot tell the Soft-RoCE devices of n2 apart")
    );
    assert!(choice(&chain, &[0, 1, 2], OLD_UCX).contains("here it is UCX 1.13"));
    chain.environment[1].ports[0]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .gid_index = Some(1);
    assert!(choice(&chain, &[0, 1, 2], NEW_UCX).starts_with("Route"));
}

#[test]
fn a_layer_2_chain_or_a_healed_ring_needs_a_ucx_that_reads_routes() {
    let chain = fabric(3, "layout: chain\ntransit: tc");
    assert_eq!(
        choice(&chain, &[0, 1, 2], NEW_UCX),
        "Route, 2 hops: n1:east0 n2:west0 n2:east0 n3:west0"
    );
    assert!(
        choice(&chain, &[0, 1, 2], OLD_UCX)
            .ends_with("here it is UCX 1.13. For RDMA, use an MPI with UCX 1.19 or later.")
    );
    let mut ring = healed(fabric(4, "transit: firmware"), 0);
    let expected = "Route, 3 hops: n1:west0 n2:east0 n3:west0 n3:east0 n4:west0 n4:east0";
    assert_eq!(choice(&ring, &[0, 1, 2, 3], NEW_UCX), expected);
    // Someone's own route leads across the dead cable, in place of the one that heal withdrew.
    let route = ForeignRoute {
        is_dynamic: false,
        to: ring.topology.subnet,
        via: None,
        port: Some("west0".into()),
    };
    ring.environment[2].facts.routes.push(route);
    let nodes = nodes_at(&[0, 1, 2, 3]);
    let rdma = choose(&Proof::of(&ring, &nodes), NEW_UCX).unwrap();
    assert_eq!(rdma.pairing, Pairing::Subnet(30));
}

#[test]
fn ports_that_differ_in_their_gid_index_need_a_newer_ucx_unless_it_finds_them_itself() {
    let mut triangle = fabric(3, "transit: routed");
    triangle.environment[2].ports[0]
        .facts
        .rdma
        .as_mut()
        .unwrap()
        .gid_index = Some(7);
    assert!(
        choice(&triangle, &[0, 1, 2], OLD_UCX)
            .starts_with("The fabric's GID has a different index on each port of n3")
    );
    assert!(choice(&triangle, &[0, 1, 2], NEW_UCX).starts_with("Subnet"));
    triangle.environment[2]
        .ports
        .iter_mut()
        .for_each(|port| port.facts.rdma.as_mut().unwrap().first_gid = true);
    assert!(choice(&triangle, &[0, 1, 2], OLD_UCX).starts_with("Subnet"));
}

#[test]
fn tcp_comes_with_its_cause_and_what_would_give_rdma() {
    let mut dark = failing(fabric(4, "transit: tc"), |path| {
        path.cables.contains(&CableId(2))
    });
    dark.environment[2].ports[1].facts.link.carrier = false;
    let mut deviceless = fabric(2, "layout: switch");
    deviceless.environment[1].ports[0].facts.rdma = None;
    let explained = [
        choice(&fabric(4, "transit: routed"), &[0, 1, 2, 3], NEW_UCX),
        choice(&proven(with_workstations()), &[0, 4], NEW_UCX),
        choice(&fabric(2, "transit: routed\nroce: off"), &[0, 1], NEW_UCX),
        choice(
            &fabric(2, "transit: routed"),
            &[0, 1],
            Library::Ucx(Ucx::Missing),
        ),
        choice(&dark, &[0, 1, 2], NEW_UCX),
        choice(&deviceless, &[0, 1], NEW_UCX),
        choice(
            &failing(fabric(3, "transit: routed"), |path| {
                path.cables == [CableId(1)]
            }),
            &[0, 1, 2],
            NEW_UCX,
        ),
    ];
    insta::assert_snapshot!(explained.join("\n"));
}

#[test]
fn nccl_keeps_to_rails_where_it_can_and_else_to_a_ring_of_neighbours() {
    let rails = fabric(3, &format!("transit: tc\n{TWO_RAILS}"));
    assert_eq!(
        choice(&rails, &[0, 1, 2], Library::Nccl),
        "Any, 2 hops: n1:e0 n1:e1 n2:e0 n2:e1 n3:e0 n3:e1"
    );
    let routed = fabric(4, "transit: routed");
    assert!(choice(&routed, &[0, 1, 2, 3], Library::Nccl).starts_with("Subnet(24), 1 hops"));
    assert!(
        choice(&routed, &[0, 1, 2], Library::Nccl).starts_with("No RoCE cable joins n1 and n3")
    );
}

#[test]
fn tcp_takes_the_node_addresses_and_ports_only_in_their_place() {
    let netdevs = |evidence: &Evidence, nodes: &[usize]| {
        Tcp::of(&Proof::of(evidence, &nodes_at(nodes)))
            .map(|tcp| (tcp.netdevs.join(" "), tcp.may_bind))
            .map_err(|error| error.message)
    };
    let chain = fabric(3, "layout: chain\ntransit: routed");
    assert_eq!(
        netdevs(&chain, &[0, 1, 2]).unwrap().0,
        "hopring0 hopring0 hopring0"
    );
    assert!(
        netdevs(&without_node_devices(chain.clone()), &[0, 1, 2])
            .unwrap_err()
            .contains("Run hopring apply")
    );
    assert_eq!(
        netdevs(&without_node_devices(chain), &[1, 2]).unwrap().0,
        "east0 west0"
    );

    let east = |may_bind| Ok(("east0 east0 east0".to_owned(), may_bind));
    let bridged = without_node_devices(fabric(3, "transit: tc"));
    assert_eq!(
        netdevs(
            &without_node_devices(fabric(3, "transit: routed")),
            &[0, 1, 2]
        ),
        east(true)
    );
    assert_eq!(netdevs(&bridged, &[0, 1, 2]), east(true));
    assert_eq!(
        netdevs(&failing(bridged, |path| !path.facing), &[0, 1, 2]),
        east(false)
    );

    let mut pair = failing(fabric(2, "transit: routed"), |path| {
        path.cables == [CableId(0)]
    });
    pair.node_paths[0].outcome = Outcome::fail("no reply");
    assert_eq!(netdevs(&pair, &[0, 1]).unwrap().0, "west0 east0");
    assert!(
        netdevs(&failing(pair, |_| true), &[0, 1])
            .unwrap_err()
            .contains("of n1 and n2 is not proven")
    );
}

#[test]
fn a_refusal_names_the_cut_or_the_cable_to_heal_round() {
    let ring = fabric(4, "transit: routed");
    let explain = |dead: Outage| {
        cut::explain(
            &Proof::of(&ring, &nodes_at(&[0, 2])),
            (NodeId(0), NodeId(2)),
            &dead,
            &Outage::default(),
        )
    };
    let explained = [
        explain(Outage::of_cables([CableId(1)])),
        explain(Outage {
            cables: [CableId(3)].into(),
            nodes: [NodeId(1)].into(),
            ..Outage::default()
        }),
        explain(Outage::of_cables([CableId(3)])),
    ];
    insta::assert_snapshot!(explained.join("\n"));
}

/// The pairs to which the manual promises RDMA where every path that can pass has. Cable `n` leads from node `n` to the next.
fn promised_pairs(
    count: usize,
    layout: &str,
    transit: &str,
    nodes: &[usize],
    dead: Option<usize>,
) -> usize {
    let cables = if layout == "ring" { count } else { count - 1 };
    let mut promised = 0;
    for (a, b) in pairs(nodes) {
        let mut ways = Vec::new();
        if (a..b).all(|cable| Some(cable) != dead) {
            ways.push(b - a);
        }
        if cables == count && (0..a).chain(b..count).all(|cable| Some(cable) != dead) {
            ways.push(count - (b - a));
        }
        let reach = match transit {
            "routed" => 1,
            "relay" => 4,
            _ => count,
        };
        promised += usize::from(ways.iter().any(|hops| *hops <= reach));
    }
    promised
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(12), cases: 1500, ..Default::default() })]

    /// Pairs the devices as UCX would, from the addresses and the planned routes alone. TCP needs a reason.
    #[test]
    fn whatever_ucx_would_pair_has_passed_and_joins_every_promised_pair(
        count in 2..=7usize,
        layout in prop::sample::select(&["ring", "chain"][..]),
        transit in prop::sample::select(&["routed", "tc", "firmware", "relay"][..]),
        rails in prop::sample::select(&["", TWO_RAILS][..]),
        members in 0..128usize,
        dead in prop::option::of(0..7usize),
        broken in prop::option::of(0..500usize),
    ) {
        let mut evidence = fabric(count, &format!("layout: {layout}\ntransit: {transit}\n{rails}"));
        let dead = dead.filter(|_| layout == "ring").map(|cable| cable % count);
        if let Some(cable) = dead {
            evidence = healed(evidence, cable);
        }
        let mut has_broken_path = false;
        if let Some(broken) = broken.and_then(|number| evidence.paths.get(number)).cloned() {
            has_broken_path = true;
            evidence = failing(evidence, |path| (path.from, path.to, path.transport) == (broken.from, broken.to, broken.transport));
        }
        let nodes = Vec::from_iter((0..count).filter(|node| members >> node & 1 == 1));
        let ids = nodes_at(&nodes);
        let proof = Proof::of(&evidence, &ids);
        let promised = promised_pairs(count, layout, transit, &nodes, dead);
        let Some(rdma) = choose(&proof, NEW_UCX) else {
            prop_assert!(
                has_broken_path || promised == 0,
                "{}", why_tcp::explain(&proof, NEW_UCX)
            );
            return Ok(());
        };
        let devices = Vec::from_iter(&rdma.devices);
        let mut joined = std::collections::BTreeSet::new();
        for (a, b) in pairs(&devices).filter(|(a, b)| a.at.node != b.at.node) {
            let is_paired = match rdma.pairing {
                Pairing::Any => true,
                Pairing::Subnet(prefix) => (a.address.to_bits() ^ b.address.to_bits()).leading_zeros() >= prefix.into(),
                Pairing::Route => {
                    let outage = Outage::of_cables(dead.map(CableId));
                    let mut routes = routes::of_node(&evidence.topology, a.at.node, &outage);
                    routes.extend(routes::to_short_ways(&evidence.topology, a.at.node, &outage));
                    routes.iter().any(|(port, route)| *port == a.at && !route.unreachable && route.to.contains(&b.address))
                }
            };
            if is_paired {
                let tried = if rdma.addresses == Addresses::ShortWay { &evidence.short_ways } else { &evidence.paths };
                let probes = tried.iter().filter(|path| path.transport == Transport::Rdma);
                let probes = Vec::from_iter(probes.filter(|path| [[a.at, b.at], [b.at, a.at]].contains(&[path.from, path.to])));
                prop_assert!(!probes.is_empty() && probes.iter().all(|path| path.outcome.passed()));
                joined.insert((a.at.node, b.at.node));
            }
        }
        prop_assert_eq!(joined.len(), rdma.joined_pairs().len());
        prop_assert!(has_broken_path || joined.len() == promised, "{joined:?} of {promised}");
    }
}
