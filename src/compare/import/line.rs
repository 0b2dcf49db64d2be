//! Lines of pasted text, without what terminals, mail and job launchers add to them.

use super::refusal::{Flaw, Refusal};

pub struct Line {
    /// The line's number, counted from 1.
    pub number: usize,
    /// Its words, with one space between each.
    pub text: String,
}

/// The words that follow a program's name on a command line.
pub struct Command<'a>(Vec<&'a str>);

/// The lines that are not blank.
pub fn lines(text: &str) -> Vec<Line> {
    // Progress output and some terminal captures end lines with a bare carriage return.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = anstream::adapter::strip_str(&text).to_string();
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let unquoted = untagged(line).trim_start_matches(|c: char| c == '>' || c.is_whitespace());
        let words: Vec<&str> = unquoted.split_whitespace().collect();
        if !words.is_empty() {
            lines.push(Line {
                number: index + 1,
                text: words.join(" "),
            });
        }
    }
    lines
}

/// A line without the `[1,0]<stdout>:` that `mpirun --tag-output` puts before it.
fn untagged(line: &str) -> &str {
    for tag in ["<stdout>:", "<stderr>:"] {
        if let Some((_, rest)) = line.split_once(tag) {
            return rest;
        }
    }
    line
}

/// Whether a word is meant as a figure, even if it is damaged.
fn is_figure(word: &str) -> bool {
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    word.parse::<f64>().is_ok()
        || (has_digit && word.chars().all(|c| c.is_ascii_digit() || ".,".contains(c)))
}

/// Gives `read` each line, and puts the line's number on a flaw.
pub fn each<'a>(
    lines: &'a [Line],
    mut read: impl FnMut(&'a Line) -> Result<(), Flaw>,
) -> Result<(), Refusal> {
    for line in lines {
        read(line).map_err(|flaw| line.refuse(flaw))?;
    }
    Ok(())
}

impl Line {
    pub fn words(&self) -> Vec<&str> {
        self.text.split(' ').collect()
    }

    /// The words of a heading, with or without its `#`, which a forum's Markdown swallows.
    pub fn heading(&self) -> Vec<&str> {
        self.text
            .trim_start_matches('#')
            .split_whitespace()
            .collect()
    }

    /// The word that follows `label`.
    pub fn after(&self, label: &str) -> Option<&str> {
        self.text.split_once(label)?.1.split_whitespace().next()
    }

    /// Whether the line is meant as a size and its figures, even if they are damaged.
    pub fn is_row(&self) -> bool {
        let [first, second, ..] = self.words()[..] else {
            return false;
        };
        is_figure(first) && !first.ends_with(',') && is_figure(second)
    }

    /// The command, if the line runs such a program. A shell's `[1]+ Done ...` only repeats an earlier one.
    pub fn command(&self, is_program: fn(&str) -> bool) -> Option<Command<'_>> {
        let is_job_message = self
            .text
            .strip_prefix('[')
            .is_some_and(|rest| rest.starts_with(char::is_numeric));
        if is_job_message {
            return None;
        }
        let words = self.words();
        let at = words
            .iter()
            .position(|word| word.rsplit('/').next().is_some_and(is_program))?;
        Some(Command(words[at + 1..].to_vec()))
    }

    pub fn refuse(&self, flaw: Flaw) -> Refusal {
        Refusal::Line(self.number, flaw)
    }
}

impl<'a> Command<'a> {
    /// An option's value, written as `-l 1M`, `-l1M`, `--length 1M` or `--length=1M`.
    pub fn option(&self, short: &str, long: &str) -> Option<&'a str> {
        for (at, &word) in self.0.iter().enumerate() {
            if word == short || word == long {
                return self.0.get(at + 1).copied();
            }
            if let Some(value) = word.strip_prefix(short)
                && value.starts_with(char::is_numeric)
            {
                return Some(value);
            }
            if let Some(rest) = word.strip_prefix(long)
                && let Some(value) = rest.strip_prefix('=')
            {
                return Some(value);
            }
        }
        None
    }
}
