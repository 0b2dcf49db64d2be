//! Who wins, who does not, and what is warned of.

use super::*;
use crate::compare::contenders::{Source, load};
use crate::compare::row::Outcome;
use crate::compare::text::{Naming, page};
use crate::compare::{import, projection};
use crate::fabric::{Layout, NodeId, Transport, ring};
use crate::output::terminal;
use crate::plan::probe::subject::Verb;
use crate::record::job::{Job, JobRun, Routing, Setup};
use crate::record::run::Verdict;
use crate::testing::routed;

fn codes(contest: &Contest) -> Vec<&str> {
    contest
        .warnings
        .iter()
        .map(|warning| warning.code)
        .collect()
}

fn imported(text: &str) -> Contender {
    Contender::of_import("old", import::parse(text, Default::default()).unwrap())
}

#[test]
fn a_ring_against_a_switch() {
    let text = terminal::page(&page(&comparison(ring(), switch(2.0)), Naming::Letters));
    insta::assert_snapshot!(anstream::adapter::strip_str(&text).to_string());
}

#[test]
fn the_json_names_the_winner_and_the_difference_in_either_order() {
    for (a, b, winner, sign) in [
        (ring(), switch(2.0), "a", 1.0),
        (switch(2.0), ring(), "b", -1.0),
    ] {
        let json = serde_json::to_value(comparison(a, b)).unwrap();
        let small = &json["contests"][0]["small"];
        assert_eq!(
            (
                small["winner"].as_str(),
                small["unit"].as_str(),
                small["pairs"].as_u64()
            ),
            (Some(winner), Some("us"), Some(6))
        );
        assert!(
            (small["difference"].as_f64().unwrap()
                - sign * (2.0 - BASE_US - PER_HOP_US * 4.0 / 3.0))
                .abs()
                < 1e-9
        );
    }
}

#[test]
fn a_winner_has_to_clear_the_practical_margin() {
    let outcome = |us| contest(switch(2.0), switch(us)).small.unwrap().figures;
    assert!(outcome(2.1).difference_interval.unwrap().low > 0.0);
    let outcomes = [2.0, 2.1, 1.9, 2.2, 1.8].map(|us| outcome(us).outcome.winner());
    assert_eq!(outcomes, [None, None, None, Some(0), Some(1)]);
}

#[test]
fn a_single_round_gives_a_ratio_but_no_winner() {
    let contest = contest(run(4, "transit: tc"), switch(50.0));
    let figures = contest.small.unwrap().figures;
    assert_eq!(
        (figures.outcome, figures.winner, figures.ratio_interval),
        (Outcome::Unproven, None, None)
    );
    assert!((figures.ratio - 50.0 / (BASE_US + PER_HOP_US * 4.0 / 3.0)).abs() < 0.5);
    assert!(contest.sentences[0].text.starts_with("no proven winner"));
}

#[test]
fn the_long_way_round_does_not_count() {
    let mut slow = ring();
    let measurements = &mut slow.bench.as_mut().unwrap().measurements;
    let mut detour = measurements[0].clone();
    detour.subject.pair.as_mut().unwrap().best = false;
    detour
        .rounds
        .iter_mut()
        .for_each(|round| round.value *= 3.0);
    measurements.push(detour);
    assert_eq!(contest(ring(), slow).small.unwrap().figures.ratio, 1.0);
}

#[test]
fn pairs_that_one_side_lacks_are_left_out_and_said_to_be() {
    let contest = contest(routed(), switch(2.0));
    assert!(
        contest.sentences[0].text.contains("over only 4 of 6 pairs")
            && codes(&contest) == ["unmatched-pairs"]
    );
    assert_eq!(
        contest.projection.unwrap().obstacle,
        Some("only one hop count was measured")
    );
}

#[test]
fn a_suffix_picks_tcp_and_more_bandwidth_wins() {
    let folder = tempfile::tempdir().unwrap();
    crate::store::record::save(&folder.path().join("ring.json"), &ring()).unwrap();
    let sources = ["ring.json:tcp", "ring.json"].map(|name| Source::new(&folder.path().join(name)));
    let Comparison {
        sides, contests, ..
    } = compare(load(&sources).unwrap()).unwrap();
    assert_eq!(
        [sides[0].label(), sides[1].label()],
        ["ring.json:tcp (ring, TCP)", "ring.json (ring, RDMA)"]
    );
    assert_eq!(
        contests[0]
            .large
            .as_ref()
            .unwrap()
            .figures
            .winner
            .as_deref(),
        Some("ring.json")
    );
    assert!(
        contests[0]
            .rows
            .iter()
            .all(|row| row.verbs[0] == Some(Verb::Tcp) && row.verbs[1] != Some(Verb::Read))
    );
    assert!(contests[0].job.is_none() && codes(&contests[0]) == ["transport"]);
}

