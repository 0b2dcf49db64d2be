//! Forecasts of made-up jobs, whose time on each network can be worked out by hand.

use super::*;
use crate::output::terminal;
use crate::record::job::{Figure, JobRun, Routing};
use crate::testing::{benched, run};

const HOP_US: f64 = 2.0;
const STEPS: u64 = 1_000_000;
/// A million waits of one hop.
const HOP_S: f64 = HOP_US;

/// In each step, each of four ranks sends this many bytes to each rank that `peers` names.
fn flows(bytes: u64, peers: impl Fn(usize) -> Vec<usize>) -> Vec<Flow> {
    let mut flows = Vec::new();
    for rank in 0..4 {
        for to in peers(rank) {
            flows.push(Flow {
                rank,
                to,
                messages: STEPS,
                bytes: STEPS * bytes,
            });
        }
    }
    flows
}

fn halo() -> Vec<Flow> {
    flows(1, |rank| vec![(rank + 1) % 4, (rank + 3) % 4])
}

fn doubling() -> Vec<Flow> {
    flows(1, |rank| vec![rank ^ 1, rank ^ 2])
}

fn job(transport: Transport, work: f64, in_mpi: f64) -> Job {
    let runs = [0.995, 1.0, 1.005].map(|noise| JobRun {
        seconds: noise * (work + in_mpi),
        mpi_seconds: Some(noise * in_mpi),
        without_mpi_start: true,
        ..JobRun::default()
    });
    Job {
        command: "./solver".into(),
        runs: runs.into(),
        setup: Some(Setup {
            nodes: ["n1", "n2", "n3", "n4"].map(Into::into).into(),
            slots: Some(1),
            options: String::new(),
            profiled: true,
            routing: Routing::shortest(transport),
            figure: None,
        }),
        ..Job::default()
    }
}

/// A ring of four, on which the job has worked and waited so many seconds.
fn ring(flows: Vec<Flow>, work: f64, in_mpi: f64) -> Run {
    let mut run = benched(run(4, "transit: tc"), |hops| HOP_US * hops as f64);
    let mut job = job(Transport::Rdma, work, in_mpi);
    job.traffic = Some(flows);
    run.bench.as_mut().unwrap().job = Some(job);
    run
}

fn job_of(run: &mut Run) -> &mut Job {
    run.bench.as_mut().unwrap().job.as_mut().unwrap()
}

fn at_latency(run: &Run, latency_us: f64) -> Forecast {
    Benched::of(run).unwrap().forecast(Wish {
        latency_us: Some(latency_us),
        ..Wish::default()
    })
}

#[track_caller]
fn assert_holds(time: Time, truth: f64, widest: f64) {
    let range = time.range().unwrap();
    let is_tight = range.high <= widest * range.low;
    assert!(
        range.low <= truth && truth <= range.high && is_tight,
        "{truth} in {range:?}"
    );
}

#[test]
fn the_same_counts_give_different_forecasts_by_how_long_the_ranks_waited() {
    for latency in [0.5, 3.0, 10.0] {
        for (flows, hops, crossings) in [
            (halo(), 1.0, 1.0),
            (halo(), 2.0, 2.0),
            (doubling(), 2.0, 1.0),
            (doubling(), 3.0, 2.0),
        ] {
            let forecast = at_latency(&ring(flows, 0.1, hops * HOP_S), latency);
            assert_holds(forecast.job, 0.1 + crossings * latency, 1.3);
        }
    }
}

#[test]
fn a_ring_that_is_used_one_way_is_priced_so() {
    let mut run = ring(halo(), 1.0, 4.0 * HOP_S);
    job_of(&mut run).setup.as_mut().unwrap().routing.is_one_way = true;
    let forecast = at_latency(&run, 3.0);
    assert_holds(forecast.job, 1.0 + 2.0 * 3.0, 1.3);
}

