//! Carries out one experiment of a bench.

use std::time::Duration;

use super::{collective, figures};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::measure::connection::{Connection, Kind, method};
use crate::measure::generator;
use crate::plan::probe::bench::Experiment;
use crate::plan::probe::spec::{Completion, Length, Measured, Work};
use crate::plan::probe::subject::{Metric, Subject, Verb};
use crate::record::bench::{Bench, Round};
use crate::ssh::remote::{Answer, NodeError};

const STREAM_LENGTH: Duration = Duration::from_millis(300);
const LOAD_HEAD_START: Duration = Duration::from_millis(150);

pub struct Runner<'a> {
    pub cluster: &'a Cluster,
    pub completion: Completion,
}

impl Runner<'_> {
    /// Adds each figure to `record` as soon as it has it, or else why there is none.
    pub async fn run(&self, experiment: &Experiment, record: &mut Bench) {
        let (subject, round) = match experiment {
            Experiment::Series(path, subjects) => return self.series(path, subjects, record).await,
            Experiment::Streams(paths, subject) => (subject, self.streams(paths, subject).await),
            Experiment::Loaded(path, subject, loads) => {
                (subject, self.loaded(path, subject, loads).await)
            }
            Experiment::Collective(subject, parts) => {
                let round = collective::run(self.cluster, parts, self.kind(subject)).await;
                (subject, round)
            }
        };
        match round {
            Ok(round) => record.add_round(subject, round),
            Err(cause) => record.add_failure(failure(subject, &cause)),
        }
    }

    fn kind(&self, subject: &Subject) -> Kind {
        let transport = subject.verb.transport();
        Kind {
            bytes: subject.bytes,
            ..Kind::new(method(&self.cluster.topology, transport, self.completion))
        }
    }

    /// A series ends at its first failure, since the connection is then of no use.
    async fn series(&self, path: &Path, subjects: &[Subject], record: &mut Bench) {
        let Some(largest) = subjects.iter().max_by_key(|subject| subject.bytes) else {
            return;
        };
        let connection = match Connection::open(self.cluster, path, self.kind(largest)).await {
            Ok(connection) => connection,
            Err(cause) => return record.add_failure(failure(largest, &cause)),
        };
        for subject in subjects {
            match time(&connection, subject).await {
                Ok(round) => record.add_round(subject, round),
                Err(cause) => return record.add_failure(failure(subject, &cause)),
            }
        }
    }

    async fn streams(&self, paths: &[Path], subject: &Subject) -> Answer<Round> {
        let transport = subject.verb.transport();
        let paths: Vec<_> = paths.iter().map(|path| (*path, transport)).collect();
        let streams =
            generator::connect(self.cluster, &paths, subject.bytes, self.completion).await;
        generator::require_connected(&streams)?;
        let streamed = generator::run_for(&streams, STREAM_LENGTH).await;
        let streamed: Vec<Measured> = streamed.into_iter().collect::<Answer<_>>()?;
        figures::rate(&streamed, subject.bytes)
    }

    async fn loaded(
        &self,
        path: &Path,
        subject: &Subject,
        loads: &[(Path, Transport)],
    ) -> Answer<Round> {
        let streams = generator::connect_load(self.cluster, loads).await;
        generator::require_connected(&streams)?;
        let connection = Connection::open(self.cluster, path, self.kind(subject)).await?;
        let timing = async {
            tokio::time::sleep(LOAD_HEAD_START).await;
            time(&connection, subject).await
        };
        let loaded = generator::run_during(streams, timing).await;
        for streamed in loaded.streamed {
            streamed?;
        }
        if loaded.load_ended_first {
            return Err(NodeError::Unusable("the load ended first".into()));
        }
        loaded.outcome
    }
}

/// Takes a latency, or the time of a registration.
async fn time(connection: &Connection<'_>, subject: &Subject) -> Answer<Round> {
    let Subject { verb, bytes, .. } = *subject;
    if subject.metric == Metric::Registration {
        let measured = connection.perform(Work::Register { bytes }).await?;
        return figures::times(&measured, 1.0);
    }
    let work = Work::Time {
        verb,
        bytes,
        length: Length::Full,
        is_warm: false,
    };
    let measured = connection.perform(work).await?;
    // perftest counts a read's whole round trip, and half of any other.
    let parts = if verb == Verb::Read { 1.0 } else { 2.0 };
    figures::times(&measured, parts)
}

fn failure(subject: &Subject, cause: &NodeError) -> String {
    let metric = serde_json::json!(subject.metric);
    let metric = metric.as_str().unwrap_or_default();
    let transport = subject.verb.transport();
    let pair = match &subject.pair {
        Some(pair) => format!(" from {} to {}", pair.from, pair.to),
        None => String::new(),
    };
    format!(
        "{metric} ({transport}, {} bytes){pair}: {cause}",
        subject.bytes
    )
}
