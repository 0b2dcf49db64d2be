//! Measures, shortens and wraps text for a terminal.

use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::text::printable;
use crate::units::shortened;

pub const COLUMNS: usize = 100;
pub const INDENT: &str = "  ";
/// What is left for a block.
pub const ROOM: usize = COLUMNS - INDENT.len();
/// Text hangs from a label up to this wide; after a wider one it is merely indented.
const WIDEST_HANG: usize = 28;
const WIDEST_NAME: usize = 24;
const UNITS: [&str; 6] = ["µs", "ms", "KiB", "MiB", "Mb/s", "Gb/s"];
const NO_BREAK_SPACE: char = '\u{a0}';

/// The columns that `text` takes once it is painted.
pub fn width(text: &str) -> usize {
    printable(text).width()
}

pub fn short(name: &str) -> String {
    shortened(name, WIDEST_NAME)
}

pub fn paragraph(tone: Tone, text: &str, room: usize) -> Vec<String> {
    wrap(text, Options::new(room))
        .iter()
        .map(|line| tone.paint(line))
        .collect()
}

pub fn item(label: &Cell, paragraphs: &[String], room: usize) -> Vec<String> {
    let used = width(&label.text) + 1;
    let hang = " ".repeat(if used <= WIDEST_HANG { used } else { 4 });
    let gap = " ".repeat(used);
    let beside = used <= room / 2;
    let mut lines = if beside {
        Vec::new()
    } else {
        paragraph(label.tone, &label.text, room)
    };
    for text in paragraphs {
        let first = if lines.is_empty() { &gap } else { &hang };
        let wrapped = wrap(
            text,
            Options::new(room)
                .initial_indent(first)
                .subsequent_indent(&hang),
        );
        lines.extend(wrapped);
    }
    if beside && let Some(line) = lines.first_mut() {
        *line = format!("{} {}", painted(label), line.trim_start());
    }
    lines
}

/// No line breaks before a unit, or at a hyphen: those occur in host names and in commands to be copied. Nor is there one
/// between backticks, since a command that is pasted in two lines is two commands.
fn wrap(text: &str, options: Options) -> Vec<String> {
    let mut tied = printable(text);
    let mut parts: Vec<String> = tied.split('`').map(String::from).collect();
    let has_commands = parts.len() > 1 && parts.len() % 2 == 1;
    if has_commands {
        for command in parts.iter_mut().skip(1).step_by(2) {
            *command = command.replace(' ', &NO_BREAK_SPACE.to_string());
        }
        tied = parts.join("`");
    }
    let options = options.break_words(!has_commands);
    for unit in UNITS {
        tied = tied.replace(&format!(" {unit}"), &format!("{NO_BREAK_SPACE}{unit}"));
    }
    let lines = textwrap::wrap(&tied, options.word_splitter(WordSplitter::NoHyphenation));
    lines
        .iter()
        .map(|line| line.replace(NO_BREAK_SPACE, " "))
        .collect()
}

pub fn painted(cell: &Cell) -> String {
    cell.tone.paint(&cell.text)
}