#[test]
fn a_transpose_takes_as_long_as_its_busiest_cable() {
    let mut all_to_all = flows(1 << 20, |rank| (0..4).filter(|to| *to != rank).collect());
    for flow in &mut all_to_all {
        flow.messages /= 1000;
        flow.bytes /= 1000;
    }
    let seconds_for_three_blocks = |gbps: f64| 3.0 * 1000.0 * 8.0 * 1048576.0 / (gbps * 1e9);
    let run = ring(all_to_all, 0.1, seconds_for_three_blocks(24.0));
    let forecast = Benched::of(&run).unwrap().forecast(Wish {
        gbps: Some(10.0),
        ..Wish::default()
    });
    assert_holds(forecast.job, 0.1 + seconds_for_three_blocks(9.5), 1.3);
}

#[test]
fn a_full_cable_may_hide_waits_that_a_slower_switch_brings_out() {
    let blocks = flows(1 << 20, |rank| (0..4).filter(|to| *to != rank).collect());
    let wire_s = 3.0 * STEPS as f64 * 8.0 * 1048576.0 / 24e9;
    let forecast = at_latency(&ring(blocks, 0.1, wire_s), 100.0);
    let handshakes_s = 3.0 * 4.0 * 100.0;
    for truth in [wire_s, wire_s + handshakes_s] {
        assert_holds(forecast.job, truth, 20.0);
    }
}

#[test]
fn what_is_not_known_widens_the_range() {
    // Its messages hide behind its work, until they take longer than that.
    let hidden = ring(halo(), 3.0, 0.0);
    assert_holds(at_latency(&hidden, 1.0).job, 3.0, 1.15);
    assert_holds(at_latency(&hidden, 10.0).job, 10.0, 5.0);
    // Its ranks wait for each other's work, or else for messages that go round in a chain.
    let waiting = ring(halo(), 1.0, 8.0 * HOP_S);
    for truth in [17.0 - HOP_S + 1.0, 1.0 + 8.0] {
        assert_holds(at_latency(&waiting, 1.0).job, truth, 2.5);
    }
    let mut unprofiled = ring(halo(), 1.0, HOP_S);
    for run in &mut job_of(&mut unprofiled).runs {
        run.mpi_seconds = None;
    }
    assert_holds(at_latency(&unprofiled, 1.0).job, 2.0, 2.5);
}

#[test]
fn the_time_over_tcp_tells_waiting_for_messages_from_waiting_for_work() {
    let mut run = ring(halo(), 1.0, 8.0 * HOP_S);
    let bench = run.bench.as_ref().unwrap();
    let tcp_us = Costs::of(&run, bench, Transport::Tcp)
        .unwrap()
        .direct_latency_us();
    run.bench.as_mut().unwrap().tcp_job = Some(job(Transport::Tcp, 1.0, 7.0 * HOP_S + tcp_us));
    assert_holds(at_latency(&run, 1.0).job, 17.0 - HOP_S + 1.0, 1.2);
}

fn give_own_time(job: &mut Job, seconds: f64) {
    job.setup.as_mut().unwrap().figure = Some(Figure {
        pattern: "(.*)".into(),
        is_rate: false,
    });
    for run in &mut job.runs {
        run.figure = Some(seconds);
    }
}

#[test]
fn the_jobs_own_time_is_forecast_if_it_is_that_of_its_main_part() {
    for (figure, measured) in [(4.0, 4.0), (0.001, 4.1)] {
        let mut run = ring(halo(), 2.1, HOP_S);
        give_own_time(job_of(&mut run), figure);
        let forecast = at_latency(&run, 4.0);
        assert!((forecast.job.measured_s - measured).abs() < 1e-9);
        assert_holds(forecast.job, measured + 2.0, 1.3);
    }
}

#[test]
fn both_transports_and_the_networks_share_go_by_one_clock() {
    for (figures, expected_s, share) in [([9.0, 11.0], 42.0, 0.2), ([12.0, 10.0], 10.0, 8.0 / 12.0)]
    {
        let mut run = ring(halo(), 32.0, 8.0);
        let bench = run.bench.as_mut().unwrap();
        bench.tcp_job = Some(job(Transport::Tcp, 32.0, 10.0));
        for (job, figure) in bench.job.iter_mut().chain(&mut bench.tcp_job).zip(figures) {
            give_own_time(job, figure);
        }
        let benched = Benched::of(&run).unwrap();
        let over_tcp = benched.forecaster().unwrap().basis(Transport::Tcp).unwrap();
        assert!((over_tcp.reported.mean - expected_s).abs() < 1e-9);
        assert!((at_latency(&run, 1.0).network_share.unwrap() - share).abs() < 1e-9);
    }
}

