//! Made-up loads on cards that count as ConnectX does.

use super::conclude;
use super::tests::as_cabled;
use crate::fabric::testing::topology;
use crate::fabric::{NodeId, Rail, Transport};
use crate::plan::card::CardSetting;
use crate::plan::probe::load::loads;
use crate::record::finding::{Code, Finding};
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::{Evidence, StreamRecord};

const PACKETS: u64 = 1_000_000;

/// Every flow carries a million packets at 20 Gb/s or so, and loses none.
fn loaded(head: &str) -> Evidence {
    let mut evidence = as_cabled(topology(4, head));
    for port in evidence
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports)
    {
        port.facts.counters.insert("packet_seq_err".into(), 0);
        port.facts
            .counters
            .insert("local_ack_timeout_err".into(), 0);
    }
    for load in loads(&evidence.topology) {
        let flow = |(path, transport): &(_, Transport)| Flow {
            bytes: PACKETS * 4096,
            seconds: 1.6384,
            resent: (*transport == Transport::Tcp).then_some(0),
            ..Flow::new(path, *transport)
        };
        let flows = load.flows.iter().map(flow).collect();
        evidence.loads.push(LoadRecord {
            target: load.target,
            flows,
            ..LoadRecord::default()
        });
    }
    evidence
}

fn raised(mut evidence: Evidence, load: usize, rises: &[(usize, &str, &str, u64)]) -> Evidence {
    for (node, side, name, rise) in rises {
        let port = evidence
            .topology
            .port_named(NodeId(node - 1), side, Rail(0))
            .unwrap();
        evidence.loads[load]
            .risen
            .entry(port)
            .or_default()
            .insert(name.to_string(), *rise);
        *crate::testing::activity(evidence.port_mut(port).unwrap())
            .risen
            .entry(name.to_string())
            .or_default() += rise;
    }
    evidence
}

fn found(evidence: Evidence) -> Vec<String> {
    let of_load = [
        Code::LossUnderLoad,
        Code::LossNotChecked,
        Code::PacketsResent,
    ];
    let placed = |finding: &Finding| {
        let place = Vec::from_iter(finding.node.iter().chain(&finding.side).cloned()).join(" ");
        format!("{:?} {} {place}", finding.severity, finding.code)
    };
    conclude(evidence)
        .findings
        .iter()
        .filter(|finding| of_load.contains(&finding.code))
        .map(placed)
        .collect()
}

#[test]
fn a_sound_fabric_has_no_finding() {
    for head in [
        "transit: tc",
        "transit: routed",
        "layout: switch",
        "transit: routed\nroce: off",
    ] {
        assert_eq!(found(loaded(head)), [""; 0]);
    }
}

#[test]
fn a_lossy_cable_is_one_error_though_both_ends_and_later_loads_see_it() {
    let both = [
        (2, "east", "packet_seq_err", 1900),
        (3, "west", "packet_seq_err", 2100),
    ];
    let evidence = raised(
        raised(loaded("transit: tc"), 0, &both),
        2,
        &[(4, "west", "packet_seq_err", 900)],
    );
    assert_eq!(found(evidence.clone()), ["Error loss-under-load n2 east"]);
    let shown = anstream::adapter::strip_str(&crate::report::text(
        &conclude(evidence),
        Default::default(),
    ))
    .to_string();
    insta::assert_snapshot!(shown.split_once("Under load").unwrap().1);
}

#[test]
fn a_few_timeouts_are_a_warning_at_their_port() {
    let evidence = raised(
        loaded("transit: tc"),
        0,
        &[(3, "west", "local_ack_timeout_err", 4)],
    );
    assert_eq!(found(evidence), ["Warning loss-under-load n3 west"]);
}

#[test]
fn on_a_switch_the_port_that_loses_from_both_sides_is_blamed() {
    let rises = [(1, 2000), (2, 4000), (3, 2000)]
        .map(|(node, rise)| (node, "uplink", "packet_seq_err", rise));
    assert_eq!(
        found(raised(loaded("layout: switch"), 0, &rises)),
        ["Error loss-under-load n2 uplink"]
    );
}

