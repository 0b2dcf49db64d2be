//! Reads the lines that end in `sender` and `receiver` in iperf3's text.

use std::collections::{BTreeMap, BTreeSet};

use super::totals::{self, DEFAULT_BLOCK, PACED, RATES, TYPED_SIZES, Totals};
use crate::compare::import::line::Line;
use crate::compare::import::numbers::{scaled, size, suffixed_size};
use crate::compare::import::refusal::{Flaw, Refusal};
use crate::compare::import::trial::{Trial, Trials};
use crate::fabric::Transport;

/// Two ends and two directions of the 128 streams that iperf3 allows, and of their sum.
const MOST_SUMMARIES: usize = 4 * 129;

/// A line such as `[SUM][TX-C] 0.00-10.00 sec 11.7 GBytes 10.1 Gbits/sec 0 sender`.
struct Summary<'a> {
    line: &'a Line,
    /// A socket's number, or `SUM`.
    stream: &'a str,
    /// `TX-C` and the like with `--bidir`, and otherwise empty.
    role: &'a str,
    rate: &'a str,
    unit: &'a str,
    is_receiver: bool,
    is_udp: bool,
}

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    typed_block: Option<usize>,
    printed_block: Option<usize>,
    is_paced: bool,
    is_bidirectional: bool,
    is_parallel: bool,
    summaries: Vec<Summary<'a>>,
    /// `--get-server-output` repeats the test as the server saw it.
    in_server_output: bool,
}

pub fn is_program(name: &str) -> bool {
    name == "iperf3"
}

pub fn prints(line: &Line) -> bool {
    is_start(line) || is_summary(line)
}

pub fn is_summary(line: &Line) -> bool {
    Summary::of(line).is_some()
}

/// The host, if the line is the first of a client.
pub fn server_of(line: &Line) -> Option<&str> {
    if !is_start(line) {
        return None;
    }
    line.after("Connecting to host ")
}

/// What `--title` has put before the first line of a client.
pub fn title_of(line: &Line) -> Option<&str> {
    Some(line.text.split_once(": Connecting to host ")?.0)
}

fn is_start(line: &Line) -> bool {
    let starts = ["Connecting to host ", "Accepted connection from "];
    starts.iter().any(|start| line.text.contains(start))
        && line.text.contains(", port ")
        && !line.text.contains('"')
}

pub fn read<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    reader.trials.begin(Some(Transport::Tcp));
    for line in lines {
        reader.line(line)?;
    }
    reader.end_test()?;
    Ok(reader.trials.finish())
}

impl<'a> Summary<'a> {
    fn of(line: &'a Line) -> Option<Self> {
        let words = line.words();
        let [.., end @ ("sender" | "receiver")] = words[..] else {
            return None;
        };
        let at = words.iter().position(|word| *word == "sec")?;
        let [_, _, rate, unit, _, ..] = words[at + 1..] else {
            return None;
        };
        // `--timestamps` and `--title` put more before the brackets.
        let (head, _) = line.text.split_once(" sec ")?;
        let mut tags = head
            .rsplit('[')
            .filter_map(|tag| Some(tag.split_once(']')?.0.trim()));
        let last = tags.next()?;
        let (stream, role) = if last.contains('-') {
            (tags.next()?, last)
        } else {
            (last, "")
        };
        Some(Self {
            line,
            stream,
            role,
            rate,
            unit,
            is_receiver: end == "receiver",
            is_udp: words.contains(&"ms"),
        })
    }

    fn is_sum(&self) -> bool {
        self.stream == "SUM"
    }

