//! Which of an MPI job's pairs get RDMA, and by which way.

use std::collections::BTreeSet;

use super::networks;
use super::proof::Proof;
use super::rdma::{Library, Pairing, choose};
use super::testing::*;
use super::why_tcp;
use crate::fabric::testing::{nodes_at, with_workstations};
use crate::fabric::{CableId, Outage, Transport};
use crate::facts::Ucx;
use crate::measure::bandwidth::{paths, relays};
use crate::record::run::Evidence;

const OLD_UCX: Library = Library::Ucx(Ucx::Version(1, 13));
const NEW_UCX: Library = Library::Ucx(Ucx::Version(1, 22));

/// Each pair with RDMA as its two nodes' numbers, and its hops if they are more than one.
fn with_rdma(evidence: &Evidence, nodes: &[usize], library: Library) -> String {
    let nodes = nodes_at(nodes);
    let Some(rdma) = choose(&Proof::of(evidence, &nodes), library) else {
        return String::new();
    };
    let mut pairs = Vec::new();
    for ([a, b], hops) in rdma.joined_pairs() {
        let pair = format!("{}{}", a.0 + 1, b.0 + 1);
        pairs.push(match hops {
            1 => pair,
            _ => format!("{pair}:{hops}"),
        });
    }
    pairs.join(" ")
}

fn why(evidence: &Evidence, nodes: &[usize], library: Library) -> String {
    why_tcp::explain(&Proof::of(evidence, &nodes_at(nodes)), library)
}

#[test]
fn on_a_routed_fabric_each_pair_that_shares_a_working_cable_has_rdma() {
    for ucx in [OLD_UCX, NEW_UCX, Library::Libfabric] {
        let four = fabric(4, "transit: routed");
        assert_eq!(with_rdma(&four, &[0, 1, 2, 3], ucx), "12 14 23 34");
        assert_eq!(with_rdma(&four, &[3, 1, 0], ucx), "12 14");
        assert_eq!(with_rdma(&four, &[0, 2], ucx), "");
        assert_eq!(with_rdma(&healed(four, 1), &[0, 1, 2, 3], ucx), "12 14 34");
        let six = fabric(6, "transit: routed");
        assert_eq!(
            with_rdma(&six, &[0, 1, 2, 3, 4, 5], ucx),
            "12 16 23 34 45 56"
        );
        assert_eq!(with_rdma(&six, &[0, 1, 3], ucx), "12");
        let mesh = proven(with_workstations());
        assert_eq!(with_rdma(&mesh, &[0, 1, 4], ucx), "12");
    }
}

#[test]
fn a_cable_whose_rdma_fails_leaves_its_pair_on_tcp_and_no_other() {
    let ring = failing(fabric(4, "transit: routed"), |path| {
        path.transport == Transport::Rdma && path.cables == [CableId(2)]
    });
    assert_eq!(with_rdma(&ring, &[0, 1, 2, 3], OLD_UCX), "12 14 23");
    assert!(why(&ring, &[0, 1, 2, 3], OLD_UCX).contains("failed (no reply)"));
}

#[test]
fn a_new_ucx_gets_only_tcp_until_an_earlier_releases_fabric_is_applied_again() {
    let ring = unguided(fabric(4, "transit: routed"));
    assert_eq!(with_rdma(&ring, &[0, 1, 2, 3], OLD_UCX), "12 14 23 34");
    assert_eq!(with_rdma(&ring, &[0, 1, 2, 3], NEW_UCX), "");
    assert!(why(&ring, &[0, 1, 2, 3], NEW_UCX).ends_with("Run hopring apply."));
}

#[test]
fn on_a_chained_ring_a_new_ucx_takes_the_shorter_way_and_an_old_one_is_told_so() {
    let ring = fabric(5, "transit: firmware");
    let all = [0, 1, 2, 3, 4];
    assert_eq!(
        with_rdma(&ring, &all, NEW_UCX),
        "12 13:2 14:2 15 23 24:2 25:2 34 35:2 45"
    );
    let nodes = nodes_at(&all);
    let proof = Proof::of(&ring, &nodes);
    assert!(choose(&proof, OLD_UCX).unwrap().is_one_way());
    assert_eq!(
        why_tcp::explain_one_way(&proof, OLD_UCX).unwrap(),
        "With UCX 1.19 or later each pair would take the shorter way: 1 hop between neighbours, and 2 at most. \
         Here it is UCX 1.13."
    );

    let unkind = failing(ring, |path| !path.facing);
    assert_eq!(with_rdma(&unkind, &all, OLD_UCX), "12 15 23 34 45");
    assert!(why(&unkind, &all, OLD_UCX).ends_with("UCX 1.19 or later."));
    assert_eq!(with_rdma(&unkind, &all, NEW_UCX).split(' ').count(), 10);
}

