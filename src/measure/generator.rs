//! The load generator. Every stream that hopring runs is connected, started and stopped here.

use std::time::Duration;

use futures_util::future::join_all;

use super::connection::{Connection, Kind, method};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::plan::probe::spec::{Completion, Measured, Work};
use crate::ssh::remote::Answer;

/// The size of a stream's messages, as in perftest. Only a bench tries others.
pub const MESSAGE_BYTES: usize = 64 << 10;
/// A load is stopped when it is no longer needed. This only bounds one that is forgotten.
const LONGEST_LOAD: Duration = Duration::from_secs(60);

/// A stream in one direction, ready to run. If it could not connect, running it gives the reason.
pub struct Stream<'a> {
    connection: Answer<Connection<'a>>,
    message_bytes: usize,
}

/// What came of some work that was done under load.
pub struct Loaded<T> {
    pub outcome: T,
    /// What each stream carried.
    pub streamed: Vec<Answer<Measured>>,
    /// All the streams had ended before the work did.
    pub load_ended_first: bool,
}

/// Connects a stream over each path, all at once.
pub async fn connect<'a>(
    cluster: &'a Cluster,
    paths: &[(Path, Transport)],
    message_bytes: usize,
    completion: Completion,
) -> Vec<Stream<'a>> {
    join_all(paths.iter().map(async |(path, transport)| {
        let kind = Kind {
            bytes: message_bytes,
            ..Kind::new(method(&cluster.topology, *transport, completion))
        };
        Stream {
            connection: Connection::open(cluster, path, kind).await,
            message_bytes,
        }
    }))
    .await
}

/// Connects streams for [`run_during`]. A node may have more of them than cores, so none polls.
pub async fn connect_load<'a>(
    cluster: &'a Cluster,
    paths: &[(Path, Transport)],
) -> Vec<Stream<'a>> {
    connect(cluster, paths, MESSAGE_BYTES, Completion::Event).await
}

pub fn require_connected(streams: &[Stream<'_>]) -> Answer<()> {
    for stream in streams {
        stream.connection()?;
    }
    Ok(())
}

/// Runs the streams together for `length`, and returns what each carried.
pub async fn run_for<'a>(
    streams: impl IntoIterator<Item = &'a Stream<'a>>,
    length: Duration,
) -> Vec<Answer<Measured>> {
    join_all(streams.into_iter().map(|stream| stream.run(length))).await
}

/// Runs the streams together for as long as `work` takes, and returns once they have drained.
pub async fn run_during<T>(streams: Vec<Stream<'_>>, work: impl Future<Output = T>) -> Loaded<T> {
    let streaming = run_for(&streams, LONGEST_LOAD);
    tokio::pin!(streaming, work);
    tokio::select! {
        biased;
        streamed = &mut streaming => Loaded {
            outcome: work.await,
            streamed,
            load_ended_first: true,
        },
        outcome = &mut work => {
            let stopping = join_all(streams.iter().map(Stream::stop));
            let (streamed, _) = tokio::join!(streaming, stopping);
            Loaded {
                outcome,
                streamed,
                load_ended_first: false,
            }
        }
    }
}

impl<'a> Stream<'a> {
    fn connection(&self) -> Answer<&Connection<'a>> {
        self.connection.as_ref().map_err(Clone::clone)
    }

    async fn run(&self, length: Duration) -> Answer<Measured> {
        let work = Work::Stream {
            bytes: self.message_bytes,
            millis: length.as_millis() as u64,
        };
        self.connection()?.perform(work).await
    }

    async fn stop(&self) {
        if let Ok(connection) = &self.connection {
            // If the node has gone, the stream's own result says so.
            let _ = connection.stop().await;
        }
    }
}