#[test]
fn missing_or_partial_counts_give_no_range_and_a_reason() {
    let mut uncounted = ring(halo(), 1.0, 2.0);
    for run in &mut job_of(&mut uncounted).runs {
        run.rdma_packets = Some(1000 * STEPS);
    }
    let mut silent = ring(halo(), 1.0, 2.0);
    job_of(&mut silent).traffic = None;
    for (run, why) in [(uncounted, "more than MPI counted"), (silent, "no counts")] {
        let forecast = at_latency(&run, 1.0);
        assert!(forecast.job.range().is_none() && forecast.unknown.unwrap().contains(why));
        assert!((forecast.network_share.unwrap() - 2.0 / 3.0).abs() < 1e-9);
    }
}

#[test]
fn recursive_doubling_is_put_in_gray_order_and_a_halo_is_left_alone() {
    let order = at_latency(&ring(doubling(), 1.0, 3.0 * HOP_S), 1.0)
        .order
        .unwrap();
    assert_eq!(order.nodes, ["n1", "n2", "n4", "n3"]);
    assert_holds(order.time, 1.0 + 2.0 * HOP_S, 1.3);
    assert!(at_latency(&ring(halo(), 1.0, HOP_S), 1.0).order.is_none());
}

#[test]
fn with_no_options_it_shows_a_roce_switch_and_a_plain_one() {
    let run = ring(doubling(), 4.0, 3.0 * HOP_S);
    let benched = Benched::of(&run).unwrap();
    let text = terminal::page(&text::page(&benched, &benched.forecast(Wish::default())));
    insta::assert_snapshot!(anstream::adapter::strip_str(&text).to_string());
}

#[test]
fn the_headline_says_what_can_be_had_with_no_switch_and_never_belies_its_range() {
    let headline = |run: &Run, latency| {
        let page = text::page(&Benched::of(run).unwrap(), &at_latency(run, latency));
        page.conclusion[0].1.clone()
    };
    for (run, latency, words) in [
        (
            ring(doubling(), 1.0, 3.0 * HOP_S),
            2.0,
            "another order of the nodes may do as well",
        ),
        (ring(halo(), 100.0, HOP_S), 1.0, "about the same"),
        (ring(halo(), 1.0, 8.0 * HOP_S), 1.5, "so perhaps no gain"),
    ] {
        assert!(
            headline(&run, latency).contains(words),
            "{}",
            headline(&run, latency)
        );
    }
}

#[test]
fn streams_that_share_a_cable_in_one_step_are_priced_so() {
    let mut run = ring(Vec::new(), 0.0, 1.0);
    let blocks = flows(1 << 20, |rank| (0..4).filter(|to| *to != rank).collect());
    job_of(&mut run).traffic = Some(blocks.clone());
    let benched = Benched::of(&run).unwrap();
    let forecaster = benched.forecaster().unwrap();
    let waits = forecaster.network(benched.job).unwrap().waits(&blocks, 1);
    let block_s = STEPS as f64 * 8.0 * 1048576.0 / 24e9;
    // The step to the far node takes two blocks' time, as two pairs share a cable.
    assert!((waits.in_turn / block_s - 4.0).abs() < 0.1, "{waits:?}");
}

#[test]
fn a_transport_that_the_job_has_not_had_widens_the_range() {
    let mut run = ring(halo(), 0.1, HOP_S);
    let width = |run: &Run| {
        let forecast = Benched::of(run).unwrap().forecast(Wish {
            transport: Some(Transport::Tcp),
            ..Wish::default()
        });
        forecast.job.high_s.unwrap() / forecast.job.low_s.unwrap()
    };
    assert!(width(&run) > 1.6);
    let costs = Costs::of(&run, run.bench.as_ref().unwrap(), Transport::Tcp).unwrap();
    let over_tcp = job(Transport::Tcp, 0.1, costs.direct_latency_us());
    run.bench.as_mut().unwrap().tcp_job = Some(over_tcp);
    assert!(width(&run) < 1.6);
}
