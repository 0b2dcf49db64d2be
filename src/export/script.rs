//! Writes POSIX shell: quoted values, comments that stay comments, and values that differ by node.

use super::title::title;
use crate::error::{Error, Result};
use crate::job::proof::Proof;
use crate::job::settings::{Value, Variable};
use crate::text::printable;

const COMMENT_WIDTH: usize = 98;

pub fn quote(text: &str) -> Result<String> {
    // No quoting keeps a control character from acting on the terminal that shows the script.
    let quoted = shlex::try_quote(text)
        .ok()
        .filter(|_| !text.contains(char::is_control));
    let refusal = || {
        Error::bad_input(format!(
            "the name {text:?} has a control character in it. Rename it."
        ))
    };
    quoted.map(Into::into).ok_or_else(refusal)
}

/// `text` as `#` lines.
pub fn comment(text: &str) -> String {
    let options =
        textwrap::Options::new(COMMENT_WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options)
        .iter()
        .map(|line| format!("# {line}\n"))
        .collect()
}

/// The comment that opens an export: what it is, for which fabric, and `notes`.
pub fn header(proof: &Proof, what: &str, notes: impl IntoIterator<Item = String>) -> String {
    let (mut title, time) = (title(proof.topology), &proof.evidence.time);
    if proof.nodes.len() < proof.topology.nodes.len() {
        title = format!(
            "{} of {title}",
            Vec::from_iter(proof.nodes.iter().map(|node| proof.name(*node))).join(", ")
        );
    }
    let first = format!("{what} for {title}. Made by hopring from the paths proven at {time}.");
    std::iter::once(first)
        .chain(notes)
        .map(|note| comment(&note))
        .collect()
}

/// Exports the settings that all nodes share.
pub fn exports(settings: &[Variable]) -> Result<String> {
    let export = |setting: &Variable| match &setting.value {
        Value::Shared(value) => Ok(format!(
            "{}export {}={}\n",
            comment(setting.why),
            setting.name,
            quote(value)?
        )),
        Value::PerNode(_) => Ok(String::new()),
    };
    settings.iter().map(export).collect()
}

/// Explains the settings that [`by_host`] makes.
pub fn per_node_comments(settings: &[Variable]) -> String {
    let per_node = settings
        .iter()
        .filter(|setting| setting.per_node_values().is_some());
    per_node
        .map(|setting| comment(&format!("{}: {}", setting.name, setting.why)))
        .collect()
}

/// A `case` that exports the values of the node that runs it. Any other machine is told so and runs `leave`.
pub fn by_host(proof: &Proof, settings: &[Variable], leave: &str) -> Result<String> {
    let mut arms: Vec<(&str, String)> = Vec::new();
    for (position, node) in proof.records().enumerate() {
        let values = settings
            .iter()
            .filter_map(|setting| Some((setting.name, &setting.per_node_values()?[position])));
        let values = values.filter(|(_, value)| !value.is_empty());
        let values: Result<String> = values
            .map(|(name, value)| Ok(format!(" {name}={}", quote(value)?)))
            .collect();
        let (host, values) = (node.facts.hostname.as_str(), values?);
        match arms.iter().find(|(other, _)| *other == host) {
            None => arms.push((host, values)),
            Some((_, same)) if *same == values => {}
            Some(_) => {
                return Err(Error::bad_input(format!(
                    "{} shares the host name {host:?} with a node that needs other settings. Give each its own.",
                    node.name
                )));
            }
        }
    }
    let arms: Result<String> = arms
        .iter()
        .map(|(host, values)| Ok(format!("  ({}) export{values} ;;\n", quote(host)?)))
        .collect();
    let stranger =
        format!("  (*) echo \"hopring: $(uname -n) is not a node of this fabric\" >&2; {leave} ;;");
    Ok(format!("case $(uname -n) in\n{}{stranger}\nesac\n", arms?))
}
