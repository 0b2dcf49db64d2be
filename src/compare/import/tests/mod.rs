//! The readers, on the files in tests/fixtures/imports.

mod damage;
mod figures;
mod pasting;
mod refusals;
mod setups;

use super::{Choice, Import, parse};
use crate::compare::series::Series;

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/fixtures/imports/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn read(text: &str) -> Import {
    parse(text, Choice::default()).unwrap()
}

fn refusal(text: &str) -> String {
    parse(text, Choice::default()).unwrap_err().to_string()
}

/// Each figure as `Latency Send 2 1.830`, in µs or Gb/s.
fn shown(import: &Import) -> Vec<String> {
    let show = |one: &Series| {
        let verb = one.verb.map_or("?".into(), |verb| format!("{verb:?}"));
        format!("{:?} {verb} {} {:.3}", one.metric, one.bytes, one.rounds[0])
    };
    import.series.iter().map(show).collect()
}

fn figures(text: &str) -> Vec<String> {
    shown(&read(text))
}

/// The caveats as `code: text`, one on each line.
fn caveats(text: &str) -> String {
    read(text)
        .caveats
        .iter()
        .map(|(code, text)| format!("{code}: {text}\n"))
        .collect()
}

/// One or two files of each form that can be read.
const READABLE: [&str; 21] = [
    "perftest-send-lat.txt",
    "perftest-send-lat.json",
    "perftest-write-bw.txt",
    "perftest-write-bw.json",
    "perftest-report-both.txt",
    "perftest-timed.txt",
    "osu3.txt",
    "osu7.txt",
    "imb.txt",
    "netpipe3.out",
    "netpipe3.txt",
    "netpipe5.out",
    "netpipe5.txt",
    "qperf-sizes.txt",
    "nccl-all-reduce.txt",
    "nccl-all-gather.txt",
    "iperf3.txt",
    "iperf3-bidir.txt",
    "iperf3-parallel.txt",
    "iperf3.json",
    "iperf2-enhanced.txt",
];