#[test]
fn every_difference_between_the_runs_is_warned_of() {
    assert!(codes(&contest(ring(), switch(2.0))).is_empty());
    let mut other = benched(run(5, "transit: tc\nmtu: 1500\nroce: {soft: true}"), |_| {
        1.0
    });
    (other.verdict, other.hops_verified) = (Verdict::Fail, false);
    other
        .evidence
        .paths
        .iter_mut()
        .for_each(|path| path.latency_us.as_mut().unwrap().polled = false);
    let job = other.bench.as_mut().unwrap().job.as_mut().unwrap();
    (job.command, job.runs[0].rdma_packets) = ("true".into(), Some(0));
    let expected = "nodes mtu cards soft wait-mode job-command verdict hops-unverified job-without-rdma unmatched-pairs";
    assert_eq!(codes(&contest(ring(), other)).join(" "), expected);
}

#[test]
fn a_run_without_roce_is_tcp_and_an_mpi_figure_is_neither() {
    let plain = Contender::of_run("a", run(4, "layout: switch\nroce: {mode: off}"), false).unwrap();
    let comparison = compare(vec![
        plain,
        imported("# OSU MPI Latency Test\n# Size Latency (us)\n2 1.00\n"),
    ])
    .unwrap();
    assert_eq!(
        [comparison.sides[0].transport, comparison.sides[1].transport],
        [Some(Transport::Tcp), None]
    );
    assert!(
        comparison.contests[0].sentences[0]
            .text
            .contains("1.00 µs for OSU,")
    );
    assert_eq!(
        comparison.contests[0]
            .small
            .as_ref()
            .unwrap()
            .figures
            .outcome,
        Outcome::Unproven
    );
}

#[test]
fn a_read_is_not_set_against_a_send() {
    let read =
        imported("RDMA_Read Latency Test\n#bytes #iterations t_typical[usec]\n2 1000 2.40\n");
    let error = compare(vec![
        Contender::of_run("a", run(4, "transit: tc"), false).unwrap(),
        read,
    ])
    .unwrap_err();
    assert!(
        error
            .message
            .contains("a has send latency at 2 B; old has read latency at 2 B"),
        "{error}"
    );
}

#[test]
fn three_sides_meet_two_at_a_time() {
    let sides = [("a", ring()), ("b", switch(2.0)), ("c", switch(1.0))];
    let comparison = compare(
        sides
            .map(|(name, run)| Contender::of_run(name, run, false).unwrap())
            .into(),
    )
    .unwrap();
    let winners = comparison
        .contests
        .into_iter()
        .map(|contest| contest.small.unwrap().figures.winner.unwrap());
    assert_eq!(winners.collect::<String>(), "acc");
}

#[test]
fn the_projection_is_where_the_fit_passes_the_switch() {
    // With the margin the switch stands at 2.11 µs, or 2.3 hops. Eight nodes average 16/7 and nine 2.5.
    let projection = contest(switch(2.01), ring()).projection.unwrap();
    assert_eq!(
        (projection.nodes, projection.farthest_pair_nodes),
        (Some(9), Some(6))
    );
    assert_eq!(
        contest(ring(), switch(500.0)).projection.unwrap(),
        projection::Projection::default()
    );
    let unverified = contest(
        Run {
            hops_verified: false,
            ..ring()
        },
        switch(2.0),
    )
    .projection
    .unwrap();
    assert!(unverified.nodes.is_none() && unverified.obstacle.is_some());
}

#[test]
fn the_mean_hop_count_is_that_of_the_planners_best_paths() {
    for (layout, count) in [Layout::Ring, Layout::Chain]
        .into_iter()
        .flat_map(|layout| (2..12).map(move |count| (layout, count)))
    {
        let topology =
            crate::fabric::testing::topology(count, &format!("layout: {layout}\ntransit: tc"));
        let paths = (0..count * count).filter_map(|pair| {
            topology
                .paths
                .between(NodeId(pair / count), NodeId(pair % count))
        });
        let mean = crate::record::stats::mean(paths.map(|path| path.hops as f64)).unwrap();
        assert!(
            (mean - ring::mean_hops(layout, count)).abs() < 1e-9,
            "{layout} of {count}"
        );
    }
}

