//! What the terminal report shows, and that it fits.

use insta::assert_snapshot;
use unicode_width::UnicodeWidthStr;

use crate::fabric::testing::{topology, torus, with_workstations};
use crate::fabric::{CableId, Transport};
use crate::plan::change::Change;
use crate::plan::setting::{Item, Setting};
use crate::record::bench::Counters;
use crate::record::finding::{Code, Finding, NOTHING_TO_DO};
use crate::record::run::{CableState, Outcome, Run, Verdict};
use crate::testing::{benched, degraded, healthy, hostile, routed, run};

/// The report without colour, which must fit the terminal.
fn plain(run: &Run) -> String {
    let text = anstream::adapter::strip_str(&super::text(run, Default::default())).to_string();
    assert!(text.lines().all(|line| line.width() <= 100), "{text}");
    text
}

#[test]
fn a_healthy_ring() {
    assert_snapshot!(plain(&run(4, "name: solver\ntransit: firmware")));
}

#[test]
fn a_pass_says_if_its_baseline_covered_only_part_of_it() {
    let mut run = run(4, "transit: firmware");
    let partial = Finding::info(Code::BaselinePartial, "It has 1 of 8.", "Name another.");
    run.findings.push(partial);
    let (_, conclusion) = super::verdict::conclusion(&run);
    assert!(conclusion.contains("only some latencies were compared"));
}

#[test]
fn a_routed_ring_tells_failures_that_are_not_required_apart() {
    assert_snapshot!(plain(&routed()));
}

#[test]
fn a_degraded_ring_lists_what_still_works() {
    assert_snapshot!(plain(&degraded(6)));
}

#[test]
fn a_chain_of_soft_roce_guests_with_two_rails() {
    assert_snapshot!(plain(&run(
        3,
        "layout: chain\ntransit: tc\nroce: {soft: true}\nports: {west: [a, b], east: [c, d]}"
    )));
}

#[test]
fn a_switch_without_roce_never_mentions_rdma() {
    let text = plain(&run(3, "layout: switch\nroce: {mode: off}"));
    assert!(!text.contains("RDMA"));
    assert_snapshot!(text);
}

#[test]
fn a_mesh_lists_its_cables_and_draws_its_switch() {
    let mut run = healthy(with_workstations());
    (run.cables[1].state, run.cables[1].latency_us, run.verdict) =
        (CableState::NoCarrier, None, Verdict::Degraded);
    for path in run
        .evidence
        .paths
        .iter_mut()
        .filter(|path| path.cables.contains(&CableId(1)))
    {
        (path.outcome, path.latency_us) = (Outcome::fail("no reply"), None);
    }
    assert_snapshot!(plain(&run));
    assert_eq!(plain(&healthy(torus(5))).matches("── up ").count(), 50);
}

#[test]
fn sixty_four_nodes_stay_readable() {
    assert_snapshot!(plain(&run(64, "transit: tc")));
    assert!(plain(&degraded(128)).contains("NO CARRIER"));
}

#[test]
fn eight_long_names_keep_their_latencies_at_any_scale() {
    for (us, shown) in [
        (0.9, "0.90 µs"),
        (45_600.0, "45.6 ms"),
        (200_000.0, "200 ms"),
    ] {
        let mut topology = topology(8, "transit: tc");
        topology
            .nodes
            .iter_mut()
            .for_each(|node| node.name += ".rack-12.cluster.example.org");
        let mut run = healthy(topology);
        run.evidence
            .paths
            .iter_mut()
            .for_each(|path| path.latency_us.as_mut().unwrap().p50 = us);
        assert_eq!(
            plain(&run)
                .lines()
                .filter(|line| line.matches(shown).count() == 7)
                .count(),
            16
        );
    }
}

#[test]
fn one_unchecked_direction_keeps_a_pair_from_looking_passed() {
    let mut run = run(3, "transit: tc");
    let mut paths = run.evidence.paths.iter_mut();
    let path = paths
        .find(|path| path.from.index == 0 && path.hops == 1 && path.transport == Transport::Rdma)
        .unwrap();
    (path.outcome, path.latency_us) = (Outcome::not_checked("n1 has no GID"), None);
    (run.verdict, run.hops_verified, run.cables[0].state) =
        (Verdict::Fail, false, CableState::Unverified);
    let missing = |port| Change::Add {
        to: Setting::new(&format!("eth{port}"), Item::Mtu(9000)),
    };
    crate::testing::config(&mut run.evidence.environment[2]).drift = (0..11).map(missing).collect();
    assert_snapshot!(plain(&run));
}

#[test]
fn outside_text_cannot_act_on_the_terminal() {
    let run = hostile();
    assert!(
        !super::text(&run, Default::default()).contains("\x1b[2J")
            && !super::text(&run, Default::default()).contains('\0')
    );
    assert!(plain(&run).contains("\\u{1b}[2J"));
}

