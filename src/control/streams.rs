//! Streams over each cable: one way, the other way, and both at once. A slow reading is taken again, alone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::cluster::Cluster;
use super::connection::{Connection, Kind, method};
use super::progress::Progress;
use super::remote::Answer;
use crate::analysis::bandwidth::expected;
use crate::analysis::bandwidth::judge::{self, Baseline, Phase};
use crate::analysis::run::{Evidence, StreamRecord};
use crate::fabric::{Path, Transport};
use crate::node::protocol::NodeRequest;
use crate::plan::facts::Counters;
use crate::plan::probe::spec::{Completion, Measured, Work};
use crate::plan::probe::{coverage, schedule};

/// As in perftest.
pub const MESSAGE_BYTES: usize = 64 << 10;
const FIRST_MILLIS: u64 = 100;
const RETAKE_MILLIS: u64 = 300;
const RETAKES: usize = 3;
/// How long the nodes are watched for traffic of their own.
const LISTENING: Duration = Duration::from_millis(250);
/// The most that a RoCE packet carries.
const LARGEST_RDMA_PACKET: u32 = 4096;

struct Streamer<'a> {
    cluster: &'a Cluster,
    completion: Completion,
    /// One for each cable. The records of the one at position `n` are `2n` and, for the way back, `2n + 1`.
    tests: Vec<(Path, Transport)>,
}

/// What was measured, or why nothing was, for the record at this position.
type Reading = (usize, Phase, Answer<Measured>);

pub async fn measure(cluster: &Cluster, evidence: &mut Evidence, completion: Completion, baseline: Baseline<'_>) {
    let mut tests = coverage::streams(&cluster.topology);
    tests.retain(|(path, transport)| [*path, path.reversed()].iter().all(|one| evidence.proves(one, *transport)));
    let directions = tests.iter().flat_map(|(path, transport)| [*path, path.reversed()].map(|one| (one, *transport)));
    evidence.streams = directions.map(|(path, transport)| blank(evidence, &path, transport)).collect();
    evidence.is_streamed = true;
    let streamer = Streamer { cluster, completion, tests };
    let progress = Progress::start("Streaming over each cable", 2 * streamer.tests.len());

    let mut tests = Vec::from_iter(0..streamer.tests.len());
    for phase in [Phase::OneWay, Phase::BothWays] {
        let ends = Vec::from_iter(tests.iter().map(|test| streamer.nodes(*test).to_vec()));
        for round in schedule::rounds(&ends, cluster.members.len(), 1) {
            let take = |job: &usize| progress.step(streamer.take(tests[*job], phase, FIRST_MILLIS));
            join_all(round.iter().map(take)).await.into_iter().flatten().for_each(|reading| keep(evidence, reading));
        }
        for _ in 0..RETAKES {
            streamer.retake(evidence, baseline, phase).await;
        }
        // A cable that is slow one way has nothing more to show, and would take long over it.
        let slow = doubtful(evidence, baseline, phase);
        tests.retain(|test| !slow.contains(test));
    }
}

fn blank(evidence: &Evidence, path: &Path, transport: Transport) -> StreamRecord {
    let hardware = || expected::of_hardware(evidence, [path.from, path.to], transport);
    StreamRecord {
        expected_gbit_s: expected::of_file(evidence, path.from).or_else(hardware),
        ..StreamRecord::new(path, transport)
    }
}

/// A disturbance can only slow a stream, so the best reading stands.
fn keep(evidence: &mut Evidence, (number, phase, reading): Reading) {
    let record = &mut evidence.streams[number];
    let best = if phase == Phase::OneWay { &mut record.gbit_s } else { &mut record.both_ways_gbit_s };
    *best = reading.iter().map(rate).chain(*best).max_by(f64::total_cmp);
    let starved = &mut record.starved[phase as usize];
    let share = |measured: &Measured| measured.starved_nanoseconds as f64 / nanoseconds(measured);
    *starved = reading.iter().map(share).chain(*starved).min_by(f64::total_cmp);
    record.failure = reading.err().filter(|_| best.is_none()).map(|cause| cause.to_string());
}

