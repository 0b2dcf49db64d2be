use super::*;
use crate::fabric::testing::{full_mesh, mesh, meshes, star, topology, with_workstations};
use crate::fabric::{Cable, CableId, NodeId, PortRef, Topology, Transport};
use crate::facts::fact::Fact;
use crate::plan::probe::spec::{BEACONS, Heard, ProbeFailure};
use crate::record::finding::{Code, Severity};
use crate::record::run::{Outcome, PathRecord, PortRecord};
use crate::testing;

/// A port of the nodes `n1` onwards, as a report names it.
fn at(evidence: &Evidence, label: &str) -> PortRef {
    evidence
        .topology
        .fabric
        .ports()
        .find(|port| evidence.topology.label(*port) == label)
        .unwrap()
}

pub fn port<'a>(evidence: &'a mut Evidence, label: &str) -> &'a mut PortRecord {
    evidence.port_mut(at(evidence, label)).unwrap()
}

fn large_frames_lost() -> Outcome {
    Outcome {
        failure: Some(ProbeFailure::LargeFramesLost),
        ..Outcome::fail("no answer")
    }
}

/// Every port is up, has its GID, and hears each of the ports that `heard` names.
fn evidence(topology: Topology, heard: impl Fn(&Evidence, PortRef) -> Vec<PortRef>) -> Evidence {
    let mut evidence = testing::healthy(topology).evidence;
    for at in evidence.ports().map(|(at, _)| at).collect::<Vec<_>>() {
        let senders = heard(&evidence, at);
        let port = evidence.port_mut(at).unwrap();
        port.heard = Fact::Seen(
            senders
                .into_iter()
                .map(|from| Heard {
                    from,
                    beacons: BEACONS,
                })
                .collect(),
        );
        (port.facts.link.up, port.facts.link.carrier) = (true, true);
        port.facts
            .rdma
            .iter_mut()
            .for_each(|rdma| (rdma.gid_index, rdma.device_node) = (Some(3), true));
    }
    evidence
}

fn sound(count: usize, head: &str) -> Evidence {
    as_cabled(topology(count, head))
}

pub fn as_cabled(topology: Topology) -> Evidence {
    evidence(topology, |evidence, at| {
        evidence
            .topology
            .fabric
            .segment(at)
            .ports
            .iter()
            .copied()
            .filter(|other| *other != at)
            .collect()
    })
}

fn failing(mut evidence: Evidence, which: impl Fn(&PathRecord) -> bool) -> Evidence {
    evidence
        .paths
        .iter_mut()
        .filter(|path| which(path))
        .for_each(|path| (path.outcome, path.latency_us) = (Outcome::fail("no answer"), None));
    evidence
}

fn errors(run: &Run) -> Vec<String> {
    let errors = run
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error);
    errors
        .map(|finding| {
            format!(
                "{} {}",
                finding.code,
                finding.node.as_deref().unwrap_or("-")
            )
        })
        .collect()
}

const FABRICS: [&str; 4] = [
    "transit: tc",
    "transit: routed",
    "layout: chain\ntransit: tc",
    "layout: switch",
];

#[test]
fn a_path_that_fails_only_between_short_way_addresses_fails_the_fabric() {
    let mut ring = sound(4, "transit: firmware");
    let is_rdma = |path: &&PathRecord| path.transport == Transport::Rdma;
    ring.short_ways = ring.paths.iter().filter(is_rdma).take(2).cloned().collect();
    assert_eq!(conclude(ring.clone()).verdict, Verdict::Pass);
    ring.short_ways[1].outcome = Outcome::fail("no answer");
    let run = conclude(ring);
    assert_eq!(run.verdict, Verdict::Fail);
    assert_eq!(errors(&run), ["path-failed -"]);
}

#[test]
fn a_sound_fabric_passes_and_any_one_required_path_fails_it_with_one_error() {
    for topology in (2..=5)
        .flat_map(|count| FABRICS.map(|head| topology(count, head)))
        .chain(meshes())
    {
        let (count, head) = (topology.nodes.len(), topology.layout);
        let evidence = as_cabled(topology);
        let run = conclude(evidence.clone());
        assert_eq!(
            (run.verdict, run.hops_verified),
            (Verdict::Pass, true),
            "{count} {head}: {:?}",
            run.findings
        );
        for (index, outcome) in (0..evidence.paths.len()).flat_map(|index| {
            [
                (index, Outcome::fail("x")),
                (index, Outcome::not_checked("x")),
            ]
        }) {
            let mut broken = evidence.clone();
            broken.paths[index].outcome = outcome;
            let (required, run) = (broken.paths[index].required, conclude(broken));
            assert_eq!(
                (run.verdict == Verdict::Fail, errors(&run).len()),
                (required, required.into()),
                "{count} {head} {index}"
            );
        }
    }
}

