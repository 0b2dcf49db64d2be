//! Streams over each cable: one way, the other way, and both at once. A slow reading is taken again, alone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::bandwidth::expected;
use super::bandwidth::judge::{self, Baseline, Phase, Shortfall};
use super::generator::{self, MESSAGE_BYTES};
use crate::cluster::Cluster;
use crate::fabric::{NodeId, Path, Transport};
use crate::node::protocol::calls;
use crate::plan::probe::spec::{Completion, Measured};
use crate::plan::probe::{coverage, schedule};
use crate::progress::Progress;
use crate::record::run::{Evidence, StreamRecord};
use crate::ssh::remote::Answer;

const FIRST_LENGTH: Duration = Duration::from_millis(100);
const RETAKE_LENGTH: Duration = Duration::from_millis(300);
const RETAKES: usize = 3;
/// How long the nodes are watched for traffic of their own.
const LISTENING: Duration = Duration::from_millis(250);
/// The most that a RoCE packet carries.
const LARGEST_RDMA_PACKET: u32 = 4096;

struct Streamer<'a> {
    cluster: &'a Cluster,
    completion: Completion,
    /// The test of each cable. The records of the one at position `n` are `2n` and, for the way back, `2n + 1`.
    tests: Vec<(Path, Transport)>,
}

/// The positions of tests that stream together, between the same two nodes.
type Bundle = Vec<usize>;

/// One run of a test.
struct Take {
    test: usize,
    /// For each direction, what was measured or why nothing was.
    readings: [Answer<Measured>; 2],
}

pub async fn measure(
    cluster: &Cluster,
    evidence: &mut Evidence,
    completion: Completion,
    baseline: Baseline<'_>,
) {
    let mut tests = coverage::streams(&cluster.topology);
    tests.retain(|(path, transport)| {
        evidence.proves(path, *transport) && evidence.proves(&path.reversed(), *transport)
    });
    let mut records = Vec::new();
    for (path, transport) in &tests {
        records.push(blank(evidence, path, *transport));
        records.push(blank(evidence, &path.reversed(), *transport));
    }
    evidence.streams = records;
    evidence.is_streamed = true;
    let paths: Vec<Path> = tests.iter().map(|(path, _)| *path).collect();
    let mut bundles = expected::bundles(evidence, &paths);
    let streamer = Streamer {
        cluster,
        completion,
        tests,
    };
    let progress = Progress::start("Streaming over each cable", 2 * bundles.len());

    for phase in [Phase::OneWay, Phase::BothWays] {
        streamer
            .take_all(evidence, &bundles, phase, &progress)
            .await;
        for _ in 0..RETAKES {
            let slow = doubtful(evidence, baseline, phase, |_| true);
            let mut again = bundles.clone();
            again.retain(|bundle| bundle.iter().any(|test| slow.contains(test)));
            streamer.retake(evidence, &again, phase).await;
        }
        // A cable that has failed one way has nothing more to show, and would take long over it.
        let failed = doubtful(evidence, baseline, phase, Shortfall::is_fault);
        bundles.retain(|bundle| !bundle.iter().any(|test| failed.contains(test)));
    }
}

fn blank(evidence: &Evidence, path: &Path, transport: Transport) -> StreamRecord {
    let of_file = expected::of_file(evidence, path.from);
    let of_hardware = expected::of_hardware(evidence, [path.from, path.to], transport);
    StreamRecord {
        expected_gbit_s: of_file.or(of_hardware),
        ..StreamRecord::new(path, transport)
    }
}

/// The records of a test's two directions.
fn records_of(evidence: &mut Evidence, test: usize) -> &mut [StreamRecord] {
    &mut evidence.streams[2 * test..2 * test + 2]
}

/// A disturbance can only slow a stream, so the best reading stands. Both ways, that is the best of whole takes, since one
/// direction gains what the other loses.
fn keep(evidence: &mut Evidence, phase: Phase, take: Take) {
    let records = records_of(evidence, take.test);
    let [out, back] = &take.readings;
    let best_pair = product(records[0].both_ways_gbit_s, records[1].both_ways_gbit_s);
    let is_better_pair = product(rate(out), rate(back)) > best_pair;
    for (record, reading) in records.iter_mut().zip(&take.readings) {
        let rate = rate(reading);
        let (is_better, best) = match phase {
            Phase::OneWay => (rate > record.gbit_s, &mut record.gbit_s),
            Phase::BothWays => (is_better_pair, &mut record.both_ways_gbit_s),
        };
        if is_better {
            *best = rate;
        }
        record.failure = match reading {
            Err(cause) if best.is_none() => Some(cause.to_string()),
            _ => None,
        };
        if let Ok(measured) = reading {
            let share = measured.starved_nanoseconds as f64 / nanoseconds(measured);
            let least = record.starved[phase as usize].get_or_insert(share);
            *least = least.min(share);
        }
    }
}

fn product(out: Option<f64>, back: Option<f64>) -> Option<f64> {
    Some(out? * back?)
}

