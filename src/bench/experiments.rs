//! Carries out one experiment of a bench.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;

use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::measure::connection::{Connection, End, Kind, method};
use crate::measure::latency::microseconds;
use crate::node::protocol::probe;
use crate::plan::probe::bench::Experiment;
use crate::plan::probe::collectives::{Part, contribution};
use crate::plan::probe::spec::{Completion, Measured, Script, Task, Work};
use crate::plan::probe::subject::{Metric, Subject, Verb};
use crate::record::bench::Round;
use crate::record::stats;
use crate::ssh::remote::{Answer, NodeError};

const STREAM_MILLIS: u64 = 300;
const LOAD_BYTES: usize = 64 << 10;
/// A load is stopped as soon as the timing is done; this only bounds one that is forgotten.
const LOAD: Work = Work::Stream {
    bytes: LOAD_BYTES,
    millis: 60_000,
};
const LOAD_HEAD_START: Duration = Duration::from_millis(150);
/// A first few repeats warm up, and show how many fit in the budget.
const TRIAL_REPEATS: usize = 3;
const COLLECTIVE_BUDGET_US: f64 = 200_000.0;

pub async fn run(
    cluster: &Cluster,
    experiment: &Experiment,
    completion: Completion,
    mut keep: impl FnMut(&Subject, Round),
) -> Result<(), String> {
    let kind = |transport, bytes, completion| Kind {
        bytes,
        ..Kind::new(method(&cluster.topology, transport, completion))
    };
    let open = async |path: &Path, subject: &Subject| {
        Connection::open(
            cluster,
            path,
            kind(subject.verb.transport(), subject.bytes, completion),
        )
        .await
    };
    let (subject, round) = match experiment {
        Experiment::Series(path, subjects) => {
            let Some(largest) = subjects.iter().max_by_key(|subject| subject.bytes) else {
                return Ok(());
            };
            let connection = open(path, largest)
                .await
                .map_err(|cause| failure(largest, &cause))?;
            for subject in subjects {
                keep(
                    subject,
                    figure(&connection, subject)
                        .await
                        .map_err(|cause| failure(subject, &cause))?,
                );
            }
            return Ok(());
        }
        Experiment::TwoWay(path, subject) => {
            let both = async {
                let back = path.reversed();
                let (out, back) = tokio::try_join!(open(path, subject), open(&back, subject))?;
                let (out, back) =
                    tokio::try_join!(out.perform(work(subject)), back.perform(work(subject)))?;
                // Over the longer of the two times: a direction that finishes alone has the cable to itself.
                let nanoseconds = out.nanoseconds.max(back.nanoseconds);
                rate(
                    &Measured {
                        nanoseconds,
                        streamed: out.streamed + back.streamed,
                        ..Measured::default()
                    },
                    subject,
                )
            };
            (subject, both.await)
        }
        Experiment::Loaded(path, subject, loads) => {
            let loaded = async {
                let load = |(path, transport): &(Path, Transport)| {
                    (*path, kind(*transport, LOAD_BYTES, Completion::Event))
                };
                let loads = try_join_all(
                    loads
                        .iter()
                        .map(load)
                        .map(async |(path, kind)| Connection::open(cluster, &path, kind).await),
                )
                .await?;
                let connection = open(path, subject).await?;
                let loading = try_join_all(loads.iter().map(|load| load.perform(LOAD)));
                let timing =
                    tokio::time::sleep(LOAD_HEAD_START).then(|()| figure(&connection, subject));
                let round = tokio::select! {
                    ended = loading => ended.and(Err(NodeError::Unusable("the load ended first".into()))),
                    timed = timing => timed,
                };
                try_join_all(loads.iter().map(Connection::stop))
                    .await
                    .and(round)
            };
            (subject, loaded.await)
        }
        Experiment::Collective(subject, parts) => (
            subject,
            collective(
                cluster,
                parts,
                kind(subject.verb.transport(), subject.bytes, completion),
            )
            .await,
        ),
    };
    round
        .map(|round| keep(subject, round))
        .map_err(|cause| failure(subject, &cause))
}

