//! Any connected cabling, with any addresses on it.

use proptest::collection::vec;
use proptest::prelude::*;

use super::Sightings;
use super::tests::{discovered, place, preflight, sightings};
use crate::fabric::PortRef;
use crate::facts::ForeignRoute;

/// Few, so that they often meet. The last is the default subnet.
const NETWORKS: [(&str, u8); 6] = [
    ("192.168.1", 24),
    ("192.168.2", 24),
    ("192.168.1", 16),
    ("169.254.7", 16),
    ("192.168.3", 32),
    ("10.77.0", 24),
];
const PORTS: usize = 8;

/// The nodes in a chain, with more cables between any two, or all on a switch with any of their ports.
fn cablings() -> impl Strategy<Value = Sightings> {
    (2..=5usize, vec((0..5usize, 1..5usize), 0..4), any::<bool>()).prop_map(
        |(count, more, is_switched)| {
            let mut seen = sightings(count, PORTS, &[]);
            let mut used = vec![0; count];
            let mut next = |node: usize| place(node, (used[node], used[node] += 1).0);
            if is_switched {
                let ports = Vec::from_iter(
                    (0..count)
                        .chain(more.iter().map(|(node, _)| node % count))
                        .map(&mut next),
                );
                for port in &ports {
                    let mut hearers = Vec::from_iter(
                        ports
                            .iter()
                            .copied()
                            .filter(|other| other.node != port.node),
                    );
                    hearers.sort();
                    seen.flooded.insert(*port, hearers);
                }
                return seen;
            }
            let more = more
                .iter()
                .map(|(node, step)| (node % count, (node + step) % count))
                .filter(|(a, b)| a != b);
            for (a, b) in (1..count).map(|node| (node - 1, node)).chain(more) {
                let [a, b] = [a, b].map(&mut next);
                seen.cabled.extend([(a, vec![b]), (b, vec![a])]);
            }
            seen
        },
    )
}

fn fabrics() -> impl Strategy<Value = Sightings> {
    let address = (0..NETWORKS.len(), 0..12u8);
    let port = (
        vec(address, 0..3),
        prop::sample::select(&[68, 1500, 9000, 65520, 65535][..]),
        any::<bool>(),
    );
    (
        cablings(),
        vec(port, 5 * 3),
        prop::option::of(0..NETWORKS.len()),
    )
        .prop_map(|(mut seen, ports, management)| {
            let ends = Vec::from_iter(seen.all().filter(|at| at.index < 3));
            for (PortRef { node, index }, (addresses, mtu, has_card)) in ends.into_iter().zip(ports)
            {
                let port = &mut seen.ports[node][index];
                let spelt = |(network, host): (usize, u8)| {
                    format!("{}.{host}/{}", NETWORKS[network].0, NETWORKS[network].1)
                };
                port.link.addresses = addresses
                    .into_iter()
                    .map(|address| spelt(address).parse().unwrap())
                    .collect();
                port.link.mtu = mtu;
                port.rdma = has_card.then(Default::default);
                seen.nodes[node].links.push(port.link.clone());
            }
            let to =
                management.map(|network| format!("{}.0/24", NETWORKS[network].0).parse().unwrap());
            seen.nodes[0].routes.extend(to.map(|to| ForeignRoute {
                is_dynamic: false,
                to,
                via: None,
                port: Some("mgmt".into()),
            }));
            seen
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 512, failure_persistence: None, ..Default::default() })]

    #[test]
    fn there_is_always_a_file_that_plan_accepts_and_each_port_and_address_is_in_it_or_named(seen in fabrics()) {
        let (topology, left_out) = discovered(&seen, None).unwrap();
        prop_assert!(preflight(&seen, &topology).is_ok());
        for at in seen.all() {
            let link = &seen.port(at).link;
            let node = &topology.nodes[topology.position(&format!("n{}", at.node.0 + 1)).unwrap()];
            let lines = left_out.iter().flat_map(|entry| entry.lines()).map(str::trim_start);
            let said: Vec<&str> = lines.filter(|line| line.starts_with(&format!("{} {}: ", node.name, link.name))).collect();
            let Some(port) = node.ports.iter().find(|port| port.device.to_string() == link.name) else {
                prop_assert_eq!(said.len(), 1);
                continue;
            };
            for address in &link.addresses {
                let is_named = said.iter().any(|line| line.contains(&format!(" {address}")));
                prop_assert!(*address == port.address || is_named, "{address}: {left_out:?}");
            }
            prop_assert!(port.mtu >= link.mtu || said.iter().any(|line| line.contains("MTU")));
        }
    }
}
