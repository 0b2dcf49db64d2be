//! Lays a comparison out as a page, for every format to render.

use std::collections::BTreeMap;

use super::row::Verdict;
use super::{Comparison, Contender, Contest, Difference, Outcome, Row, sentences};
use crate::output::chart::{Bar, Bars, Chart, Curve, Stroke};
use crate::output::page::{Block, Page, Section};
use crate::output::style::Tone;
use crate::output::table::{Cell, Table};
use crate::record::platform;
use crate::report;
use crate::report::{bench, verdict};
use crate::text::capitalised;
use crate::units::{Quantity, count, figure};

/// What tables and headings call the sides.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// For a terminal, which is narrow, and for programs.
    Letters,
    Titles,
}

struct Layout<'a> {
    sides: &'a [Contender],
    naming: Naming,
}

pub fn page(comparison: &Comparison, naming: Naming) -> Page {
    let sides = &comparison.sides;
    let layout = Layout { sides, naming };
    let mut sections = Vec::new();
    let mut conclusion = Vec::new();
    for contest in &comparison.contests {
        sections.extend(layout.sections(contest));
        let mut in_order: Vec<_> = contest.sentences.iter().collect();
        in_order.sort_by_key(|it| contest.job.is_none() || it.topic != sentences::JOB);
        for sentence in in_order {
            let label = if sides.len() > 2 {
                format!("{}, {}:", sentence.topic, layout.heading(contest))
            } else {
                format!("{}:", sentence.topic)
            };
            conclusion.push((Cell::new(Tone::Strong, label), sentence.text.clone()));
        }
    }
    match naming {
        Naming::Letters => sections.insert(0, layout.about_sides(comparison)),
        Naming::Titles => sections.push(layout.about_sides(comparison)),
    }
    let titles: Vec<&str> = sides.iter().map(|side| &*side.title).collect();
    Page {
        title: capitalised(&titles.join(" against ")),
        opening: job_bars(comparison),
        sections,
        conclusion,
    }
}

/// The first side's job, and each that was set against it.
fn job_bars(comparison: &Comparison) -> Option<Bars> {
    let sides = &comparison.sides;
    let first = comparison.contests[0].job.as_ref()?;
    let mut bars = vec![Bar::measured(
        capitalised(&sides[0].title),
        first.estimates[0],
    )];
    for contest in comparison.contests.iter().filter(|contest| contest.a == 0) {
        if let Some(job) = contest.job.as_ref().filter(|job| job.a == first.a) {
            bars.push(Bar::measured(
                capitalised(&sides[contest.b].title),
                job.estimates[1],
            ));
        }
    }
    Some(report::job::bars_of(first.quantity, bars))
}

