//! What `hopring bench` adds to a run record.
//!
//! A bench goes through all its measurements once, then again, and so on. Each pass is a round.
//! Samples within a round are correlated, so only the rounds can carry a confidence interval.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::fabric::{Rail, Transport};
use crate::plan::probe::subject::Subject;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bench {
    /// The bench was interrupted, so some measurements have fewer rounds than others.
    pub interrupted: bool,
    pub measurements: Vec<Measurement>,
    /// What could not be measured, and why.
    pub failures: Vec<String>,
    /// The user's job, over the best transport or the one that was asked for.
    pub job: Option<Job>,
    /// The same over TCP, where `job` had RDMA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp_job: Option<Job>,
    /// Why a run of the job failed, which ended the bench.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_failure: Option<String>,
    pub counters: Vec<Counters>,
}

impl Bench {
    pub fn add_round(&mut self, subject: &Subject, round: Round) {
        let mut known = self.measurements.iter_mut();
        match known.find(|measurement| measurement.subject == *subject) {
            Some(measurement) => measurement.rounds.push(round),
            None => self.measurements.push(Measurement {
                subject: subject.clone(),
                rounds: vec![round],
            }),
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.job.iter().chain(&self.tcp_job)
    }

    /// The job as it was set up for this transport.
    pub fn job_over(&self, transport: Transport) -> Option<&Job> {
        self.jobs().find(|job| job.transport() == Some(transport))
    }

    /// A failure that comes again in a later round is listed once.
    pub fn add_failure(&mut self, cause: String) {
        if !self.failures.contains(&cause) {
            self.failures.push(cause);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub subject: Subject,
    /// The figure of each round, in order.
    pub rounds: Vec<Round>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// The round's figure, in the metric's unit.
    pub value: f64,
    /// The 99th percentile. A bandwidth has none.
    pub p99: Option<f64>,
    pub samples: usize,
}

/// One port's error and congestion counters, before the first round and after the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub node: String,
    pub side: String,
    pub rail: Rail,
    pub before: BTreeMap<String, u64>,
    pub after: BTreeMap<String, u64>,
}
