//! Reads what perftest, NetPIPE and the OSU benchmarks print. A unit is taken from the file or proven
//! from its figures, and a row that cannot be read stops the reading.

mod netpipe;
mod osu;
mod perftest;
mod readings;
#[cfg(test)]
mod tests;

use crate::units;
use readings::Parsed;

pub use readings::Import;

const MAX_BYTES: usize = 4 << 20;

pub fn parse(text: &str) -> Parsed<Import> {
    if text.len() > MAX_BYTES {
        return Err(format!("larger than the limit of {} for another tool's output.", units::bytes(MAX_BYTES)));
    }
    // Progress output and some terminal captures end lines with a bare carriage return.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = anstream::adapter::strip_str(&text).to_string();
    if text.trim().is_empty() {
        return Err("the file is empty. Did the test run?".into());
    }
    let import = match (perftest::recognises(&text), osu::recognises(&text)) {
        (true, true) => return Err("it holds both perftest's and OSU's output. Give each its own file.".into()),
        (true, false) => perftest::parse(&text)?,
        (false, true) => osu::parse(&text)?,
        (false, false) if netpipe::recognises(&text) => netpipe::parse(&text)?,
        (false, false) => {
            return Err("neither a run file nor the output of perftest, NetPIPE or OSU. Give that output as it was \
                        printed, with its header lines."
                .into());
        }
    };
    if import.series.is_empty() {
        return Err(format!("it has {}'s header but no results. Did the test finish?", import.tool));
    }
    Ok(import)
}
