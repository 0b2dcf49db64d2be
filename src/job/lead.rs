//! What the first node's keeper does in the controller's place: it runs the job, and under `--restart` runs it again.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::launch::{self, Outcome};
use super::links::Switchboard;
use super::prepare::{self, Ready};
use super::spec::Job;
use super::{text, verdict};
use crate::cluster::Cluster;
use crate::error::{Context, Error, Result};
use crate::fabric::{NodeId, Topology};
use crate::node::keeper::process::MEETING_TIMEOUT;
use crate::node::keeper::state::Keeper;
use crate::node::protocol::job::{Conclude, Ending};
use crate::ssh::remote::{Dialer, Remote};
use crate::store::job::End;
use crate::store::v1::StoredTopology;

/// So many nodes keep the report's list of pairs, which grows with the square of the job.
const WHOLE_REPORTS: usize = 3;
/// The pause before a restart doubles with each failure, from the first of these to the second.
const BACKOFF: std::ops::Range<Duration> = Duration::from_secs(1)..Duration::from_secs(300);
/// A job that has run this long was no part of a series of failures.
const STEADY: Duration = Duration::from_secs(600);
/// The pause between two looks at a fabric that cannot take the job yet.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// After a reboot, a second cable may come up later than the first. So TCP in place of RDMA is taken only at this look.
const LOOKS_FOR_RDMA: usize = 4;

/// What the controller hands to the first node.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub topology: StoredTopology,
    pub job: Job,
    /// For the first start. Each later one probes the fabric afresh.
    pub ready: Option<Ready>,
}

/// Runs the job to its end.
pub fn conduct(keeper: &Keeper) -> End {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let ended = runtime
        .context("starting the runtime")
        .and_then(|runtime| runtime.block_on(lead(keeper)));
    ended.unwrap_or_else(|error| verdict::never_started(keeper.stop(), &error, keeper.seconds()))
}

async fn lead(keeper: &Keeper) -> Result<End> {
    let plan = keeper.order.plan.clone().unwrap_or_default();
    let mut plan: Plan = serde_json::from_value(plan).context("reading the job's plan")?;
    plan.job.work = keeper.order.work.clone();
    let had_rdma = plan.ready.as_ref().is_some_and(has_rdma);
    let mut leader = Leader {
        keeper,
        topology: plan.topology.into_model().context("the job's topology")?,
        job: plan.job,
        switchboard: open_switchboard(keeper).await?,
        had_rdma,
    };
    let ended = leader.run(plan.ready.filter(|_| !keeper.is_resumed)).await;
    leader.switchboard.hang_up(&leader.job.nodes);
    ended
}

async fn open_switchboard(keeper: &Keeper) -> Result<Switchboard<'_>> {
    loop {
        let opened = Switchboard::open(keeper);
        let opened = opened.context(format!("listening at {}", keeper.order.conductor));
        match opened {
            // After a reboot another program may have the port for a while.
            Err(error) if keeper.is_resumed && keeper.stop().is_none() => {
                keeper.update(|live| live.waiting = Some(error.message));
                sleep(RETRY_INTERVAL).await;
            }
            opened => return opened,
        }
    }
}

fn has_rdma(ready: &Ready) -> bool {
    ready.choice.why_tcp.is_none()
}

struct Leader<'a> {
    keeper: &'a Keeper,
    topology: Topology,
    job: Job,
    switchboard: Switchboard<'a>,
    /// The job had RDMA when it last ran.
    had_rdma: bool,
}