fn failure(subject: &Subject, cause: &NodeError) -> String {
    let pair = subject
        .pair
        .as_ref()
        .map(|pair| format!(" from {} to {}", pair.from, pair.to))
        .unwrap_or_default();
    format!(
        "{} ({}, {} bytes){pair}: {cause}",
        serde_json::json!(subject.metric)
            .as_str()
            .unwrap_or_default(),
        subject.verb.transport(),
        subject.bytes
    )
}

fn work(
    &Subject {
        metric,
        verb,
        bytes,
        ..
    }: &Subject,
) -> Work {
    match metric {
        Metric::Bandwidth | Metric::TwoWayBandwidth => Work::Stream {
            bytes,
            millis: STREAM_MILLIS,
        },
        Metric::Registration => Work::Register { bytes },
        _ => Work::Time {
            verb,
            bytes,
            trips: None,
        },
    }
}

async fn figure(connection: &Connection<'_>, subject: &Subject) -> Answer<Round> {
    let measured = connection.perform(work(subject)).await?;
    match subject.metric {
        Metric::Bandwidth => rate(&measured, subject),
        metric => Ok(times(&microseconds(
            &measured,
            if metric == Metric::Registration || subject.verb == Verb::Read {
                1.0
            } else {
                2.0
            },
        )?)),
    }
}

fn rate(measured: &Measured, subject: &Subject) -> Answer<Round> {
    let value = 8.0 * measured.streamed as f64 / (1000.0 * microseconds(measured, 1.0)?[0]);
    Ok(Round {
        value,
        p99: None,
        samples: measured.streamed as usize / subject.bytes,
    })
}

fn times(sorted: &[f64]) -> Round {
    Round {
        value: stats::quantile(sorted, 0.5),
        p99: Some(stats::quantile(sorted, 0.99)),
        samples: sorted.len(),
    }
}

async fn collective(cluster: &Cluster, parts: &[Part], kind: Kind) -> Answer<Round> {
    let peers: Vec<Vec<usize>> = parts.iter().map(Part::peers).collect();
    let spec = |node: usize, peer: usize| {
        let path = cluster
            .topology
            .paths
            .between(node.min(peer), node.max(peer));
        let [client, server] = kind.specs(
            cluster,
            &path.ok_or_else(|| NodeError::Unusable("there is no path".into()))?,
        )?;
        Answer::Ok(if node < peer { client } else { server })
    };
    let open = async |node: usize| {
        End::open(
            cluster,
            node,
            peers[node]
                .iter()
                .map(|peer| spec(node, *peer))
                .collect::<Answer<_>>()?,
        )
        .await
    };
    let ends = try_join_all(cluster.nodes().map(open)).await?;
    let far = |node: usize, peer: usize| {
        ends[peer]
            .1
            .get(peers[peer].iter().position(|other| *other == node)?)
            .copied()
    };
    let connect = |node: usize| {
        ends[node].0.call(probe::Connect(
            peers[node]
                .iter()
                .filter_map(|peer| far(node, *peer))
                .collect(),
        ))
    };
    try_join_all(cluster.nodes().map(connect)).await?;

    let slowest = async |repeats: usize| {
        let script = |node: usize| Script {
            steps: parts[node].by_connection(),
            bytes: kind.bytes,
            repeats,
            start: contribution(node),
            end: parts[node].end,
        };
        let all = try_join_all(cluster.nodes().map(|node| {
            ends[node]
                .0
                .call(probe::Perform(Task::Collective(script(node))))
        }))
        .await?;
        // The first repeat includes the wait for the last node to be told to start.
        let round = |mut measured: Measured| {
            Answer::Ok(times(&microseconds(
                &Measured {
                    nanoseconds: measured.nanoseconds.split_off(1),
                    ..measured
                },
                1.0,
            )?))
        };
        let rounds = all
            .into_iter()
            .filter(|measured| !measured.nanoseconds.is_empty())
            .map(round)
            .collect::<Answer<Vec<_>>>()?;
        rounds
            .into_iter()
            .max_by(|a, b| a.value.total_cmp(&b.value))
            .ok_or_else(|| NodeError::Unusable("no node took a sample".into()))
    };
    let trial = slowest(TRIAL_REPEATS).await?;
    slowest(((COLLECTIVE_BUDGET_US / trial.value) as usize).clamp(6, 1000)).await
}
