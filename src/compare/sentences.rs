//! The plain sentences that a comparison ends in.

use super::contender::Contender;
use super::contest::{Contest, LARGE_BYTES, SMALL_BYTES, Sentence};
use super::projection::{self, HORIZON, Projection};
use super::row::{Difference, Row, metric_name};
use super::warnings::Warning;
use crate::plan::probe::subject::Metric;
use crate::report::judgement::judgement;
use crate::units::{bytes, count};

pub const JOB: &str = "Your job";

pub fn sentences(sides: [&Contender; 2], contest: &Contest) -> Vec<Sentence> {
    let small = format!("latency at {} or less", bytes(SMALL_BYTES));
    let large = format!("figure at {} or more", bytes(LARGE_BYTES));
    let job = match &contest.job {
        Some(job) if contest.warnings.iter().any(is_of_unlike_jobs) => format!(
            "the sides differ in their jobs, or in how those were timed, as the warnings say. Taken as they are, {}",
            about(sides, job, None)
        ),
        Some(job) => about(sides, job, None),
        None => "not compared; give it to bench on both sides, after --.".into(),
    };
    let mut all = vec![
        (
            "Small messages",
            about_row(sides, contest.small.as_ref(), &small),
        ),
        (
            "Large messages",
            about_row(sides, contest.large.as_ref(), &large),
        ),
        (JOB, job),
    ];
    if let Some(halo) = contest.rows.iter().find(|row| row.metric == Metric::Halo) {
        all.push(("Halo exchange", about_halo(sides, halo)));
    }
    if let Some(projection) = &contest.projection
        && let Some(sides) = projection::ring_first(sides)
    {
        all.push(("Projection", about_projection(sides, projection)));
    }
    if !contest.warnings.is_empty() {
        let warnings = contest.warnings.iter();
        let mut codes: Vec<&str> = warnings.map(|warning| warning.code).collect();
        codes.sort_unstable();
        codes.dedup();
        let text = format!("read this with the warnings ({}).", codes.join(", "));
        all.push(("Caution", text));
    }
    let all = all.into_iter();
    all.map(|(topic, text)| Sentence { topic, text }).collect()
}

fn is_of_unlike_jobs(warning: &Warning) -> bool {
    matches!(warning.code, "job-command" | "job-timing")
}

fn about(sides: [&Contender; 2], figures: &Difference, basis: Option<&str>) -> String {
    let names = [&*sides[0].title, &sides[1].title];
    judgement(names, figures.quantity, figures.estimates, basis)
}

fn about_row(sides: [&Contender; 2], row: Option<&Row>, wanted: &str) -> String {
    match row {
        Some(row) => about(sides, &row.figures, Some(&basis(row))),
        None => format!("not compared; the sides share no {wanted}."),
    }
}

/// The probes trade with each neighbour over its own cable, which MPI does not if it goes one way round.
fn about_halo(sides: [&Contender; 2], halo: &Row) -> String {
    if let Some(side) = sides.iter().find(|side| side.is_one_way()) {
        return format!(
            "not compared, since MPI goes one way round on {}, and the table's figure is for both ways.",
            side.title
        );
    }
    let basis = format!("{} with both neighbours", halo.size_names());
    about(sides, &halo.figures, Some(&basis))
}

/// What a row measures, as in `latency at 2 B, over 6 pairs`.
fn basis(row: &Row) -> String {
    let what = metric_name(row.metric);
    let pairs = match (row.pairs, row.unmatched_pairs) {
        (0, _) => "not paired by node".into(),
        (pairs, 0) => format!("over {}", count(pairs, "pair")),
        (pairs, unmatched) => format!("over only {pairs} of {} pairs", pairs + unmatched),
    };
    let ways = match &row.mpi_ways {
        Some(ways) => format!(", as MPI goes: {ways}"),
        None => String::new(),
    };
    format!("{what} at {}, {pairs}{ways}", row.size_names())
}

fn about_projection(sides: [&Contender; 2], projection: &Projection) -> String {
    let ring = &sides[0].title;
    let switch = &sides[1].title;
    if let Some(obstacle) = projection.obstacle {
        return format!("none from {ring}, since {obstacle}.");
    }
    let average = size(projection.nodes);
    let earliest = size(projection.earliest);
    let latest = size(projection.latest);
    let farthest = size(projection.farthest_pair_nodes);
    let range = if earliest == latest {
        String::new()
    } else {
        format!(" ({earliest} to {latest} within its margins)")
    };
    let outlook = match projection.nodes {
        Some(_) => format!("would win for small messages from {average} nodes"),
        None => format!("would not win for small messages with up to {HORIZON} nodes"),
    };
    format!(
        "by the per-hop latency of {ring}, {switch} {outlook} for the average pair{range}; for the farthest pair it takes \
         {farthest} nodes. This is projected for an idle fabric, not measured."
    )
}

/// A projected number of nodes, which is `None` beyond the horizon.
fn size(nodes: Option<usize>) -> String {
    match nodes {
        Some(nodes) => nodes.to_string(),
        None => format!("over {HORIZON}"),
    }
}
