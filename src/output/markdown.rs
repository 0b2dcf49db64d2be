//! A report as Markdown, with GitHub's tables.

use super::page::{Block, Page};
use super::table::{Cell, Table};
use crate::text::printable;

pub fn render(page: &Page) -> String {
    let mut parts = vec![format!("# {}", escape(&page.title))];
    for (label, text) in &page.conclusion {
        parts.push(item(label, std::slice::from_ref(text)));
    }
    for section in page.sections.iter().filter(|section| section.has_text()) {
        parts.push(format!("## {}", escape(&section.title)));
        parts.extend(section.blocks.iter().filter_map(block));
    }
    parts.join("\n\n") + "\n"
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Text(_, text) => escape(text),
        Block::Item(label, lines) => item(label, lines),
        Block::Table(rows) => table(rows),
        Block::Diagram(fabric) => table(&fabric.table()),
        Block::Matrix(matrix) => {
            let legend = escape(&matrix.table_legend());
            let text = format!("{}\n\n{legend}", table(&matrix.table()));
            text.trim_end().into()
        }
        Block::Charts(_) | Block::Bars(_) => return None,
    })
}

fn item(label: &Cell, lines: &[String]) -> String {
    let lines: Vec<String> = lines.iter().map(|line| escape(line)).collect();
    format!("**{}** {}", escape(&label.text), lines.join("\\\n"))
}

fn table(table: &Table) -> String {
    let mut rule = Vec::new();
    for column in 0..table.header.len() {
        let alignment = if table.is_numeric(column) {
            "--:"
        } else {
            ":--"
        };
        rule.push(alignment.to_owned());
    }
    let mut lines = vec![
        table_line(table.header.iter().map(|name| escape(name))),
        table_line(rule),
    ];
    for row in &table.rows {
        lines.push(table_line(row.iter().map(|cell| escape(&cell.text))));
    }
    lines.join("\n")
}

fn table_line(cells: impl IntoIterator<Item = String>) -> String {
    let cells: Vec<String> = cells.into_iter().collect();
    format!("| {} |", cells.join(" | "))
}

/// Text that shows as it is: it starts no markup, link, mention, list or HTML.
fn escape(text: &str) -> String {
    let text = printable(text);
    let text = text.trim();
    let first_word = text.split(' ').next().unwrap_or_default();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = text.split_at(at);
        let opens_block = match c {
            '-' | '+' | '=' => at == 0,
            '.' | ')' => {
                at + 1 == first_word.len() && before.bytes().all(|byte| byte.is_ascii_digit())
            }
            _ => false,
        };
        let opens_link = after.starts_with("://") || (c == '.' && before.ends_with("www"));
        if opens_block || opens_link || "\\`*_[]<>|&#~!$@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report;
    use crate::testing::{degraded, hostile};

    #[test]
    fn a_degraded_ring() {
        insta::assert_snapshot!(render(&report::page(&degraded(3), Default::default())));
    }

    #[test]
    fn outside_text_is_no_markup() {
        assert_eq!(escape("1. a|b http://c 2.5"), "1\\. a\\|b http\\://c 2.5");
        let text = render(&report::page(&hostile(), Default::default()));
        assert!(
            text.contains("\\<script\\>") && !text.contains("<script>") && !text.contains("[a](b)")
        );
    }
}
