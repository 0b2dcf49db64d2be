//! Made-up readings, with the figures that owners have reported.

use std::collections::BTreeSet;

use super::expected::{bundles, of_hardware, of_links};
use super::paths;
use crate::fabric::testing::{topology, with_workstations};
use crate::fabric::{Outage, Topology, Transport};
use crate::facts::machine::{Card, Function, PcieLink};
use crate::plan::forwarding;
use crate::plan::probe::coverage;
use crate::record::finding::{Code, Severity};
use crate::record::run::{Evidence, Run, StreamRecord, Verdict};
use crate::validate::diagnose::conclude_against;
use crate::validate::diagnose::tests::as_cabled;

const GEN5_X4: (u32, u8) = (32_000, 4);
const GEN5_X16: (u32, u8) = (32_000, 16);

/// Every stream reaches `gbit_s`, one way and both ways, and keeps a processor busy.
fn streaming(topology: Topology, gbit_s: f64) -> Evidence {
    let mut evidence = as_cabled(topology);
    for (path, transport) in coverage::streams(&evidence.topology) {
        for path in [path, path.reversed()] {
            let record = StreamRecord::new(&path, transport);
            evidence.streams.push(StreamRecord {
                gbit_s: Some(gbit_s),
                both_ways_gbit_s: Some(gbit_s),
                processors: Some(1.0),
                ..record
            });
        }
    }
    evidence
}

fn without_cards(count: usize, head: &str) -> Evidence {
    let mut evidence = streaming(topology(count, head), 1.0);
    let ports = evidence
        .environment
        .iter_mut()
        .flat_map(|node| &mut node.ports);
    ports
        .filter_map(|port| port.facts.rdma.as_mut())
        .for_each(|rdma| rdma.soft = true);
    evidence
}

/// Each port has a PCIe link of its own, and the rails of one side are functions of one physical port.
fn with_cards(mut evidence: Evidence, link_gbit_s: u32, (speed_mts, width): (u32, u8)) -> Evidence {
    let link = PcieLink {
        speed_mts: Some(speed_mts),
        width: Some(width),
        max_speed_mts: Some(speed_mts),
        max_width: Some(width),
    };
    for node in &mut evidence.environment {
        for port in &mut node.ports {
            let address = format!("0000:0{}:00.0", port.at.index);
            port.facts.speed_mbps = Some(1000 * link_gbit_s);
            port.facts.physical_port = Some(evidence.topology.port(port.at).name.clone());
            port.facts.link.pci = Some(address.clone());
            let pci = Function {
                address,
                link,
                ..Function::default()
            };
            node.machine.cards.push(Card {
                pci,
                rdma_devices: vec!["mlx5_0".into()],
                ..Card::default()
            });
        }
    }
    evidence
}

fn change(
    evidence: &mut Evidence,
    which: impl Fn(&str, &str) -> bool,
    edit: impl Fn(&mut StreamRecord),
) {
    let topology = &evidence.topology;
    evidence
        .streams
        .iter_mut()
        .filter(|one| which(topology.node_name(one.from), topology.node_name(one.to)))
        .for_each(edit);
}

fn slowed(mut evidence: Evidence, gbit_s: f64, which: impl Fn(&str, &str) -> bool) -> Evidence {
    change(&mut evidence, which, |stream| stream.gbit_s = Some(gbit_s));
    evidence
}

fn findings(run: &Run) -> Vec<String> {
    let ours = run.findings.iter().filter(|one| {
        [
            Code::BandwidthLow,
            Code::FabricBusy,
            Code::BandwidthNotChecked,
        ]
        .contains(&one.code)
    });
    ours.map(|one| format!("{:?} {} {one}", one.severity, one.code))
        .collect()
}

/// `Error n1 east`, for each finding.
fn places(evidence: Evidence) -> Vec<String> {
    let place = |finding: &String| {
        finding
            .split(':')
            .next()
            .unwrap()
            .replace("bandwidth-low ", "")
    };
    findings(&conclude_against(evidence, None))
        .iter()
        .map(place)
        .collect()
}

