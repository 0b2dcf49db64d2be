//! Starts a job's programs, carries mpirun's remote shell, and ends the job on every node.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::meter;
use super::prepare::Ready;
use super::programs::Placed;
use crate::fabric::NodeId;
use crate::node::protocol::job::{self, Ended, Ending, Event, Role};
use crate::ssh::remote::{Answer, NodeError, Remote};

/// After a failure the others have this long to end by themselves, and to say why.
const GRACE: Duration = Duration::from_secs(1);
/// mpirun ends a job with a failed rank itself, and knows best what its status is.
const MPIRUN_GRACE: Duration = Duration::from_secs(10);
/// Once a job has been ended, the statuses of its ranks have this long to come.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// How a job ended on one node.
pub struct NodeEnd {
    pub node: NodeId,
    /// The first status of a rank that is not 0, or else 0; `None` if no rank reported one.
    pub status: Option<u8>,
    pub ended: Answer<Ended>,
}

pub(super) struct Conductor<'a> {
    pub remotes: &'a BTreeMap<NodeId, &'a Remote>,
    pub ready: &'a Ready,
}

/// An event, or the loss of a node.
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
    /// `on_start` is called when the programs have been started.
    pub async fn conduct(
        self,
        on_start: impl Fn(),
        interruption: impl Future<Output = Ending>,
    ) -> (Ending, Vec<NodeEnd>) {
        let (tell, news) = mpsc::unbounded_channel();
        let mut inbox = Inbox {
            news,
            statuses: HashMap::new(),
        };
        let nodes = &self.ready.nodes;
        let mut fetching = pin!(join_all(nodes.iter().map(|node| self.fetch(*node, &tell))));
        let mut is_all_fetched = false;
        let (ending, answers) = {
            let mut running = pin!(self.run(&mut inbox, on_start, interruption));
            loop {
                tokio::select! {
                    done = &mut running => break done,
                    _ = &mut fetching, if !is_all_fetched => is_all_fetched = true,
                }
            }
        };
        if !is_all_fetched {
            let _ = timeout(STATUS_TIMEOUT, fetching).await;
        }

        let statuses = inbox.into_statuses();
        let mut ends = Vec::new();
        for (&node, ended) in nodes.iter().zip(answers) {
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
        on_start: impl Fn(),
        interruption: impl Future<Output = Ending>,
    ) -> (Ending, Vec<Answer<Ended>>) {
        let ending = tokio::select! {
            biased;
            ending = interruption => ending,
            ending = self.follow(inbox, on_start) => ending,
        };
        let nodes = self.ready.nodes.iter();
        let answers = join_all(nodes.map(|node| self.end(*node, &ending))).await;
        (ending, answers)
    }

    /// Starts the programs, and returns once the job is over or has to be ended.
    async fn follow(&self, inbox: &mut Inbox, on_start: impl Fn()) -> Ending {
        if let Err(ending) = self.start_all().await {
            return ending;
        }
        on_start();
        // Under MPI the job is over when mpirun is.
        let mut running = match self.ready.programs.mpirun {
            Some(_) => 1,
            None => self.ready.programs.ranks.len(),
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
                Ok(Event::Stop(stop)) => return stop,
                Ok(Event::KeeperGone) => return lost(node, &"the job's keeper there was killed"),
                Ok(Event::Output { .. } | Event::SentTcp(_) | Event::Timed(_)) => {}
            }
        }
        ending
    }

    /// Every agent has its rank before mpirun can ask for it.
    async fn start_all(&self) -> Result<(), Ending> {
        for begun in join_all(self.ready.nodes.iter().map(|node| self.begin(*node))).await {
            begun?;
        }
        let ranks = self.ready.programs.ranks.iter();
        for started in join_all(ranks.map(|rank| self.start(rank.clone()))).await {
            started?;
        }
        if let Some(mpirun) = &self.ready.programs.mpirun {
            self.start(mpirun.clone()).await?;
        }
        Ok(())
    }

    /// Runs what mpirun, on the node `asker`, would have run through ssh.
    async fn start_daemon(&self, asker: NodeId, host: &str, command: String) -> Result<(), Ending> {
        let Some(shell) = self.ready.programs.shells.get(host) else {
            return Err(Ending::Lost {
                node: asker,
                cause: format!("mpirun asked for {host}, which is not in the job"),
            });
        };
        let mut shell = shell.clone();
        shell.program.arguments.push(command.into());
        self.start(shell).await
    }

    async fn begin(&self, node: NodeId) -> Result<(), Ending> {
        let mut routes = None;
        if let Some(own) = self.ready.watched_addresses.get(&node) {
            let others = self
                .ready
                .watched_addresses
                .values()
                .filter(|other| *other != own);
            routes = Some((*own, others.copied().collect()));
        }
        let ports = meter::names_on(&self.ready.ports, node);
        let begun = self.remotes[&node].ask_job(job::Begin { ports, routes });
        begun.await.map_err(|cause| lost(node, &cause))
    }

    async fn start(&self, Placed { node, program }: Placed) -> Result<(), Ending> {
        let started = self.remotes[&node].ask_job(job::Start(program)).await;
        started.map_err(|cause| lost(node, &cause))
    }

    /// A node that is lost ends its part by itself, when its connection closes or stays silent.
    async fn end(&self, node: NodeId, ending: &Ending) -> Answer<Ended> {
        let request = self.remotes[&node].ask_job(job::End(ending.mode()));
        match ending {
            Ending::Lost { node: lost, cause } if *lost == node => timeout(GRACE, request)
                .await
                .unwrap_or_else(|_| Err(NodeError::Unreachable(cause.clone()))),
            _ => request.await,
        }
    }

    /// Fetches a node's events until there are no more.
    async fn fetch(&self, node: NodeId, tell: &mpsc::UnboundedSender<News>) {
        loop {
            match self.remotes[&node].await_job(job::Events).await {
                Ok(Some(events)) => {
                    for event in events {
                        let _ = tell.send((node, Ok(event)));
                    }
                }
                Ok(None) => return,
                Err(cause) => {
                    let _ = tell.send((node, Err(cause)));
                    return;
                }
            }
        }
    }
}

fn lost(node: NodeId, cause: &impl ToString) -> Ending {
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
