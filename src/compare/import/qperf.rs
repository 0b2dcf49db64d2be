//! Reads qperf's TCP and RDMA tests of latency and bandwidth.

use std::collections::BTreeSet;

use super::line::{self, Command, Line};
use super::numbers::{scaled, scaled_size, suffixed_size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::plan::probe::subject::{Metric, Verb};
use crate::units;

pub const TOOL: Tool = Tool {
    name: "qperf",
    is_program,
    prints: |line| title(line).is_some(),
    read,
};

const PROTOCOLS: [&str; 9] = ["tcp", "rc", "uc", "ud", "xrc", "udp", "sctp", "sdp", "rds"];
const TIMES: [(&str, f64); 4] = [("ns", 1e-3), ("us", 1.0), ("ms", 1e3), ("sec", 1e6)];
const RATES: [(&str, f64); 10] = [
    ("bytes/sec", 8e-9),
    ("KB/sec", 8e-6),
    ("MB/sec", 8e-3),
    ("GB/sec", 8.0),
    ("TB/sec", 8e3),
    ("bits/sec", 1e-9),
    ("Kb/sec", 1e-6),
    ("Mb/sec", 1e-3),
    ("Gb/sec", 1.0),
    ("Tb/sec", 1e3),
];
const SIZES: [(&str, f64); 7] = [
    ("bytes", 1.0),
    ("KB", 1e3),
    ("MB", 1e6),
    ("GB", 1e9),
    ("KiB", KIB),
    ("MiB", KIB * KIB),
    ("GiB", KIB * KIB * KIB),
];
/// On qperf's command line, a capital letter is binary and a small one decimal.
const TYPED_SIZES: [(&str, f64); 9] = [
    ("", 1.0),
    ("k", 1e3),
    ("kb", 1e3),
    ("K", KIB),
    ("kib", KIB),
    ("m", 1e6),
    ("mb", 1e6),
    ("M", KIB * KIB),
    ("mib", KIB * KIB),
];
const KIB: f64 = 1024.0;

/// What a command line says of the message size.
#[derive(Clone, Copy, Default, PartialEq)]
enum Typed {
    #[default]
    Nothing,
    Size(usize),
    /// A loop over sizes, or a shell variable.
    Varying,
}

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    typed: Typed,
    /// The tests that have printed no size since the last command line.
    unsized_tests: BTreeSet<&'a str>,
}

fn is_program(name: &str) -> bool {
    name == "qperf"
}

/// The protocol and the rest of the name in a line such as `rc_rdma_write_bw:`.
fn title(line: &Line) -> Option<(&str, &str)> {
    let (protocol, test) = line.text.strip_suffix(':')?.split_once('_')?;
    let is_test = !test.contains(' ') && ["bw", "lat", "mr"].iter().any(|end| test.ends_with(end));
    if !PROTOCOLS.contains(&protocol) || !is_test {
        return None;
    }
    Some((protocol, test))
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    for (at, line) in lines.iter().enumerate() {
        if let Some((protocol, test)) = title(line) {
            let rest = &lines[at + 1..];
            let end = rest
                .iter()
                .position(|line| title(line).is_some() || line.command(is_program).is_some());
            reader.test(line, protocol, test, &rest[..end.unwrap_or(rest.len())])?;
        } else if let Some(command) = line.command(is_program) {
            reader.unsized_tests.clear();
            reader.typed = typed_size(&command);
        }
    }
    Ok(reader.trials.finish())
}

fn typed_size(command: &Command) -> Typed {
    if command
        .option("-oo", "--loop")
        .is_some_and(|range| range.starts_with("msg_size"))
    {
        return Typed::Varying;
    }
    match command.option("-m", "--msg_size") {
        Some(size) => suffixed_size(size, &TYPED_SIZES).map_or(Typed::Varying, Typed::Size),
        None => Typed::Nothing,
    }
}

impl<'a> Reader<'a> {
    fn test(
        &mut self,
        title: &'a Line,
        protocol: &str,
        test: &str,
        results: &[Line],
    ) -> Result<(), Refusal> {
        let Some((metric, verb)) = measures(protocol, test) else {
            self.trials.begin(None);
            self.trials.leave_out(&format!("{protocol}_{test}"));
            return Ok(());
        };
        self.trials.begin(Some(verb.transport()));
        if verb != Verb::Tcp {
            self.trials.set("connection", protocol.to_uppercase());
        }
        if (metric, verb) == (Metric::Latency, Verb::Write) {
            self.trials.set("write test", test);
        }
        let mut value = None;
        let mut bytes = None;
        line::each(results, |line| {
            match line.words()[..] {
                ["latency", "=", figure, unit] if metric == Metric::Latency => {
                    value = Some(scaled(figure, unit, &TIMES)?)
                }
                ["bw" | "recv_bw", "=", figure, unit] if metric != Metric::Latency => {
                    value = Some(scaled(figure, unit, &RATES)?);
                }
                ["msg_size", "=", figure, unit, ..] => {
                    bytes = Some(scaled_size(figure, unit, &SIZES)?)
                }
                ["msg_size", ..] => return Err(Flaw::Missing("the unit of the size")),
                _ => {}
            }
            Ok(())
        })?;
        let Some(value) = value else { return Ok(()) };
        let bytes = match bytes {
            Some(bytes) => bytes,
            None => self.unprinted_size(title, protocol, metric)?,
        };
        if metric == Metric::Latency {
            self.trials
                .caveat("gives mean latencies, where hopring gives medians");
        }
        self.trials.add((metric, Some(verb), bytes), value);
        Ok(())
    }

    fn unprinted_size(
        &mut self,
        title: &'a Line,
        protocol: &str,
        metric: Metric,
    ) -> Result<usize, Refusal> {
        match self.typed {
            Typed::Size(bytes) => Ok(bytes),
            // A test that comes twice from one command is most likely a loop over sizes.
            Typed::Nothing if self.unsized_tests.insert(&title.text) => {
                let bytes = match metric {
                    Metric::Latency => 1,
                    _ if protocol == "ud" => 2 << 10,
                    _ => 64 << 10,
                };
                let test = title.text.trim_end_matches(':');
                let size = units::bytes(bytes);
                self.trials.caveat(format!(
                    "names no message size for {test}, so qperf's default of {size} is assumed"
                ));
                Ok(bytes)
            }
            _ => Err(title.refuse(Flaw::UnstatedSize)),
        }
    }
}

/// qperf counts latency as hopring does: half a round trip, and a whole one for a read.
fn measures(protocol: &str, test: &str) -> Option<(Metric, Verb)> {
    let plain = match protocol {
        "tcp" => Verb::Tcp,
        "rc" | "uc" | "ud" | "xrc" => Verb::Send,
        _ => return None,
    };
    match test {
        "lat" => Some((Metric::Latency, plain)),
        "bw" => Some((Metric::Bandwidth, plain)),
        "bi_bw" => Some((Metric::TwoWayBandwidth, plain)),
        "rdma_write_lat" | "rdma_write_poll_lat" => Some((Metric::Latency, Verb::Write)),
        "rdma_write_bw" => Some((Metric::Bandwidth, Verb::Write)),
        "rdma_read_lat" => Some((Metric::Latency, Verb::Read)),
        "rdma_read_bw" => Some((Metric::Bandwidth, Verb::Read)),
        _ => None,
    }
}
