//! Streams over each cable: one way, the other way, and both at once. Then over paths: through nodes, and between node
//! addresses. A slow reading is taken again, alone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;

use super::bandwidth::judge::{self, Baseline, Busy, MOST_STARVED, Phase, Shortfall};
use super::bandwidth::{expected, paths, relays};
use super::generator::{self, Stream};
use super::{background, loss};
use crate::cluster::Cluster;
use crate::fabric::{CableId, NodeId, Outage, Path};
use crate::plan::probe::spec::{Completion, Measured};
use crate::plan::probe::{coverage, schedule};
use crate::progress::Progress;
use crate::record::run::{DataLoss, Evidence, Loss, StreamRecord};
use crate::ssh::remote::Answer;

const FIRST_LENGTH: Duration = Duration::from_millis(50);
const RETAKE_LENGTH: Duration = Duration::from_millis(300);
const SHORT_RETAKES: usize = 2;
const RETAKES: usize = 3;

/// A test is a stream and its way back. The records of the one at position `n` are `2n` and `2n + 1`.
struct Streamer<'a> {
    cluster: &'a Cluster,
    completion: Completion,
    baseline: Baseline<'a>,
    /// The connection of each record. Making one can take as long as a reading, so all are made at once and kept.
    streams: Vec<Stream<'a>>,
}

/// The positions of tests that stream together, between the same two nodes.
type Bundle = Vec<usize>;

/// One run of a test.
struct Take {
    test: usize,
    /// For each direction, what was measured or why nothing was.
    readings: [Answer<Measured>; 2],
}

/// Node addresses are routed round `avoided`.
pub async fn measure(
    cluster: &Cluster,
    evidence: &mut Evidence,
    avoided: &Outage,
    completion: Completion,
    baseline: Baseline<'_>,
) {
    let mut tests = coverage::streams(&cluster.topology);
    tests.retain(|(path, transport)| {
        evidence.proves(path, *transport) && evidence.proves(&path.reversed(), *transport)
    });
    let cables: Vec<Path> = tests.iter().map(|(path, _)| *path).collect();
    let mut outward: Vec<StreamRecord> = tests
        .iter()
        .map(|(path, transport)| StreamRecord::new(path, *transport))
        .collect();
    outward.extend(paths::streams(evidence, avoided));
    let mut streamer = Streamer::connect(cluster, evidence, outward, completion, baseline).await;
    evidence.is_streamed = true;

    let bundles = expected::bundles(evidence, &cables);
    let path_count = evidence.streams.len() / 2 - cables.len();
    let progress = Progress::start("Streaming", 2 * bundles.len() + path_count);
    streamer.over_cables(evidence, bundles, &progress).await;
    loss::settle(cluster, evidence).await;
    streamer.over_paths(evidence, cables.len(), &progress).await;
    loss::settle(cluster, evidence).await;
}

/// Streams through the relays of these paths, and TCP beside them, for a job that could take either.
pub async fn compare_relays(cluster: &Cluster, evidence: &mut Evidence, relayed: &[Path]) {
    let outward = relays::streams(evidence, &cluster.avoided(), relayed);
    let tests: Vec<usize> = (0..outward.len()).collect();
    let progress = Progress::start("Trying the relays", tests.len());
    let completion = Completion::default();
    let mut streamer = Streamer::connect(cluster, evidence, outward, completion, None).await;
    streamer.take_paths(evidence, &tests, &progress).await;
    for _ in 0..SHORT_RETAKES {
        let again: Vec<Bundle> = contested(evidence)
            .into_iter()
            .map(|test| vec![test])
            .collect();
        streamer
            .take_alone(evidence, &again, Phase::OneWay, FIRST_LENGTH)
            .await;
    }
}

/// The tests of the relays that lost to TCP, and of that TCP, so that both sides have as many chances.
fn contested(evidence: &Evidence) -> BTreeSet<usize> {
    let mut tests = BTreeSet::new();
    for loser in relays::losers(evidence) {
        tests.insert(loser.stream / 2);
        tests.extend(loser.winner.map(|stream| stream / 2));
    }
    tests
}

/// The positions of the records of these tests.
fn positions<'a>(tests: impl IntoIterator<Item = &'a usize>) -> Vec<usize> {
    tests
        .into_iter()
        .flat_map(|test| [2 * test, 2 * test + 1])
        .collect()
}

