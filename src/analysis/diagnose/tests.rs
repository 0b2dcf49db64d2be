use super::*;
use crate::analysis::run::{Outcome, PathRecord, Transport};
use crate::fabric::{PortRef, Rail, Side};
use crate::plan::probe::spec::{BEACONS, Heard};
use crate::testing;

fn at(node: usize, side: Side) -> PortRef {
    PortRef { node, side, rail: Rail(0) }
}

/// Every port is up, has its GID, and hears each of the ports that `heard` names.
fn evidence(count: usize, head: &str, heard: impl Fn(&Evidence, PortRef) -> Vec<PortRef>) -> Evidence {
    let mut evidence = testing::run(count, head).evidence;
    for place in evidence.ports().map(|(place, _)| place).collect::<Vec<_>>() {
        let senders = heard(&evidence, place);
        let port = evidence.port_mut(place).unwrap();
        port.heard = Some(senders.into_iter().map(|from| Heard { from, beacons: BEACONS }).collect());
        (port.facts.link.up, port.facts.link.carrier) = (true, true);
        port.facts.rdma.iter_mut().for_each(|rdma| (rdma.gid_index, rdma.device_node) = (Some(3), true));
    }
    evidence
}

fn sound(count: usize, head: &str) -> Evidence {
    evidence(count, head, |evidence, place| match evidence.topology.peer(place) {
        Some(peer) => vec![peer],
        None => evidence.ports().map(|(other, _)| other).filter(|other| *other != place).collect(),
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
    let errors = run.findings.iter().filter(|finding| finding.severity == Severity::Error);
    errors.map(|finding| format!("{} {}", finding.code, finding.node.as_deref().unwrap_or("-"))).collect()
}

const FABRICS: [&str; 4] = ["transit: tc", "transit: routed", "layout: chain\ntransit: tc", "layout: switch"];

#[test]
fn a_sound_fabric_passes_and_any_one_required_path_fails_it_with_one_error() {
    for (count, head) in (2..=5).flat_map(|count| FABRICS.map(|head| (count, head))) {
        let evidence = sound(count, head);
        let run = conclude(evidence.clone());
        assert_eq!((run.verdict, run.hops_verified), (Verdict::Pass, true), "{count} {head}: {:?}", run.findings);
        for (index, outcome) in (0..evidence.paths.len())
            .flat_map(|index| [(index, Outcome::fail("x")), (index, Outcome::not_checked("x"))])
        {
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
    for (head, verdict) in [("transit: tc", Verdict::Degraded), ("layout: chain\ntransit: tc", Verdict::Fail)] {
        let mut evidence = failing(sound(5, head), |path| path.cables.contains(&1));
        evidence.port_mut(at(2, Side::West)).unwrap().heard = Some(Vec::new());
        let run = conclude(evidence);
        assert_eq!((run.verdict, errors(&run), run.chain.len()), (verdict, vec!["cable-silent n2".into()], 0));
    }
}

#[test]
fn beacons_that_are_passed_on_verify_nothing_until_counters_do() {
    let flooded = |evidence: &Evidence, place: PortRef| {
        evidence
            .ports()
            .map(|(other, _)| other)
            .filter(|other| other.node != place.node && other.side == place.side.facing())
            .collect()
    };
    let mut evidence = evidence(4, "transit: firmware", flooded);
    let run = conclude(evidence.clone());
    assert_eq!((run.verdict, run.hops_verified, run.chain.len()), (Verdict::Pass, false, 0));
    for node in 0..4 {
        evidence.port_mut(at(node, Side::East)).unwrap().counted_peer = Some(at((node + 1) % 4, Side::West));
    }
    assert!(conclude(evidence).hops_verified);
}

#[test]
fn twin_functions_that_hear_each_others_rails_are_cabled_rightly_but_crossed_rails_are_not() {
    let head = "transit: routed\nports: {west: [w0, w1], east: [e0, e1]}";
    let twins = evidence(3, head, |evidence, place| {
        [0, 1].map(|rail| PortRef { rail: Rail(rail), ..evidence.topology.peer(place).unwrap() }).into()
    });
    assert_eq!(conclude(twins).verdict, Verdict::Pass);
    let crossed = evidence(3, head, |evidence, place| {
        vec![PortRef { rail: Rail(1 - place.rail.0), ..evidence.topology.peer(place).unwrap() }]
    });
    assert_eq!(errors(&conclude(crossed)), ["miscabled n1"]);
}

#[test]
fn failures_are_traced_to_the_one_place_that_explains_them() {
    let traced = |which: &dyn Fn(&PathRecord) -> bool| errors(&conclude(failing(sound(5, "transit: tc"), which)));
    let rdma = |path: &PathRecord| path.transport == Transport::Rdma;
    assert_eq!(traced(&|path| rdma(path) && [&path.from, &path.to].contains(&&"n4".to_owned())), ["rdma-blocked n4"]);
    assert_eq!(
        traced(&|path| path.is_facing() && path.cables.contains(&1) && path.cables.contains(&2)),
        ["transit-failed n3"]
    );
    assert_eq!(traced(&|path| rdma(path) && path.hops > 1), ["transit-failed -"]);
    assert_eq!(traced(&|path| !rdma(path) && path.to == "n2"), ["path-failed n2"]);
    assert_eq!(traced(&rdma), ["rdma-blocked -"]);
}

#[test]
fn a_baseline_shows_what_got_worse_and_passes_over_noise() {
    let before = sound(3, "transit: tc");
    let codes = |edit: &dyn Fn(&mut Evidence)| {
        let mut now = before.clone();
        edit(&mut now);
        let found = baseline::differences(&now, &before, Severity::Error);
        found.iter().map(|finding| format!("{:?} {}", finding.severity, finding.code)).collect::<Vec<_>>()
    };
    let slow = |now: &mut Evidence, floor_too: bool| {
        for latency in
            now.paths.iter_mut().filter(|path| path.cables == [0]).filter_map(|path| path.latency_us.as_mut())
        {
            (latency.p50, latency.min) = (latency.p50 * 10.0, latency.min * if floor_too { 10.0 } else { 1.0 });
        }
    };
    assert_eq!(codes(&|now| slow(now, false)), [""; 0]);
    assert_eq!(codes(&|now| slow(now, true)), ["Error latency-regressed"]);
    assert_eq!(codes(&|now| now.environment[1].ports[0].facts.speed_mbps = Some(1000)), ["Error speed-changed"]);
    let transit = |now: &mut Evidence| {
        let through = now
            .paths
            .iter_mut()
            .filter(|path| path.is_facing() && path.cables.contains(&0) && path.cables.contains(&1));
        through
            .filter_map(|path| path.latency_us.as_mut())
            .for_each(|latency| (latency.min, latency.p50) = (50.0, 60.0));
    };
    assert_eq!(codes(&transit), ["Error latency-regressed"]);
    let waited = |now: &mut Evidence| {
        now.paths.iter_mut().filter_map(|path| path.latency_us.as_mut()).for_each(|l| l.polled = false)
    };
    assert_eq!(codes(&waited), ["Error baseline-unusable"]);
    assert_eq!(
        codes(&|now| now.paths.iter_mut().for_each(|path| path.latency_us = None)),
        ["Warning latency-not-checked"]
    );
    assert_eq!(codes(&|now| *now = failing(now.clone(), |path| !path.required)), ["Error path-lost"]);
    assert_eq!(codes(&|now| *now = failing(now.clone(), |path| path.cables.contains(&1))), [""; 0]);
    let degraded = failing(before.clone(), |path| path.cables.contains(&1));
    assert_eq!(baseline::differences(&before, &degraded, Severity::Error)[0].code, "baseline-partial");
    assert_eq!(codes(&|now| now.environment[1].facts.kernel = "7.0".into()), ["Info kernel-changed"]);
}

#[test]
fn cabling_that_could_not_be_checked_is_said_so() {
    let mut evidence = sound(3, "transit: tc");
    evidence.environment[1].ports.iter_mut().for_each(|port| port.heard = None);
    let run = conclude(evidence);
    assert!(!run.hops_verified && run.findings.iter().any(|finding| finding.code == "hops-unverified"));
}

#[test]
fn a_switch_without_jumbo_frames_is_not_taken_for_a_firewall() {
    let mut evidence = sound(3, "layout: switch");
    let reason = format!("it connects, {} message: no answer", crate::plan::probe::spec::BUT_LARGE);
    evidence.paths.iter_mut().for_each(|path| path.outcome = Outcome::fail(&reason));
    assert_eq!(errors(&conclude(evidence)), ["mtu-mismatch -"]);

    let mut evidence = sound(4, "layout: switch");
    let between_two_switches = |path: &&mut PathRecord| (path.from.as_str() < "n3") != (path.to.as_str() < "n3");
    evidence.paths.iter_mut().filter(between_two_switches).for_each(|path| path.outcome = Outcome::fail(&reason));
    assert_eq!(errors(&conclude(evidence)), ["mtu-mismatch -"]);
}

#[test]
fn one_failed_path_is_not_blamed_on_what_other_paths_have_proven() {
    let reason = format!("small messages pass, {} write: no answer", crate::plan::probe::spec::BUT_LARGE);
    for head in ["transit: tc", "layout: switch"] {
        let evidence = sound(4, head);
        for index in (0..evidence.paths.len()).filter(|index| evidence.paths[*index].required) {
            let mut broken = evidence.clone();
            broken.paths[index].outcome = Outcome::fail(&reason);
            assert_eq!(errors(&conclude(broken)), ["path-failed -"], "{head} {index}");
        }
    }
}

#[test]
fn a_pulled_uplink_of_two_is_one_error() {
    let mut evidence = failing(evidence(2, "layout: switch", |_, _| Vec::new()), |_| true);
    evidence.port_mut(at(1, Side::Uplink)).unwrap().facts.link.carrier = false;
    assert_eq!(errors(&conclude(evidence)), ["cable-down n2"]);
}

#[test]
fn a_required_path_that_was_never_probed_is_no_pass() {
    for count in [3, 20] {
        let mut evidence = sound(count, "transit: tc");
        assert_eq!(conclude(evidence.clone()).verdict, Verdict::Pass);
        evidence.paths.retain(|path| (path.hops, path.transport) != (1, Transport::Rdma) || path.from != "n2");
        assert_eq!(conclude(evidence).verdict, Verdict::Fail);
    }
}
