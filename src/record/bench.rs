//! What `hopring bench` adds to a run record.
//!
//! A bench goes through all its measurements once, then again, and so on. Each pass is a round.
//! Samples within a round are correlated, so only the rounds can carry a confidence interval.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fabric::Rail;
use crate::plan::probe::subject::Subject;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bench {
    /// It was interrupted, so some measurements have fewer rounds than others.
    pub interrupted: bool,
    pub measurements: Vec<Measurement>,
    /// What could not be measured, and why.
    pub failures: Vec<String>,
    pub job: Option<Job>,
    pub counters: Vec<Counters>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub subject: Subject,
    /// In the order of the rounds.
    pub rounds: Vec<Round>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// In the metric's unit.
    pub value: f64,
    /// `None` for a bandwidth.
    pub p99: Option<f64>,
    pub samples: usize,
}

/// The user's own command, run once in each round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub command: String,
    pub runs: Vec<JobRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRun {
    pub seconds: f64,
    /// What the fabric's RDMA ports sent meanwhile; `None` if they have no such counter.
    pub rdma_packets: Option<u64>,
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