/// A disturbance can only slow a stream, so the best reading stands. Both ways, that is the best of whole takes, since one
/// direction gains what the other loses.
fn keep(evidence: &mut Evidence, phase: Phase, take: Take) {
    let first = &evidence.streams[2 * take.test];
    let is_on_cards =
        expected::of_hardware(evidence, [first.from, first.to], first.transport).is_some();
    let records = &mut evidence.streams[2 * take.test..2 * take.test + 2];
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
        let Ok(measured) = reading else {
            record.has_resent = true;
            continue;
        };
        let starved = measured.per_nanosecond(measured.starved_nanoseconds);
        let least = record.starved[phase as usize].get_or_insert(starved);
        *least = least.min(starved);
        if phase == Phase::OneWay && !is_on_cards {
            let busy = measured.per_nanosecond(measured.busy_nanoseconds)
                / (1.0 - starved.min(MOST_STARVED));
            let most = record.processors.get_or_insert(busy);
            *most = most.max(busy);
        }
        if loss::of_reading(&evidence.topology, record, measured).is_some_and(DataLoss::is_suspect)
        {
            record.loss = Loss::Suspected;
            record.has_resent = true;
        } else {
            record.has_run_clean = true;
        }
    }
}

fn product(out: Option<f64>, back: Option<f64>) -> Option<f64> {
    Some(out? * back?)
}

fn rate(reading: &Answer<Measured>) -> Option<f64> {
    reading.as_ref().ok().map(Measured::gbit_s)
}

/// The nodes of each bundle.
fn nodes(evidence: &Evidence, bundles: &[Bundle]) -> Vec<Vec<NodeId>> {
    bundles
        .iter()
        .map(|bundle| evidence.streams[2 * bundle[0]].nodes())
        .collect()
}

impl<'a> Streamer<'a> {
    /// Adds each of the `outward` streams and its way back to the evidence, and connects them.
    async fn connect(
        cluster: &'a Cluster,
        evidence: &mut Evidence,
        outward: Vec<StreamRecord>,
        completion: Completion,
        baseline: Baseline<'a>,
    ) -> Self {
        for out in outward {
            let back = out.reversed();
            for mut record in [out, back] {
                record.expected_gbit_s = expected::of_stream(evidence, &record);
                evidence.streams.push(record);
            }
        }
        let connecting = evidence
            .streams
            .iter()
            .map(|record| generator::connect_for(cluster, record, completion));
        Self {
            cluster,
            completion,
            baseline,
            streams: join_all(connecting).await,
        }
    }

    async fn over_cables(
        &mut self,
        evidence: &mut Evidence,
        mut bundles: Vec<Bundle>,
        progress: &Progress,
    ) {
        let node_count = self.cluster.topology.nodes.len();
        for phase in [Phase::OneWay, Phase::BothWays] {
            for round in schedule::rounds(&nodes(evidence, &bundles), node_count, 1) {
                let taking = round
                    .iter()
                    .map(|job| progress.step(self.take(&bundles[*job], phase, FIRST_LENGTH)));
                for take in join_all(taking).await.into_iter().flatten() {
                    keep(evidence, phase, take);
                }
            }
            self.retake_slow(evidence, &bundles, phase).await;
            // A cable that has failed one way has nothing more to show, and would take long over it.
            let failed = self.doubtful(evidence, phase, Shortfall::is_fault);
            bundles.retain(|bundle| !bundle.iter().any(|test| failed.contains(test)));
        }
    }

    /// Streams the tests from `first` on. Those that cross a faulty or busy cable would show nothing new, and are struck off.
    async fn over_paths(&mut self, evidence: &mut Evidence, first: usize, progress: &Progress) {
        let topology = &self.cluster.topology;
        let faulty = self.faulty_cables(evidence);
        let mut tests: Vec<usize> = (first..evidence.streams.len() / 2).collect();
        tests.retain(|test| {
            let crossed = evidence.streams[2 * test].cables(topology);
            !crossed.iter().any(|cable| faulty.contains(cable))
        });
        self.take_paths(evidence, &tests, progress).await;
        let bundles: Vec<Bundle> = tests.into_iter().map(|test| vec![test]).collect();
        self.retake_slow(evidence, &bundles, Phase::OneWay).await;
        evidence
            .streams
            .retain(|record| record.gbit_s.is_some() || record.failure.is_some());
    }

