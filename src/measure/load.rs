//! Runs many streams at once, times a path beside them, and reads the counters before and after.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::bandwidth::loss::{self, ENOUGH_PACKETS};
use super::connection::{Connection, Kind, method};
use super::latency;
use super::streams::MESSAGE_BYTES;
use crate::cluster::Cluster;
use crate::fabric::{Path, PortRef, Transport};
use crate::facts::PortFacts;
use crate::plan::probe::load::{self, Load};
use crate::plan::probe::spec::{Completion, Work};
use crate::progress::Progress;
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::Evidence;
use crate::ssh::remote::Answer;

/// A round's least length. It goes on until its path has been timed.
const ROUND: Duration = Duration::from_secs(1);
/// The queues have filled by then.
const HEAD_START: Duration = Duration::from_millis(200);
/// A stream is stopped when its round ends; this only bounds one that is forgotten.
const STREAM: Work = Work::Stream {
    bytes: MESSAGE_BYTES,
    millis: 60_000,
};
/// Cables too slow to have carried enough packets get up to so many more rounds, of this length.
const FURTHER_ROUNDS: usize = 5;
const FURTHER_ROUND: Duration = Duration::from_secs(3);

/// Only proven paths are loaded.
pub async fn measure(
    cluster: &Cluster,
    evidence: &Evidence,
    completion: Completion,
) -> Vec<LoadRecord> {
    let mut loads = load::loads(&cluster.topology);
    loads.iter_mut().for_each(|load| {
        load.flows
            .retain(|(path, transport)| evidence.proves(path, *transport))
    });
    loads.retain(|load| !load.flows.is_empty());
    let progress = Progress::start("Loading the fabric", loads.len());
    let mut records = Vec::new();
    for load in &loads {
        records.push(
            progress
                .step(observe(cluster, evidence, load, completion))
                .await,
        );
    }
    records
}

async fn observe(
    cluster: &Cluster,
    evidence: &Evidence,
    load: &Load,
    completion: Completion,
) -> LoadRecord {
    let mut flows = Vec::from_iter(
        load.flows
            .iter()
            .map(|(path, transport)| Flow::new(path, *transport)),
    );
    let before = ports(cluster).await;

    let is_best = |transport: &Transport| *transport == cluster.topology.transport();
    let longest = load
        .flows
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, (path, transport))| (is_best(transport), path.hops));
    let (timed, (path, transport)) = longest.expect("a load has flows");
    let probe = Connection::open(
        cluster,
        path,
        Kind::new(method(&cluster.topology, *transport, completion)),
    )
    .await;
    let timing = async {
        sleep(HEAD_START).await;
        latency::over(probe.as_ref().map_err(Clone::clone)?, *transport, None).await
    };
    match round(cluster, &load.flows, &mut flows, async {
        tokio::join!(timing, sleep(ROUND)).0
    })
    .await
    {
        Ok(latency) => flows[timed].latency_us = Some(latency),
        Err(cause) => {
            flows[timed].failure = flows[timed].failure.take().or(Some(cause.to_string()))
        }
    }

    for _ in 0..FURTHER_ROUNDS {
        let has_enough = flows
            .iter()
            .all(|flow| loss::packets(evidence, flow) >= ENOUGH_PACKETS);
        if load.target.is_some() || has_enough || flows.iter().any(|flow| flow.failure.is_some()) {
            break;
        }
        round(cluster, &load.flows, &mut flows, async {
            sleep(FURTHER_ROUND).await
        })
        .await;
    }

    let after = ports(cluster).await;
    // A port that cannot be read has lost its node, which the survey's last look reports.
    let rises = after
        .iter()
        .filter_map(|(at, now)| Some((*at, now.risen_since(before.get(at)?))));
    LoadRecord {
        target: load.target,
        flows,
        risen: rises.filter(|(_, risen)| !risen.is_empty()).collect(),
    }
}

/// Streams over all the paths for as long as `meanwhile` takes, and adds what each carried to its flow.
async fn round<T>(
    cluster: &Cluster,
    paths: &[(Path, Transport)],
    flows: &mut [Flow],
    meanwhile: impl Future<Output = T>,
) -> T {
    // A node may have more streams than cores, so none of them polls.
    let open = async |(path, transport): &(Path, Transport)| {
        let kind = Kind {
            bytes: MESSAGE_BYTES,
            ..Kind::new(method(&cluster.topology, *transport, Completion::Event))
        };
        Connection::open(cluster, path, kind).await
    };
    let connections = join_all(paths.iter().map(open)).await;
    let stream = async |connection: &Answer<Connection<'_>>| {
        connection
            .as_ref()
            .map_err(Clone::clone)?
            .perform(STREAM)
            .await
    };
    let conduct = async {
        let outcome = meanwhile.await;
        join_all(connections.iter().flatten().map(Connection::stop)).await;
        outcome
    };
    let (streamed, outcome) = tokio::join!(join_all(connections.iter().map(stream)), conduct);
    for (flow, streamed) in flows.iter_mut().zip(streamed) {
        match streamed {
            Ok(measured) => {
                flow.bytes += measured.streamed;
                flow.seconds +=
                    Duration::from_nanos(measured.nanoseconds.iter().sum()).as_secs_f64();
                flow.resent = measured
                    .resent
                    .map(|resent| resent + flow.resent.unwrap_or(0));
            }
            Err(cause) => flow.failure = Some(cause.to_string()),
        }
    }
    outcome
}

async fn ports(cluster: &Cluster) -> BTreeMap<PortRef, PortFacts> {
    let whole = cluster.nodes().filter(|node| cluster.is_whole(*node));
    join_all(whole.map(|node| cluster.ports(node, false)))
        .await
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
