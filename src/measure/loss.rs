//! Finds the loss of full-size frames, which beacons are too small to show and a proof too short.
//!
//! A stream at full speed may overflow a queue on a sound fabric. So only a gentle stream's loss counts.

use std::time::Duration;

use futures_util::future::join_all;

use super::bandwidth::loss::full_packets;
use super::{background, generator};
use crate::cluster::Cluster;
use crate::fabric::{CableId, NodeId, Topology, Transport};
use crate::health::cable::Health;
use crate::health::observe;
use crate::plan::probe::spec::Measured;
use crate::plan::probe::{coverage, schedule};
use crate::record::run::{DataLoss, Evidence, Loss, StreamRecord};

/// How long a stream runs each time, until it is settled.
const LENGTHS_MS: [u64; 4] = [50, 300, 300, 300];
/// A path that has lost none of so many is sound. One that loses 1% gets that far once in 20,000 times.
const ENOUGH_PACKETS: u64 = 1000;
/// Both directions of a ring node's two cables.
const STREAMS_PER_NODE: usize = 4;
/// Other traffic is taken to fill queues from this share of the fastest stream's rate.
const BUSY_SHARE: f64 = 0.1;

/// What one stream has shown so far.
#[derive(Default)]
struct Trial {
    stream: usize,
    loss: DataLoss,
    /// A stalled host drops packets once. A fault does it again.
    lossy_runs: usize,
}

impl Trial {
    fn is_lossy(&self) -> bool {
        self.lossy_runs >= 2 && self.loss.is_faulty()
    }

    fn is_sound(&self) -> bool {
        self.loss.packets >= ENOUGH_PACKETS && !self.loss.is_suspect()
    }
}

/// What a reading of this stream lost, if that is counted.
pub fn of_reading(
    topology: &Topology,
    record: &StreamRecord,
    measured: &Measured,
) -> Option<DataLoss> {
    let lost = measured.resent?;
    let delivered = full_packets(
        topology.port(record.from).mtu,
        record.transport,
        measured.streamed,
    );
    Some(DataLoss {
        lost,
        packets: delivered + lost,
    })
}

/// Streams over each cable in which no fault has been found, for a caller that measures no bandwidth.
pub async fn test_cables(cluster: &Cluster, evidence: &mut Evidence) {
    let health = observe::health(evidence);
    let is_sound = |cable: CableId| health[cable] == Health::Sound;
    for path in coverage::across_cables(&cluster.topology, is_sound) {
        if cluster.has_its_addresses(path.from.node) && cluster.has_its_addresses(path.to.node) {
            let out = StreamRecord {
                loss: Loss::Suspected,
                ..StreamRecord::new(&path, Transport::Tcp)
            };
            evidence.streams.extend([out.reversed(), out]);
        }
    }
    settle(cluster, evidence).await;
}

/// Confirms or clears each stream that is suspected of loss.
pub async fn settle(cluster: &Cluster, evidence: &mut Evidence) {
    let mut trials = Vec::new();
    for (stream, record) in evidence.streams.iter_mut().enumerate() {
        if record.loss == Loss::Suspected {
            record.loss = Loss::NoneSeen;
            trials.push(Trial {
                stream,
                ..Trial::default()
            });
        }
    }
    let mut lossy = Vec::new();
    for millis in LENGTHS_MS {
        let mut open = Vec::new();
        for trial in run_all(cluster, evidence, trials, Duration::from_millis(millis)).await {
            if trial.is_lossy() {
                lossy.push(trial);
            } else if !trial.is_sound() {
                open.push(trial);
            }
        }
        trials = open;
    }
    record(cluster, evidence, &lossy).await;
}

/// Runs each trial's stream once more. Returns the trials whose stream ran and counted its loss.
async fn run_all(
    cluster: &Cluster,
    evidence: &mut Evidence,
    mut trials: Vec<Trial>,
    length: Duration,
) -> Vec<Trial> {
    let topology = &cluster.topology;
    let nodes: Vec<Vec<NodeId>> = trials
        .iter()
        .map(|trial| evidence.streams[trial.stream].nodes())
        .collect();
    let mut counted = Vec::new();
    for round in schedule::rounds(&nodes, topology.nodes.len(), STREAMS_PER_NODE) {
        let running = round.iter().map(async |at| {
            let record = &evidence.streams[trials[*at].stream];
            generator::connect_gently(cluster, record)
                .await
                .run(length)
                .await
        });
        let readings = join_all(running).await;
        for (at, reading) in round.into_iter().zip(readings) {
            let mut trial = std::mem::take(&mut trials[at]);
            let record = &mut evidence.streams[trial.stream];
            if let Ok(measured) = reading
                && let Some(loss) = of_reading(topology, record, &measured)
            {
                record.gbit_s.get_or_insert(measured.gbit_s());
                trial.loss.lost += loss.lost;
                trial.loss.packets += loss.packets;
                trial.lossy_runs += usize::from(loss.lost > 0);
                counted.push(trial);
            }
        }
    }
    counted
}

async fn record(cluster: &Cluster, evidence: &mut Evidence, lossy: &[Trial]) {
    let streams: Vec<usize> = lossy.iter().map(|trial| trial.stream).collect();
    background::note(cluster, evidence, &streams).await;
    let rates = evidence.streams.iter().filter_map(|record| record.gbit_s);
    let busy = BUSY_SHARE * rates.fold(0.0, f64::max);
    for trial in lossy {
        let record = &mut evidence.streams[trial.stream];
        record.loss = if record.background_gbit_s > Some(busy) {
            Loss::BesideTraffic
        } else {
            Loss::Confirmed(trial.loss)
        };
    }
}
