//! Reads what perftest, NetPIPE and the OSU benchmarks print. A unit is taken from the file or proven
//! from its figures, and a row that cannot be read stops the reading.

mod netpipe;
mod osu;
mod perftest;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::contender::Series;
use crate::analysis::stats::median;
use crate::fabric::topology::Transport;
use crate::plan::probe::subject::{Metric, Verb};
use crate::units;

const MAX_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq)]
pub struct Import {
    pub tool: &'static str,
    /// `None` where the output does not say.
    pub transport: Option<Transport>,
    pub series: Vec<Series>,
    /// Each continues a sentence that starts with the file's name.
    pub caveats: Vec<&'static str>,
}

type Parsed<T> = Result<T, String>;

/// The values found for each metric, verb and size.
#[derive(Default)]
struct Readings(BTreeMap<(Metric, Option<Verb>, usize), Vec<f64>>);

pub fn parse(text: &str) -> Parsed<Import> {
    if text.len() > MAX_BYTES {
        return Err(format!("larger than the limit of {} for another tool's output.", units::bytes(MAX_BYTES)));
    }
    // Progress output and some terminal captures end lines with a bare carriage return.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = anstream::adapter::strip_str(&text).to_string();
    if text.trim().is_empty() {
        return Err("the file is empty. Did the test run?".into());
    }
    let import = match (perftest::recognises(&text), osu::recognises(&text)) {
        (true, true) => return Err("it holds both perftest's and OSU's output. Give each its own file.".into()),
        (true, false) => perftest::parse(&text)?,
        (false, true) => osu::parse(&text)?,
        (false, false) if netpipe::recognises(&text) => netpipe::parse(&text)?,
        (false, false) => {
            return Err("neither a run file nor the output of perftest, NetPIPE or OSU. Give that output as it was \
                        printed, with its header lines."
                .into());
        }
    };
    if import.series.is_empty() {
        return Err(format!("it has {}'s header but no results. Did the test finish?", import.tool));
    }
    Ok(import)
}

impl Readings {
    fn add(&mut self, metric: Metric, verb: Option<Verb>, bytes: usize, value: f64) {
        // These tools print 0.00 for what is too small for their two decimals.
        if value > 0.0 {
            self.0.entry((metric, verb, bytes)).or_default().push(value);
        }
    }

    /// Repeated rows make one round, since they may be the two ends' reports of one test.
    fn into_series(self) -> Vec<Series> {
        let series = self.0.into_iter().filter_map(|((metric, verb, bytes), values)| {
            Some(Series { metric, verb, bytes, rail: Default::default(), pair: None, rounds: vec![median(values)?] })
        });
        series.collect()
    }
}

/// Gives `read` each trimmed line, and puts the line's number on its error.
fn each_line(text: &str, mut read: impl FnMut(&str) -> Parsed<()>) -> Parsed<()> {
    let mut lines = text.lines().enumerate();
    lines.try_for_each(|(index, line)| read(line.trim()).map_err(|cause| format!("line {}: {cause}", index + 1)))
}

/// Whether the line is meant as a row of figures, even a damaged one.
fn is_row(line: &str) -> bool {
    let numeric = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) && !word.contains(|c: char| c.is_alphabetic() || c == ':')
    };
    let words: Vec<bool> = line.split_whitespace().map(numeric).collect();
    !line.starts_with('#')
        && (words.first() == Some(&true) || words.iter().filter(|&&numeric| numeric).count() * 2 > words.len())
}

fn size(word: &str) -> Parsed<usize> {
    let size = word.parse().ok().filter(|&size: &usize| size as u64 <= 1 << 40);
    size.ok_or_else(|| format!("`{word:.24}` is not a size in bytes. Give the output as it was printed."))
}

/// All three tools always print a decimal point, so a figure without one is cut short or in the wrong column.
fn decimal(word: &str) -> Parsed<f64> {
    let digits = |part: &str| (1..=10).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let plain = word.split_once('.').is_some_and(|(whole, fraction)| digits(whole) && digits(fraction));
    let value = word.parse().ok().filter(|_| plain);
    value
        .ok_or_else(|| format!("`{word:.24}` is not a figure with a decimal point. Give the output as it was printed."))
}
