//! Reads a topology file into a checked [`Topology`]. `docs/topology.md` describes the format.

mod addressing;
mod cables;
mod card;
mod drafts;
mod endpoints;
mod hints;
mod networks;
mod nodes;
mod ports;
mod repeats;
mod scalars;
mod schema;
mod section;
mod slips;
#[cfg(test)]
mod tests;
mod top_level;
mod tree;
mod units;
pub mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Topology;
use crate::error::{Error, Result};
pub use endpoints::host as ssh_host;
pub use schema::schema;
use section::Section;
use tree::{Kind, Position, Value};

const TOPOLOGY: &str = "a topology file";
const MAX_FILE_BYTES: usize = 256 * 1024;

/// Reads and checks the file at `path`.
pub fn load(path: &Path) -> Result<Topology> {
    let text = read_text(path, TOPOLOGY)?;
    let file = super::FileName::of(path);
    match parse(&text, path) {
        Ok(topology) => Ok(Topology { file, ..topology }),
        Err(mut error) => {
            if hints::is_list_of_hosts(&text) {
                error.message += &format!(
                    "\nIf this is a hostfile or an inventory, run hopring discover --hostfile {file}, which prints a topology file."
                );
            }
            Err(error)
        }
    }
}

/// The text of a small file. `kind` says what it should be.
pub fn read_text(path: &Path, kind: &str) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| {
            Error::bad_input(format!(
                "{}: cannot be read: {cause}. Give the path of {kind}.",
                path.display()
            ))
        })?;
    check_size(bytes.len(), path, kind)?;
    String::from_utf8(bytes).map_err(|cause| {
        let valid = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        refusal(
            path,
            Position::after(&String::from_utf8_lossy(valid)),
            "this is not UTF-8 text. Save the file as UTF-8.",
        )
    })
}

/// Checks `text`. `path` names it in messages and anchors its relative paths; no file is opened.
pub fn parse(text: &str, path: &Path) -> Result<Topology> {
    check_size(text.len(), path, TOPOLOGY)?;
    let root = document(text).map_err(|(position, message)| refusal(path, position, &message))?;
    top_level::read(&root, path.parent().unwrap_or(Path::new(""))).map_err(|mistake| {
        let message = match root.path_to(mistake.at).as_deref() {
            None | Some("") => mistake.message,
            Some(keys) => format!("{}: {}", keys.trim_start_matches('.'), mistake.message),
        };
        refusal(path, mistake.at.position, &message)
    })
}

/// The keys of a file that [`parse`] accepts, as written, with aliases and merges expanded. Every scalar is text.
pub fn keys_as_json(text: &str) -> serde_json::Value {
    match document(text) {
        Ok(root) => as_json(&root),
        Err(_) => serde_json::Value::Null,
    }
}

fn document(text: &str) -> Result<Value, (Position, String)> {
    let mut root = yaml::read(without_byte_order_mark(text))?;
    repeats::drop_harmless(&mut root);
    Ok(root)
}

fn as_json(value: &Value) -> serde_json::Value {
    match &value.kind {
        Kind::Empty => serde_json::Value::Null,
        Kind::Text(text) => text.as_str().into(),
        Kind::List(items) => items.iter().map(as_json).collect(),
        Kind::Map(_) => {
            let entries =
                Section::read(Some(value), |keys| Ok(keys.take_all())).unwrap_or_default();
            // The first of a key counts, so it is written last.
            entries
                .into_iter()
                .rev()
                .map(|(key, _, value)| (key, as_json(value)))
                .collect()
        }
    }
}

fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A topology that only names these ssh hosts. Its layout and ports mean nothing.
pub fn of_hosts(hosts: &[String]) -> Result<Topology> {
    let text =
        serde_json::json!({"layout": "switch", "ports": {"uplink": "unknown"}, "nodes": hosts})
            .to_string();
    // A place in that text would mean nothing to the user.
    parse(&text, Path::new(""))
        .map_err(|error| Error::bad_input(error.message.split_once(": ").unwrap_or_default().1))
}

fn check_size(bytes: usize, path: &Path, kind: &str) -> Result<()> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    let path = path.display();
    let limit = MAX_FILE_BYTES / 1024;
    Err(Error::bad_input(format!(
        "{path}: larger than the limit of {limit} KiB. Check that it is {kind}."
    )))
}

fn refusal(path: &Path, Position { line, column }: Position, message: &str) -> Error {
    Error::bad_input(format!("{}:{line}:{column}: {message}", path.display()))
}
