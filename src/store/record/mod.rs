//! Run files: the one place that loads and saves them.

mod check;
#[cfg(test)]
mod tests;
mod weigh;

use std::path::Path;

use serde::Deserialize;

use super::document::{Document, RUN};
use super::v1;
use crate::error::{Error, Result};
use crate::files;
use crate::record::run::Run;
use crate::units::shortened;

/// Room for every path of the largest ring.
pub const MAX_BYTES: usize = 512 << 20;
const VERSION: u64 = RUN.version;
const KIND: &str = RUN.kind;
const REMEDY: &str = "Give a file that hopring validate --out or hopring bench --out wrote.";

/// Read before the rest, whose shape another version or kind is free to change.
#[derive(Deserialize)]
struct Envelope {
    version: Option<u64>,
    kind: Option<String>,
}

/// A run whose names and indices all refer to something. Any failure is bad input.
pub fn load(path: &Path) -> Result<Run> {
    parse(&files::read(path, MAX_BYTES)?, path)
}

/// As [`load`], for a caller that has had to read the file to learn what it is.
pub fn parse(text: &str, path: &Path) -> Result<Run> {
    decode(text).map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
}

pub fn save(path: &Path, run: &Run) -> Result<()> {
    files::write(path, &text(run))
}

pub fn text(run: &Run) -> String {
    Document::new(RUN, &v1::Run::of(run)).to_json() + "\n"
}

/// A parser quotes whatever it did not expect, however long that is.
fn brief(cause: &impl ToString) -> String {
    shortened(&cause.to_string(), 160)
}

fn decode(text: &str) -> Result<Run, String> {
    let envelope: Envelope = serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => format!("the file is empty or cut short. {REMEDY}"),
        false => format!("not a run file: {}. {REMEDY}", brief(&error)),
    })?;
    match (envelope.version, envelope.kind.as_deref()) {
        (Some(VERSION), Some(KIND)) => {}
        (Some(version), Some(_)) if version > VERSION => {
            return Err(format!(
                "its format is version {version}, and this hopring reads {VERSION}. Upgrade hopring."
            ));
        }
        (Some(VERSION), Some(kind)) => {
            return Err(format!("its kind is {kind:.40}, not {KIND}. {REMEDY}"));
        }
        _ => {
            return Err(format!(
                "not a run file: it lacks hopring's version and kind. {REMEDY}"
            ));
        }
    }
    let stored: v1::Run = weigh::check(text)
        .and_then(|()| serde_json::from_str(text))
        .map_err(|error| {
            format!(
                "the run is damaged, or from a newer hopring: {}. {REMEDY}",
                brief(&error)
            )
        })?;
    let run = stored
        .into_model()
        .and_then(|run| check::run(&run).map(|()| run));
    run.map_err(|cause| format!("the run is damaged: {}. {REMEDY}", brief(&cause)))
}
