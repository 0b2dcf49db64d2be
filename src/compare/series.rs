//! The figures that a comparison starts from.

use crate::fabric::Rail;
use crate::plan::probe::subject::{Metric, Verb};

/// One measurement on a best path, round by round.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub metric: Metric,
    /// The verb, if the file names it.
    pub verb: Option<Verb>,
    pub bytes: usize,
    pub rail: Rail,
    /// The two nodes, in alphabetical order.
    pub pair: Option<[String; 2]>,
    /// The figure of each round. There is at least one.
    pub rounds: Vec<f64>,
}

pub fn ordered(from: &str, to: &str) -> [String; 2] {
    [from.min(to).into(), from.max(to).into()]
}