impl Leader<'_> {
    async fn run(&mut self, first: Option<Ready>) -> Result<End> {
        let mut pause = BACKOFF.start;
        let mut ended = None;
        let mut since = Instant::now();
        if let Some(ready) = first {
            ended = self.start_as_planned(&ready).await?;
        }
        let keeper = self.keeper;
        loop {
            if let Some(end) = ended {
                return Ok(end);
            }
            if since.elapsed() > STEADY {
                pause = BACKOFF.start;
            }
            let (cluster, ready) = tokio::select! {
                prepared = self.prepare_again(pause) => prepared,
                _ = keeper.stopped() => return Err(Error::could_not_run("it was stopped")),
            };
            pause = (2 * pause).min(BACKOFF.end);
            since = Instant::now();
            let mut remotes = BTreeMap::new();
            for &node in &self.job.nodes {
                remotes.insert(node, cluster.remote(node).context(cluster.name(node))?);
            }
            ended = self.start(&remotes, &ready).await;
        }
    }

    async fn start_as_planned(&mut self, ready: &Ready) -> Result<Option<End>> {
        let nodes = &self.job.nodes;
        tokio::select! {
            () = self.switchboard.await_all(nodes) => {}
            () = sleep(MEETING_TIMEOUT) => return Err(Error::could_not_run(self.absence())),
            _ = self.keeper.stopped() => return Err(Error::could_not_run("it was stopped")),
        }
        let links = self.switchboard.take(&self.topology);
        let dialling = nodes.iter().map(|node| &self.topology.nodes[*node]);
        let dialled = join_all(dialling.map(|node| links.dial(node))).await;
        let mut remotes = BTreeMap::new();
        for (&node, remote) in nodes.iter().zip(&dialled) {
            let name = &self.topology.nodes[node].name;
            remotes.insert(node, remote.as_ref().context(name)?);
        }
        Ok(self.start(&remotes, ready).await)
    }

    fn absence(&self) -> String {
        let absent = self
            .topology
            .names(self.switchboard.absent(&self.job.nodes));
        format!(
            "no call has come from the job's keeper on {}",
            absent.join(", ")
        )
    }

    /// Runs the job once. Returns its end, unless it is to start again.
    async fn start(&self, remotes: &BTreeMap<NodeId, &Remote>, ready: &Ready) -> Option<End> {
        let keeper = self.keeper;
        let on_start = || {
            keeper.update(|live| {
                live.has_started = true;
                live.waiting = None;
                live.set_up = Some(ready.choice.set_up(self.job.ranks_per_node()));
            });
        };
        let outcome = launch::launch(remotes, ready, on_start, keeper.stopped()).await;
        let is_final = matches!(outcome.ending, Ending::Finished | Ending::Interrupted(_));
        if self.job.restart && !is_final {
            let why = text::early_end(&self.topology, &outcome.ending).unwrap_or_default();
            keeper.note(&format!("hopring: {why}"));
            return None;
        }
        Some(self.conclude(remotes, ready, &outcome).await)
    }

    /// Gives each node that still answers the job's end, for its record.
    async fn conclude(
        &self,
        remotes: &BTreeMap<NodeId, &Remote>,
        ready: &Ready,
        outcome: &Outcome,
    ) -> End {
        let seconds = self.keeper.seconds();
        let end = verdict::end(&self.topology, &self.job, &ready.choice, outcome, seconds);
        let answering = outcome.nodes.iter().filter(|node| node.swept.is_some());
        let abridged = verdict::without_pairs(&end);
        let telling = answering.enumerate().map(|(position, node)| {
            let end = if position < WHOLE_REPORTS {
                &end
            } else {
                &abridged
            };
            remotes[&node.node].ask_job(Conclude(end.clone()))
        });
        join_all(telling).await;
        end
    }

    /// Waits for the `pause`, and then for as long as it takes the nodes and the fabric to be ready.
    async fn prepare_again(&mut self, pause: Duration) -> (Cluster, Ready) {
        self.switchboard.hang_up(&self.job.nodes);
        self.wait_as(&format!("it starts again in {} s", pause.as_secs()));
        sleep(pause).await;
        let mut looks_left = LOOKS_FOR_RDMA;
        loop {
            let nodes = self.job.nodes.clone();
            while timeout(RETRY_INTERVAL, self.switchboard.await_all(&nodes))
                .await
                .is_err()
            {
                self.wait_as(&self.absence());
            }
            let links = Rc::new(self.switchboard.take(&self.topology));
            let mut cluster = Cluster::through(links, self.topology.clone()).await;
            match prepare::prepare(&mut cluster, &self.job).await {
                Ok(ready) if has_rdma(&ready) || self.takes_tcp(&mut looks_left) => {
                    self.had_rdma = has_rdma(&ready);
                    self.keeper.update(|live| live.restarts += 1);
                    let opening = text::opening(&self.topology, &self.job, &ready.choice);
                    self.keeper.note(&format!("hopring: {opening}"));
                    return (cluster, ready);
                }
                Ok(ready) => {
                    let why = ready.choice.why_tcp.unwrap_or_default();
                    self.wait_as(&format!("it would have no RDMA. {why}"));
                }
                Err(error) => self.wait_as(&error.message.replace('\n', " ")),
            }
            self.switchboard.hang_up(&nodes);
            sleep(RETRY_INTERVAL).await;
        }
    }

    fn takes_tcp(&self, looks_left: &mut usize) -> bool {
        *looks_left = looks_left.saturating_sub(1);
        let must_have_rdma = self.job.requires_rdma && self.job.nodes.len() > 1;
        !must_have_rdma && (!self.had_rdma || *looks_left == 0)
    }

    /// Says why the job is not running, in its log too if that is news.
    fn wait_as(&self, why: &str) {
        let why = why.trim_end_matches('.');
        let mut is_news = false;
        self.keeper.update(|live| {
            is_news = live.waiting.as_deref() != Some(why);
            live.waiting = Some(why.into());
        });
        if is_news {
            self.keeper.note(&format!("hopring: The job waits: {why}."));
        }
    }
}
