//! The markup that the page's parts share.

use maud::{Markup, html};

use crate::output::style::Tone;
use crate::output::table::Table;
use crate::text::printable;

pub fn table(table: &Table) -> Markup {
    let numeric: Vec<bool> = (0..table.header.len())
        .map(|column| table.is_numeric(column))
        .collect();
    html! {
        div.scroll { table {
            thead {
                tr {
                    @for (name, &numeric) in table.header.iter().zip(&numeric) {
                        th.figure[numeric] { (printable(name)) }
                    }
                }
            }
            tbody {
                @for row in &table.rows {
                    tr {
                        @for (cell, &numeric) in row.iter().zip(&numeric) {
                            td.(class(cell.tone)).figure[numeric] { (printable(&cell.text)) }
                        }
                    }
                }
            }
        } }
    }
}

pub fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
    }
}

/// A coordinate, to a tenth of a pixel.
pub fn px(value: f64) -> String {
    format!("{value:.1}")
}