#[test]
fn a_silent_cable_degrades_a_ring_but_fails_a_chain() {
    for (head, verdict) in [
        ("transit: tc", Verdict::Degraded),
        ("layout: chain\ntransit: tc", Verdict::Fail),
    ] {
        let mut evidence = failing(sound(5, head), |path| path.cables.contains(&CableId(1)));
        port(&mut evidence, "n3 west").heard = Fact::Seen(Vec::new());
        let run = conclude(evidence);
        assert_eq!(
            (run.verdict, errors(&run), run.chain.len()),
            (verdict, vec!["cable-silent n2".into()], 0)
        );
    }
}

#[test]
fn beacons_that_are_passed_on_verify_nothing_until_counters_do() {
    let flooded = |evidence: &Evidence, port: PortRef| {
        evidence
            .ports()
            .map(|(other, _)| other)
            .filter(|other| other.node != port.node && other.index != port.index)
            .collect()
    };
    let mut evidence = evidence(topology(4, "transit: firmware"), flooded);
    let run = conclude(evidence.clone());
    assert_eq!(
        (run.verdict, run.hops_verified, run.chain.len()),
        (Verdict::Pass, false, 0)
    );
    for Cable { from, to } in evidence.topology.fabric.cables().to_vec() {
        evidence.port_mut(from).unwrap().counted_peer = to;
    }
    assert!(conclude(evidence).hops_verified);
}

#[test]
fn functions_of_one_port_that_hear_each_others_rails_are_cabled_rightly_but_crossed_rails_are_not()
{
    let head = "transit: routed\nports: {west: [w0, w1], east: [e0, e1]}";
    let other_function = |port: PortRef| PortRef {
        index: port.index ^ 1,
        ..port
    };
    let shared = evidence(topology(3, head), |evidence, at| {
        evidence
            .topology
            .fabric
            .peer(at)
            .into_iter()
            .flat_map(|peer| [peer, other_function(peer)])
            .collect()
    });
    assert_eq!(conclude(shared).verdict, Verdict::Pass);
    let crossed = evidence(topology(3, head), |evidence, at| {
        vec![other_function(evidence.topology.fabric.peer(at).unwrap())]
    });
    assert_eq!(errors(&conclude(crossed)), ["miscabled n1"]);
}

#[test]
fn failures_are_traced_to_the_one_place_that_explains_them() {
    let traced = |which: &dyn Fn(&PathRecord) -> bool| {
        errors(&conclude(failing(sound(5, "transit: tc"), which)))
    };
    let rdma = |path: &PathRecord| path.transport == Transport::Rdma;
    assert_eq!(
        traced(&|path| rdma(path) && [path.from.node, path.to.node].contains(&NodeId(3))),
        ["rdma-blocked n4"]
    );
    assert_eq!(
        traced(&|path| path.facing
            && path.cables.contains(&CableId(1))
            && path.cables.contains(&CableId(2))),
        ["transit-failed n3"]
    );
    assert_eq!(
        traced(&|path| rdma(path) && path.hops > 1),
        ["transit-failed -"]
    );
    assert_eq!(
        traced(&|path| !rdma(path) && path.to.node == NodeId(1)),
        ["path-failed n2"]
    );
    assert_eq!(traced(&rdma), ["rdma-blocked -"]);
}

#[test]
fn a_rise_of_under_half_a_microsecond_is_no_regression_even_where_it_is_over_a_quarter() {
    let steady_at = |us: f64| {
        let mut evidence = sound(3, "transit: tc");
        for latency in evidence
            .paths
            .iter_mut()
            .filter_map(|path| path.latency_us.as_mut())
        {
            *latency = crate::record::run::Latency {
                min: us,
                p50: us,
                p99: us,
                ..latency.clone()
            };
        }
        evidence
    };
    let regressions =
        |us| super::slowdown::findings(&steady_at(us), &steady_at(1.0), Severity::Error).len();
    assert_eq!([1.0, 1.45, 1.55].map(regressions), [0, 0, 3]);
}

