//! Compares runs, and other tools' output, two at a time. It does no I/O.

mod contender;
pub mod contenders;
mod contest;
pub mod import;
mod series;
pub mod text;

mod pairing;
mod projection;
mod row;
mod sentences;

#[cfg(test)]
mod tests;
mod warnings;

use std::cmp::Reverse;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::plan::probe::subject::{Metric, Verb};
use crate::units::{bytes, list};
pub use contender::Contender;
pub use contest::Contest;
use contest::{LARGE_BYTES, SMALL_BYTES};
use row::PRACTICAL_MARGIN;
pub use row::{Difference, Outcome, Row};
pub use warnings::unlike;

pub const MAX_SIDES: usize = 6;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub sides: Vec<Contender>,
    pub confidence: f64,
    pub practical_margin: f64,
    /// Every side against every later one.
    pub contests: Vec<Contest>,
}

pub fn compare(sides: Vec<Contender>) -> Result<Comparison> {
    let pairs = (0..sides.len()).flat_map(|a| (a + 1..sides.len()).map(move |b| (a, b)));
    let contests: Vec<Contest> = pairs.map(|(a, b)| contest(&sides, a, b)).collect();
    if contests
        .iter()
        .all(|contest| contest.rows.is_empty() && contest.job.is_none())
    {
        let offers: Vec<String> = sides.iter().map(offer).collect();
        let remedy = "Measure the same thing with the same verb and message size on both sides.";
        return Err(Error::bad_input(format!(
            "no measurement is on two sides: {}. {remedy}",
            offers.join("; ")
        )));
    }
    Ok(Comparison {
        sides,
        confidence: 0.95,
        practical_margin: PRACTICAL_MARGIN,
        contests,
    })
}

fn contest(sides: &[Contender], a: usize, b: usize) -> Contest {
    let both = [&sides[a], &sides[b]];
    let (rows, job) = (pairing::rows(both), pairing::job(both));
    let mut contest = Contest {
        a,
        b,
        small: small(&rows).cloned(),
        large: large(&rows).cloned(),
        projection: projection::project(both, small(&rows)),
        warnings: warnings::warnings(both, &rows, job.is_some()),
        sentences: Vec::new(),
        job,
        rows,
    };
    contest.sentences = sentences::sentences(both, &contest);
    contest
}

/// The row is chosen by what it measures and never by its result, which would favour a chance winner.
fn small(rows: &[Row]) -> Option<&Row> {
    [Metric::Latency, Metric::Allreduce]
        .into_iter()
        .find_map(|metric| {
            let small = rows
                .iter()
                .filter(|row| row.metric == metric && row.bytes <= SMALL_BYTES);
            small.min_by_key(|row| (Reverse(row.breadth), row.verbs, row.bytes))
        })
}

/// Bandwidth where both sides have it, or else the time that one large message takes.
fn large(rows: &[Row]) -> Option<&Row> {
    [
        Metric::Bandwidth,
        Metric::Latency,
        Metric::TwoWayBandwidth,
        Metric::Allreduce,
    ]
    .into_iter()
    .find_map(|metric| {
        let large = rows
            .iter()
            .filter(|row| row.metric == metric && row.bytes >= LARGE_BYTES);
        large.max_by_key(|row| (row.bytes, row.b_bytes, Reverse(row.verbs)))
    })
}

/// `old.txt has send latency at 2 B`.
fn offer(side: &Contender) -> String {
    let kind = |metric, verb: Option<Verb>| {
        format!(
            "{} {}",
            verb.map_or("", row::verb_name),
            row::metric_name(metric)
        )
        .trim()
        .to_owned()
    };
    let kinds = side.series.iter().map(|series| {
        format!(
            "{} at {}",
            kind(series.metric, series.verb),
            bytes(series.bytes)
        )
    });
    let kinds: std::collections::BTreeSet<String> = kinds.collect();
    format!("{} has {}", side.name, list(&Vec::from_iter(kinds), 4))
}
