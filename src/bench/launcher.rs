//! Starts the user's job on the nodes as `run` does, again and again, and takes its times.
//!
//! The controller conducts it and no keeper, so it ends with the bench.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use futures_util::future::join_all;
use regex_lite::Regex;

use super::figure;
use super::halt::{Halt, Interrupt};
use crate::cluster::{Cluster, all_or_error};
use crate::copy::origin::Origin;
use crate::error::{Exit, Result};
use crate::fabric::Transport;
use crate::job::launch::{self, Outcome};
use crate::job::prepare::{self, Ready};
use crate::job::traffic::{self, JobTransport};
use crate::job::{routing, spec, submit, text};
use crate::node::protocol::job::{Assign, Ending, Profiling};
use crate::record::job::{Figure, Flow, Job, JobRun, Setup};
use crate::ssh::remote::{Answer, Remote};
use crate::text::quoted;

/// So much of a node's output is shown when a run fails.
const LAST_LINES: usize = 15;

pub struct Options {
    pub parcels: Vec<Origin>,
    pub figure: Option<Regex>,
    pub is_rate: bool,
    pub is_profiled: bool,
}

pub struct Launcher {
    /// Logged in as the ssh user.
    cluster: Cluster,
    job: spec::Job,
    /// The job over its best transport, and then over TCP if that is another and is needed.
    sides: Vec<Ready>,
    /// How many of them are timed. The last is the one whose messages are counted.
    timed_sides: usize,
    figure: Option<Regex>,
    is_rate: bool,
    /// The most that can be found out about its ranks.
    profiling: Profiling,
}

/// What a run came to, and the end of each node's output.
struct Ran {
    outcome: Outcome,
    outputs: Vec<String>,
}

impl Launcher {
    /// Refuses what `run` would refuse.
    pub async fn prepare(
        mut cluster: Cluster,
        mut job: spec::Job,
        options: Options,
        say: &dyn Fn(&str),
    ) -> Result<Self> {
        let best = submit::get_ready(&mut cluster, &job, options.parcels, say).await?;
        let mut lines = text::cautions(&cluster, &job, &best);
        lines.extend(text::announcement(&cluster.topology, &job, &best));
        if job.transport.is_none() && job.nodes.len() > 1 {
            lines.extend(best.choice.why_tcp.clone());
        }
        for line in lines {
            say(&line);
        }
        let mut profiling = Profiling::Off;
        if options.is_profiled {
            profiling = possible_profiling(&cluster, &job).await;
        }
        let times_tcp = job.transport.is_none() && !job.requires_rdma;
        let mut sides = vec![best];
        if sides[0].choice.why_tcp.is_none()
            && (times_tcp || profiling == Profiling::TimesAndTraffic)
        {
            job.transport = Some(Transport::Tcp);
            sides.push(prepare::prepare(&mut cluster, &job).await?);
        }
        Ok(Self {
            cluster,
            job,
            timed_sides: if times_tcp { sides.len() } else { 1 },
            sides,
            figure: options.figure,
            is_rate: options.is_rate,
            profiling,
        })
    }

    /// The record of each side, with no run in it.
    pub fn blank_records(&self) -> Vec<Job> {
        let topology = &self.cluster.topology;
        let words = self.job.work.command.iter();
        let words: Vec<String> = words.map(|word| quoted(&word.to_string_lossy())).collect();
        let names = topology.names(self.job.nodes.iter().copied());
        let mut records = Vec::new();
        for ready in &self.sides[..self.timed_sides] {
            let setup = Setup {
                nodes: names.iter().map(ToString::to_string).collect(),
                slots: self.job.mpi.as_ref().map(|mpi| mpi.slots),
                options: digest_of_options(&self.job),
                profiled: self.profiling != Profiling::Off,
                routing: routing::of_choice(topology, &ready.choice),
                figure: self.figure.as_ref().map(|pattern| Figure {
                    pattern: pattern.as_str().into(),
                    is_rate: self.is_rate,
                }),
            };
            records.push(Job {
                command: words.join(" "),
                setup: Some(setup),
                ..Job::default()
            });
        }
        records
    }

    /// Runs one side once.
    pub async fn time(
        &mut self,
        side: usize,
        interrupt: Interrupt,
        say: &dyn Fn(&str),
    ) -> Result<JobRun, Halt> {
        let profiling = self.profiling.min(Profiling::Times);
        let ran = self.run(side, profiling, interrupt).await?;
        let timed = self.conclude(&self.sides[side], &ran);
        if timed.is_err() {
            self.show_last_lines(&ran, say);
        }
        let mut hint = "";
        if let Ending::Failed { .. } = ran.outcome.ending {
            if side > 0 {
                hint = " To time it over RDMA alone, add --transport rdma.";
            } else if profiling != Profiling::Off {
                hint = " If it fails only in a bench, add --no-profile.";
            }
        }
        timed.map_err(|why| Halt::JobFailed(why + hint))
    }

    /// Runs the job once more to count its messages, if its MPI can. That slows them, and takes TCP, so the run is not timed.
    pub async fn count(
        &mut self,
        interrupt: Interrupt,
        say: &dyn Fn(&str),
    ) -> Result<Option<Vec<Flow>>, Halt> {
        if self.profiling != Profiling::TimesAndTraffic || self.job.nodes.len() < 2 {
            return Ok(None);
        }
        say("Counting its messages, in one more run over TCP.");
        let ran = self
            .run(self.sides.len() - 1, self.profiling, interrupt)
            .await?;
        if let Some(why) = text::early_end(&self.cluster.topology, &ran.outcome.ending) {
            self.show_last_lines(&ran, say);
            say(&format!(
                "warning: its messages could not be counted. {why}"
            ));
            return Ok(None);
        }
        Ok(flows(&ran.outcome, self.job.ranks_per_node()))
    }

