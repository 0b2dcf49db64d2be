//! Follows a running job: passes its output on, carries mpirun's remote shell, and ends it on every node.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::programs::{Placed, Programs};
use crate::cluster::Cluster;
use crate::fabric::NodeId;
use crate::node::protocol::Call;
use crate::node::protocol::job::{self, EndMode, Ended, Event, JobRequest, Role, Stream};
use crate::ssh::remote::{Answer, NodeError};

/// After a failure the others have this long to end by themselves, and to say why.
const GRACE: Duration = Duration::from_secs(1);
/// mpirun ends a job with a failed rank itself, and knows best what its status is.
const MPIRUN_GRACE: Duration = Duration::from_secs(10);
/// After an interruption, output that nobody reads is waited for this long.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// Some of what a job printed.
pub struct Chunk {
    pub node: NodeId,
    pub stream: Stream,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Finished,
    Failed {
        node: NodeId,
        role: Role,
        status: u8,
    },
    Lost {
        node: NodeId,
        cause: String,
    },
    /// The job was ended on this signal. A reader of the output that has gone counts as SIGPIPE.
    Interrupted(i32),
}

/// How a job ended on one node.
pub struct NodeEnd {
    pub node: NodeId,
    /// The first status of a rank that is not 0, or else 0; `None` if no rank reported one.
    pub status: Option<u8>,
    pub ended: Answer<Ended>,
}

pub(super) struct Conductor<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a [NodeId],
    pub programs: &'a Programs,
}

/// An event other than output, or the loss of a node.
type News = (NodeId, Answer<Event>);

/// The news of all the nodes, and the statuses of the ranks that it has told of.
struct Inbox {
    news: mpsc::UnboundedReceiver<News>,
    statuses: HashMap<NodeId, u8>,
}

impl Inbox {
    /// `None` once `deadline` has passed.
    async fn next(&mut self, deadline: Option<Instant>) -> Option<News> {
        let news = match deadline {
            Some(deadline) => timeout_at(deadline, self.news.recv()).await.ok()??,
            None => self.news.recv().await?,
        };
        self.note_status(&news);
        Some(news)
    }

    fn into_statuses(mut self) -> HashMap<NodeId, u8> {
        while let Ok(news) = self.news.try_recv() {
            self.note_status(&news);
        }
        self.statuses
    }

    fn note_status(&mut self, (node, event): &News) {
        if let Ok(Event::Exit {
            role: Role::Rank | Role::MpiRank,
            status,
        }) = event
        {
            let known = self.statuses.entry(*node).or_insert(0);
            if *known == 0 {
                *known = *status;
            }
        }
    }
}

