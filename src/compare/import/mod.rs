//! Reads what other benchmarks print, as people paste it.
//!
//! The text is cut into one part for each tool, each tool's reader turns its part into trials, and the trials of
//! one set-up become a side. A unit is taken from the file or proven from its figures. A damaged row stops the
//! reading, and any line that is no row is passed over.

mod caveats;
mod group;
mod imb;
mod iperf2;
mod iperf3;
mod line;
mod nccl;
mod netpipe;
mod numbers;
mod osu;
mod perftest;
mod qperf;
mod refusal;
mod select;
mod setup;
#[cfg(test)]
pub(super) mod tests;
mod tool;
mod trial;

use line::Line;
pub use nccl::NAME as NCCL_TESTS;
pub use refusal::Refusal;
pub use select::{Choice, Import};
use tool::Tool;

const MAX_BYTES: usize = 4 << 20;

const TOOLS: [&Tool; 8] = [
    &perftest::TOOL,
    &osu::TOOL,
    &imb::TOOL,
    &netpipe::TOOL,
    &qperf::TOOL,
    &nccl::TOOL,
    &iperf3::TOOL,
    &iperf2::TOOL,
];

pub fn parse(text: &str, choice: Choice) -> Result<Import, Refusal> {
    if text.len() > MAX_BYTES {
        return Err(Refusal::TooLarge(MAX_BYTES));
    }
    let lines = line::lines(text);
    if lines.is_empty() {
        return Err(Refusal::Empty);
    }
    let parts = parts(&lines);
    let Some(&(first, _)) = parts.first() else {
        return Err(Refusal::Unknown(TOOLS.map(|tool| tool.name).into()));
    };
    let mut trials = Vec::new();
    for (tool, lines) in parts {
        for trial in (tool.read)(lines)? {
            trials.push((tool.name, trial));
        }
    }
    if trials.is_empty() {
        return Err(Refusal::NoResults(first.name));
    }
    select::select(trials, choice)
}

/// Cuts the lines wherever another tool's output starts, or the command that ran it.
fn parts(lines: &[Line]) -> Vec<(&'static Tool, &[Line])> {
    let mut starts: Vec<(&Tool, usize)> = Vec::new();
    let mut unclaimed = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some(tool) = TOOLS.into_iter().find(|tool| (tool.prints)(line)) else {
            continue;
        };
        match starts.last() {
            None => starts.push((tool, 0)),
            Some((last, _)) if last.name == tool.name => {}
            Some(_) => {
                let opening = (unclaimed..index).find(|&at| opens_output(&lines[at], tool));
                starts.push((tool, opening.unwrap_or(index)));
            }
        }
        unclaimed = index + 1;
    }
    let mut parts = Vec::new();
    for (at, &(tool, start)) in starts.iter().enumerate() {
        let end = starts.get(at + 1).map_or(lines.len(), |&(_, next)| next);
        parts.push((tool, &lines[start..end]));
    }
    parts
}

/// Whether a line is the command that runs `tool`, or the brace with which its JSON starts.
fn opens_output(line: &Line, tool: &Tool) -> bool {
    line.text == "{" || line.command(tool.is_program).is_some()
}
