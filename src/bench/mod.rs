//! Runs a bench's rounds, and keeps each figure as soon as it has it.

mod append;
mod collective;
mod experiments;
pub mod figure;
mod figures;
mod halt;
pub mod launcher;
pub mod schedule;
#[cfg(test)]
mod schedule_tests;
mod shell;

use std::time::Instant;

use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::error::{Error, Exit, Result};
use crate::plan::probe::bench::{self, Experiment};
use crate::plan::probe::spec::Completion;
use crate::progress::Progress;
use crate::record::bench::{Bench, Counters};
use crate::record::job::{Job, JobRun};
use crate::record::run::{Evidence, Run, Verdict};
use crate::record::stats::interval::Estimate;
use crate::validate::diagnose;
pub use append::Earlier;
use halt::{Halt, Interrupt};
use launcher::Launcher;
use schedule::{Schedule, Spent};

pub struct Options<'a> {
    pub schedule: Schedule,
    pub sizes: Vec<usize>,
    pub completion: Completion,
    /// When the bench's time began.
    pub start: Instant,
    pub interrupt: Interrupt,
    /// Shows the user one line.
    pub say: &'a dyn Fn(&str),
}

/// What the user wants timed.
pub enum UsersJob {
    /// The command of `--run`, as its blank record.
    Shell(Box<Job>),
    OnNodes(Box<Launcher>),
}

impl UsersJob {
    /// The record of each side, with no run in it.
    pub fn blank_records(&self) -> Vec<Job> {
        match self {
            Self::Shell(job) => vec![Job::clone(job)],
            Self::OnNodes(launcher) => launcher.blank_records(),
        }
    }
}

pub struct Outcome {
    pub run: Run,
    /// The rounds met a fault, so they must not be stored with the earlier ones, which passed.
    pub is_withheld: bool,
}

/// Adds rounds to a validation, after those of an `earlier` run. It is an error if the job fails in its first round, so that
/// a slip in its command replaces no file.
pub async fn run(
    cluster: &Cluster,
    mut run: Run,
    earlier: Option<Earlier>,
    job: Option<UsersJob>,
    options: &Options<'_>,
) -> Result<Outcome> {
    let appends = earlier.is_some();
    let record = match earlier {
        Some(earlier) => earlier.into_rounds(&run)?,
        None => Bench::default(),
    };
    let mut rounds = Rounds {
        cluster,
        evidence: &run.evidence,
        options,
        record,
        job,
        job_spent: Spent::default(),
        fabric_spent: Spent::default(),
    };
    match rounds.run_all().await {
        Ok(()) => {}
        Err(Halt::Interrupted) if rounds.has_nothing() => {
            return Err(Error::could_not_run(
                "it was interrupted before its first figure, so nothing was saved.",
            ));
        }
        Err(Halt::Interrupted) => rounds.record.interrupted = true,
        Err(Halt::JobFailed(why)) if rounds.job_spent.rounds == 0 => {
            return Err(Error {
                exit: Exit::Fault,
                message: format!(
                    "the job could not be timed in its first round, so nothing was saved.\n{why}"
                ),
            });
        }
        Err(Halt::JobFailed(why)) => rounds.record.job_failure = Some(why),
    }
    let mut record = rounds.record;
    record.counters = counters(cluster, &run.evidence).await;
    let findings = diagnose::bench::diagnose(&run, &record);
    diagnose::add(&mut run, findings);
    run.bench = Some(record);
    let is_withheld = appends && run.verdict != Verdict::Pass;
    Ok(Outcome { run, is_withheld })
}

/// The order of the sides in a round. It turns round each time, so that a drift favours neither.
fn turns(sides: usize, round: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sides).collect();
    if round % 2 == 1 {
        order.reverse();
    }
    order
}

struct Rounds<'a> {
    cluster: &'a Cluster,
    evidence: &'a Evidence,
    options: &'a Options<'a>,
    record: Bench,
    job: Option<UsersJob>,
    job_spent: Spent,
    fabric_spent: Spent,
}

