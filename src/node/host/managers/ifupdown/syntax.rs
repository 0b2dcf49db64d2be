//! Splits an interfaces file into stanzas, lines and words, each with its place in the file.

use std::ops::Range;

use crate::node::host::managers::marks;

/// The words that begin a stanza, beside `auto` and those that begin with `allow-`.
const KEYWORDS: [&str; 8] = [
    "iface",
    "mapping",
    "source",
    "source-directory",
    "vlan",
    "rename",
    "no-auto-down",
    "no-scripts",
];

pub struct Stanza {
    pub head: Line,
    pub options: Vec<Line>,
}

/// A line, with those that a backslash joins to it.
pub struct Line {
    pub number: usize,
    pub at: Range<usize>,
    pub is_continued: bool,
    /// The first word, in the spelling of `bridge-ports`. `bridge_ports` is the same option.
    pub key: String,
    pub values: Vec<Word>,
}

pub struct Word {
    pub at: Range<usize>,
    pub text: String,
}

impl Stanza {
    /// The interface that an `iface` stanza is about.
    pub fn interface(&self) -> Option<&str> {
        if self.head.key != "iface" {
            return None;
        }
        Some(&self.head.values.first()?.text)
    }

    /// Whether an `iface` stanza says more than `iface NAME inet manual`.
    pub fn has_settings(&self) -> bool {
        let is_bare = matches!(self.head.texts()[..], [_] | [_, _] | [_, _, "manual"]);
        !is_bare || !self.options.is_empty()
    }
}

impl Line {
    pub fn texts(&self) -> Vec<&str> {
        self.values.iter().map(|word| word.text.as_str()).collect()
    }

    /// Whether it lists interfaces that are brought up without being asked for by name.
    pub fn is_start_list(&self) -> bool {
        self.key == "auto" || self.key.starts_with("allow-")
    }
}

pub fn stanzas(text: &[u8]) -> Vec<Stanza> {
    let mut stanzas: Vec<Stanza> = Vec::new();
    for line in lines(text) {
        if line.is_start_list() || KEYWORDS.contains(&line.key.as_str()) {
            stanzas.push(Stanza {
                head: line,
                options: Vec::new(),
            });
        } else if let Some(stanza) = stanzas.last_mut() {
            stanza.options.push(line);
        }
    }
    stanzas
}

/// The lines that are neither blank nor comments. Neither program knows a comment at the end of a line.
fn lines(text: &[u8]) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    let mut goes_on = false;
    for (index, (start, bytes)) in marks::lines(text).enumerate() {
        if !goes_on && marks::is_idle(bytes) {
            continue;
        }
        let before_backslash = bytes.trim_ascii_end().strip_suffix(b"\\");
        let mut words = words(start, before_backslash.unwrap_or(bytes));
        let end = start + bytes.len();
        if goes_on && let Some(line) = lines.last_mut() {
            line.at.end = end;
            line.is_continued = true;
            line.values.extend(words);
        } else if words.is_empty() {
            continue;
        } else {
            let key = words.remove(0).text.to_lowercase().replace('_', "-");
            lines.push(Line {
                number: index + 1,
                at: start..end,
                is_continued: false,
                key,
                values: words,
            });
        }
        goes_on = before_backslash.is_some();
    }
    lines
}

fn words(start: usize, line: &[u8]) -> Vec<Word> {
    let mut words = Vec::new();
    let mut at = start;
    for word in line.split(u8::is_ascii_whitespace) {
        if !word.is_empty() {
            words.push(Word {
                at: at..at + word.len(),
                text: String::from_utf8_lossy(word).into_owned(),
            });
        }
        at += word.len() + 1;
    }
    words
}
