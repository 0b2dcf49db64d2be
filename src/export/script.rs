//! Writes POSIX shell: quoted values, comments that stay comments, and values that differ by node.

use super::title::title;
use crate::error::{Error, Result};
use crate::job::proof::Proof;
use crate::job::settings::{Value, Variable};
use crate::text::printable;

const COMMENT_WIDTH: usize = 98;

pub fn quote(text: &str) -> Result<String> {
    // No quoting keeps a control character from acting on the terminal that shows the script.
    match shlex::try_quote(text) {
        Ok(quoted) if !text.contains(char::is_control) => Ok(quoted.into()),
        _ => Err(Error::bad_input(format!(
            "the name {text:?} has a control character in it. Rename it."
        ))),
    }
}

/// The names of the job's nodes, with commas between.
pub fn node_names(proof: &Proof) -> String {
    let names: Vec<&str> = proof.nodes.iter().map(|node| proof.name(*node)).collect();
    names.join(", ")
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
    let mut title = title(proof.topology);
    if proof.nodes.len() < proof.topology.nodes.len() {
        title = format!("{} of {title}", node_names(proof));
    }
    let time = &proof.evidence.time;
    let mut text = comment(&format!(
        "{what} for {title}. Made by hopring from the paths proven at {time}."
    ));
    for note in notes {
        text += &comment(&note);
    }
    text
}

/// Exports the variables that all nodes share.
pub fn exports(variables: &[Variable]) -> Result<String> {
    let mut text = String::new();
    for variable in variables {
        if let Value::Shared(value) = &variable.value {
            text += &comment(variable.why);
            text += &format!("export {}={}\n", variable.name, quote(value)?);
        }
    }
    Ok(text)
}

/// Explains the variables that [`by_host`] sets.
pub fn per_node_comments(variables: &[Variable]) -> String {
    variables
        .iter()
        .filter(|variable| !variable.is_shared())
        .map(|variable| comment(&format!("{}: {}", variable.name, variable.why)))
        .collect()
}

/// A `case` that exports the values of the node that runs it. Any other machine is told so and runs `leave`.
pub fn by_host(proof: &Proof, variables: &[Variable], leave: &str) -> Result<String> {
    let mut arms: Vec<(&str, String)> = Vec::new();
    for (position, node) in proof.records().enumerate() {
        let host = node.facts.hostname.as_str();
        let values = assignments(variables, position)?;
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
    let mut text = String::from("case $(uname -n) in\n");
    for (host, values) in arms {
        text += &format!("  ({}) export{values} ;;\n", quote(host)?);
    }
    text += &format!(
        "  (*) echo \"hopring: $(uname -n) is not a node of this fabric\" >&2; {leave} ;;\n"
    );
    Ok(text + "esac\n")
}

/// ` NAME=VALUE` for each variable that differs by node, and is set on the job's node at this position.
fn assignments(variables: &[Variable], position: usize) -> Result<String> {
    let mut text = String::new();
    for variable in variables {
        if let Some(values) = variable.per_node_values()
            && !values[position].is_empty()
        {
            text += &format!(" {}={}", variable.name, quote(&values[position])?);
        }
    }
    Ok(text)
}