#[test]
fn a_baseline_shows_what_got_worse_and_passes_over_noise() {
    let before = sound(3, "transit: tc");
    let codes = |edit: &dyn Fn(&mut Evidence)| {
        let mut now = before.clone();
        edit(&mut now);
        let found = [changes::differences, super::slowdown::findings]
            .map(|of| of(&now, &before, Severity::Error))
            .concat();
        found
            .iter()
            .map(|finding| format!("{:?} {}", finding.severity, finding.code))
            .collect::<Vec<_>>()
    };
    let slow = |now: &mut Evidence, floor_too: bool| {
        for latency in now
            .paths
            .iter_mut()
            .filter(|path| path.cables == [CableId(0)])
            .filter_map(|path| path.latency_us.as_mut())
        {
            (latency.p50, latency.min) = (
                latency.p50 * 10.0,
                latency.min * if floor_too { 10.0 } else { 1.0 },
            );
        }
    };
    assert_eq!(codes(&|now| slow(now, false)), [""; 0]);
    assert_eq!(codes(&|now| slow(now, true)), ["Error latency-regressed"]);
    assert_eq!(
        codes(&|now| now.environment[1].ports[0].facts.speed_mbps = Some(1000)),
        ["Error speed-changed"]
    );
    let transit = |now: &mut Evidence| {
        let through = now.paths.iter_mut().filter(|path| {
            path.facing && path.cables.contains(&CableId(0)) && path.cables.contains(&CableId(1))
        });
        through
            .filter_map(|path| path.latency_us.as_mut())
            .for_each(|latency| (latency.min, latency.p50) = (50.0, 60.0));
    };
    assert_eq!(codes(&transit), ["Error latency-regressed"]);
    let waited = |now: &mut Evidence| {
        now.paths
            .iter_mut()
            .filter_map(|path| path.latency_us.as_mut())
            .for_each(|l| l.polled = false)
    };
    assert_eq!(codes(&waited), ["Error baseline-unusable"]);
    assert_eq!(
        codes(&|now| now.paths.iter_mut().for_each(|path| path.latency_us = None)),
        ["Warning latency-not-checked"]
    );
    assert_eq!(
        codes(&|now| *now = failing(now.clone(), |path| !path.required)),
        ["Error path-lost"]
    );
    assert_eq!(
        codes(&|now| *now = failing(now.clone(), |path| path.cables.contains(&CableId(1)))),
        [""; 0]
    );
    let degraded = failing(before.clone(), |path| path.cables.contains(&CableId(1)));
    assert_eq!(
        super::slowdown::findings(&before, &degraded, Severity::Error)[0].code,
        Code::BaselinePartial
    );
    assert_eq!(
        codes(&|now| now.environment[1].facts.kernel = "7.0".into()),
        ["Info kernel-changed"]
    );
}

#[test]
fn cabling_that_could_not_be_checked_is_said_so() {
    let mut evidence = sound(3, "transit: tc");
    evidence.environment[1]
        .ports
        .iter_mut()
        .for_each(|port| port.heard = Fact::NotAsked);
    let run = conclude(evidence);
    assert!(
        !run.hops_verified
            && run
                .findings
                .iter()
                .any(|finding| finding.code == Code::HopsUnverified)
    );
}

#[test]
fn a_switch_without_jumbo_frames_is_not_taken_for_a_firewall() {
    let mut evidence = sound(3, "layout: switch");

    evidence
        .paths
        .iter_mut()
        .for_each(|path| path.outcome = large_frames_lost());
    assert_eq!(errors(&conclude(evidence)), ["mtu-mismatch -"]);

    let mut evidence = sound(4, "layout: switch");
    let between_two_switches =
        |path: &&mut PathRecord| (path.from.node < NodeId(2)) != (path.to.node < NodeId(2));
    evidence
        .paths
        .iter_mut()
        .filter(between_two_switches)
        .for_each(|path| path.outcome = large_frames_lost());
    assert_eq!(errors(&conclude(evidence)), ["mtu-mismatch -"]);
}

#[test]
fn one_failed_path_is_not_blamed_on_what_other_paths_have_proven() {
    for head in ["transit: tc", "layout: switch"] {
        let evidence = sound(4, head);
        for index in (0..evidence.paths.len()).filter(|index| evidence.paths[*index].required) {
            let mut broken = evidence.clone();
            broken.paths[index].outcome = large_frames_lost();
            assert_eq!(
                errors(&conclude(broken)),
                ["path-failed -"],
                "{head} {index}"
            );
        }
    }
}

#[test]
fn a_pulled_uplink_of_two_is_one_error() {
    let mut evidence = failing(
        evidence(topology(2, "layout: switch"), |_, _| Vec::new()),
        |_| true,
    );
    port(&mut evidence, "n2 uplink").facts.link.carrier = false;
    assert_eq!(errors(&conclude(evidence)), ["cable-down n2"]);
}

