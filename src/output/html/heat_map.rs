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
    let latencies = || {
        matrix
            .entries
            .iter()
            .flatten()
            .filter_map(|entry| entry.latency_us)
            .filter(|&us| us > 0.0)
    };
    let range = latencies()
        .reduce(f64::min)
        .zip(latencies().reduce(f64::max));
    let shade = |entry: &Entry| {
        let (us, (least, most)) = entry.latency_us.zip(range)?;
        let level = (us / least).max(1.0).ln() / (most / least).max(LEAST_SPAN).ln();
        Some(format!("--level:{:.2}", 0.14 + 0.46 * level))
    };
    let letter = |mark: Mark| {
        if mark > Mark::Pass {
            mark.letter().into()
        } else {
            String::new()
        }
    };
    let marks = if dense {
        matrix.legend(Mark::NotChecked, letter)
    } else {
        matrix.table_legend()
    };
    html! {
        div.scroll { table.heat.dense[dense] {
            thead { tr { th { @if !dense { "from \\ to" } } @for node in &matrix.nodes { th scope="col" { (printable(node)) } } } }
            tbody {
                @for (node, entries) in matrix.nodes.iter().zip(&matrix.entries) {
                    tr {
                        th scope="row" { (printable(node)) }
                        @for entry in entries {
                            @let cell = entry.cell();
                            @let tone = (cell.tone != Tone::Good).then(|| class(cell.tone));
                            td class=[tone] style=[shade(entry)] title=[entry.latency_us.filter(|_| dense).map(micros)] {
                                (if dense { letter(entry.mark) } else { cell.text })
                            }
                        }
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
