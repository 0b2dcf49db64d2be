//! The load generator. Every stream that hopring runs is connected, started and stopped here.

use std::time::Duration;

use futures_util::future::join_all;

use super::connection::{Connection, Kind, method};
use crate::cluster::Cluster;
use crate::fabric::{Path, Transport};
use crate::plan::probe::spec::{Completion, Measured, Work};
use crate::record::run::StreamRecord;
use crate::ssh::remote::Answer;

/// The size of a stream's messages, as in perftest. Only a bench tries others.
pub const MESSAGE_BYTES: usize = 64 << 10;
/// The same for a gentle stream, which has two of them in flight.
const GENTLE_BYTES: usize = 32 << 10;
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
    join_all(paths.iter().map(|(path, transport)| {
        let kind = Kind {
            bytes: message_bytes,
            ..Kind::new(method(&cluster.topology, *transport, completion))
        };
        Stream::connect(cluster, *path, kind)
    }))
    .await
}

/// Connects the stream that a record is for.
pub async fn connect_for<'a>(
    cluster: &'a Cluster,
    record: &StreamRecord,
    completion: Completion,
) -> Stream<'a> {
    let kind = Kind {
        bytes: MESSAGE_BYTES,
        ..kind_of(cluster, record, without_starving(completion))
    };
    Stream::connect(cluster, record.ends(&cluster.topology), kind).await
}

/// A sender that polls takes the processor from Soft-RoCE's threads. Its stream is then slow and seems to leave the
/// processors idle, which is the sign of a slow cable.
fn without_starving(completion: Completion) -> Completion {
    match completion {
        Completion::Auto | Completion::Poll => Completion::Auto,
        Completion::Event => Completion::Event,
    }
}

/// As [`connect_for`], but a gentle stream.
pub async fn connect_gently<'a>(cluster: &'a Cluster, record: &StreamRecord) -> Stream<'a> {
    let kind = Kind {
        bytes: GENTLE_BYTES,
        gentle: true,
        ..kind_of(cluster, record, Completion::Event)
    };
    Stream::connect(cluster, record.ends(&cluster.topology), kind).await
}

fn kind_of(cluster: &Cluster, record: &StreamRecord, completion: Completion) -> Kind {
    if record.joins_node_addresses() {
        return Kind::between_node_addresses(cluster);
    }
    Kind::new(method(&cluster.topology, record.transport, completion))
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
    /// Its messages are of the kind's largest size.
    async fn connect(cluster: &'a Cluster, path: Path, kind: Kind) -> Self {
        Self {
            connection: Connection::open(cluster, &path, kind).await,
            message_bytes: kind.bytes,
        }
    }

    fn connection(&self) -> Answer<&Connection<'a>> {
        self.connection.as_ref().map_err(Clone::clone)
    }

    pub async fn run(&self, length: Duration) -> Answer<Measured> {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tokio::sync::watch;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;
    use crate::node::protocol::Body;
    use crate::node::protocol::Request;
    use crate::node::protocol::probe::{Perform, ProbeRequest};
    use crate::plan::probe::spec::Task;
    use crate::ssh::remote::{Login, NodeError, Remote};

    const SECOND: Duration = Duration::from_secs(1);
    const DRAINING: Duration = Duration::from_millis(20);

    /// A node that has both ends of every stream. Once one is closed, all drain and end.
    fn node() -> Remote {
        let (remote, mut requests) = Remote::new(Login::default(), tracing::Span::none(), ());
        tokio::spawn(async move {
            let (close, closed) = watch::channel(false);
            while let Some((request, Some(caller))) = requests.recv().await {
                match request {
                    Request::Probe(_, ProbeRequest::Perform(Perform(task))) => {
                        let performing = perform(task, closed.clone());
                        tokio::spawn(async move { caller.send(Ok(Body::Json(performing.await))) });
                    }
                    Request::Probe(_, ProbeRequest::Close(_)) => {
                        close.send_replace(true);
                        caller.send(Ok(Body::Json(Value::Null))).unwrap();
                    }
                    _ => panic!("a stream asks for nothing else"),
                }
            }
        });
        remote
    }

    async fn perform(task: Task, mut closed: watch::Receiver<bool>) -> Value {
        let Task::Lead(Work::Stream { millis, .. }) = task else {
            return json!(Measured::default());
        };
        let start = Instant::now();
        let _ = timeout(Duration::from_millis(millis), closed.changed()).await;
        sleep(DRAINING).await;
        json!(Measured::timed(vec![start.elapsed().as_nanos() as u64]))
    }

    fn streams<'a>(remotes: &[Option<&'a Remote>]) -> Vec<Stream<'a>> {
        let stream = |remote: &Option<&'a Remote>| Stream {
            connection: remote
                .map(Connection::within)
                .ok_or(NodeError::Unusable("no route".into())),
            message_bytes: MESSAGE_BYTES,
        };
        remotes.iter().map(stream).collect()
    }

    #[test]
    fn a_stream_that_is_judged_polls_only_on_a_card() {
        let asked = [Completion::Poll, Completion::Event];
        assert_eq!(
            asked.map(without_starving),
            [Completion::Auto, Completion::Event]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn streams_run_together_and_one_that_did_not_connect_holds_up_no_other() {
        let node = node();
        let streams = streams(&[Some(&node), None, Some(&node)]);
        assert!(require_connected(&streams).is_err());
        let start = Instant::now();
        let streamed = run_for(&streams, SECOND).await;
        assert_eq!(start.elapsed(), SECOND + DRAINING);
        let worked: Vec<bool> = streamed.iter().map(Result::is_ok).collect();
        assert_eq!(worked, [true, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_load_is_stopped_when_the_work_is_done_and_has_drained_on_return() {
        let node = node();
        let loaded = run_during(streams(&[Some(&node)]), sleep(SECOND)).await;
        assert!(!loaded.load_ended_first);
        let measured = loaded.streamed[0].as_ref().unwrap();
        assert_eq!(measured.duration(), SECOND + DRAINING);
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_outlasts_its_load_is_finished_and_marked() {
        let node = node();
        let start = Instant::now();
        let loaded = run_during(streams(&[Some(&node)]), sleep(2 * LONGEST_LOAD)).await;
        assert!(loaded.load_ended_first);
        assert_eq!(start.elapsed(), 2 * LONGEST_LOAD);
    }
}
