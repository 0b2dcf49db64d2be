//! What holds for the paths of any graph and any outage.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};

use super::testing::{topology, torus, with_workstations};
use super::*;

/// Any cabling, joined or not, and any outage of it.
fn fabrics() -> impl Strategy<Value = (Fabric, Outage)> {
    let segments = |count: usize| {
        let nodes = Vec::from_iter(0..count);
        let ends =
            prop_oneof![4 => subsequence(nodes.clone(), 2), 1 => subsequence(nodes, 2..=count)];
        (
            Just(count),
            prop::collection::vec(ends.prop_shuffle(), 1..3 * count),
        )
    };
    let lost = |most| prop::collection::vec(any::<Index>(), 0..most);
    ((2..=12_usize).prop_flat_map(segments), lost(5), lost(3)).prop_map(
        |((count, segments), cables, nodes)| {
            let mut used = vec![0; count];
            let mut port = |node: usize| PortRef {
                node: NodeId(node),
                index: (used[node], used[node] += 1).0,
            };
            let segment = |ends: Vec<usize>| {
                let medium = if ends.len() == 2 {
                    Medium::Cable
                } else {
                    Medium::Switch
                };
                Segment::new(medium, Rail(0), ends.into_iter().map(&mut port).collect())
            };
            let fabric = Fabric::new(count, segments.into_iter().map(segment).collect());
            let cables = cables
                .iter()
                .map(|cable| CableId(cable.index(fabric.cables().len())))
                .collect();
            (
                fabric,
                Outage {
                    cables,
                    nodes: nodes.iter().map(|node| NodeId(node.index(count))).collect(),
                    ..Outage::default()
                },
            )
        },
    )
}

/// The fewest hops between two nodes, by a search that shares nothing with the table.
fn distance(fabric: &Fabric, outage: &Outage, from: NodeId, to: NodeId) -> Option<Hops> {
    let works = |port: &&PortRef| {
        !outage.nodes.contains(&port.node) && !outage.cables.contains(&fabric.cable_at(**port))
    };
    let joined = |segment: &Segment| {
        BTreeSet::from_iter(segment.ports.iter().filter(works).map(|port| port.node))
    };
    let mut reached = BTreeSet::from([from]);
    (1..fabric.node_count()).find(|_| {
        let touched: Vec<_> = fabric
            .segments()
            .iter()
            .map(joined)
            .filter(|nodes| !nodes.is_disjoint(&reached))
            .collect();
        reached.extend(touched.into_iter().flatten());
        reached.contains(&to)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_joined_pair_has_a_shortest_path_that_works_both_ways_and_hop_by_hop((fabric, outage) in fabrics()) {
        let table = PathTable::new(&fabric, &outage);
        let nodes = || fabric.node_ids();
        for (from, to) in nodes().flat_map(|from| nodes().map(move |to| (from, to))).filter(|(from, to)| from != to) {
            let path = table.between(from, to);
            prop_assert_eq!(path.map(|path| path.hops), distance(&fabric, &outage, from, to));
            let Some(path) = path else { continue };
            let (visited, crossed) = (table.nodes(&path), table.cables(&path));
            prop_assert!(path.facing && visited.len() == path.hops + 1);
            prop_assert!(visited.iter().all(|node| !outage.nodes.contains(node)) && crossed.iter().all(|cable| !outage.cables.contains(cable)));
            prop_assert_eq!(Vec::from_iter(table.cables(&table.between(to, from).unwrap()).into_iter().rev()), crossed);
            let forwarded = std::iter::successors(Some(from), |at| Some(table.next_hop(&table.between(*at, to)?).node));
            prop_assert_eq!(Vec::from_iter(forwarded.take(visited.len() + 1)), visited);
        }
    }

    #[test]
    fn a_fabric_has_a_loop_exactly_if_it_can_lose_a_cable((fabric, _) in fabrics()) {
        let holds = |dead: Option<CableId>| PathTable::new(&fabric, &Outage::of_cables(dead)).cut_off_from(NodeId(0)).is_none();
        if holds(None) {
            prop_assert_eq!(fabric.has_loop(), fabric.cable_ids().any(|cable| holds(Some(cable))));
        }
    }

    #[test]
    fn a_pairs_two_facing_paths_share_no_cable_and_cover_the_ring(count in 2..=32_usize, from: Index, to: Index) {
        let (ring, from) = (topology(count, "transit: tc"), NodeId(from.index(count)));
        let to = NodeId((from.0 + 1 + to.index(count - 1)) % count);
        let paths = ring.fabric.ports_of(from).flat_map(|port| ring.paths.facing(port)).filter(|path| path.to.node == to);
        let mut crossed: Vec<CableId> = paths.flat_map(|path| ring.paths.cables(&path)).collect();
        crossed.sort_unstable();
        prop_assert_eq!(crossed, Vec::from_iter((0..count).map(CableId)));
    }
}

#[test]
fn solver_nodes_keep_off_a_lan_until_it_is_the_only_way() {
    let topology = with_workstations();
    let hops = |dead: &[usize]| {
        topology
            .paths_round(&Outage::of_cables(dead.iter().copied().map(CableId)))
            .between(NodeId(0), NodeId(2))
            .unwrap()
            .hops
    };
    assert_eq!([hops(&[]), hops(&[0]), hops(&[0, 2])], [2, 2, 1]);
}

/// A release that routed an applied mesh otherwise would report drift on every node.
#[test]
fn ties_in_a_torus_are_settled_as_they_were_released() {
    let torus = torus(4);
    let route = |to| {
        let nodes = torus
            .paths
            .nodes(&torus.paths.between(NodeId(0), NodeId(to)).unwrap());
        format!("{:?}\n", Vec::from_iter(nodes.iter().map(|node| node.0)))
    };
    insta::assert_snapshot!(String::from_iter((1..16).map(route)));
}
