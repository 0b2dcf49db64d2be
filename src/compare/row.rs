//! One figure on two sides: the ratio, the difference, and whether either side has won.

use serde::Serialize;

use super::Contender;
use crate::plan::probe::subject::{Metric, Verb};
use crate::record::stats::interval::{self, CONFIDENCE, Estimate, Interval};
use crate::record::stats::ratio::{self, Ratio, Standing};
use crate::units::{Quantity, bytes};

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub metric: Metric,
    /// Each side's verb; `None` where its file does not say.
    pub verbs: [Option<Verb>; 2],
    pub bytes: usize,
    /// The second side's size, where it is not `bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub b_bytes: Option<usize>,
    /// How many node pairs both sides measured. With none, each side's figure is the mean of its own.
    pub pairs: usize,
    /// Node pairs left out because only one side measured them.
    pub unmatched_pairs: usize,
    /// How many node pairs the two figures rest on between them, shared or not.
    #[serde(skip)]
    pub breadth: usize,
    /// How MPI's ways differ from the shortest, if the row is for those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi_ways: Option<String>,
    #[serde(flatten)]
    pub figures: Difference,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub outcome: Outcome,
    pub verdict: Verdict,
    /// How many more rounds of each side should settle it, if it is inconclusive and that can be said.
    pub more_rounds: Option<usize>,
    /// The winning side's name.
    pub winner: Option<String>,
    /// The unit of `a`, `b` and `difference`: `us`, `Gb/s` or `rate`.
    pub unit: &'static str,
    pub a: f64,
    pub b: f64,
    pub rounds: [usize; 2],
    /// `b / a`.
    pub ratio: f64,
    pub ratio_interval: Option<Interval>,
    /// `b - a`.
    pub difference: f64,
    pub difference_interval: Option<Interval>,
    #[serde(skip)]
    pub quantity: Quantity,
    #[serde(skip)]
    pub estimates: [Estimate; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    AWins,
    BWins,
    Equal,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    AWins,
    BWins,
    NoMeasurableDifference,
    /// A side has a single round, so there is no interval.
    Unproven,
}

impl Difference {
    /// `None` if a side's figure is zero, which has no ratio.
    pub fn new(sides: [&Contender; 2], quantity: Quantity, [a, b]: [Estimate; 2]) -> Option<Self> {
        if a.mean <= 0.0 || b.mean <= 0.0 {
            return None;
        }
        let ratio = Ratio::of(a, b);
        let (outcome, verdict) = match (ratio.standing, quantity.is_more_better()) {
            (Standing::Higher, true) | (Standing::Lower, false) => (Outcome::BWins, Verdict::BWins),
            (Standing::Higher, false) | (Standing::Lower, true) => (Outcome::AWins, Verdict::AWins),
            (Standing::Equal, _) => (Outcome::NoMeasurableDifference, Verdict::Equal),
            _ if ratio.interval.is_none() => (Outcome::Unproven, Verdict::Inconclusive),
            _ => (Outcome::NoMeasurableDifference, Verdict::Inconclusive),
        };
        Some(Self {
            outcome,
            verdict,
            more_rounds: ratio::more_rounds(a, b).filter(|more| *more > 0),
            winner: outcome.winner().map(|side| sides[side].name.clone()),
            unit: quantity.unit(),
            a: a.mean,
            b: b.mean,
            rounds: [a.count, b.count],
            ratio: ratio.value,
            ratio_interval: ratio.interval,
            difference: b.mean - a.mean,
            difference_interval: interval::welch(CONFIDENCE, a, b),
            quantity,
            estimates: [a, b],
        })
    }

    /// Half the width of the difference's interval.
    pub fn margin(&self) -> Option<f64> {
        self.difference_interval
            .map(|interval| (interval.high - interval.low) / 2.0)
    }
}

impl Outcome {
    /// The winning side: 0 for the first, 1 for the second.
    pub fn winner(self) -> Option<usize> {
        match self {
            Self::AWins => Some(0),
            Self::BWins => Some(1),
            Self::NoMeasurableDifference | Self::Unproven => None,
        }
    }
}

impl Row {
    /// `1 MiB`, or `1 MiB/16 GiB` where the sides differ.
    pub fn size_names(&self) -> String {
        match self.b_bytes {
            Some(second) => format!("{}/{}", bytes(self.bytes), bytes(second)),
            None => bytes(self.bytes),
        }
    }

    /// `send`, or `send/TCP` where the sides differ.
    pub fn verb_names(&self) -> String {
        let a = self.verbs[0].map_or("?", verb_name);
        let b = self.verbs[1].map_or("?", verb_name);
        if a == b { a.into() } else { format!("{a}/{b}") }
    }
}

pub fn metric_name(metric: Metric) -> &'static str {
    match metric {
        Metric::Latency => "latency",
        Metric::LoadedLatency => "latency under load",
        Metric::Bandwidth => "bandwidth",
        Metric::TwoWayBandwidth => "two-way bandwidth",
        Metric::Halo => "halo exchange",
        Metric::Allreduce => "allreduce",
        Metric::Registration => "memory registration",
    }
}

pub fn verb_name(verb: Verb) -> &'static str {
    match verb {
        Verb::Send => "send",
        Verb::Write => "write",
        Verb::Read => "read",
        Verb::Tcp => "TCP",
    }
}
