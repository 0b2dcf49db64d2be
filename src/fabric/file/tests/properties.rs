//! What holds for every size of fabric and for any text.

use std::collections::HashSet;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::read;
use crate::fabric::NodeId;
use crate::fabric::file::parse;

const KINDS: &[&str] = &[
    "transit: tc",
    "transit: routed",
    "layout: chain\ntransit: tc",
    "layout: chain\ntransit: routed",
    "layout: switch",
];

fn file(kind: &str, ids: &[u8], rails: usize, prefix: u8) -> String {
    let list = |side| {
        format!(
            "{side}: {:?}",
            (0..rails)
                .map(|rail| format!("{side}{rail}"))
                .collect::<Vec<_>>()
        )
    };
    let ports = if kind.contains("switch") {
        list("uplink")
    } else {
        list("west") + ", " + &list("east")
    };
    let nodes: String = ids
        .iter()
        .map(|id| format!("- {{name: n{id}, id: {id}}}\n"))
        .collect();
    format!("{kind}\nsubnet: 10.0.0.0/{prefix}\nports: {{{ports}}}\nnodes:\n{nodes}")
}

fn ids(highest: u8, counts: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = Vec<u8>> {
    prop::sample::subsequence((1..=highest).collect::<Vec<_>>(), counts).prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(77), failure_persistence: None, ..Default::default() })]

    #[test]
    fn addresses_are_unique_hosts_of_the_subnet_or_the_advised_prefix_is_the_longest_that_fits(
        kind in select(KINDS), ids in prop_oneof![ids(254, 2..=128), ids(9, 2..=9)], rails in 1..=8_usize, prefix in 12..=32_u8,
    ) {
        let attempt = |prefix| parse(&file(kind, &ids, rails, prefix), Path::new("t"));
        let topology = attempt(prefix).unwrap_or_else(|error| {
            let advised: u8 = error.message.split_once("Use a /").expect(&error.message).1[..2].parse().unwrap();
            assert!(attempt(advised + 1).is_err());
            attempt(advised).unwrap()
        });
        let mut seen = HashSet::from([topology.subnet.network(), topology.subnet.broadcast()]);
        for node in &topology.nodes {
            prop_assert!(topology.subnet.contains(&node.address) && seen.insert(node.address));
        }
        for (at, port) in topology.ports() {
            let net = port.address;
            prop_assert!(topology.subnet.contains(&net) && seen.insert(net.addr()));
            prop_assert!(net.network() < net.addr() && net.addr() < net.broadcast());
            prop_assert!(!net.contains(&topology.nodes[at.node].address));
            if let Some(peer) = topology.fabric.peer(at) {
                prop_assert_eq!(topology.port(peer).address.trunc(), net.trunc());
            }
        }
    }

    #[test]
    fn appending_a_node_renumbers_only_the_closing_cable(
        kind in select(KINDS), ids in ids(127, 3..=64), rails in 1..=2_usize,
    ) {
        let (before, after) = (read(&file(kind, &ids[..ids.len() - 1], rails, 16)), read(&file(kind, &ids, rails, 16)));
        for (at, port) in before.ports() {
            prop_assert_eq!(before.nodes[at.node].address, after.nodes[at.node].address);
            let closing = kind == "transit: routed" && at.node == NodeId(0) && port.name == "west";
            prop_assert_eq!(after.port(at) == port, !closing);
        }
    }

    #[test]
    fn any_text_gives_a_topology_or_a_placed_message(
        noise in prop_oneof![".{0,40}", r"[-\[\]{}:,&*!<#'0-9a-f/.@% \n\t]{0,6}"], at: Index, cut in 0..4_usize,
    ) {
        let sample = "transit: routed\nsubnet: 10.0.0.0/16\nexpect: {speed: 25G, neighbour_latency: 3us}\nnodes:\n\
                      - &a {name: a, id: 9, west: '3b:00.1', east: [e]}\n- {<<: *a, name: b, id: 1, address: 10.9.0.1}\n";
        let (head, tail) = sample.split_at(at.index(sample.len()));
        let spliced = format!("{head}{noise}{}", &tail[cut.min(tail.len())..]);
        for text in [noise, spliced] {
            match parse(&text, Path::new("t")) {
                Ok(topology) => prop_assert!(topology.nodes.len() >= 2),
                Err(error) => prop_assert!(error.message.split(':').nth(1).unwrap().parse::<usize>().is_ok()),
            }
        }
    }
}
