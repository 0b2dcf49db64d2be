//! Streams over each cable: one way, the other way, and both at once. A slow reading is taken again, alone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::bandwidth::expected;
use super::bandwidth::judge::{self, Baseline, Phase, Shortfall};
use super::connection::{Connection, Kind, method};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::facts::Counters;
use crate::node::protocol::calls;
use crate::plan::probe::spec::{Completion, Measured, Work};
use crate::plan::probe::{coverage, schedule};
use crate::progress::Progress;
use crate::record::run::{Evidence, StreamRecord};
use crate::ssh::remote::Answer;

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

/// A test, and for each direction what was measured or why nothing was.
type Take = (usize, [Answer<Measured>; 2]);

pub async fn measure(
    cluster: &Cluster,
    evidence: &mut Evidence,
    completion: Completion,
    baseline: Baseline<'_>,
) {
    let mut tests = coverage::streams(&cluster.topology);
    tests.retain(|(path, transport)| {
        [*path, path.reversed()]
            .iter()
            .all(|one| evidence.proves(one, *transport))
    });
    let directions = tests
        .iter()
        .flat_map(|(path, transport)| [*path, path.reversed()].map(|one| (one, *transport)));
    evidence.streams = directions
        .map(|(path, transport)| blank(evidence, &path, transport))
        .collect();
    evidence.is_streamed = true;
    let streamer = Streamer {
        cluster,
        completion,
        tests,
    };
    let mut bundles = expected::bundles(
        evidence,
        &Vec::from_iter(streamer.tests.iter().map(|(path, _)| *path)),
    );
    let progress = Progress::start("Streaming over each cable", 2 * bundles.len());

    for phase in [Phase::OneWay, Phase::BothWays] {
        let ends = Vec::from_iter(
            bundles
                .iter()
                .map(|bundle| streamer.nodes(bundle[0]).to_vec()),
        );
        for round in schedule::rounds(&ends, cluster.topology.nodes.len(), 1) {
            let take =
                |job: &usize| progress.step(streamer.take(&bundles[*job], phase, FIRST_MILLIS));
            join_all(round.iter().map(take))
                .await
                .into_iter()
                .flatten()
                .for_each(|take| keep(evidence, phase, take));
        }
        for _ in 0..RETAKES {
            let slow = doubtful(evidence, baseline, phase, |_| true);
            let again = Vec::from_iter(
                bundles
                    .iter()
                    .filter(|bundle| bundle.iter().any(|test| slow.contains(test))),
            );
            streamer.retake(evidence, &again, phase).await;
        }
        // A cable that has failed one way has nothing more to show, and would take long over it.
        let failed = doubtful(evidence, baseline, phase, Shortfall::is_fault);
        bundles.retain(|bundle| !bundle.iter().any(|test| failed.contains(test)));
    }
}

fn blank(evidence: &Evidence, path: &Path, transport: Transport) -> StreamRecord {
    let hardware = || expected::of_hardware(evidence, [path.from, path.to], transport);
    StreamRecord {
        expected_gbit_s: expected::of_file(evidence, path.from).or_else(hardware),
        ..StreamRecord::new(path, transport)
    }
}

/// A disturbance can only slow a stream, so the best reading stands. Both ways, that is the best of whole takes, since one
/// direction gains what the other loses.
fn keep(evidence: &mut Evidence, phase: Phase, (test, readings): Take) {
    let records = &mut evidence.streams[2 * test..][..2];
    let product = |[out, back]: [Option<f64>; 2]| Some(out? * back?);
    let rates = readings
        .each_ref()
        .map(|reading| reading.as_ref().ok().map(rate));
    let is_better_pair =
        product(rates) > product([records[0].both_ways_gbit_s, records[1].both_ways_gbit_s]);
    for ((record, reading), rate) in records.iter_mut().zip(readings).zip(rates) {
        let (best, is_better) = match phase {
            Phase::OneWay => (&mut record.gbit_s, None),
            Phase::BothWays => (&mut record.both_ways_gbit_s, Some(is_better_pair)),
        };
        if is_better.unwrap_or(rate > *best) {
            *best = rate;
        }
        let starved = &mut record.starved[phase as usize];
        let share =
            |measured: &Measured| measured.starved_nanoseconds as f64 / nanoseconds(measured);
        *starved = reading
            .iter()
            .map(share)
            .chain(*starved)
            .min_by(f64::total_cmp);
        record.failure = reading
            .err()
            .filter(|_| best.is_none())
            .map(|cause| cause.to_string());
    }
}

/// The tests with a stream that failed, or that fell short in a way that `counts`.
fn doubtful(
    evidence: &Evidence,
    baseline: Baseline,
    phase: Phase,
    counts: fn(&Shortfall) -> bool,
) -> BTreeSet<usize> {
    let slow = judge::shortfalls(evidence, baseline, phase)
        .into_iter()
        .filter(counts)
        .map(|short| short.stream);
    let failed =
        (0..evidence.streams.len()).filter(|number| evidence.streams[*number].failure.is_some());
    slow.chain(failed).map(|number| number / 2).collect()
}