#[test]
fn no_projection_contradicts_the_measured_winner() {
    for (probed_us, benched_us) in [(1.2, 2.0), (2.0, 1.0)] {
        let uneven = Run {
            bench: switch(benched_us).bench,
            ..switch(probed_us)
        };
        assert!(
            contest(ring(), uneven)
                .projection
                .unwrap()
                .obstacle
                .unwrap()
                .contains("contradicts")
        );
    }
}

#[test]
fn an_imported_figure_meets_the_size_that_was_measured_on_every_pair() {
    let old = imported("# OSU MPI Latency Test\n# Size Latency (us)\n1 3.00\n2 3.00\n");
    let comparison = compare(vec![Contender::of_run("a", ring(), false).unwrap(), old]).unwrap();
    assert_eq!(comparison.contests[0].small.as_ref().unwrap().bytes, 2);
}

/// The ring, with devices that a job can be given.
fn with_devices(run: Run) -> Run {
    let topology = run.evidence.topology.clone();
    let mut evidence = crate::job::testing::proven(topology);
    for (node, record) in evidence.environment.iter_mut().enumerate() {
        for port in &mut record.ports {
            port.facts.link.mac = Some(format!("02:00:00:00:00:0{node}").parse().unwrap());
            record.facts.links.push(port.facts.link.clone());
        }
    }
    Run { evidence, ..run }
}

#[test]
fn small_messages_and_the_projection_rest_on_the_ways_that_mpi_takes() {
    let one_way = contest(with_devices(ring()), switch(2.5));
    let small = one_way.small.unwrap();
    assert!(
        (small.figures.a - (BASE_US + 2.0 * PER_HOP_US)).abs() < 0.01,
        "{small:?}"
    );
    assert!(one_way.sentences[0].text.contains("one way round"));
    // With the margin the switch stands at 2.63 µs, or just over three hops, which is half of a ring of seven.
    assert_eq!(one_way.projection.unwrap().nodes, Some(7));

    let routed = benched(routed(), |hops| BASE_US + PER_HOP_US * hops as f64);
    let mixed = contest(with_devices(routed), switch(2.0));
    assert!(
        mixed.sentences[0]
            .text
            .contains("over 6 pairs, as MPI goes: with 2 pairs on TCP")
    );
    assert_eq!(mixed.small.unwrap().figures.outcome, Outcome::BWins);
}

#[test]
fn small_messages_are_those_between_the_nodes_of_the_job() {
    let mut sides = [with_devices(ring()), switch(2.5)];
    for side in &mut sides {
        let setup = Setup {
            nodes: vec!["n1".into(), "n2".into()],
            slots: Some(1),
            routing: Routing::shortest(Transport::Rdma),
            figure: None,
            options: String::new(),
            profiled: true,
        };
        side.bench.as_mut().unwrap().job = Some(Job {
            setup: Some(setup),
            runs: vec![JobRun {
                seconds: 1.0,
                ..JobRun::default()
            }],
            ..Job::default()
        });
    }
    let [ring, switch] = sides;
    let small = contest(ring, switch).small.unwrap();
    assert_eq!(small.mpi_ways.as_deref(), Some("between the job's nodes"));
    assert!(
        (small.figures.a - (BASE_US + PER_HOP_US)).abs() < 0.01,
        "{small:?}"
    );
}

#[test]
fn no_switch_is_projected_to_beat_one_direct_cable() {
    let projection = contest(ring(), switch(0.6)).projection.unwrap();
    assert!(projection.nodes.is_none() && projection.obstacle.unwrap().contains("direct cable"));
}

#[test]
fn machines_are_matched_whatever_their_files_call_them() {
    let text = crate::store::record::text(&with_devices(ring()));
    let renamed = text
        .replace("\"n1\"", "\"oak\"")
        .replace("\"n2\"", "\"n1\"");
    let [a, b] =
        [text, renamed].map(|text| crate::store::record::parse(&text, "run".as_ref()).unwrap());
    let contest = contest(a, b);
    assert!(!codes(&contest).contains(&"nodes"));
    assert!(
        contest
            .rows
            .iter()
            .all(|row| row.unmatched_pairs == 0 && row.figures.ratio == 1.0)
    );
    assert_eq!(contest.small.unwrap().pairs, 6);
}

#[test]
fn a_command_that_names_its_topology_file_is_the_same_job_under_another() {
    let [a, b] = ["ring.yaml", "switch.yaml"].map(|file| {
        let mut run = ring();
        let job = run.bench.as_mut().unwrap().job.as_mut().unwrap();
        job.command = format!("hopring run ./{file} -- ./solver");
        job.file = Some(file.into());
        run
    });
    assert!(codes(&contest(a, b)).is_empty());
}
