//! How a copy went on each node, as JSON and as text.

use std::time::Duration;

use serde::Serialize;

use crate::error::Exit;
use crate::node::copy::scan::Scanned;
use crate::units::{self, count, list};

const MOST_NAMED: usize = 3;

#[derive(Default, Serialize)]
pub struct Copied {
    pub nodes: Vec<NodeCopy>,
    pub warnings: Vec<String>,
    pub seconds: f64,
}

#[derive(Clone, Default, Serialize)]
pub struct NodeCopy {
    pub name: String,
    /// The size of the whole copy.
    pub files: usize,
    pub bytes: u64,
    /// How much of that had to be sent.
    pub sent_bytes: u64,
    /// The blocks that came with a wrong hash, and were sent again.
    pub damaged_blocks: u64,
    /// Why the copy is not whole.
    pub error: Option<String>,
}

impl NodeCopy {
    pub fn of(name: &str, scanned: &Scanned) -> Self {
        Self {
            name: name.into(),
            files: scanned.manifest.files(),
            bytes: scanned.manifest.bytes(),
            ..Self::default()
        }
    }

    pub fn failed(name: &str, cause: impl ToString) -> Self {
        Self {
            name: name.into(),
            error: Some(cause.to_string()),
            ..Self::default()
        }
    }
}

/// What the user should know of a source.
pub fn warnings(scanned: &Scanned) -> Vec<String> {
    let mut warnings = Vec::new();
    if !scanned.special.is_empty() {
        let special = list(&scanned.special, MOST_NAMED);
        warnings.push(format!(
            "devices, pipes and sockets are not copied: {special}."
        ));
    }
    if !scanned.stray_links.is_empty() {
        let links = list(&scanned.stray_links, MOST_NAMED);
        warnings.push(format!(
            "these links lead out of what is copied, and are copied without what they lead to: {links}. \
             Of a Hugging Face model, copy the whole folder that has `blobs`."
        ));
    }
    warnings
}

impl Copied {
    pub fn new(nodes: Vec<NodeCopy>, mut warnings: Vec<String>, took: Duration) -> Self {
        for node in nodes.iter().filter(|node| node.damaged_blocks > 0) {
            let blocks = count(node.damaged_blocks as usize, "block");
            warnings.push(format!(
                "{}: {blocks} changed on the way, and had to be sent again. Suspect a cable, a card or memory.",
                node.name
            ));
        }
        Self {
            nodes,
            warnings,
            seconds: took.as_secs_f64(),
        }
    }

    /// A line for each node that failed.
    pub fn failures(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for node in &self.nodes {
            if let Some(error) = &node.error {
                lines.push(format!("{}: {}.", node.name, error.trim_end_matches('.')));
            }
        }
        lines
    }

    pub fn exit(&self) -> Exit {
        if self.failures().is_empty() {
            Exit::Done
        } else {
            Exit::Fault
        }
    }

    /// A sentence for each group of nodes that fared alike. `is` comes before their names, as in "is on".
    pub fn summary(&self, is: &str) -> Vec<String> {
        let mut groups: Vec<(&NodeCopy, Vec<&str>)> = Vec::new();
        for node in self.nodes.iter().filter(|node| node.error.is_none()) {
            let sizes = (node.files, node.bytes, node.sent_bytes);
            let alike = groups
                .iter_mut()
                .find(|(first, _)| (first.files, first.bytes, first.sent_bytes) == sizes);
            match alike {
                Some((_, names)) => names.push(&node.name),
                None => groups.push((node, vec![&node.name])),
            }
        }
        let mut sentences = Vec::new();
        for (node, names) in groups {
            sentences.push(format!("{is} {}{}.", names.join(", "), self.sizes(node)));
        }
        sentences
    }

    fn sizes(&self, node: &NodeCopy) -> String {
        let whole = format!("{}, {}", count(node.files, "file"), units::size(node.bytes));
        let seconds = units::figure(self.seconds);
        if node.files == 0 {
            String::new()
        } else if node.sent_bytes == node.bytes {
            format!(": {whole}, in {seconds} s")
        } else if node.sent_bytes == 0 {
            format!(": {whole}, of which nothing had to be sent")
        } else {
            let sent = units::size(node.sent_bytes);
            format!(": {whole}, of which {sent} had to be sent, in {seconds} s")
        }
    }
}
