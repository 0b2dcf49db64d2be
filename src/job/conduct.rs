//! Follows a running job: passes its output on, carries mpirun's remote shell, and ends it on every node.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use crate::cluster::Cluster;
use crate::node::protocol::Call;
use crate::node::protocol::job::{self, Ended, Event, JobRequest, Manner, Program, Role, Stream};
use crate::ssh::remote::{Answer, NodeError};

/// After a failure the others have this long to end by themselves, and to say why.
const GRACE: Duration = Duration::from_secs(1);
/// mpirun ends a job with a failed rank itself, and knows best what its status is.
const MPIRUN_GRACE: Duration = Duration::from_secs(10);
/// After an interruption, output that nobody reads is waited for this long.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Some of what a job printed.
pub struct Chunk {
    pub node: usize,
    pub stream: Stream,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Finished,
    Failed {
        node: usize,
        role: Role,
        status: u8,
    },
    Lost {
        node: usize,
        cause: String,
    },
    /// By this signal. A reader of the output that has gone counts as SIGPIPE.
    Interrupted(i32),
}

pub struct Conducted {
    pub ending: Ending,
    /// For each of the job's nodes, the first status of a rank that is not 0, or else 0, if it has reported any.
    pub statuses: Vec<Option<u8>>,
    pub ended: Vec<Answer<Ended>>,
}

pub struct Conductor<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a [usize],
    /// Each with its node. MPI ranks come before mpirun.
    pub programs: Vec<(usize, Program)>,
    /// For each of mpirun's hosts, its node and the shell that takes the command of mpirun's remote shell.
    pub shells: HashMap<String, (usize, Program)>,
}

/// An event other than output, or the loss of a node.
type News = (usize, Answer<Event>);

pub async fn ask<C: Call<Request = JobRequest>>(
    cluster: &Cluster,
    node: usize,
    call: C,
) -> Answer<C::Reply> {
    cluster.remote(node)?.ask_job(call).await
}