impl Streamer<'_> {
    fn nodes(&self, test: usize) -> [usize; 2] {
        let (path, _) = self.tests[test];
        [path.from.node, path.to.node]
    }

    async fn retake(&self, evidence: &mut Evidence, bundles: &[&Vec<usize>], phase: Phase) {
        let backgrounds = join_all(bundles.iter().map(|bundle| self.background(bundle[0]))).await;
        for (bundle, background) in bundles.iter().zip(backgrounds) {
            for number in bundle.iter().flat_map(|test| [2 * test, 2 * test + 1]) {
                let most = &mut evidence.streams[number].background_gbit_s;
                *most = background.into_iter().chain(*most).max_by(f64::total_cmp);
            }
        }
        let ends = Vec::from_iter(bundles.iter().map(|bundle| self.nodes(bundle[0]).to_vec()));
        for round in schedule::timing_rounds(&ends, self.cluster.topology.nodes.len()) {
            let takes = join_all(
                round
                    .iter()
                    .map(|job| self.take(bundles[*job], phase, RETAKE_MILLIS)),
            )
            .await;
            takes
                .into_iter()
                .flatten()
                .for_each(|take| keep(evidence, phase, take));
        }
    }

    /// Streams these tests together.
    async fn take(&self, bundle: &[usize], phase: Phase, millis: u64) -> Vec<Take> {
        let open = async |test: &usize| {
            let (path, transport) = self.tests[*test];
            let method = method(&self.cluster.topology, transport, self.completion);
            let kind = Kind {
                bytes: MESSAGE_BYTES,
                ..Kind::new(method)
            };
            let open = async |path: Path| Connection::open(self.cluster, &path, kind).await;
            <[_; 2]>::from(tokio::join!(open(path), open(path.reversed())))
        };
        let connections = join_all(bundle.iter().map(open)).await;
        let stream = async |connection: &Answer<Connection<'_>>| {
            let work = Work::Stream {
                bytes: MESSAGE_BYTES,
                millis,
            };
            connection
                .as_ref()
                .map_err(Clone::clone)?
                .perform(work)
                .await
        };
        let direction =
            async |way: usize| join_all(connections.iter().map(|both| stream(&both[way]))).await;
        let (out, back) = match phase {
            Phase::OneWay => (direction(0).await, direction(1).await),
            Phase::BothWays => tokio::join!(direction(0), direction(1)),
        };
        bundle
            .iter()
            .copied()
            .zip(out.into_iter().zip(back).map(<[_; 2]>::from))
            .collect()
    }

    /// The most that either node may be sending of its own accord, in Gb/s, had every packet the largest size.
    async fn background(&self, test: usize) -> Option<f64> {
        let of_node = async |node: usize| {
            let ports = self
                .cluster
                .binding
                .iter()
                .filter(|(at, _)| at.node == node);
            let request =
                || calls::Counters(ports.clone().map(|(_, port)| port.name.clone()).collect());
            let start = Instant::now();
            let before: Counters = self.cluster.ask(node, request()).await.ok()?;
            sleep(LISTENING).await;
            let after: Counters = self.cluster.ask(node, request()).await.ok()?;
            let rise = |of: fn(Counters) -> u64| of(after).saturating_sub(of(before)) as f64;
            let mtu = self.cluster.topology.port(self.tests[test].0.from).mtu;
            let from_kernel = (rise(|all| all.port_packets) - rise(|all| all.soft_rdma_packets))
                .max(0.0)
                * f64::from(mtu);
            let bytes = from_kernel
                + rise(|all| all.rdma_packets) * f64::from(mtu.min(LARGEST_RDMA_PACKET));
            Some(8.0 * bytes / start.elapsed().as_nanos() as f64)
        };
        join_all(self.nodes(test).map(of_node))
            .await
            .into_iter()
            .flatten()
            .max_by(f64::total_cmp)
    }
}

fn rate(measured: &Measured) -> f64 {
    8.0 * measured.streamed as f64 / nanoseconds(measured)
}

fn nanoseconds(measured: &Measured) -> f64 {
    measured.nanoseconds.iter().sum::<u64>().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ssh::remote::NodeError;

    #[test]
    fn the_two_directions_of_a_both_ways_reading_come_from_one_take() {
        let mut evidence = crate::testing::run(2, "transit: tc").evidence;
        let (path, transport) = coverage::streams(&evidence.topology)[0];
        evidence.streams = [path, path.reversed()]
            .map(|path| StreamRecord::new(&path, transport))
            .into();
        let at = |gbit_s: u64| {
            Ok(Measured {
                nanoseconds: vec![8],
                streamed: gbit_s,
                ..Measured::default()
            })
        };
        let mut after = |readings| {
            keep(&mut evidence, Phase::BothWays, (0, readings));
            [0, 1].map(|way| evidence.streams[way].both_ways_gbit_s.unwrap_or(0.0))
        };
        assert_eq!(
            after([at(190), Err(NodeError::Unusable("it stalled".into()))]),
            [0.0, 0.0]
        );
        assert_eq!(after([at(190), at(13)]), [190.0, 13.0]);
        assert_eq!(after([at(12), at(190)]), [190.0, 13.0]);
        assert_eq!(after([at(100), at(100)]), [100.0, 100.0]);
    }
}