impl Rounds<'_> {
    fn has_nothing(&self) -> bool {
        self.record.job.is_none() && self.record.measurements.is_empty()
    }

    /// The job goes first, so that one that fails is known at once.
    async fn run_all(&mut self) -> Result<(), Halt> {
        let Options {
            schedule, start, ..
        } = self.options;
        let experiments = bench::round(
            &self.evidence.topology,
            &|path, transport| self.evidence.proves(path, transport),
            &self.options.sizes,
        );
        let blanks = self.job.as_ref().map(UsersJob::blank_records);
        let blanks = blanks.unwrap_or_default();
        loop {
            let sides = self.record.jobs().take(blanks.len());
            let sides: Vec<Estimate> = sides.filter_map(Job::estimate).collect();
            let wants_job =
                !blanks.is_empty() && schedule.wants_job(self.job_spent, start.elapsed(), &sides);
            if wants_job {
                self.time_job(&blanks).await?;
            }
            if self.fabric_spent.rounds == 0 {
                self.count_messages().await?;
            }
            if schedule.wants_fabric(self.fabric_spent, start.elapsed()) {
                self.measure_fabric(&experiments).await?;
            } else if !wants_job {
                return Ok(());
            }
        }
    }

    async fn measure_fabric(&mut self, experiments: &[Experiment]) -> Result<(), Halt> {
        let began = Instant::now();
        let runner = experiments::Runner {
            cluster: self.cluster,
            completion: self.options.completion,
        };
        let round = self.fabric_spent.rounds + 1;
        let most = self.options.schedule.most_fabric_rounds();
        let doing = format!("Measuring, round {round} of {most}");
        let progress = Progress::start(&doing, experiments.len());
        for experiment in experiments {
            tokio::select! {
                biased;
                () = self.options.interrupt.clone() => return Err(Halt::Interrupted),
                () = progress.step(runner.run(experiment, &mut self.record)) => {}
            }
        }
        self.fabric_spent = Spent {
            rounds: round,
            each: began.elapsed(),
        };
        Ok(())
    }

    async fn time_job(&mut self, blanks: &[Job]) -> Result<(), Halt> {
        let began = Instant::now();
        let round = self.job_spent.rounds + 1;
        for side in turns(blanks.len(), self.job_spent.rounds) {
            let over = match blanks[side].transport() {
                Some(transport) => format!(" over {transport}"),
                None => String::new(),
            };
            let run = match self.time_once(side).await {
                Err(Halt::JobFailed(why)) => {
                    return Err(Halt::JobFailed(format!("Round {round}{over}: {why}")));
                }
                timed => timed?,
            };
            let slot = match side {
                0 => &mut self.record.job,
                _ => &mut self.record.tcp_job,
            };
            let job = slot.get_or_insert_with(|| blanks[side].clone());
            job.runs.push(run);
            let value = job.quantity().show(job.values()[job.runs.len() - 1]);
            (self.options.say)(&format!("Round {round}{over}: {value}"));
        }
        self.job_spent = Spent {
            rounds: round,
            each: began.elapsed(),
        };
        Ok(())
    }

    async fn time_once(&mut self, side: usize) -> Result<JobRun, Halt> {
        let interrupt = self.options.interrupt.clone();
        match self.job.as_mut().expect("only a job has sides") {
            UsersJob::OnNodes(launcher) => launcher.time(side, interrupt, self.options.say).await,
            UsersJob::Shell(job) => tokio::select! {
                biased;
                () = interrupt => Err(Halt::Interrupted),
                run = shell::time(self.cluster, self.evidence, &job.command) => run.map_err(Halt::JobFailed),
            },
        }
    }

    async fn count_messages(&mut self) -> Result<(), Halt> {
        if let Some(UsersJob::OnNodes(launcher)) = &mut self.job
            && let Some(job) = &mut self.record.job
            && job.traffic.is_none()
        {
            job.traffic = launcher
                .count(self.options.interrupt.clone(), self.options.say)
                .await?;
        }
        Ok(())
    }
}

/// Each port's counters, as they were in `evidence` and as they are now.
/// A port that cannot be read is left out, and the diagnosis says so.
async fn counters(cluster: &Cluster, evidence: &Evidence) -> Vec<Counters> {
    let answers = join_all(cluster.nodes().map(|node| cluster.ports(node, false))).await;
    let mut counters = Vec::new();
    for answer in answers {
        let Ok(ports) = answer else {
            continue;
        };
        for (at, now) in ports {
            let Some(before) = evidence.port(at) else {
                continue;
            };
            let port = cluster.topology.port(at);
            counters.push(Counters {
                node: cluster.name(at.node).into(),
                side: port.name.clone(),
                rail: port.rail,
                before: before.facts.counters.clone(),
                after: now.counters,
            });
        }
    }
    counters
}
