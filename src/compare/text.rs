//! Lays a comparison out as a page, for every format to render.

use std::collections::BTreeMap;

use super::{Comparison, Contender, Contest, Difference, Outcome, Row};
use crate::output::chart::{Chart, Curve, Stroke};
use crate::output::page::{Block, Page, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::platform;
use crate::report;
use crate::report::{bench, verdict};
use crate::units::{Quantity, count, figure};

pub fn page(comparison: &Comparison) -> Page {
    let sides = &comparison.sides;
    let method = format!(
        "Figures are means over rounds and best paths. Low, high and ± bound {:.0}% confidence intervals. A side wins \
         only if the ratio's whole interval favours it by more than {:.0}%; \"no winner\" is no measurable difference.",
        comparison.confidence * 100.0,
        comparison.practical_margin * 100.0,
    );
    let mut descriptions = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        descriptions.push(describe(index, side));
    }
    descriptions.push(Block::note(method));

    let mut sections = vec![Section::new("Sides", descriptions)];
    let mut conclusion = Vec::new();
    for contest in &comparison.contests {
        let name = format!("{} against {}", letter(contest.a), letter(contest.b));
        sections.extend(contest_sections(sides, contest, &name));
        for sentence in &contest.sentences {
            let label = if sides.len() > 2 {
                format!("{}, {name}:", sentence.topic)
            } else {
                format!("{}:", sentence.topic)
            };
            conclusion.push((Cell::new(Tone::Strong, label), sentence.text.clone()));
        }
    }
    let labels: Vec<String> = sides.iter().map(Contender::label).collect();
    Page {
        title: labels.join(" against "),
        sections,
        conclusion,
    }
}

fn letter(side: usize) -> char {
    char::from(b'A' + side as u8)
}

fn describe(index: usize, side: &Contender) -> Block {
    let mut lines = vec![format!("{}, {}", side.label(), count(side.rounds, "round"))];
    if !side.setup.is_empty() {
        lines.push(side.setup.join("; "));
    }
    if let Some(run) = &side.run {
        let topology = &run.evidence.topology;
        let title = report::title(topology);
        let (label, _) = verdict::conclusion(run);
        let verdict = label.text.trim_end_matches(':');
        lines.push(format!(
            "{title}; MTU {}; {verdict} at {}",
            topology.mtu, run.evidence.time
        ));
        let guest = if platform::is_virtual(run) {
            ", in a virtual machine"
        } else {
            ""
        };
        lines.extend(platform::cards(run).into_iter().map(|card| card + guest));
    }
    Block::Item(
        Cell::new(Tone::Strong, format!("{}:", letter(index))),
        lines,
    )
}

fn contest_sections(sides: &[Contender], contest: &Contest, name: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    for rows in contest.rows.chunk_by(|a, b| a.metric == b.metric) {
        let mut table = table(contest, &["verb", "size"]);
        for row in rows {
            let size = match row.b_bytes {
                None => Cell::of(Quantity::Bytes, row.bytes as f64),
                Some(_) => Cell::plain(row.size_names()),
            };
            let mut line = vec![Cell::plain(row.verb_names()), size];
            line.extend(cells(contest, &row.figures));
            table.row(line);
        }
        let blocks = vec![
            Block::Table(table),
            Block::Charts(charts(sides, contest, rows)),
        ];
        sections.push(Section::new(
            format!("{name}: {}", bench::title(rows[0].metric)),
            blocks,
        ));
    }
    if let Some(job) = &contest.job {
        let mut table = table(contest, &[]);
        table.row(cells(contest, job));
        sections.push(Section::new(
            format!("{name}: your job"),
            vec![Block::Table(table)],
        ));
    }
    if !contest.warnings.is_empty() {
        let warnings = contest
            .warnings
            .iter()
            .map(|warning| Block::item(Tone::Warning, "warning:", &warning.text));
        sections.push(Section::new(
            format!("{name}: warnings"),
            warnings.collect(),
        ));
    }
    sections
}

fn table(contest: &Contest, keys: &[&str]) -> Table {
    let a = letter(contest.a).to_string();
    let b = letter(contest.b).to_string();
    let ratio = format!("{b}/{a}");
    let difference = format!("{b}-{a}");
    let mut header = keys.to_vec();
    header.extend([
        a.as_str(),
        &b,
        &ratio,
        "low",
        "high",
        &difference,
        "±",
        "result",
    ]);
    Table {
        remarks: true,
        ..Table::new(keys.len(), header)
    }
}

fn cells(contest: &Contest, figures: &Difference) -> [Cell; 8] {
    let quantity = figures.quantity;
    let (low, high) = match figures.ratio_interval {
        Some(interval) => (ratio_cell(interval.low), ratio_cell(interval.high)),
        None => (Cell::absent(), Cell::absent()),
    };
    let margin = match figures.margin() {
        Some(margin) => Cell::of(quantity, margin),
        None => Cell::absent(),
    };
    let result = match figures.outcome {
        Outcome::AWins => Cell::new(Tone::Good, format!("{} wins", letter(contest.a))),
        Outcome::BWins => Cell::new(Tone::Good, format!("{} wins", letter(contest.b))),
        Outcome::Unproven => Cell::new(Tone::Warning, "unproven"),
        Outcome::NoMeasurableDifference => Cell::new(Tone::Faint, "no winner"),
    };
    [
        Cell::of(quantity, figures.a),
        Cell::of(quantity, figures.b),
        ratio_cell(figures.ratio),
        low,
        high,
        Cell::of(quantity, figures.difference),
        margin,
        result,
    ]
}

fn ratio_cell(ratio: f64) -> Cell {
    Cell::figure(figure(ratio), ratio, "ratio")
}

/// One chart for each verb.
fn charts(sides: &[Contender], contest: &Contest, rows: &[Row]) -> Vec<Chart> {
    rows.chunk_by(|a, b| a.verbs == b.verbs)
        .filter_map(|rows| chart(sides, contest, rows))
        .collect()
}

/// Both sides' figures by size. A size measured on other pairs than the rest would put a false kink in the
/// curve, so only the commonest set is drawn.
fn chart(sides: &[Contender], contest: &Contest, rows: &[Row]) -> Option<Chart> {
    let mut by_pairs = BTreeMap::<usize, Vec<&Row>>::new();
    for row in rows.iter().filter(|row| row.b_bytes.is_none()) {
        by_pairs.entry(row.pairs).or_default().push(row);
    }
    let rows = by_pairs.into_values().max_by_key(Vec::len)?;
    let points_a = rows.iter().map(|row| (row.bytes as f64, row.figures.a));
    let points_b = rows.iter().map(|row| (row.bytes as f64, row.figures.b));
    let curves = [
        Curve::new(sides[contest.a].label(), Stroke::Both, points_a),
        Curve::new(sides[contest.b].label(), Stroke::Both, points_b),
    ];
    Chart::by_size(
        format!("By size: {}", rows[0].verb_names()),
        rows[0].figures.quantity,
        curves,
    )
}