impl Layout<'_> {
    fn name(&self, side: usize) -> String {
        match self.naming {
            Naming::Letters => char::from(b'A' + side as u8).into(),
            Naming::Titles => self.sides[side].title.clone(),
        }
    }

    fn heading(&self, contest: &Contest) -> String {
        format!("{} against {}", self.name(contest.a), self.name(contest.b))
    }

    fn section(&self, contest: &Contest, topic: &str, blocks: Vec<Block>) -> Section {
        if self.naming == Naming::Titles && self.sides.len() == 2 {
            return Section::new(capitalised(topic), blocks);
        }
        let title = format!("{}: {topic}", self.heading(contest));
        Section::new(capitalised(&title), blocks)
    }

    fn about_sides(&self, comparison: &Comparison) -> Section {
        let mut blocks = Vec::new();
        for (index, side) in self.sides.iter().enumerate() {
            let label = capitalised(&format!("{}:", self.name(index)));
            blocks.push(Block::Item(Cell::new(Tone::Strong, label), describe(side)));
        }
        blocks.push(Block::note(format!(
            "Figures are means over rounds, and the tables' are for the shortest paths. Low, high and ± bound {:.0}% \
             confidence intervals. A side wins if the ratio's whole interval favours it by more than {:.0}%, and the sides \
             are equal if it lies within that.",
            comparison.confidence * 100.0,
            comparison.practical_margin * 100.0,
        )));
        Section::new("Sides", blocks)
    }

    fn sections(&self, contest: &Contest) -> Vec<Section> {
        let mut sections = Vec::new();
        if let Some(job) = &contest.job {
            let mut table = self.table(contest, &[]);
            table.row(self.cells(contest, job));
            sections.push(self.section(contest, "your job", vec![Block::Table(table)]));
        }
        let after_the_job = sections.len();
        for rows in contest.rows.chunk_by(|a, b| a.metric == b.metric) {
            let mut table = self.table(contest, &["verb", "size"]);
            for row in rows {
                let size = match row.b_bytes {
                    None => Cell::of(Quantity::Bytes, row.bytes as f64),
                    Some(_) => Cell::plain(row.size_names()),
                };
                let mut line = vec![Cell::plain(row.verb_names()), size];
                line.extend(self.cells(contest, &row.figures));
                table.row(line);
            }
            table.may_be_folded = true;
            let by_verb = rows.chunk_by(|a, b| a.verbs == b.verbs);
            let charts = by_verb.filter_map(|rows| self.chart(contest, rows));
            let blocks = vec![Block::Charts(charts.collect()), Block::Table(table)];
            sections.push(self.section(contest, bench::title(rows[0].metric), blocks));
        }
        if !contest.warnings.is_empty() {
            let warnings = contest.warnings.iter();
            let warnings = warnings.map(|it| Block::item(Tone::Warning, "warning:", &it.text));
            // Next to the conclusion, which a terminal has last and a page first.
            let at = match self.naming {
                Naming::Letters => sections.len(),
                Naming::Titles => after_the_job,
            };
            sections.insert(at, self.section(contest, "warnings", warnings.collect()));
        }
        sections
    }

    fn table(&self, contest: &Contest, keys: &[&str]) -> Table {
        let a = self.name(contest.a);
        let b = self.name(contest.b);
        let [ratio, difference] = match self.naming {
            Naming::Letters => [format!("{b}/{a}"), format!("{b}-{a}")],
            Naming::Titles => ["ratio".into(), "difference".into()],
        };
        let mut header = keys.to_vec();
        header.extend([&*a, &b, &ratio, "low", "high", &difference, "±", "result"]);
        Table {
            remarks: true,
            ..Table::new(keys.len(), header)
        }
    }

    fn cells(&self, contest: &Contest, figures: &Difference) -> [Cell; 8] {
        let quantity = figures.quantity;
        let (low, high) = match figures.ratio_interval {
            Some(it) if !it.is_too_wide() => (ratio_cell(it.low), ratio_cell(it.high)),
            _ => (Cell::absent(), Cell::absent()),
        };
        let result = match figures.verdict {
            Verdict::AWins => Cell::new(Tone::Good, format!("{} wins", self.name(contest.a))),
            Verdict::BWins => Cell::new(Tone::Good, format!("{} wins", self.name(contest.b))),
            Verdict::Equal => Cell::plain("equal"),
            _ if figures.outcome == Outcome::Unproven => Cell::new(Tone::Warning, "unproven"),
            Verdict::Inconclusive => Cell::new(Tone::Faint, "too noisy"),
        };
        [
            Cell::of(quantity, figures.a),
            Cell::of(quantity, figures.b),
            ratio_cell(figures.ratio),
            low,
            high,
            Cell::of(quantity, figures.difference),
            Cell::measured(quantity, figures.margin()),
            result,
        ]
    }

    /// Both sides' figures by size. A size measured on other pairs than the rest would put a false kink in the
    /// curve, so only the commonest set is drawn.
    fn chart(&self, contest: &Contest, rows: &[Row]) -> Option<Chart> {
        let mut by_pairs = BTreeMap::<usize, Vec<&Row>>::new();
        for row in rows.iter().filter(|row| row.b_bytes.is_none()) {
            by_pairs.entry(row.pairs).or_default().push(row);
        }
        let rows = by_pairs.into_values().max_by_key(Vec::len)?;
        let mut curves = Vec::new();
        for (which, side) in [contest.a, contest.b].into_iter().enumerate() {
            let estimates = rows
                .iter()
                .map(|row| (row.bytes as f64, row.figures.estimates[which]));
            curves.push(Curve::of_estimates(
                &self.sides[side].title,
                Stroke::Both,
                estimates,
            ));
        }
        let title = format!("By size: {}", rows[0].verb_names());
        Chart::by_size(title, rows[0].figures.quantity, curves)
    }
}

fn describe(side: &Contender) -> Vec<String> {
    let mut lines = vec![format!("{}, {}", side.label(), count(side.rounds, "round"))];
    if !side.setup.is_empty() {
        lines.push(side.setup.join("; "));
    }
    if let Some(job) = &side.job {
        let description = report::job::description(job);
        lines.push(format!("{} of {description}", count(job.runs.len(), "run")));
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
    lines
}

fn ratio_cell(ratio: f64) -> Cell {
    Cell::figure(figure(ratio), ratio, "ratio")
}