#[test]
fn a_required_path_that_was_never_probed_is_no_pass() {
    for count in [3, 20] {
        let mut evidence = sound(count, "transit: tc");
        assert_eq!(conclude(evidence.clone()).verdict, Verdict::Pass);
        evidence.paths.retain(|path| {
            (path.hops, path.transport) != (1, Transport::Rdma) || path.from.node != NodeId(1)
        });
        assert_eq!(conclude(evidence).verdict, Verdict::Fail);
    }
}

#[test]
fn dead_cables_degrade_a_mesh_as_long_as_all_nodes_are_joined() {
    let verdict = |topology: Topology, dead: &[usize]| {
        let mut evidence = failing(as_cabled(topology), |path| {
            path.cables.iter().any(|cable| dead.contains(&cable.0))
        });
        for cable in dead {
            evidence
                .port_mut(evidence.topology.fabric.cables()[*cable].from)
                .unwrap()
                .facts
                .link
                .carrier = false;
        }
        let run = conclude(evidence);
        assert_eq!(errors(&run).len(), dead.len());
        run.verdict
    };
    assert_eq!(
        [&[0, 1][..], &[0, 1, 2]].map(|dead| verdict(full_mesh(), dead)),
        [Verdict::Degraded, Verdict::Fail]
    );
    assert_eq!(
        [[4], [7]].map(|dead| verdict(with_workstations(), &dead)),
        [Verdict::Degraded, Verdict::Fail]
    );
    assert_eq!(verdict(star(), &[1]), Verdict::Fail);
}

#[test]
fn two_swapped_plugs_of_a_mesh_are_one_finding_that_says_where_they_go() {
    let swapped = |at: PortRef| {
        if at.node == NodeId(1) && at.index > 0 {
            PortRef {
                index: 3 - at.index,
                ..at
            }
        } else {
            at
        }
    };
    let run = conclude(evidence(full_mesh(), |evidence, at| {
        vec![swapped(evidence.topology.fabric.peer(swapped(at)).unwrap())]
    }));
    assert_eq!(errors(&run), ["miscabled n2"]);
    assert!(
        run.findings[0]
            .fix
            .starts_with("Move the plug in n2 p1 to n2 p2, and the plug in n2 p2 to n2 p1.")
    );
}

#[test]
fn a_port_on_the_wrong_switch_is_silent_though_it_hears_others() {
    let topology = mesh(5, &[[1, 2, 3], [3, 4, 5]], "");
    let switch =
        |at: PortRef| usize::from(at.node > NodeId(2) || at.index > 0 || at.node == NodeId(0));
    let heard = |evidence: &Evidence, at| {
        evidence
            .topology
            .fabric
            .ports()
            .filter(|other| switch(*other) == switch(at))
            .collect()
    };
    let run = conclude(failing(evidence(topology, heard), |path| {
        path.cables.contains(&CableId(0))
    }));
    assert_eq!(errors(&run), ["cable-silent n1"]);
}

#[test]
fn a_workstation_needs_no_rdma_device_but_a_solver_node_does() {
    let mut evidence = as_cabled(with_workstations());
    port(&mut evidence, "w1 eno1").facts.rdma = None;
    assert_eq!(conclude(evidence.clone()).verdict, Verdict::Pass);
    port(&mut evidence, "n2 e").facts.rdma = None;
    assert_eq!(errors(&conclude(evidence)), ["rdma-device-missing n2"]);
}

#[test]
fn a_fabric_of_the_first_release_has_one_finding_and_one_with_only_its_firmware_applied_is_not_such()
 {
    let codes = |addresses: &[&str]| {
        let mut evidence = sound(3, "transit: routed");
        for node in &mut evidence.environment {
            node.facts.fabrics = vec![crate::facts::Held {
                ports: vec![node.ports[0].facts.link.name.clone()],
                addresses: addresses.iter().map(|one| one.parse().unwrap()).collect(),
                ..Default::default()
            }];
        }
        let run = conclude(evidence);
        let codes: Vec<Code> = run.findings.into_iter().map(|found| found.code).collect();
        (run.verdict, codes)
    };
    assert_eq!(
        codes(&["10.77.255.1/32"]),
        (Verdict::Fail, vec![Code::AddressOnLoopback])
    );
    assert!(!codes(&[]).1.contains(&Code::AddressOnLoopback));
}
