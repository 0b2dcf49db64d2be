//! The figures that a comparison starts from.

use crate::fabric::Rail;
use crate::plan::probe::subject::{Metric, Verb};

/// One measurement on a best path, round by round.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub metric: Metric,
    /// `None` where the file does not say.
    pub verb: Option<Verb>,
    pub bytes: usize,
    pub rail: Rail,
    /// The two nodes, in alphabetical order.
    pub pair: Option<[String; 2]>,
    /// Never empty.
    pub rounds: Vec<f64>,
}
