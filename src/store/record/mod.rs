//! Run files: the one place that loads and saves them.

mod check;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::Deserialize;

use super::document::{Document, RUN};
use super::v1;
use crate::error::{Error, Result};
use crate::files;
use crate::record::run::Run;
use crate::units::shortened;

/// The size limit of a run file, which has room for every path of the largest ring.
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
    check_envelope(text)?;
    let stored: v1::Run = serde_json::from_str(text).map_err(|error| {
        format!(
            "the run is damaged, or from a newer hopring: {}. {REMEDY}",
            brief(&error)
        )
    })?;
    let run = stored.into_model().map_err(damaged)?;
    check::run(&run).map_err(damaged)?;
    Ok(run)
}

fn damaged(cause: String) -> String {
    format!("the run is damaged: {}. {REMEDY}", brief(&cause))
}

/// Refuses a text that does not say that it is a run, of the version that this build reads.
fn check_envelope(text: &str) -> Result<(), String> {
    let envelope: Envelope = match serde_json::from_str(text) {
        Ok(envelope) => envelope,
        Err(error) if error.is_eof() => {
            return Err(format!("the file is empty or cut short. {REMEDY}"));
        }
        Err(error) => return Err(format!("not a run file: {}. {REMEDY}", brief(&error))),
    };
    match (envelope.version, envelope.kind.as_deref()) {
        (Some(VERSION), Some(KIND)) => Ok(()),
        (Some(version), Some(_)) if version > VERSION => Err(format!(
            "its format is version {version}, and this hopring reads {VERSION}. Upgrade hopring."
        )),
        (Some(VERSION), Some(kind)) => Err(format!("its kind is {kind:.40}, not {KIND}. {REMEDY}")),
        _ => Err(format!(
            "not a run file: it lacks hopring's version and kind. {REMEDY}"
        )),
    }
}