#[test]
fn relays_join_every_pair_within_reach_also_round_a_dead_cable() {
    let ring = fabric(4, "transit: relay");
    let all = [0, 1, 2, 3];
    assert_eq!(with_rdma(&ring, &all, NEW_UCX), "12 13:2 14 23 24:2 34");
    assert_eq!(with_rdma(&ring, &all, OLD_UCX), "12 14 23 34");
    assert_eq!(with_rdma(&ring, &[0, 2], OLD_UCX), "13:2");
    assert_eq!(
        with_rdma(&healed(ring, 0), &all, NEW_UCX),
        "12:3 13:2 14 23 24:2 34"
    );

    let chain = fabric(6, "layout: chain\ntransit: relay");
    let all = [0, 1, 2, 3, 4, 5];
    let pairs = with_rdma(&chain, &all, NEW_UCX);
    assert!(pairs.contains("15:4") && !pairs.contains("16"), "{pairs}");
    assert!(why(&chain, &all, NEW_UCX).starts_with("RDMA is relayed through 3 nodes at most"));
}

#[test]
fn a_relay_that_fails_leaves_the_neighbours_their_rdma() {
    let ring = failing(fabric(4, "transit: relay"), |path| {
        path.transport == Transport::Rdma && path.hops > 1
    });
    let nodes = nodes_at(&[0, 1, 2, 3]);
    let rdma = choose(&Proof::of(&ring, &nodes), NEW_UCX).unwrap();
    // Routes would lead UCX into the relays.
    assert!(matches!(rdma.pairing, Pairing::Subnet(_)));
    assert_eq!(rdma.joined_pairs().len(), 4);
}

#[test]
fn a_job_gets_the_relays_only_where_they_beat_tcp() {
    for (relayed, pairs) in [(Some(90.0), 6), (Some(12.0), 4), (None, 4)] {
        let mut ring = fabric(4, "transit: relay");
        let far = Vec::from_iter(
            ring.topology
                .paths
                .between_all()
                .filter(|path| path.hops > 1),
        );
        ring.streams = relays::streams(&ring, &Outage::default(), &far);
        for stream in &mut ring.streams {
            stream.has_run_clean = true;
            stream.gbit_s = match stream.transport {
                Transport::Rdma => relayed,
                Transport::Tcp => Some(20.0),
            };
            if stream.gbit_s.is_none() {
                stream.failure = Some("no reply".into());
            }
        }
        for port in ring.environment.iter_mut().flat_map(|node| &mut node.ports) {
            port.facts.speed_mbps = Some(200_000);
        }
        let all = [0, 1, 2, 3];
        assert_eq!(with_rdma(&ring, &all, NEW_UCX).split(' ').count(), pairs);
        if pairs == 4 {
            assert!(why(&ring, &all, NEW_UCX).contains("and TCP reaches 20"));
        }
    }
}

#[test]
fn each_rails_relays_are_streamed_through_for_a_job_and_for_a_validation() {
    let ring = fabric(4, &format!("transit: relay\n{TWO_RAILS}"));
    let ways = networks::short_ways(&ring.topology, &nodes_at(&[0, 2]), &Outage::default());
    let far = Vec::from_iter(ways.into_iter().flat_map(|network| network.paths));
    let for_job = relays::streams(&ring, &Outage::default(), &far);
    let transports = Vec::from_iter(for_job.iter().map(|stream| stream.transport));
    assert_eq!(
        transports,
        [Transport::Rdma, Transport::Tcp, Transport::Rdma]
    );

    let mut relays = BTreeSet::new();
    for stream in paths::streams(&ring, &Outage::default()) {
        if relays::is_relayed(&ring.topology, &stream) {
            let rail = ring.topology.fabric.segment(stream.from).rail;
            assert!(relays.insert((stream.through(), rail)));
        }
    }
    assert_eq!(relays.len(), 4 * 2);
}