#[test]
fn findings_alone_put_errors_first() {
    let findings = [
        Finding::info(Code::Unknown("b".into()), "Worth knowing.", ""),
        Finding::error(Code::Unknown("a".into()), "Broken.", "Mend it.").on("n1"),
    ];
    let text = anstream::adapter::strip_str(&super::findings_text(&findings)).to_string();
    assert_eq!(
        text,
        "error: a at n1\n       Broken.\n       Fix: Mend it.\ninfo: b\n      Worth knowing.\n"
    );
    assert_eq!(super::findings_text(&[]), "");
}

#[test]
fn a_bench_shows_its_figures_and_what_went_wrong() {
    let mut run = benched(run(4, "transit: tc"), |hops| 0.5 + 0.7 * hops as f64);
    let bench = run.bench.as_mut().unwrap();
    (bench.interrupted, bench.failures) = (true, vec!["n1 to n2: no reply".into(); 2]);
    bench.measurements[0].rounds.truncate(3);
    bench
        .job
        .as_mut()
        .unwrap()
        .runs
        .iter_mut()
        .for_each(|run| run.rdma_packets = Some(0));
    let [before, after] = [[3, 7, 9], [5, 7, 0]].map(|values| {
        ["rx_crc_errors", "rx_dropped", "rx_pause"]
            .map(String::from)
            .into_iter()
            .zip(values)
            .collect()
    });
    bench.counters.push(Counters {
        node: "n2".into(),
        side: "east".into(),
        rail: Default::default(),
        before,
        after,
    });
    let text = plain(&run);
    assert_snapshot!(text[text.find("Bench").unwrap()..]);
}

fn brief(run: &Run) -> String {
    let view = super::View {
        is_brief: true,
        saved_as: None,
    };
    anstream::adapter::strip_str(&super::text(run, view)).to_string()
}

#[test]
fn four_healthy_nodes_fit_in_thirty_lines_without_their_notices() {
    for head in [
        "transit: firmware",
        "layout: switch",
        "transit: routed\nroce: {soft: true}\nports: {west: [a, b], east: [c, d]}",
    ] {
        let mut run = run(4, head);
        let notice = Finding::info(Code::Rebooted, "It has rebooted.", NOTHING_TO_DO);
        let advice = Finding::info(Code::CpuGovernor, "It saves power.", "Choose another.");
        run.findings.extend([notice, advice]);
        let text = brief(&run);
        assert!(text.lines().count() <= 30, "{text}");
        assert!(text.contains("cpu-governor") && !text.contains("saves power"));
        assert!(!text.contains("rebooted") && plain(&run).contains("rebooted"));
    }
}

#[test]
fn a_brief_report_keeps_warnings_and_all_that_there_is_on_a_fault() {
    let mut warned = run(4, "transit: firmware");
    let warning = Finding::warning(Code::Rebooted, "Look here.", NOTHING_TO_DO);
    warned.findings.push(warning);
    assert_snapshot!(brief(&warned));
    assert_eq!(brief(&degraded(6)), plain(&degraded(6)));
}

#[test]
fn a_brief_report_has_the_changes_that_ask_for_something_or_may_explain_a_fault() {
    let kernel = Finding::info(Code::KernelChanged, "A new kernel.", NOTHING_TO_DO);
    let counters = Finding::info(Code::CountersRose, "CRC errors by 9.", "See the cable.");
    let mut passed = run(4, "transit: firmware");
    passed.findings.extend([kernel.clone(), counters]);
    assert!(brief(&passed).contains("CRC errors by 9") && !brief(&passed).contains("new kernel"));
    let slower = Finding::warning(Code::LatencyRegressed, "It is slower.", "");
    passed.findings.push(slower);
    let mut faulty = degraded(6);
    faulty.findings.push(kernel);
    assert!(brief(&passed).contains("new kernel") && brief(&faulty).contains("new kernel"));
}

#[test]
fn a_summary_has_the_slowest_cable_of_the_rails_that_it_does_not_draw() {
    let mut run = run(4, "transit: routed\nports: {west: [a, b], east: [c, d]}");
    let fabric = &run.evidence.topology.fabric;
    let mut cables = fabric.cables().iter();
    let second = cables.position(|cable| fabric.rail(cable.from).0 == 1);
    run.cables[second.unwrap()].latency_us = Some(777.0);
    assert!(brief(&run).contains("the slowest cable takes 777 µs"));
}

#[test]
fn the_last_lines_suit_the_nodes_and_name_the_file() {
    let mut run = run(3, "transit: routed");
    run.evidence.topology.file = crate::fabric::FileName::of("my ring.yaml".as_ref());
    assert!(brief(&run).ends_with("hopring run 'my ring.yaml' --mpi -- PROGRAM.\n"));
    run.evidence.environment[0].facts.has_nvidia_gpu = true;
    assert!(brief(&run).contains("Jobs: NCCL") && brief(&run).contains("torchrun"));
    run.evidence.environment[0].facts.kernel = "6.14.8-2-pve".into();
    assert!(brief(&run).ends_with("hopring export ceph 'my ring.yaml'.\n"));
}