    async fn run(
        &mut self,
        side: usize,
        profiling: Profiling,
        interrupt: Interrupt,
    ) -> Result<Ran, Halt> {
        self.sides[side].set_profiling(profiling);
        let logins = self.log_in().await;
        let logins =
            logins.map_err(|error| Halt::JobFailed(format!("It could not be started: {error}")))?;
        let remotes = self.job.nodes.iter().copied().zip(&logins);
        let remotes: BTreeMap<_, _> = remotes.collect();
        let interruption = interrupt.map(|()| Ending::Interrupted(libc::SIGINT));
        let outcome = launch::launch(&remotes, &self.sides[side], || {}, interruption).await;
        if let Ending::Interrupted(_) = outcome.ending {
            return Err(Halt::Interrupted);
        }
        let outputs = launch::tails(&logins).await;
        Ok(Ran { outcome, outputs })
    }

    /// An agent runs one job, so each run has logins of its own.
    async fn log_in(&self) -> Result<Vec<Remote>> {
        let logging_in = self.job.nodes.iter().map(async |&node| {
            let assigning = async {
                let remote = self.cluster.dial(node).await?.remote;
                remote.ask_job(Assign(self.job.work.clone())).await?;
                Answer::Ok(remote)
            };
            let assigned = assigning.await;
            assigned.map_err(|cause| cause.on(self.cluster.name(node)))
        });
        all_or_error(Exit::CouldNotRun, join_all(logging_in).await)
    }

    fn conclude(&self, ready: &Ready, Ran { outcome, outputs }: &Ran) -> Result<JobRun, String> {
        let slots = self.job.ranks_per_node();
        let sent = outcome.sent();
        let transport = traffic::judge(&sent, ready.choice.set_up(slots));
        if let Some(why) = text::early_end(&self.cluster.topology, &outcome.ending) {
            return Err(why);
        }
        if self.job.requires_rdma && transport != JobTransport::Rdma {
            return Err("The counters do not prove the RDMA that --require asks for.".into());
        }
        if outcome.nodes.iter().any(|node| node.ranks.len() != slots) {
            return Err(
                "Not every rank's time is known, as a node did not confirm the job's end.".into(),
            );
        }
        let seconds = outcome.seconds();
        let mut own = None;
        if let Some(pattern) = &self.figure {
            let found = figure::find(pattern, outputs);
            own = Some(found.map_err(|cause| format!("The job has no figure: {cause}."))?);
        }
        Ok(JobRun {
            seconds,
            without_mpi_start: outcome.ranks().all(|rank| rank.without_mpi_start),
            rdma_packets: traffic::rdma_packets(&sent),
            tcp_packets: sent
                .iter()
                .map(|node| Some(node.as_ref()?.tcp_packets))
                .sum(),
            transport: Some(transport),
            figure: own,
            mpi_seconds: longest_own_work(outcome).map(|work| seconds - work),
        })
    }

    /// Those of the first node, which has mpirun's, and of the node that failed.
    fn show_last_lines(&self, Ran { outcome, outputs }: &Ran, say: &dyn Fn(&str)) {
        for (&node, output) in self.job.nodes.iter().zip(outputs) {
            let has_failed =
                matches!(outcome.ending, Ending::Failed { node: it, .. } if it == node);
            if node != self.job.nodes[0] && !has_failed {
                continue;
            }
            let lines: Vec<&str> = output.lines().collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                say(&format!("{}: {line}", self.cluster.name(node)));
            }
        }
    }
}

/// Asking Open MPI for a part that it lacks would end the job.
async fn possible_profiling(cluster: &Cluster, job: &spec::Job) -> Profiling {
    let Some(mpi) = &job.mpi else {
        return Profiling::Off;
    };
    let builds = cluster.each(job.nodes.clone(), async |node| {
        prepare::mpi_build(cluster, node, &mpi.mpirun).await
    });
    match builds.await {
        Ok(builds) if builds.iter().all(|it| it.contains("mca:pml:monitoring:")) => {
            Profiling::TimesAndTraffic
        }
        _ => Profiling::Times,
    }
}

/// Variables may hold secrets, and a run file is passed round. So it has enough to tell that they differ, and too little to
/// confirm a guess at them.
fn digest_of_options(job: &spec::Job) -> String {
    let mut environment = job.work.environment.clone();
    environment.sort();
    let mpi = job.mpi.as_ref().map(|mpi| (&mpi.mpirun, mpi.slots));
    let options = serde_json::json!([environment, job.work.container, mpi]);
    blake3::hash(options.to_string().as_bytes()).to_hex()[..3].into()
}

/// The most time that any rank spent outside MPI. No network could shorten the job below that.
fn longest_own_work(outcome: &Outcome) -> Option<f64> {
    let mut longest: f64 = 0.0;
    for rank in outcome.ranks() {
        longest = longest.max(rank.seconds - rank.mpi_seconds?);
    }
    Some(longest)
}

/// `None` unless every rank has told, and was on the node that its number implies.
fn flows(outcome: &Outcome, slots: usize) -> Option<Vec<Flow>> {
    let mut flows = Vec::new();
    for (position, node) in outcome.nodes.iter().enumerate() {
        if node.ranks.len() != slots {
            return None;
        }
        for rank in &node.ranks {
            let sent = rank.sent.as_ref()?;
            if rank.rank? / slots != position || sent.iter().any(|it| it.to >= outcome.nodes.len())
            {
                return None;
            }
            flows.extend(sent);
        }
    }
    Some(flows)
}