/// The tests with a stream that failed, or that fell short in a way that `counts`.
fn doubtful(
    evidence: &Evidence,
    baseline: Baseline,
    phase: Phase,
    counts: fn(&Shortfall) -> bool,
) -> BTreeSet<usize> {
    let mut tests = BTreeSet::new();
    for shortfall in judge::shortfalls(evidence, baseline, phase) {
        if counts(&shortfall) {
            tests.insert(shortfall.stream / 2);
        }
    }
    for (stream, record) in evidence.streams.iter().enumerate() {
        if record.failure.is_some() {
            tests.insert(stream / 2);
        }
    }
    tests
}

impl Streamer<'_> {
    /// The two nodes of each bundle.
    fn nodes(&self, bundles: &[Bundle]) -> Vec<Vec<NodeId>> {
        let mut nodes = Vec::new();
        for bundle in bundles {
            let (path, _) = self.tests[bundle[0]];
            nodes.push(vec![path.from.node, path.to.node]);
        }
        nodes
    }

    /// Takes the first readings, together wherever bundles share no node.
    async fn take_all(
        &self,
        evidence: &mut Evidence,
        bundles: &[Bundle],
        phase: Phase,
        progress: &Progress,
    ) {
        let node_count = self.cluster.topology.nodes.len();
        for round in schedule::rounds(&self.nodes(bundles), node_count, 1) {
            let taking = round
                .iter()
                .map(|job| progress.step(self.take(&bundles[*job], phase, FIRST_LENGTH)));
            for take in join_all(taking).await.into_iter().flatten() {
                keep(evidence, phase, take);
            }
        }
    }

    async fn retake(&self, evidence: &mut Evidence, bundles: &[Bundle], phase: Phase) {
        self.note_background(evidence, bundles).await;
        let node_count = self.cluster.topology.nodes.len();
        for round in schedule::timing_rounds(&self.nodes(bundles), node_count) {
            let taking = round
                .iter()
                .map(|job| self.take(&bundles[*job], phase, RETAKE_LENGTH));
            for take in join_all(taking).await.into_iter().flatten() {
                keep(evidence, phase, take);
            }
        }
    }

    /// Streams these tests together.
    async fn take(&self, bundle: &[usize], phase: Phase, length: Duration) -> Vec<Take> {
        let mut paths = Vec::new();
        for test in bundle {
            let (path, transport) = self.tests[*test];
            paths.push((path, transport));
            paths.push((path.reversed(), transport));
        }
        let streams =
            generator::connect(self.cluster, &paths, MESSAGE_BYTES, self.completion).await;
        let out = generator::run_for(streams.iter().step_by(2), length);
        let back = generator::run_for(streams.iter().skip(1).step_by(2), length);
        let (out, back) = match phase {
            Phase::OneWay => (out.await, back.await),
            Phase::BothWays => tokio::join!(out, back),
        };
        let mut takes = Vec::new();
        for ((&test, out), back) in bundle.iter().zip(out).zip(back) {
            takes.push(Take {
                test,
                readings: [out, back],
            });
        }
        takes
    }

    /// Records for each stream the most traffic of their own that its nodes have been seen to send.
    async fn note_background(&self, evidence: &mut Evidence, bundles: &[Bundle]) {
        let backgrounds = join_all(bundles.iter().map(|bundle| self.background(bundle[0]))).await;
        for (bundle, background) in bundles.iter().zip(backgrounds) {
            for test in bundle {
                for record in records_of(evidence, *test) {
                    record.background_gbit_s = greater(record.background_gbit_s, background);
                }
            }
        }
    }

    /// The most that either of a test's nodes may be sending of its own accord, in Gb/s.
    async fn background(&self, test: usize) -> Option<f64> {
        let (path, _) = self.tests[test];
        let mtu = self.cluster.topology.port(path.from).mtu;
        let (near, far) = tokio::join!(
            self.sent_by(path.from.node, mtu),
            self.sent_by(path.to.node, mtu)
        );
        greater(near, far)
    }

    /// What the node is sending, in Gb/s, had every packet the largest size.
    async fn sent_by(&self, node: NodeId, mtu: u32) -> Option<f64> {
        let ports: Vec<String> = self.cluster.port_names(node).cloned().collect();
        let start = Instant::now();
        let before = self
            .cluster
            .ask(node, calls::Counters(ports.clone()))
            .await
            .ok()?;
        sleep(LISTENING).await;
        let after = self.cluster.ask(node, calls::Counters(ports)).await.ok()?;
        let of_ports = after.port_packets.saturating_sub(before.port_packets);
        let of_soft_rdma = after
            .soft_rdma_packets
            .saturating_sub(before.soft_rdma_packets);
        let of_rdma = after.rdma_packets.saturating_sub(before.rdma_packets);
        let of_kernel = of_ports.saturating_sub(of_soft_rdma);
        let bytes = of_kernel as f64 * f64::from(mtu)
            + of_rdma as f64 * f64::from(mtu.min(LARGEST_RDMA_PACKET));
        Some(8.0 * bytes / start.elapsed().as_nanos() as f64)
    }
}

fn greater(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.max(b)),
        _ => a.or(b),
    }
}

/// A reading in Gb/s.
fn rate(reading: &Answer<Measured>) -> Option<f64> {
    let measured = reading.as_ref().ok()?;
    Some(8.0 * measured.streamed as f64 / nanoseconds(measured))
}

fn nanoseconds(measured: &Measured) -> f64 {
    measured.duration().as_nanos().max(1) as f64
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
            keep(&mut evidence, Phase::BothWays, Take { test: 0, readings });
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
