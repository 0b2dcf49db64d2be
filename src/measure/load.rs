//! Runs many streams at once, times a path beside them, and reads the counters before and after.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::bandwidth::loss::{self, ENOUGH_PACKETS};
use super::connection::{Connection, Kind, method};
use super::{generator, latency};
use crate::cluster::Cluster;
use crate::fabric::{PortRef, Transport};
use crate::facts::PortFacts;
use crate::plan::probe::load::{self, Load};
use crate::plan::probe::spec::{Completion, Length, Measured};
use crate::progress::Progress;
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::{Evidence, Latency};
use crate::ssh::remote::Answer;

/// A round's least length. It goes on until its path has been timed.
const ROUND: Duration = Duration::from_secs(1);
/// The queues have filled by then.
const HEAD_START: Duration = Duration::from_millis(200);
/// Cables too slow to have carried enough packets get up to so many more rounds, of this length.
const FURTHER_ROUNDS: usize = 5;
const FURTHER_ROUND: Duration = Duration::from_secs(3);

/// Only proven paths are loaded. A counter that cannot be read meanwhile is noted at its port.
pub async fn measure(
    cluster: &Cluster,
    evidence: &mut Evidence,
    completion: Completion,
) -> Vec<LoadRecord> {
    let mut loads = load::loads(&cluster.topology);
    for load in &mut loads {
        load.flows
            .retain(|(path, transport)| evidence.proves(path, *transport));
    }
    loads.retain(|load| !load.flows.is_empty());
    let progress = Progress::start("Loading the fabric", loads.len());
    let mut records = Vec::new();
    for load in &loads {
        let observing = observe(cluster, evidence, load, completion);
        records.push(progress.step(observing).await);
    }
    records
}

async fn observe(
    cluster: &Cluster,
    evidence: &mut Evidence,
    load: &Load,
    completion: Completion,
) -> LoadRecord {
    let mut record = LoadRecord {
        target: load.target,
        flows: load
            .flows
            .iter()
            .map(|(path, transport)| Flow::new(path, *transport))
            .collect(),
        risen: BTreeMap::new(),
    };
    let mut before = read_counters(cluster, evidence).await;
    timed_round(cluster, load, &mut record.flows, completion).await;
    for _ in 0..FURTHER_ROUNDS {
        if !needs_more_packets(evidence, &record) {
            break;
        }
        round(cluster, load, &mut record.flows, async {
            sleep(FURTHER_ROUND).await
        })
        .await;
    }
    for (at, now) in read_counters(cluster, evidence).await {
        let Some(before) = before.get_mut(&at) else {
            continue;
        };
        before.note_unread_in(&now);
        if let Some(port) = evidence.port_mut(at) {
            port.facts.add_unread(&before.unread);
        }
        let risen = now.risen_since(before);
        if !risen.is_empty() {
            record.risen.insert(at, risen);
        }
    }
    record
}

/// Only the load on all cables looks for a small loss, and only while all its streams work.
fn needs_more_packets(evidence: &Evidence, record: &LoadRecord) -> bool {
    let flows = &record.flows;
    record.target.is_none()
        && flows.iter().all(|flow| flow.failure.is_none())
        && flows
            .iter()
            .any(|flow| loss::packets(evidence, flow) < ENOUGH_PACKETS)
}

/// The position of the flow to time: the first of the longest, over the fabric's best transport if any is.
fn flow_to_time(cluster: &Cluster, load: &Load) -> usize {
    let best = cluster.topology.transport();
    let flows = load.flows.iter().enumerate().rev();
    let longest = flows.max_by_key(|(_, (path, transport))| (*transport == best, path.hops));
    let (position, _) = longest.expect("a load has flows");
    position
}

/// The first round, in which small messages are timed beside one of the streams.
async fn timed_round(cluster: &Cluster, load: &Load, flows: &mut [Flow], completion: Completion) {
    let timed = flow_to_time(cluster, load);
    let (path, transport) = load.flows[timed];
    let kind = Kind::new(method(&cluster.topology, transport, completion));
    let probe = Connection::open(cluster, &path, kind).await;
    let latency = round(cluster, load, flows, time_for_a_round(&probe, transport)).await;
    let flow = &mut flows[timed];
    match latency {
        Ok(latency) => flow.latency_us = Some(latency),
        Err(cause) if flow.failure.is_none() => flow.failure = Some(cause.to_string()),
        Err(_) => {}
    }
}

async fn time_for_a_round(probe: &Answer<Connection<'_>>, transport: Transport) -> Answer<Latency> {
    let timing = async {
        sleep(HEAD_START).await;
        let probe = probe.as_ref().map_err(Clone::clone)?;
        latency::over(probe, transport, Length::Full, false).await
    };
    let (latency, ()) = tokio::join!(timing, sleep(ROUND));
    latency
}

/// Runs the load for as long as `work` takes, and adds what each stream carried to its flow.
/// `work` must not begin before it is awaited, as connecting takes time. A bare `sleep` would.
async fn round<T>(
    cluster: &Cluster,
    load: &Load,
    flows: &mut [Flow],
    work: impl Future<Output = T>,
) -> T {
    let streams = generator::connect_load(cluster, &load.flows).await;
    let loaded = generator::run_during(streams, work).await;
    for (flow, streamed) in flows.iter_mut().zip(loaded.streamed) {
        match streamed {
            Ok(measured) => add(flow, &measured),
            Err(cause) => flow.failure = Some(cause.to_string()),
        }
    }
    loaded.outcome
}

fn add(flow: &mut Flow, measured: &Measured) {
    flow.bytes += measured.streamed;
    flow.seconds += measured.duration().as_secs_f64();
    let resent_so_far = flow.resent.unwrap_or(0);
    flow.resent = measured.resent.map(|resent| resent_so_far + resent);
}

/// Reads the ports of every whole node. Where that fails, `evidence` is told why.
pub async fn read_counters(
    cluster: &Cluster,
    evidence: &mut Evidence,
) -> BTreeMap<PortRef, PortFacts> {
    let answers = cluster
        .each_whole(async |node| cluster.ports(node, false).await)
        .await;
    let mut ports = BTreeMap::new();
    for (node, answer) in answers {
        match answer {
            Ok(read) => ports.extend(read),
            Err(cause) => evidence.note_unread(node, format!("the counters under load ({cause})")),
        }
    }
    ports
}