impl Conductor<'_> {
    /// `interruption` gives a signal's number. A full `output` holds the job's programs back.
    pub async fn conduct(
        self,
        output: mpsc::Sender<Chunk>,
        interruption: impl Future<Output = i32>,
    ) -> Conducted {
        let (tell, mut news) = mpsc::unbounded_channel();
        let mut pumps = pin!(join_all(self.nodes.iter().map(|node| {
            join(
                self.pump(*node, job::Output, &output, &tell),
                self.pump(*node, job::Events, &output, &tell),
            )
        })));
        let mut statuses = vec![None; self.cluster.topology.nodes.len()];
        let mut is_drained = false;
        let (ending, ended) = {
            let mut work = pin!(async {
                let ending = tokio::select! {
                    ending = self.follow(&mut news, &mut statuses) => ending,
                    signal = interruption => Ending::Interrupted(signal),
                    () = output.closed() => Ending::Interrupted(libc::SIGPIPE),
                };
                let ended = join_all(self.nodes.iter().map(|node| self.end(*node, &ending))).await;
                (ending, ended)
            });
            loop {
                tokio::select! {
                    done = &mut work => break done,
                    _ = &mut pumps, if !is_drained => is_drained = true,
                }
            }
        };
        match ending {
            _ if is_drained => {}
            Ending::Interrupted(_) => drop(timeout(LAST_WORDS, pumps).await),
            _ => drop(pumps.await),
        }
        while let Ok((node, event)) = news.try_recv() {
            note_status(&mut statuses[node], &event);
        }
        Conducted {
            ending,
            statuses: self.nodes.iter().map(|node| statuses[*node]).collect(),
            ended,
        }
    }

    async fn pump(
        &self,
        node: usize,
        call: impl Call<Request = JobRequest, Reply = Option<Vec<Event>>> + Copy,
        output: &mpsc::Sender<Chunk>,
        tell: &mpsc::UnboundedSender<News>,
    ) {
        loop {
            let events = match ask(self.cluster, node, call).await {
                Ok(Some(events)) => events,
                Ok(None) => return,
                Err(cause) => return drop(tell.send((node, Err(cause)))),
            };
            for event in events {
                match event {
                    Event::Output { stream, bytes } => drop(
                        output
                            .send(Chunk {
                                node,
                                stream,
                                bytes,
                            })
                            .await,
                    ),
                    other => drop(tell.send((node, Ok(other)))),
                }
            }
        }
    }

    async fn start(&self, (node, program): (usize, Program)) -> Result<(), Ending> {
        let started = ask(self.cluster, node, job::Start(program)).await;
        started.map_err(|cause| Ending::Lost {
            node,
            cause: cause.to_string(),
        })
    }

    /// Starts the programs, and returns once the job is over or has to be ended.
    async fn follow(
        &self,
        news: &mut mpsc::UnboundedReceiver<News>,
        statuses: &mut [Option<u8>],
    ) -> Ending {
        for together in self.programs.chunk_by(|(_, a), (_, b)| a.role == b.role) {
            let started =
                join_all(together.iter().cloned().map(|program| self.start(program))).await;
            if let Some(ending) = started.into_iter().find_map(Result::err) {
                return ending;
            }
        }
        let mut running = self
            .programs
            .iter()
            .filter(|(_, program)| program.role != Role::MpiRank)
            .count();
        let mut ending = Ending::Finished;
        let mut deadline = None;
        while running > 0 {
            let (node, event) = tokio::select! {
                Some(news) = news.recv() => news,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
            };
            note_status(&mut statuses[node], &event);
            match event {
                Err(cause) if deadline.is_none() => {
                    return Ending::Lost {
                        node,
                        cause: cause.to_string(),
                    };
                }
                Err(_) => break,
                Ok(Event::RemoteShell { host, command }) => {
                    let Some(mut shell) = self.shells.get(&host).cloned() else {
                        return Ending::Lost {
                            node,
                            cause: format!("mpirun asked for {host}, which is not in the job"),
                        };
                    };
                    shell.1.arguments.push(command.into());
                    if let Err(ending) = self.start(shell).await {
                        return ending;
                    }
                }
                Ok(Event::Exit { role, status }) => {
                    running -= usize::from(matches!(role, Role::Rank | Role::Mpirun));
                    if status != 0 {
                        ending = blame(ending, Ending::Failed { node, role, status });
                        deadline.get_or_insert(
                            Instant::now()
                                + if role == Role::MpiRank {
                                    MPIRUN_GRACE
                                } else {
                                    GRACE
                                },
                        );
                    }
                }
                Ok(Event::Output { .. }) => {}
            }
        }
        ending
    }

    /// A node that is lost ends its part by itself, when its connection closes or stays silent.
    async fn end(&self, node: usize, ending: &Ending) -> Answer<Ended> {
        let manner = match ending {
            Ending::Finished => Manner::Patience,
            Ending::Interrupted(libc::SIGINT) => Manner::Interrupt,
            _ => Manner::Nothing,
        };
        let request = ask(self.cluster, node, job::End(manner));
        match ending {
            Ending::Lost { node: lost, cause } if *lost == node => timeout(GRACE, request)
                .await
                .unwrap_or_else(|_| Err(NodeError::Unreachable(cause.clone()))),
            _ => request.await,
        }
    }
}

/// The first failure counts, unless it is a rank that a signal ended: mpirun does that to them all after `MPI_Abort`.
fn blame(first: Ending, later: Ending) -> Ending {
    let by_mpirun = [128 + libc::SIGTERM as u8, 128 + libc::SIGKILL as u8];
    match (&first, &later) {
        (Ending::Finished, _) => later,
        (
            Ending::Failed {
                role: Role::MpiRank,
                status,
                ..
            },
            Ending::Failed {
                role: Role::Mpirun,
                status: overall,
                ..
            },
        ) if by_mpirun.contains(status) && status != overall => later,
        _ => first,
    }
}

fn note_status(known: &mut Option<u8>, event: &Answer<Event>) {
    if let Ok(Event::Exit {
        role: Role::Rank | Role::MpiRank,
        status,
    }) = event
        && known.is_none_or(|earlier| earlier == 0)
    {
        *known = Some(*status);
    }
}
