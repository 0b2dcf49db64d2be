//! A report as one self-contained web page. It has no script and fetches nothing.

mod bars;
#[cfg(test)]
mod browser_tests;
mod chart;
mod fabric;
mod heat_map;
mod markup;
mod scale;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::page::{Block, Page};
use super::table::Cell;
use crate::text::printable;
use markup::{class, table};

/// A second guard, behind escaping: the browser is to run and load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A table with more rows is long.
const SHORT_TABLE: usize = 4;

pub fn render(page: &Page) -> String {
    let (lead, reasons) = page
        .conclusion
        .split_at(usize::from(page.opening.is_some()));
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "hopring: " (printable(&page.title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (printable(&page.title)) }
                @for (label, text) in lead { div.lead { (item(label, std::slice::from_ref(text))) } }
                @if let Some(opening) = &page.opening { (bars::draw(opening)) }
                div.conclusion { @for (label, text) in reasons { (item(label, std::slice::from_ref(text))) } }
                @for section in &page.sections {
                    section {
                        h2 { (printable(&section.title)) }
                        @for part in &section.blocks { (block(part)) }
                    }
                }
            }
        }
    };
    document.into_string() + "\n"
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Text(tone, text) => html! { p class=(class(*tone)) { (printable(text)) } },
        Block::Item(label, lines) => item(label, lines),
        Block::Table(rows) if rows.may_be_folded && rows.rows.len() > SHORT_TABLE => html! {
            details { summary { "The table, of " (rows.rows.len()) " rows" } (table(rows)) }
        },
        Block::Table(rows) => table(rows),
        Block::Bars(figures) => bars::draw(figures),
        Block::Diagram(fabric) => fabric::draw(fabric),
        Block::Matrix(matrix) => heat_map::draw(matrix),
        Block::Charts(charts) if charts.is_empty() => html! {},
        Block::Charts(charts) => {
            html! { div.charts { @for each in charts { (chart::draw(each)) } } }
        }
    }
}

fn item(label: &Cell, lines: &[String]) -> Markup {
    html! {
        p.item {
            b class=(class(label.tone)) { (printable(&label.text)) } " "
            @for (index, line) in lines.iter().enumerate() { @if index > 0 { br; } (printable(line)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fabric::NodeId;
    use crate::report;
    use crate::testing::{hostile, run};

    #[test]
    fn a_rings_pairs_are_shown_both_ways_round() {
        let mut ring = run(4, "transit: tc");
        for path in ring
            .evidence
            .paths
            .iter_mut()
            .filter(|path| (path.from.node, path.to.node) == (NodeId(1), NodeId(0)))
        {
            if path.hops == 3 {
                path.latency_us.as_mut().unwrap().p50 = 77.7;
            }
        }
        let page = super::render(&report::page(&ring, Default::default()));
        let long_way = page.split("the long way round").nth(1).unwrap();
        let second_row = long_way.split("<th scope=\"row\">n2</th>").nth(1).unwrap();
        assert!(
            second_row
                .split("</td>")
                .next()
                .unwrap()
                .ends_with(">77.7 µs"),
            "{second_row}"
        );

        let switch = super::render(&report::page(&run(4, "layout: switch"), Default::default()));
        assert!(!switch.contains("the long way round"));
    }

    #[test]
    fn outside_text_is_escaped_and_nothing_is_fetched() {
        let page = super::render(&report::page(&hostile(), Default::default()));
        assert!(page.contains("&lt;script&gt;alert("));
        for forbidden in ["<script", "\x1b", "\0", "src=", "href=", "url(", "@import"] {
            assert!(!page.contains(forbidden), "{forbidden}");
        }
    }
}