    /// Whether both are about the same end of the same stream.
    fn repeats(&self, other: &Summary) -> bool {
        self.stream == other.stream
            && self.role == other.role
            && self.is_receiver == other.is_receiver
    }
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a Line) -> Result<(), Refusal> {
        let text = line.text.as_str();
        if text.ends_with("Server output:") || text.ends_with("iperf Done.") {
            self.end_test()?;
            self.in_server_output = text.ends_with(':');
        } else if server_of(line).is_some() {
            self.end_test()?;
            self.in_server_output = false;
            totals::set_direction(&mut self.trials, false);
            if let Some(title) = title_of(line) {
                self.trials.set("title", title);
            }
        } else if let Some(command) = line.command(is_program) {
            self.end_test()?;
            self.in_server_output = false;
            self.typed_block = command
                .option("-l", "--length")
                .and_then(|size| suffixed_size(size, &TYPED_SIZES));
            self.is_paced = command
                .option("-b", "--bitrate")
                .is_some_and(|rate| rate != "0");
        } else if self.in_server_output {
            return Ok(());
        } else if let Some(summary) = Summary::of(line) {
            // Only the totals were pasted, or tests shared a terminal.
            let mut latest = self.summaries.iter().rev().take(MOST_SUMMARIES);
            if latest.any(|other| summary.repeats(other)) {
                self.end_test()?;
            }
            self.summaries.push(summary);
        } else if is_start(line) || (text.contains("[ ID]") && !self.summaries.is_empty()) {
            self.end_test()?;
        } else {
            self.settings(line).map_err(|flaw| line.refuse(flaw))?;
        }
        self.is_bidirectional |= text.contains("[Role]");
        self.is_parallel |= text.contains("[SUM]");
        Ok(())
    }

    fn settings(&mut self, line: &Line) -> Result<(), Flaw> {
        if line.text.contains("Reverse mode, remote host") {
            totals::set_direction(&mut self.trials, true);
        }
        if let Some(local) = line.after("] local ")
            && let Some(remote) = line.after(" connected to ")
        {
            totals::set_addresses(&mut self.trials, local, remote);
        }
        if line.text.contains("Starting Test:") {
            self.printed_block = line.after(" streams, ").map(size).transpose()?;
        }
        Ok(())
    }

    fn end_test(&mut self) -> Result<(), Refusal> {
        let summaries = std::mem::take(&mut self.summaries);
        let block = self.printed_block.take().or(self.typed_block);
        let is_bidirectional = std::mem::take(&mut self.is_bidirectional);
        if summaries.iter().any(|summary| summary.is_udp) {
            self.trials.leave_out("iperf3 over UDP");
        } else if let Some(last) = summaries.last() {
            let mut by_role = BTreeMap::<&str, Vec<&Summary>>::new();
            for summary in &summaries {
                by_role.entry(summary.role).or_default().push(summary);
            }
            if (is_bidirectional || !last.role.is_empty()) && by_role.len() != 2 {
                return Err(last
                    .line
                    .refuse(Flaw::Missing("the total of the other direction")));
            }
            let mut directions = Vec::new();
            for summaries in by_role.values() {
                directions.push(self.direction(summaries)?);
            }
            if block.is_none() {
                self.trials
                    .caveat("names no block size, so iperf3's default of 128 KiB is assumed");
            }
            if self.is_paced {
                self.trials.caveat(PACED);
            }
            totals::add(
                &mut self.trials,
                block.unwrap_or(DEFAULT_BLOCK),
                &directions,
            );
        }
        self.is_parallel = false;
        self.trials.begin(Some(Transport::Tcp));
        Ok(())
    }

    /// The totals over all streams of one direction.
    fn direction(&mut self, summaries: &[&Summary]) -> Result<Totals, Refusal> {
        let sockets: BTreeSet<&str> = summaries
            .iter()
            .filter(|summary| !summary.is_sum())
            .map(|summary| summary.stream)
            .collect();
        let streams = sockets.len();
        let has_sum = summaries.iter().any(|summary| summary.is_sum());
        if (streams > 1 || self.is_parallel) && !has_sum {
            return Err(summaries[0]
                .line
                .refuse(Flaw::Missing("the [SUM] of the parallel streams")));
        }
        // Beside a sum, a single stream is only the tail of a longer list.
        if streams > 1 || !has_sum {
            self.trials.set("streams", streams);
        }
        let mut totals = Totals::default();
        for summary in summaries
            .iter()
            .filter(|summary| summary.is_sum() == has_sum)
        {
            let gbps = scaled(summary.rate, summary.unit, &RATES)
                .map_err(|flaw| summary.line.refuse(flaw))?;
            if summary.is_receiver {
                totals.received = gbps;
            } else {
                totals.sent = gbps;
            }
        }
        Ok(totals)
    }
}