/// The tests with a stream that fell short or failed.
fn doubtful(evidence: &Evidence, baseline: Baseline, phase: Phase) -> BTreeSet<usize> {
    let slow = judge::shortfalls(evidence, baseline, phase).into_iter().map(|short| short.stream);
    let has_failed = |number: &usize| {
        let record = &evidence.streams[*number];
        record.failure.is_some() && (phase == Phase::OneWay || record.gbit_s.is_some())
    };
    slow.chain((0..evidence.streams.len()).filter(has_failed)).map(|number| number / 2).collect()
}

impl Streamer<'_> {
    fn nodes(&self, test: usize) -> [usize; 2] {
        let (path, _) = self.tests[test];
        [path.from.node, path.to.node]
    }

    async fn retake(&self, evidence: &mut Evidence, baseline: Baseline<'_>, phase: Phase) {
        let tests = Vec::from_iter(doubtful(evidence, baseline, phase));
        let backgrounds = join_all(tests.iter().map(|test| self.background(*test))).await;
        for (test, background) in tests.iter().zip(backgrounds) {
            for record in &mut evidence.streams[2 * test..][..2] {
                record.background_gbit_s =
                    background.into_iter().chain(record.background_gbit_s).max_by(f64::total_cmp);
            }
        }
        let ends = Vec::from_iter(tests.iter().map(|test| self.nodes(*test).to_vec()));
        for round in schedule::timing_rounds(&ends, self.cluster.members.len()) {
            let readings = join_all(round.iter().map(|job| self.take(tests[*job], phase, RETAKE_MILLIS))).await;
            readings.into_iter().flatten().for_each(|reading| keep(evidence, reading));
        }
    }

    async fn take(&self, test: usize, phase: Phase, millis: u64) -> [Reading; 2] {
        let (path, transport) = self.tests[test];
        let kind =
            Kind { bytes: MESSAGE_BYTES, ..Kind::new(method(&self.cluster.topology, transport, self.completion)) };
        let open = async |path: Path| Connection::open(self.cluster, &path, kind).await;
        let (out, back) = tokio::join!(open(path), open(path.reversed()));
        let stream = async |connection: &Answer<Connection<'_>>| {
            let work = Work::Stream { bytes: MESSAGE_BYTES, millis };
            connection.as_ref().map_err(Clone::clone)?.perform(work).await
        };
        let (out, back) = match phase {
            Phase::OneWay => (stream(&out).await, stream(&back).await),
            Phase::BothWays => tokio::join!(stream(&out), stream(&back)),
        };
        [(2 * test, phase, out), (2 * test + 1, phase, back)]
    }

    /// The most that either node may be sending of its own accord, in Gb/s, had every packet the largest size.
    async fn background(&self, test: usize) -> Option<f64> {
        let of_node = async |node: usize| {
            let ports = self.cluster.binding.iter().filter(|(at, _)| at.node == node);
            let request = || NodeRequest::Counters(ports.clone().map(|(_, port)| port.name.clone()).collect());
            let start = Instant::now();
            let before: Counters = self.cluster.ask(node, request()).await.ok()?;
            sleep(LISTENING).await;
            let after: Counters = self.cluster.ask(node, request()).await.ok()?;
            let rise = |of: fn(Counters) -> u64| of(after).saturating_sub(of(before)) as f64;
            let mtu = self.cluster.topology.port(self.tests[test].0.from).mtu;
            let from_kernel =
                (rise(|all| all.port_packets) - rise(|all| all.soft_rdma_packets)).max(0.0) * f64::from(mtu);
            let bytes = from_kernel + rise(|all| all.rdma_packets) * f64::from(mtu.min(LARGEST_RDMA_PACKET));
            Some(8.0 * bytes / start.elapsed().as_nanos() as f64)
        };
        join_all(self.nodes(test).map(of_node)).await.into_iter().flatten().max_by(f64::total_cmp)
    }
}

fn rate(measured: &Measured) -> f64 {
    8.0 * measured.streamed as f64 / nanoseconds(measured)
}

fn nanoseconds(measured: &Measured) -> f64 {
    measured.nanoseconds.iter().sum::<u64>().max(1) as f64
}