#[test]
fn what_to_expect_is_the_least_of_the_link_and_pcie_less_their_overheads() {
    let expected = |head: &str, link, pcie| {
        let evidence = with_cards(streaming(topology(2, head), 1.0), link, pcie);
        let stream = &evidence.streams[0];
        format!(
            "{:.1}",
            of_hardware(&evidence, [stream.from, stream.to], stream.transport).unwrap()
        )
    };
    assert_eq!(expected("transit: routed", 25, GEN5_X16), "24.5");
    assert_eq!(expected("transit: routed\nmtu: 1500", 25, GEN5_X16), "23.1");
    assert_eq!(expected("transit: routed", 100, (8_000, 8)), "53.6");
    assert_eq!(
        expected(
            "transit: routed\nports: {west: [w0, w1], east: [e0, e1]}",
            200,
            GEN5_X4
        ),
        "98.0"
    );
}

#[test]
fn a_healthy_spark_passes_with_100g_for_each_function() {
    for ports in ["ports: {west: [w0, w1], east: [e0, e1]}", ""] {
        let spark = with_cards(
            streaming(topology(3, &format!("transit: routed\n{ports}")), 92.5),
            200,
            GEN5_X4,
        );
        let run = conclude_against(spark, None);
        assert_eq!((run.verdict, findings(&run)), (Verdict::Pass, Vec::new()));
    }
}

