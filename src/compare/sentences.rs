//! The plain sentences that a comparison ends in.

use super::contender::Contender;
use super::contest::{Contest, LARGE_BYTES, SMALL_BYTES, Sentence};
use super::projection::{self, HORIZON, Projection};
use super::row::{Difference, Outcome, PRACTICAL_MARGIN, Row, metric_name};
use crate::units::{bytes, count, figure};

pub fn sentences(sides: [&Contender; 2], contest: &Contest) -> Vec<Sentence> {
    let small = format!("latency at {} or less", bytes(SMALL_BYTES));
    let large = format!("figure at {} or more", bytes(LARGE_BYTES));
    let job = match &contest.job {
        Some(job) => format!("{}.", judgement(sides, job)),
        None => "not compared; time it on both sides with bench --run.".into(),
    };
    let mut sentences = vec![
        Sentence {
            topic: "Small messages",
            text: about_row(sides, contest.small.as_ref(), &small),
        },
        Sentence {
            topic: "Large messages",
            text: about_row(sides, contest.large.as_ref(), &large),
        },
        Sentence {
            topic: "Your job",
            text: job,
        },
    ];
    if let Some(projection) = &contest.projection
        && let Some(sides) = projection::ring_first(sides)
    {
        sentences.push(Sentence {
            topic: "Projection",
            text: forecast(sides, projection),
        });
    }
    if !contest.warnings.is_empty() {
        let mut codes: Vec<&str> = contest
            .warnings
            .iter()
            .map(|warning| warning.code)
            .collect();
        codes.sort_unstable();
        codes.dedup();
        sentences.push(Sentence {
            topic: "Caution",
            text: format!("read this with the warnings ({}).", codes.join(", ")),
        });
    }
    sentences
}

fn about_row(sides: [&Contender; 2], row: Option<&Row>, wanted: &str) -> String {
    match row {
        Some(row) => format!("{} ({}).", judgement(sides, &row.figures), basis(row)),
        None => format!("not compared; the sides share no {wanted}."),
    }
}

fn judgement(sides: [&Contender; 2], figures: &Difference) -> String {
    let quantity = figures.quantity;
    let labels = [sides[0].label(), sides[1].label()];
    let values = [quantity.show(figures.a), quantity.show(figures.b)];
    let gap = format!(
        "{} ± {}",
        quantity.show(figures.difference.abs()),
        quantity.show(figures.margin().unwrap_or(0.0))
    );
    let both = format!(
        "{} for {}, {} for {}",
        values[0], labels[0], values[1], labels[1]
    );
    let times = figure(figures.ratio.max(1.0 / figures.ratio));
    match figures.outcome.winner() {
        Some(won) => {
            let lost = 1 - won;
            let outcome = format!("{} wins by {gap}, {times} times as fast", labels[won]);
            format!(
                "{outcome}: {} against {} for {}",
                values[won], values[lost], labels[lost]
            )
        }
        None if figures.outcome == Outcome::Unproven => {
            format!(
                "no proven winner, since a single round gives no interval: {both}, a factor of {times}"
            )
        }
        None => {
            let margin = PRACTICAL_MARGIN * 100.0;
            format!(
                "no measurable difference: {both}. The gap of {gap} does not clear the {margin:.0}% margin"
            )
        }
    }
}

/// What a row measures, as in `latency at 2 B, over 6 pairs`.
fn basis(row: &Row) -> String {
    let what = metric_name(row.metric);
    let pairs = match (row.pairs, row.unmatched_pairs) {
        (0, _) => "not paired by node".into(),
        (pairs, 0) => format!("over {}", count(pairs, "pair")),
        (pairs, unmatched) => format!("over only {pairs} of {} pairs", pairs + unmatched),
    };
    format!("{what} at {}, {pairs}", row.size_names())
}

fn forecast(sides: [&Contender; 2], projection: &Projection) -> String {
    let ring = sides[0].label();
    let switch = sides[1].label();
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
