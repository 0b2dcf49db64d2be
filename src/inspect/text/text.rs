//! The text of an inspection in the making, and the words that its parts share.

use crate::facts::machine::{Function, Machine};
use crate::text::printable;

const WIDTH: usize = 100;

/// Text in the making. Every line passes through [`printable`], since names come from the machine.
#[derive(Default)]
pub struct Page(pub String);

impl Page {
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
            .subsequent_indent(&indent);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&printable(text), options)
            .iter()
            .for_each(|line| self.line(line));
    }
}

pub fn known(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}

/// `GPU0` or `NIC3`, for a function that has a place in the matrix.
pub fn label(machine: &Machine, address: &str) -> Option<String> {
    let gpu = machine
        .gpus
        .iter()
        .position(|gpu| gpu.pci.address == address)
        .map(|n| format!("GPU{n}"));
    gpu.or_else(|| {
        machine
            .nics()
            .position(|nic| nic.pci.address == address)
            .map(|n| format!("NIC{n}"))
    })
}

pub fn model(pci: &Function) -> &str {
    pci.model
        .as_deref()
        .or(pci.id.as_deref())
        .unwrap_or("unknown model")
}