#[test]
fn a_200g_link_at_13_and_a_collapse_in_both_directions_fail_with_their_likely_causes() {
    let ring = with_cards(
        streaming(topology(3, "transit: routed"), 190.0),
        200,
        GEN5_X16,
    );
    let is_second = |from: &str, to: &str| from != "n1" && to != "n1";
    let both_ways = |gbit_s| {
        let mut ring = ring.clone();
        change(&mut ring, is_second, |stream| {
            stream.both_ways_gbit_s = Some(gbit_s)
        });
        ring
    };
    let mut lossy = slowed(ring.clone(), 40.0, |from, to| (from, to) == ("n3", "n2"));
    crate::testing::activity(&mut lossy.environment[1].ports[1])
        .risen
        .insert("out_of_sequence".into(), 310);
    let mut stalled = ring.clone();
    change(&mut stalled, is_second, |stream| {
        (stream.gbit_s, stream.failure) = (None, Some("no answer in time".into()))
    });
    let runs = [
        slowed(ring.clone(), 13.0, is_second),
        both_ways(13.0),
        both_ways(119.0),
        lossy,
        stalled,
    ]
    .map(|one| conclude_against(one, None));
    assert_eq!(
        runs.each_ref().map(|run| run.verdict == Verdict::Pass),
        [false, false, true, false, false]
    );
    insta::assert_snapshot!(
        runs.iter()
            .flat_map(findings)
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_eq!(places(slowed(ring, 13.0, |_, _| true)).len(), 3);
}

#[test]
fn with_no_figure_a_tenth_of_the_others_fails_at_its_cable_and_direction() {
    for head in [
        "transit: tc",
        "transit: routed\nroce: off",
        "layout: chain\ntransit: tc",
    ] {
        let fabric = without_cards(3, head);
        assert_eq!(
            places(slowed(fabric.clone(), 0.55, |from, _| from == "n2")),
            [""; 0]
        );
        assert_eq!(
            places(slowed(fabric.clone(), 0.1, |from, to| from != "n1" && to != "n1")),
            ["Error n2 east"]
        );
        assert_eq!(
            places(slowed(fabric, 0.1, |from, to| (from, to) == ("n3", "n2"))),
            ["Error n3 west"]
        );
    }
    for count in 3..=5 {
        let switch = without_cards(count, "layout: switch");
        for which in [
            |from: &str, _: &str| from == "n2",
            |_: &str, to: &str| to == "n2",
            |from: &str, to: &str| from == "n2" || to == "n2",
        ] {
            assert_eq!(
                places(slowed(switch.clone(), 0.1, which)),
                ["Error n2 uplink"]
            );
        }
    }
}

#[test]
fn a_lan_is_neither_compared_with_the_fast_cables_nor_held_to_their_limit() {
    let mut mixed = streaming(with_workstations(), 20.0);
    mixed.topology.expect.bandwidth_mbps = Some(19_000);
    let lan = mixed
        .streams
        .iter_mut()
        .filter(|stream| mixed.topology.fabric.segment(stream.from).tcp_only);
    lan.for_each(|stream| (stream.gbit_s, stream.both_ways_gbit_s) = (Some(0.9), Some(0.9)));
    assert_eq!(places(mixed), [""; 0]);
}

#[test]
fn the_files_limit_replaces_the_hardwares_and_is_not_passed_unchecked() {
    let ring = |gbit_s| {
        with_cards(
            streaming(
                topology(2, "layout: chain\ntransit: tc\nexpect: {bandwidth: 22G}"),
                gbit_s,
            ),
            200,
            GEN5_X16,
        )
    };
    assert_eq!(
        [places(ring(22.1)), places(ring(21.9))],
        [vec![], vec!["Error n1 east"]]
    );
    let unstreamed = Evidence {
        streams: Vec::new(),
        is_streamed: false,
        ..ring(1.0)
    };
    assert!(
        findings(&conclude_against(unstreamed, None))[0]
            .starts_with("Warning bandwidth-not-checked")
    );
}

#[test]
fn a_fabric_that_is_slow_all_over_shows_against_its_baseline() {
    let before = without_cards(3, "transit: tc");
    let now = slowed(before.clone(), 0.1, |_, _| true);
    assert_eq!(conclude_against(now.clone(), None).verdict, Verdict::Pass);
    let run = conclude_against(now, Some((&before, Severity::Error)));
    assert!(
        run.verdict == Verdict::Fail
            && findings(&run)[0].contains("In the baseline it reached 1.00 Gb/s")
    );
}

#[test]
fn a_job_excuses_a_slow_reading_only_if_it_makes_up_the_difference() {
    let ring = with_cards(
        streaming(topology(3, "transit: routed"), 190.0),
        200,
        GEN5_X16,
    );
    let beside = |background| {
        let mut ring = slowed(ring.clone(), 13.0, |from, _| from == "n1");
        change(
            &mut ring,
            |_, _| true,
            |stream| stream.background_gbit_s = Some(background),
        );
        conclude_against(ring, None)
    };
    assert!(
        beside(180.0).verdict == Verdict::Pass
            && findings(&beside(180.0))[0].contains("fabric-busy")
    );
    assert_eq!(beside(13.0).verdict, Verdict::Fail);
}

#[test]
fn waiting_for_a_processor_excuses_only_as_much_as_it_took() {
    let starved = |gbit_s, share| {
        let mut ring = slowed(without_cards(3, "transit: tc"), gbit_s, |from, to| {
            (from, to) == ("n3", "n2")
        });
        change(
            &mut ring,
            |_, _| true,
            |stream| stream.starved = [Some(share); 2],
        );
        findings(&conclude_against(ring, None))[0]
            .split(' ')
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(starved(0.2, 0.6), "Info fabric-busy");
    assert_eq!(
        [starved(0.2, 0.1), starved(0.05, 1.5)],
        ["Error bandwidth-low"; 2]
    );
}

#[test]
fn a_warning_one_way_does_not_hide_a_stall_the_other_way() {
    let ring = with_cards(
        streaming(topology(3, "transit: routed"), 190.0),
        200,
        GEN5_X16,
    );
    let mut ring = slowed(ring, 140.0, |from, to| (from, to) == ("n2", "n3"));
    change(
        &mut ring,
        |from, to| (from, to) == ("n3", "n2"),
        |stream| (stream.gbit_s, stream.failure) = (None, Some("no answer".into())),
    );
    assert_eq!(places(ring), ["Error n3 west", "Warning n2 east"]);
}

#[test]
fn the_functions_of_one_port_stream_together() {
    let spark = with_cards(
        streaming(
            topology(
                3,
                "transit: routed\nports: {west: [w0, w1], east: [e0, e1]}",
            ),
            1.0,
        ),
        200,
        GEN5_X4,
    );
    let paths = Vec::from_iter(
        coverage::streams(&spark.topology)
            .into_iter()
            .map(|(path, _)| path),
    );
    assert_eq!(bundles(&spark, &paths), [[0, 3], [1, 4], [2, 5]]);
    assert_eq!(bundles(&streaming(spark.topology, 1.0), &paths).len(), 6);
}

#[test]
fn a_cards_slow_decline_shows_against_the_baseline_before_the_hardware_would_show_it() {
    let ring = |gbit_s| {
        with_cards(
            streaming(topology(2, "layout: chain\ntransit: tc"), gbit_s),
            200,
            GEN5_X16,
        )
    };
    let against = |gbit_s| {
        findings(&conclude_against(
            ring(gbit_s),
            Some((&ring(195.0), Severity::Warning)),
        ))
    };
    assert_eq!((against(185.0), places(ring(165.0))), (vec![], vec![]));
    assert!(against(165.0)[0].contains("In the baseline it reached 195 Gb/s"));
}

#[test]
fn a_lone_cable_with_no_figure_is_not_passed_as_judged() {
    let mut pair = without_cards(2, "layout: chain\ntransit: tc");
    for node in &mut pair.environment {
        node.ports[0].facts.speed_mbps = None;
    }
    assert_eq!(places(pair.clone()), ["Info bandwidth-not-checked n1 east"]);
    assert_eq!(
        findings(&conclude_against(
            pair.clone(),
            Some((&pair, Severity::Warning))
        )),
        [""; 0]
    );
}

#[test]
fn a_stream_far_under_its_links_speed_fails_unless_it_kept_processors_busy() {
    let ring = |share: f64, processors| {
        let mut ring = without_cards(3, "transit: routed\nroce: off");
        let speed = of_links(&ring, &ring.streams[0]).unwrap();
        for stream in &mut ring.streams {
            stream.gbit_s = Some(share * speed);
            stream.processors = processors;
        }
        conclude_against(ring, None)
    };
    let verdict = |run: &Run| {
        crate::report::text(run, Default::default())
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    for processors in [None, Some(0.02)] {
        assert_eq!(ring(0.001, processors).verdict, Verdict::Fail);
    }
    assert!(findings(&ring(0.3, Some(0.02)))[0].starts_with("Warning"));
    let paced = ring(0.001, Some(0.9));
    assert_eq!(
        (paced.verdict, findings(&paced)),
        (Verdict::Pass, Vec::new())
    );
    assert!(
        verdict(&paced).contains("processors set the pace")
            && verdict(&paced).contains("90% of one")
    );
    assert!(!verdict(&ring(0.9, Some(0.9))).contains("processors set the pace"));
}

#[test]
fn a_large_fall_is_an_error_even_against_a_baseline_that_nobody_named() {
    let before = without_cards(3, "transit: tc");
    let after_a_fall_to = |gbit_s| {
        let now = slowed(before.clone(), gbit_s, |_, _| true);
        conclude_against(now, Some((&before, Severity::Warning))).verdict
    };
    assert_eq!(
        [after_a_fall_to(0.2), after_a_fall_to(0.05)],
        [Verdict::Pass, Verdict::Fail]
    );
}

#[test]
fn paths_are_streamed_through_each_node_that_passes_traffic_on_and_over_each_routed_cable() {
    for head in [
        "transit: routed",
        "transit: tc",
        "transit: firmware",
        "transit: routed\nheal: nodes",
        "layout: switch",
    ] {
        for count in 3..=8 {
            let mut evidence = as_cabled(topology(count, head));
            let pairs = evidence.topology.paths.between_all();
            evidence.node_paths = pairs
                .map(|pair| crate::testing::node_path(&evidence.topology, &pair))
                .collect();
            let topology = &evidence.topology;
            let mut crossed = BTreeSet::new();
            let mut crossed_by_rdma = BTreeSet::new();
            let mut cables = BTreeSet::new();
            for stream in paths::streams(&evidence, &Outage::default()) {
                crossed.extend(stream.through());
                if stream.transport == Transport::Rdma {
                    crossed_by_rdma.extend(stream.through());
                }
                if stream.joins_node_addresses() {
                    cables.extend(stream.cables(topology));
                }
            }
            assert_eq!(cables.len(), count, "{head} {count}");
            assert_eq!(
                crossed_by_rdma.len(),
                if topology.is_bridged() { count } else { 0 },
                "{head} {count}"
            );
            for route in topology.paths.between_all() {
                let on_it = forwarding::crossed(&topology.paths, &route);
                assert!(
                    on_it.iter().all(|node| crossed.contains(node)),
                    "{head} {count}"
                );
            }
        }
    }
}
