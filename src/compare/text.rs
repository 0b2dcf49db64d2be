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
    let described = sides
        .iter()
        .enumerate()
        .map(|(index, side)| describe(index, side));
    let mut sections = vec![Section::new(
        "Sides",
        described.chain([Block::note(method)]).collect(),
    )];
    let mut conclusion = Vec::new();
    for contest in &comparison.contests {
        let (a, b) = (letter(contest.a), letter(contest.b));
        sections.extend(contest_sections(
            sides,
            contest,
            &format!("{a} against {b}"),
        ));
        let which = if sides.len() > 2 {
            format!(", {a} against {b}")
        } else {
            String::new()
        };
        conclusion.extend(contest.sentences.iter().map(|sentence| {
            (
                Cell::new(Tone::Strong, format!("{}{which}:", sentence.topic)),
                sentence.text.clone(),
            )
        }));
    }
    let title = sides
        .iter()
        .map(Contender::label)
        .collect::<Vec<_>>()
        .join(" against ");
    Page {
        title,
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
        let (topology, verdict) = (&run.evidence.topology, verdict::conclusion(run).0.text);
        let (title, verdict) = (report::title(topology), verdict.trim_end_matches(':'));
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
            let keys = [Cell::plain(row.verb_names()), size];
            table.row(keys.into_iter().chain(cells(contest, &row.figures)));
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
    let (a, b) = (letter(contest.a).to_string(), letter(contest.b).to_string());
    let (ratio, difference) = (format!("{b}/{a}"), format!("{b}-{a}"));
    let figures = [
        a.as_str(),
        &b,
        &ratio,
        "low",
        "high",
        &difference,
        "±",
        "result",
    ];
    Table {
        remarks: true,
        ..Table::new(keys.len(), keys.iter().copied().chain(figures))
    }
}

fn cells(contest: &Contest, figures: &Difference) -> [Cell; 8] {
    let amount = |value| Cell::of(figures.quantity, value);
    let ratio = |value| Cell::figure(figure(value), value, "ratio");
    let result = match figures.outcome.winner() {
        Some(won) => Cell::new(
            Tone::Good,
            format!("{} wins", letter([contest.a, contest.b][won])),
        ),
        None if figures.outcome == Outcome::Unproven => Cell::new(Tone::Warning, "unproven"),
        None => Cell::new(Tone::Faint, "no winner"),
    };
    [
        amount(figures.a),
        amount(figures.b),
        ratio(figures.ratio),
        figures
            .ratio_interval
            .map_or_else(Cell::absent, |interval| ratio(interval.low)),
        figures
            .ratio_interval
            .map_or_else(Cell::absent, |interval| ratio(interval.high)),
        amount(figures.difference),
        figures.margin().map_or_else(Cell::absent, amount),
        result,
    ]
}

/// One chart for each verb. A size measured on other pairs than the rest would put a false kink in the
/// curve, so only the commonest set is drawn.
fn charts(sides: &[Contender], contest: &Contest, rows: &[Row]) -> Vec<Chart> {
    let chart = |rows: &[Row]| {
        let mut by_pairs = BTreeMap::<usize, Vec<&Row>>::new();
        rows.iter()
            .filter(|row| row.b_bytes.is_none())
            .for_each(|row| by_pairs.entry(row.pairs).or_default().push(row));
        let rows = by_pairs.into_values().max_by_key(Vec::len)?;
        let curve = |side: usize, value: fn(&Difference) -> f64| {
            Curve::new(
                sides[side].label(),
                Stroke::Both,
                rows.iter()
                    .map(|row| (row.bytes as f64, value(&row.figures))),
            )
        };
        let curves = [
            curve(contest.a, |figures| figures.a),
            curve(contest.b, |figures| figures.b),
        ];
        Chart::by_size(
            format!("By size: {}", rows[0].verb_names()),
            rows[0].figures.quantity,
            curves,
        )
    };
    rows.chunk_by(|a, b| a.verbs == b.verbs)
        .filter_map(chart)
        .collect()
}
