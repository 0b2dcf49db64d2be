//! The plain sentences that a comparison ends in.

use super::contender::Contender;
use super::contest::{Contest, LARGE_BYTES, SMALL_BYTES, Sentence};
use super::projection::{self, HORIZON, Projection};
use super::row::{Difference, Outcome, PRACTICAL_MARGIN, Row, metric_name};
use crate::units::{bytes, count, figure};

pub fn sentences(sides: [&Contender; 2], contest: &Contest) -> Vec<Sentence> {
    let of_row = |row: &Option<Row>, missing: String| match row {
        Some(row) => format!("{} ({}).", judgement(sides, &row.figures), basis(row)),
        None => format!("not compared; the sides share no {missing}."),
    };
    let job = match &contest.job {
        Some(job) => format!("{}.", judgement(sides, job)),
        None => "not compared; time it on both sides with bench --run.".into(),
    };
    let mut sentences = vec![
        (
            "Small messages",
            of_row(
                &contest.small,
                format!("latency at {} or less", bytes(SMALL_BYTES)),
            ),
        ),
        (
            "Large messages",
            of_row(
                &contest.large,
                format!("figure at {} or more", bytes(LARGE_BYTES)),
            ),
        ),
        ("Your job", job),
    ];
    let projected = contest
        .projection
        .as_ref()
        .zip(projection::ring_first(sides));
    sentences
        .extend(projected.map(|(projection, sides)| ("Projection", forecast(sides, projection))));
    if !contest.warnings.is_empty() {
        let codes: std::collections::BTreeSet<&str> = contest
            .warnings
            .iter()
            .map(|warning| warning.code)
            .collect();
        sentences.push((
            "Caution",
            format!(
                "read this with the warnings ({}).",
                Vec::from_iter(codes).join(", ")
            ),
        ));
    }
    sentences
        .into_iter()
        .map(|(topic, text)| Sentence { topic, text })
        .collect()
}

fn judgement(sides: [&Contender; 2], figures: &Difference) -> String {
    let (labels, show) = (sides.map(Contender::label), |value| {
        figures.quantity.show(value)
    });
    let values = [figures.a, figures.b].map(show);
    let gap = format!(
        "{} ± {}",
        show(figures.difference.abs()),
        show(figures.margin().unwrap_or(0.0))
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

/// `latency at 2 B, over 6 pairs`.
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
    let [ring, switch] = sides.map(Contender::label);
    if let Some(obstacle) = projection.obstacle {
        return format!("none from {ring}, since {obstacle}.");
    }
    let size =
        |nodes: Option<usize>| nodes.map_or(format!("over {HORIZON}"), |nodes| nodes.to_string());
    let [average, earliest, latest, farthest] = [
        projection.nodes,
        projection.earliest,
        projection.latest,
        projection.farthest_pair_nodes,
    ]
    .map(size);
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