    /// Little is asked of a path, so what it reaches beside others will mostly do for its rate one way.
    async fn take_paths(&self, evidence: &mut Evidence, tests: &[usize], progress: &Progress) {
        let topology = &self.cluster.topology;
        let mut cables = Vec::new();
        for test in tests {
            // Rails may share a wire.
            let crossed = evidence.streams[2 * test].cables(topology).into_iter();
            let wires = crossed.map(|cable| topology.fabric.on_first_rail(cable));
            cables.push(Vec::from_iter(wires));
        }
        for round in schedule::rounds(&cables, topology.fabric.cables().len(), 1) {
            let taking = round.iter().map(|job| {
                progress.step(self.take(&tests[*job..=*job], Phase::BothWays, FIRST_LENGTH))
            });
            for take in join_all(taking).await.into_iter().flatten() {
                keep(evidence, Phase::OneWay, take);
            }
        }
    }

    fn faulty_cables(&self, evidence: &Evidence) -> BTreeSet<CableId> {
        let slow = self.doubtful(evidence, Phase::OneWay, |short| {
            short.is_fault() || short.busy == Some(Busy::Ports)
        });
        let mut cables = BTreeSet::new();
        for (at, record) in evidence.streams.iter().enumerate() {
            if slow.contains(&(at / 2)) || record.lossy().is_some() {
                cables.extend(record.cables(&evidence.topology));
            }
        }
        cables
    }

    /// The tests with a stream that failed, or that fell short in a way that `counts`.
    fn doubtful(
        &self,
        evidence: &Evidence,
        phase: Phase,
        counts: fn(&Shortfall) -> bool,
    ) -> BTreeSet<usize> {
        let mut tests = BTreeSet::new();
        for shortfall in judge::shortfalls(evidence, self.baseline, phase) {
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

    fn slow_bundles(&self, evidence: &Evidence, bundles: &[Bundle], phase: Phase) -> Vec<Bundle> {
        // More readings of a stream that a job crowds out would only take from the job.
        let mut slow = self.doubtful(evidence, phase, |short| short.busy != Some(Busy::Ports));
        slow.extend(contested(evidence));
        let mut bundles = bundles.to_vec();
        bundles.retain(|bundle| bundle.iter().any(|test| slow.contains(test)));
        bundles
    }

    async fn retake_slow(&mut self, evidence: &mut Evidence, bundles: &[Bundle], phase: Phase) {
        // A stream that has only lost out to the others needs no more than a moment alone.
        for _ in 0..SHORT_RETAKES {
            let slow = self.slow_bundles(evidence, bundles, phase);
            self.take_alone(evidence, &slow, phase, FIRST_LENGTH).await;
        }
        for _ in 0..RETAKES {
            let slow = self.slow_bundles(evidence, bundles, phase);
            background::note(self.cluster, evidence, &positions(slow.iter().flatten())).await;
            self.take_alone(evidence, &slow, phase, RETAKE_LENGTH).await;
        }
    }

    async fn take_alone(
        &mut self,
        evidence: &mut Evidence,
        bundles: &[Bundle],
        phase: Phase,
        length: Duration,
    ) {
        self.reconnect(evidence, &positions(bundles.iter().flatten()))
            .await;
        let node_count = self.cluster.topology.nodes.len();
        for round in schedule::timing_rounds(&nodes(evidence, bundles), node_count) {
            let taking = round
                .iter()
                .map(|job| self.take(&bundles[*job], phase, length));
            for take in join_all(taking).await.into_iter().flatten() {
                keep(evidence, phase, take);
            }
        }
    }

    /// A connection is of no use after a failure, and may keep a small window after a disturbance.
    async fn reconnect(&mut self, evidence: &Evidence, streams: &[usize]) {
        let connecting = streams.iter().map(|at| {
            generator::connect_for(self.cluster, &evidence.streams[*at], self.completion)
        });
        for (at, stream) in streams.iter().zip(join_all(connecting).await) {
            self.streams[*at] = stream;
        }
    }

    /// Streams these tests together.
    async fn take(&self, bundle: &[usize], phase: Phase, length: Duration) -> Vec<Take> {
        let out = generator::run_for(bundle.iter().map(|test| &self.streams[2 * test]), length);
        let back = generator::run_for(
            bundle.iter().map(|test| &self.streams[2 * test + 1]),
            length,
        );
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