#[test]
fn tcp_may_lose_a_little_on_a_cable_and_any_amount_where_streams_meet() {
    let resending = |load: usize, resent| {
        let mut evidence = loaded("transit: routed\nroce: off");
        evidence.loads[load].flows[2].resent = Some(resent);
        found(evidence)
    };
    assert_eq!([resending(0, 20), resending(1, 50_000)], [[""; 0]; 2]);
    assert_eq!(resending(0, 900), ["Error loss-under-load n2 east"]);
}

#[test]
fn loss_where_streams_meet_is_an_error_only_if_flow_control_should_prevent_it() {
    let congested = |head: &str, side, pfc| {
        let mut evidence = raised(loaded(head), 1, &[(1, side, "out_of_sequence", 9000)]);
        evidence.environment[0]
            .ports
            .iter_mut()
            .for_each(|port| port.facts.qos = vec![CardSetting::Pfc(pfc)]);
        found(raised(evidence, 2, &[(2, side, "out_of_sequence", 9000)]))
    };
    assert_eq!(
        congested("layout: switch\nroce: lossless", "uplink", 8),
        ["Error loss-under-load n1 uplink"]
    );
    assert_eq!(
        congested("layout: switch\nroce: lossless", "uplink", 0),
        ["Warning loss-under-load n1 uplink"]
    );
    assert_eq!(
        congested("layout: chain\ntransit: tc", "east", 8),
        ["Warning loss-under-load n1 east"]
    );
}

#[test]
fn a_port_that_only_routes_tcp_is_not_judged_where_streams_meet() {
    let rises = [
        (2, "east", "rx_missed_errors", 90),
        (4, "west", "rx_missed_errors", 90),
    ];
    assert_eq!(found(raised(loaded("transit: routed"), 1, &rises)), [""; 0]);
}

#[test]
fn loss_on_most_cables_without_flow_control_is_one_warning_and_blames_no_cable() {
    let rises = [(1, 9000), (2, 8000), (3, 7000)]
        .map(|(node, rise)| (node, "west", "rx_discards_phy", rise));
    assert_eq!(
        found(raised(loaded("transit: tc"), 0, &rises)),
        ["Warning loss-under-load n1 west"]
    );
}

#[test]
fn pause_frames_are_a_storm_only_if_the_card_says_so_or_a_stream_collapses() {
    let mut paused = raised(
        loaded("transit: tc"),
        0,
        &[(1, "east", "rx_pause_frames", 50_000)],
    );
    let (path, transport) = loads(&paused.topology)[0].flows[0];
    paused.streams.push(StreamRecord {
        both_ways_gbit_s: Some(24.0),
        ..StreamRecord::new(&path, transport)
    });
    assert_eq!(found(paused.clone()), [""; 0]);
    paused.loads[0].flows[0].seconds *= 10.0;
    assert_eq!(found(paused), ["Error loss-under-load n1 east"]);
    let declared = raised(
        loaded("transit: tc"),
        3,
        &[(3, "west", "tx_pause_storm_warning_events", 1)],
    );
    assert_eq!(found(declared), ["Error loss-under-load n3 west"]);
}

#[test]
fn a_stall_is_an_error_at_the_port_that_sends() {
    let mut evidence = loaded("transit: tc");
    evidence.loads[1].flows[0].failure = Some("no answer in time".into());
    assert_eq!(found(evidence), ["Error loss-under-load n2 west"]);
}

#[test]
fn loss_is_not_checked_without_a_counter_or_with_too_few_packets() {
    let mut uncounted = loaded("transit: tc");
    uncounted.environment[1].ports[0].facts.counters.clear();
    let mut slow = loaded("transit: tc");
    slow.loads[0].flows[0].bytes = 1000 * 4096;
    assert_eq!(
        [found(uncounted), found(slow)],
        [["Warning loss-not-checked "]; 2]
    );
}

#[test]
fn fairness_runs_from_one_in_all_to_one() {
    let mut load = loaded("transit: tc").loads.remove(0);
    assert!((load.fairness().unwrap() - 1.0).abs() < 1e-9 && (load.gbit_s() - 160.0).abs() < 1e-9);
    load.flows[1..].iter_mut().for_each(|flow| flow.bytes = 0);
    assert_eq!(load.fairness(), Some(0.125));
}
