//! Draws a pair matrix as a table that is shaded by latency.

use maud::{Markup, html};

use super::markup::class;
use crate::output::page::{Entry, Mark, Matrix};
use crate::output::style::Tone;
use crate::text::printable;
use crate::units::micros;

/// With more nodes than this, a cell has room for one letter.
const MOST_FIGURES: usize = 12;
/// Shades span at least this ratio, so that the noise of an even fabric does not look like a pattern.
const LEAST_SPAN: f64 = 2.0;

pub fn draw(matrix: &Matrix) -> Markup {
    html! {
        (table(matrix))
        @if let Some(long_way) = &matrix.long_way {
            h3 { "The same pairs, the long way round" }
            (table(long_way))
        }
    }
}

fn table(matrix: &Matrix) -> Markup {
    let dense = matrix.nodes.len() > MOST_FIGURES;
    let range = latency_range(matrix);
    let marks = if dense {
        matrix.legend(Mark::NotChecked, letter)
    } else {
        matrix.table_legend()
    };
    html! {
        div.scroll { table.heat.dense[dense] {
            thead {
                tr {
                    th { @if !dense { "from \\ to" } }
                    @for node in &matrix.nodes { th scope="col" { (printable(node)) } }
                }
            }
            tbody {
                @for (node, entries) in matrix.nodes.iter().zip(&matrix.entries) {
                    tr {
                        th scope="row" { (printable(node)) }
                        @for entry in entries { (cell(entry, range, dense)) }
                    }
                }
            }
        } }
        p.faint {
            @if let Some((least, most)) = range { "Stronger shade is slower: " (micros(least)) " to " (micros(most)) ". " }
            @if dense { "Blank = not probed. " }
            (marks)
        }
    }
}

/// The least and the greatest latency, if there is one.
fn latency_range(matrix: &Matrix) -> Option<(f64, f64)> {
    let mut range = None;
    for entry in matrix.entries.iter().flatten() {
        if let Some(us) = entry.latency_us
            && us > 0.0
        {
            let (least, most) = range.unwrap_or((us, us));
            range = Some((us.min(least), us.max(most)));
        }
    }
    range
}

fn cell(entry: &Entry, range: Option<(f64, f64)>, dense: bool) -> Markup {
    let cell = entry.cell();
    let tone = match cell.tone {
        Tone::Good => None,
        tone => Some(class(tone)),
    };
    let text = if dense { letter(entry.mark) } else { cell.text };
    let tooltip = if dense {
        entry.latency_us.map(micros)
    } else {
        None
    };
    html! { td class=[tone] style=[shade(entry, range)] title=[tooltip] { (text) } }
}

fn shade(entry: &Entry, range: Option<(f64, f64)>) -> Option<String> {
    let us = entry.latency_us?;
    let (least, most) = range?;
    let level = (us / least).max(1.0).ln() / (most / least).max(LEAST_SPAN).ln();
    Some(format!("--level:{:.2}", 0.14 + 0.46 * level))
}

/// A mark in a dense table, where the shade alone shows a pass.
fn letter(mark: Mark) -> String {
    if mark > Mark::Pass {
        mark.letter().into()
    } else {
        String::new()
    }
}
