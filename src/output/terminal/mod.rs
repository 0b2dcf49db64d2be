//! Reports as coloured text, 100 columns wide. The caller drops the colour where it is not wanted.

mod fabric;
mod matrix;
mod table;
mod text;

use super::page::{Block, Page};
use super::style::Tone;
use text::{COLUMNS, INDENT, ROOM};

/// Wraps sentences, each on lines of its own.
pub fn sentences(sentences: &[String]) -> String {
    let mut text = String::new();
    for sentence in sentences {
        for line in text::paragraph(Tone::Plain, sentence, COLUMNS) {
            text += &line;
            text.push('\n');
        }
    }
    text
}

pub fn page(page: &Page) -> String {
    let mut lines = text::paragraph(Tone::Strong, &page.title, COLUMNS);
    for section in page.sections.iter().filter(|section| section.has_text()) {
        lines.push(String::new());
        lines.extend(text::paragraph(Tone::Strong, &section.title, COLUMNS));
        for line in section.blocks.iter().flat_map(block) {
            lines.push(format!("{INDENT}{line}"));
        }
    }
    lines.push(String::new());
    for (label, sentence) in &page.conclusion {
        lines.extend(text::item(label, std::slice::from_ref(sentence), COLUMNS));
    }
    lines
        .iter()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

/// The blocks alone, without a heading.
pub fn blocks(blocks: &[Block]) -> String {
    let mut text = String::new();
    for line in blocks.iter().flat_map(block) {
        text += &line;
        text.push('\n');
    }
    text
}

fn block(block: &Block) -> Vec<String> {
    match block {
        Block::Text(tone, words) => text::paragraph(*tone, words, ROOM),
        Block::Item(label, paragraphs) => text::item(label, paragraphs, ROOM),
        Block::Table(table) => table::lines(table),
        Block::Diagram(fabric) => fabric::lines(fabric),
        Block::Matrix(matrix) => matrix::lines(matrix),
        Block::Charts(_) | Block::Bars(_) => Vec::new(),
    }
}
