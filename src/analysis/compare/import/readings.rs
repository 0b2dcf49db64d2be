//! What the readers of other tools' output share.

use std::collections::BTreeMap;

use crate::analysis::compare::series::Series;
use crate::analysis::stats::median;
use crate::fabric::Transport;
use crate::plan::probe::subject::{Metric, Verb};

#[derive(Debug, PartialEq)]
pub struct Import {
    pub tool: &'static str,
    /// `None` where the output does not say.
    pub transport: Option<Transport>,
    pub series: Vec<Series>,
    /// Each continues a sentence that starts with the file's name.
    pub caveats: Vec<&'static str>,
}

pub type Parsed<T> = Result<T, String>;

/// The values found for each metric, verb and size.
#[derive(Default)]
pub struct Readings(BTreeMap<(Metric, Option<Verb>, usize), Vec<f64>>);

impl Readings {
    pub fn add(&mut self, metric: Metric, verb: Option<Verb>, bytes: usize, value: f64) {
        // These tools print 0.00 for what is too small for their two decimals.
        if value > 0.0 {
            self.0.entry((metric, verb, bytes)).or_default().push(value);
        }
    }

    /// Repeated rows make one round, since they may be the two ends' reports of one test.
    pub fn into_series(self) -> Vec<Series> {
        let series = self.0.into_iter().filter_map(|((metric, verb, bytes), values)| {
            Some(Series { metric, verb, bytes, rail: Default::default(), pair: None, rounds: vec![median(values)?] })
        });
        series.collect()
    }
}

/// Gives `read` each trimmed line, and puts the line's number on its error.
pub fn each_line(text: &str, mut read: impl FnMut(&str) -> Parsed<()>) -> Parsed<()> {
    let mut lines = text.lines().enumerate();
    lines.try_for_each(|(index, line)| read(line.trim()).map_err(|cause| format!("line {}: {cause}", index + 1)))
}

/// Whether the line is meant as a row of figures, even a damaged one.
pub fn is_row(line: &str) -> bool {
    let numeric = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) && !word.contains(|c: char| c.is_alphabetic() || c == ':')
    };
    let words: Vec<bool> = line.split_whitespace().map(numeric).collect();
    !line.starts_with('#')
        && (words.first() == Some(&true) || words.iter().filter(|&&numeric| numeric).count() * 2 > words.len())
}

pub fn size(word: &str) -> Parsed<usize> {
    let size = word.parse().ok().filter(|&size: &usize| size as u64 <= 1 << 40);
    size.ok_or_else(|| format!("`{word:.24}` is not a size in bytes. Give the output as it was printed."))
}

/// All three tools always print a decimal point, so a figure without one is cut short or in the wrong column.
pub fn decimal(word: &str) -> Parsed<f64> {
    let digits = |part: &str| (1..=10).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let plain = word.split_once('.').is_some_and(|(whole, fraction)| digits(whole) && digits(fraction));
    let value = word.parse().ok().filter(|_| plain);
    value
        .ok_or_else(|| format!("`{word:.24}` is not a figure with a decimal point. Give the output as it was printed."))
}
