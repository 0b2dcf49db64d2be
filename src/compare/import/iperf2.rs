//! Reads iperf 2's TCP totals in one direction, from a client or a server.

use std::collections::BTreeMap;

use super::iperf3::totals::{self, DEFAULT_BLOCK, PACED, RATES, TYPED_SIZES};
use super::line::Line;
use super::numbers::{scaled, size, suffixed_size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::fabric::Transport;
use crate::plan::probe::subject::{Metric, Verb};

pub const TOOL: Tool = Tool {
    name: "iperf 2",
    is_program,
    prints,
    read,
};

/// A line such as `[SUM] 0.0000-2.0322 sec 144 MBytes 594 Mbits/sec`.
struct Report<'a> {
    line: &'a Line,
    /// It is not that of a later interval.
    is_from_the_start: bool,
    rate: &'a str,
    unit: &'a str,
}

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    block: Option<usize>,
    is_paced: bool,
    /// Whether the banner that no test has followed yet is a client's. One that is also sent to prints a server's too.
    banner_is_clients: Option<bool>,
    /// What the tests are, if hopring has no counterpart to them.
    other_kind: Option<&'static str>,
    /// The last of each stream, and of `SUM`.
    reports: BTreeMap<&'a str, Report<'a>>,
    connections: usize,
}

fn is_program(name: &str) -> bool {
    name == "iperf"
}

/// The line that says who connects or listens. iperf3 words both otherwise.
fn is_banner(line: &Line) -> bool {
    let starts = [
        "Client connecting to ",
        "Server listening on TCP",
        "Server listening on UDP",
    ];
    starts.iter().any(|start| line.text.starts_with(start))
}

fn is_connection(line: &Line) -> bool {
    line.text.contains("] local ") && line.text.contains(" connected with ")
}

fn prints(line: &Line) -> bool {
    is_banner(line) || is_connection(line)
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    reader.trials.begin(Some(Transport::Tcp));
    for line in lines {
        reader.line(line)?;
    }
    reader.end_test()?;
    Ok(reader.trials.finish())
}

/// The stream that a line reports on, and its report.
fn report(line: &Line) -> Option<(&str, Report<'_>)> {
    let (stream, rest) = line.text.strip_prefix('[')?.split_once(']')?;
    let (interval, figures) = rest.split_once(" sec ")?;
    let start: f64 = interval.split_once('-')?.0.trim().parse().ok()?;
    let mut words = figures.split(' ').skip(2);
    let report = Report {
        line,
        is_from_the_start: start == 0.0,
        rate: words.next().unwrap_or_default(),
        unit: words.next().unwrap_or_default(),
    };
    // With `-e`, a sum is `[SUM-4]`.
    let stream = if stream.starts_with("SUM") {
        "SUM"
    } else {
        stream
    };
    Some((stream, report))
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a Line) -> Result<(), Refusal> {
        if let Some((stream, report)) = report(line) {
            self.reports.insert(stream, report);
        } else if is_banner(line) {
            self.end_test()?;
            self.banner(line);
        } else if is_connection(line) {
            self.end_test()?;
            self.connection(line);
        } else if let Some(bytes) = line.after("Write buffer size: ")
            && line.text.ends_with(" Byte")
        {
            self.block = Some(size(bytes).map_err(|flaw| line.refuse(flaw))?);
        } else if let Some(command) = line.command(is_program) {
            self.end_test()?;
            self.banner_is_clients = None;
            let typed = command.option("-l", "--len");
            self.block = typed.and_then(|size| suffixed_size(size, &TYPED_SIZES));
            self.is_paced = command.option("-b", "--bandwidth").is_some();
        }
        Ok(())
    }

    fn banner(&mut self, line: &Line) {
        let is_client = line.text.starts_with("Client");
        self.other_kind = None;
        if line.text.contains("UDP port") {
            self.other_kind = Some("iperf over UDP");
        } else if self.banner_is_clients == Some(!is_client) {
            self.other_kind = Some("iperf -d or -r");
        }
        self.banner_is_clients = Some(is_client);
    }

    fn connection(&mut self, line: &Line) {
        self.connections += 1;
        if line.text.contains("(full-duplex)") {
            self.trials.leave_out("iperf --full-duplex");
        }
        if let Some(local) = line.after("] local ").and_then(|it| it.split('%').next())
            && let Some(remote) = line.after(" connected with ")
        {
            totals::set_addresses(&mut self.trials, local, remote);
        }
        totals::set_direction(&mut self.trials, line.text.contains("(reverse)"));
    }

    fn end_test(&mut self) -> Result<(), Refusal> {
        let reports = std::mem::take(&mut self.reports);
        let Some(any) = reports.values().next() else {
            return Ok(());
        };
        let streams = std::mem::take(&mut self.connections);
        self.banner_is_clients = None;
        if let Some(kind) = self.other_kind {
            self.trials.leave_out(kind);
        }
        if self.trials.current.left_out.is_none() {
            let total = match reports.get("SUM") {
                Some(sum) => sum,
                None if reports.len() == 1 && streams <= 1 => any,
                None => {
                    return Err(any
                        .line
                        .refuse(Flaw::Missing("the [SUM] of the parallel streams")));
                }
            };
            self.add(total, streams)?;
        }
        self.trials.begin(Some(Transport::Tcp));
        Ok(())
    }

    fn add(&mut self, total: &Report, streams: usize) -> Result<(), Refusal> {
        if !total.is_from_the_start {
            return Err(total
                .line
                .refuse(Flaw::Missing("the total after the last interval")));
        }
        let gbps =
            scaled(total.rate, total.unit, &RATES).map_err(|flaw| total.line.refuse(flaw))?;
        if self.block.is_none() {
            self.trials
                .caveat("names no block size, so iperf's default of 128 KiB is assumed");
        }
        if self.is_paced {
            self.trials.caveat(PACED);
        }
        self.trials.set("streams", streams.max(1));
        let bytes = self.block.unwrap_or(DEFAULT_BLOCK);
        self.trials
            .add((Metric::Bandwidth, Some(Verb::Tcp), bytes), gbps);
        Ok(())
    }
}
