//! Text for a terminal, written line by line.

use crate::text::printable;

const WIDTH: usize = 100;

/// Every line passes through [`printable`], since names come from the machine.
#[derive(Default)]
pub struct Lines(String);

impl Lines {
    pub fn line(&mut self, text: &str) {
        self.0.push_str(printable(text).trim_end());
        self.0.push('\n');
    }

    pub fn heading(&mut self, text: &str) {
        self.line("");
        self.line(text);
    }

    /// `text` after `lead`, with further lines indented to match.
    pub fn wrapped(&mut self, lead: &str, text: &str) {
        let indent = " ".repeat(lead.chars().count());
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options) {
            self.line(&line);
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
