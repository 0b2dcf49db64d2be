//! Compares runs, and other tools' output, two at a time. It does no I/O.

mod contender;
pub mod contenders;
mod contest;
pub mod import;
mod series;
pub mod text;

mod mpi_paths;
mod naming;
mod pairing;
mod projection;
mod row;
mod sentences;

#[cfg(test)]
mod tests;
mod warnings;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::plan::probe::subject::Metric;
use crate::record::stats::interval::CONFIDENCE;
use crate::record::stats::ratio::MARGIN;
use crate::units::{bytes, list};
pub use contender::Contender;
pub use contest::Contest;
use contest::{LARGE_BYTES, SMALL_BYTES};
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

pub fn compare(mut sides: Vec<Contender>) -> Result<Comparison> {
    naming::entitle(&mut sides);
    naming::match_nodes(&mut sides);
    let mut contests = Vec::new();
    for a in 0..sides.len() {
        for b in a + 1..sides.len() {
            contests.push(contest(&sides, a, b));
        }
    }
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
        confidence: CONFIDENCE,
        practical_margin: MARGIN,
        contests,
    })
}

fn contest(sides: &[Contender], a: usize, b: usize) -> Contest {
    let both = [&sides[a], &sides[b]];
    let rows = pairing::rows(both);
    let job = pairing::job(both);
    let small = pairing::on_mpi_ways(both).or(small(&rows).cloned());
    let mut contest = Contest {
        a,
        b,
        large: large(&rows).cloned(),
        projection: projection::project(both, small.as_ref()),
        small,
        warnings: warnings::warnings(both, &rows, job.is_some()),
        sentences: Vec::new(),
        job,
        rows,
    };
    contest.sentences = sentences::sentences(both, &contest);
    contest
}

/// The row that stands for small messages. It is chosen by what it measures and never by its result, which would
/// favour a chance winner.
fn small(rows: &[Row]) -> Option<&Row> {
    for metric in [Metric::Latency, Metric::Allreduce] {
        let broadest = rows
            .iter()
            .filter(|row| row.metric == metric && row.bytes <= SMALL_BYTES)
            .min_by_key(|row| (Reverse(row.breadth), row.verbs, row.bytes));
        if broadest.is_some() {
            return broadest;
        }
    }
    None
}

/// The row that stands for large messages: bandwidth where both sides have it, or else the time that one takes.
fn large(rows: &[Row]) -> Option<&Row> {
    for metric in [
        Metric::Bandwidth,
        Metric::Latency,
        Metric::TwoWayBandwidth,
        Metric::Allreduce,
    ] {
        let largest = rows
            .iter()
            .filter(|row| row.metric == metric && row.bytes >= LARGE_BYTES)
            .max_by_key(|row| (row.bytes, row.b_bytes, Reverse(row.verbs)));
        if largest.is_some() {
            return largest;
        }
    }
    None
}

/// What a side has measured, as in `old.txt has send latency at 2 B`.
fn offer(side: &Contender) -> String {
    let mut kinds = BTreeSet::new();
    for series in &side.series {
        let metric = row::metric_name(series.metric);
        let size = bytes(series.bytes);
        kinds.insert(match series.verb {
            Some(verb) => format!("{} {metric} at {size}", row::verb_name(verb)),
            None => format!("{metric} at {size}"),
        });
    }
    let kinds: Vec<String> = kinds.into_iter().collect();
    format!("{} has {}", side.name, list(&kinds, 4))
}