impl Conductor<'_> {
    /// `interruption` gives a signal's number. A full `output` holds the job's programs back.
    pub async fn conduct(
        self,
        output: mpsc::Sender<Chunk>,
        interruption: impl Future<Output = i32>,
    ) -> (Ending, Vec<NodeEnd>) {
        let (tell, news) = mpsc::unbounded_channel();
        let mut inbox = Inbox {
            news,
            statuses: HashMap::new(),
        };
        let mut fetching = pin!(self.fetch_all(&output, &tell));
        let mut is_all_fetched = false;
        let (ending, answers) = {
            let mut running = pin!(self.run(&mut inbox, &output, interruption));
            loop {
                tokio::select! {
                    done = &mut running => break done,
                    () = &mut fetching, if !is_all_fetched => is_all_fetched = true,
                }
            }
        };
        if !is_all_fetched {
            if let Ending::Interrupted(_) = ending {
                let _ = timeout(OUTPUT_TIMEOUT, fetching).await;
            } else {
                fetching.await;
            }
        }

        let statuses = inbox.into_statuses();
        let mut ends = Vec::new();
        for (&node, ended) in self.nodes.iter().zip(answers) {
            ends.push(NodeEnd {
                node,
                status: statuses.get(&node).copied(),
                ended,
            });
        }
        (ending, ends)
    }

    /// Follows the job until it is over or interrupted, and then ends it on every node.
    async fn run(
        &self,
        inbox: &mut Inbox,
        output: &mpsc::Sender<Chunk>,
        interruption: impl Future<Output = i32>,
    ) -> (Ending, Vec<Answer<Ended>>) {
        let ending = tokio::select! {
            ending = self.follow(inbox) => ending,
            signal = interruption => Ending::Interrupted(signal),
            () = output.closed() => Ending::Interrupted(libc::SIGPIPE),
        };
        let answers = join_all(self.nodes.iter().map(|node| self.end(*node, &ending))).await;
        (ending, answers)
    }

    /// Starts the programs, and returns once the job is over or has to be ended.
    async fn follow(&self, inbox: &mut Inbox) -> Ending {
        if let Err(ending) = self.start_all().await {
            return ending;
        }
        // Under MPI the job is over when mpirun is.
        let mut running = match self.programs.mpirun {
            Some(_) => 1,
            None => self.programs.ranks.len(),
        };
        let mut ending = Ending::Finished;
        // Set by the first failure.
        let mut deadline = None;
        while running > 0 {
            let Some((node, event)) = inbox.next(deadline).await else {
                break;
            };
            match event {
                Err(cause) if deadline.is_none() => return lost(node, &cause),
                Err(_) => break,
                Ok(Event::RemoteShell { host, command }) => {
                    if let Err(ending) = self.start_daemon(node, &host, command).await {
                        return ending;
                    }
                }
                Ok(Event::Exit { role, status }) => {
                    if matches!(role, Role::Rank | Role::Mpirun) {
                        running -= 1;
                    }
                    if status != 0 {
                        ending = blame(ending, Ending::Failed { node, role, status });
                        deadline.get_or_insert(Instant::now() + grace_after(role));
                    }
                }
                Ok(Event::Output { .. } | Event::SentTcp(_)) => {}
            }
        }
        ending
    }

    /// Every agent has its rank before mpirun can ask for it.
    async fn start_all(&self) -> Result<(), Ending> {
        let ranks = self.programs.ranks.iter();
        for started in join_all(ranks.map(|rank| self.start(rank.clone()))).await {
            started?;
        }
        if let Some(mpirun) = &self.programs.mpirun {
            self.start(mpirun.clone()).await?;
        }
        Ok(())
    }

    /// Runs what mpirun, on the node `asker`, would have run through ssh.
    async fn start_daemon(&self, asker: NodeId, host: &str, command: String) -> Result<(), Ending> {
        let Some(shell) = self.programs.shells.get(host) else {
            return Err(Ending::Lost {
                node: asker,
                cause: format!("mpirun asked for {host}, which is not in the job"),
            });
        };
        let mut shell = shell.clone();
        shell.program.arguments.push(command.into());
        self.start(shell).await
    }

    async fn start(&self, Placed { node, program }: Placed) -> Result<(), Ending> {
        let started = self.ask(node, job::Start(program)).await;
        started.map_err(|cause| lost(node, &cause))
    }

    /// A node that is lost ends its part by itself, when its connection closes or stays silent.
    async fn end(&self, node: NodeId, ending: &Ending) -> Answer<Ended> {
        let mode = match ending {
            Ending::Finished => EndMode::Linger,
            Ending::Interrupted(libc::SIGINT) => EndMode::Interrupt,
            _ => EndMode::Terminate,
        };
        let request = self.ask(node, job::End(mode));
        match ending {
            Ending::Lost { node: lost, cause } if *lost == node => timeout(GRACE, request)
                .await
                .unwrap_or_else(|_| Err(NodeError::Unreachable(cause.clone()))),
            _ => request.await,
        }
    }

    /// Fetches every node's output and, apart from that, its other events, until there are no more.
    async fn fetch_all(&self, output: &mpsc::Sender<Chunk>, tell: &mpsc::UnboundedSender<News>) {
        let mut fetches = Vec::new();
        for &node in self.nodes {
            fetches.push(join(
                self.fetch(node, job::Output, output, tell),
                self.fetch(node, job::Events, output, tell),
            ));
        }
        join_all(fetches).await;
    }

    /// What nobody receives any longer is dropped.
    async fn fetch(
        &self,
        node: NodeId,
        call: impl Call<Request = JobRequest, Reply = Option<Vec<Event>>> + Copy,
        output: &mpsc::Sender<Chunk>,
        tell: &mpsc::UnboundedSender<News>,
    ) {
        loop {
            let events = match self.ask(node, call).await {
                Ok(Some(events)) => events,
                Ok(None) => return,
                Err(cause) => {
                    let _ = tell.send((node, Err(cause)));
                    return;
                }
            };
            for event in events {
                if let Event::Output { stream, bytes } = event {
                    let chunk = Chunk {
                        node,
                        stream,
                        bytes,
                    };
                    let _ = output.send(chunk).await;
                } else {
                    let _ = tell.send((node, Ok(event)));
                }
            }
        }
    }

    async fn ask<C: Call<Request = JobRequest>>(&self, node: NodeId, call: C) -> Answer<C::Reply> {
        self.cluster.remote(node)?.ask_job(call).await
    }
}

fn lost(node: NodeId, cause: &NodeError) -> Ending {
    Ending::Lost {
        node,
        cause: cause.to_string(),
    }
}

fn grace_after(failed: Role) -> Duration {
    if failed == Role::MpiRank {
        MPIRUN_GRACE
    } else {
        GRACE
    }
}

/// The first failure counts, unless it is a rank that a signal ended: mpirun does that to them all after `MPI_Abort`.
fn blame(first: Ending, later: Ending) -> Ending {
    if let Ending::Finished = first {
        return later;
    }
    let by_mpirun = [128 + libc::SIGTERM as u8, 128 + libc::SIGKILL as u8];
    if let Some(of_rank) = status_of(&first, Role::MpiRank)
        && let Some(of_mpirun) = status_of(&later, Role::Mpirun)
        && by_mpirun.contains(&of_rank)
        && of_rank != of_mpirun
    {
        return later;
    }
    first
}

/// The status with which a program in this role failed, if that is what ended the job.
fn status_of(ending: &Ending, wanted: Role) -> Option<u8> {
    match ending {
        Ending::Failed { role, status, .. } if *role == wanted => Some(*status),
        _ => None,
    }
}
