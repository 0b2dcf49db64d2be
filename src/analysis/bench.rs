//! What `hopring bench` adds to a run record.
//!
//! A bench goes through all its measurements once, then again, and so on. Each pass is a round.
//! Samples within a round are correlated, so only the rounds can carry a confidence interval.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::run::Transport;
use crate::fabric::{Hops, Rail, Side};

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

/// What was measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub metric: Metric,
    pub verb: Verb,
    pub bytes: usize,
    pub rail: Rail,
    /// `None` for what all nodes do together, and for registration.
    pub pair: Option<Pair>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub from: String,
    pub to: String,
    pub hops: Hops,
    /// No path between these two nodes is shorter. Layouts are compared on best paths only.
    pub best: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Median µs: half a round trip, but a whole one for a read, as perftest counts.
    Latency,
    /// The same while other pairs stream.
    LoadedLatency,
    /// Gb/s one way.
    Bandwidth,
    /// Gb/s, both directions at once, summed.
    TwoWayBandwidth,
    /// Median µs, on the slowest node, for all nodes to trade a message with both neighbours.
    Halo,
    /// Median µs, on the slowest node, for all nodes to sum a number.
    Allreduce,
    /// Median µs to allocate, register and release a buffer.
    Registration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Send,
    Write,
    Read,
    Tcp,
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
    pub side: Side,
    pub rail: Rail,
    pub before: BTreeMap<String, u64>,
    pub after: BTreeMap<String, u64>,
}

impl Verb {
    pub fn transport(self) -> Transport {
        if self == Self::Tcp { Transport::Tcp } else { Transport::Rdma }
    }
}
