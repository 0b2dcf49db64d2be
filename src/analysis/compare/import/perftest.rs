//! Reads the result tables of perftest's `ib_send_lat`, `ib_write_bw` and their kin.

use super::readings::{Import, Parsed, Readings, decimal, each_line, is_row, size};
use crate::fabric::Transport;
use crate::plan::probe::subject::{Metric, Verb};

/// perftest divides by 2^20 whether its header says MB or MiB.
const GBPS_PER_MIB: f64 = 8.0 * 1_048_576.0 / 1e9;

/// The columns that can be used, the best first, with the factor to µs or Gb/s.
const COLUMNS: [(&str, Metric, f64); 5] = [
    ("t_typical[usec]", Metric::Latency, 1.0),
    (MEAN_LATENCY, Metric::Latency, 1.0),
    ("BWaverage[Gb/sec]", Metric::Bandwidth, 1.0),
    ("BWaverage[MiB/sec]", Metric::Bandwidth, GBPS_PER_MIB),
    ("BWaverage[MB/sec]", Metric::Bandwidth, GBPS_PER_MIB),
];
const MEAN_LATENCY: &str = "t_avg[usec]";

/// What the line above a test's settings says.
#[derive(Clone, Copy)]
struct Banner {
    verb: Verb,
    latency: bool,
    two_way: bool,
}

struct Header {
    columns: usize,
    position: usize,
    metric: Metric,
    factor: f64,
    is_mean: bool,
}

pub fn recognises(text: &str) -> bool {
    text.lines().any(is_header)
}

pub fn parse(text: &str) -> Parsed<Import> {
    let (mut banner, mut header) = (None, None);
    let (mut readings, mut means, mut unnamed) = (Readings::default(), false, false);
    each_line(text, |line| {
        if line.ends_with("Latency Test") || line.ends_with("BW Test") {
            (banner, header) = (Some(read_banner(line)?), None);
        } else if line.starts_with("Connection type") && line.contains("RawEth") {
            return Err("this is a raw Ethernet test, not RDMA. Give the output of ib_send_lat or the like.".into());
        } else if is_header(line) {
            let read = read_header(line)?;
            banner = banner.filter(|banner: &Banner| banner.latency == (read.metric == Metric::Latency));
            header = Some(read);
        } else if let Some(header) = header.as_ref().filter(|_| is_row(line)) {
            let words: Vec<&str> = line.split_whitespace().collect();
            if words.len() != header.columns {
                let (found, wanted) = (words.len(), header.columns);
                return Err(format!("{found} figures stand under {wanted} columns. Is the line cut short or wrapped?"));
            }
            let metric =
                if banner.is_some_and(|banner| banner.two_way) { Metric::TwoWayBandwidth } else { header.metric };
            let value = decimal(words[header.position])? * header.factor;
            readings.add(metric, banner.map(|banner| banner.verb), size(words[0])?, value);
            (means, unnamed) = (means || header.is_mean, unnamed || banner.is_none());
        }
        Ok(())
    })?;
    let caveats = [
        (means, "gives mean latencies, where hopring gives medians"),
        (unnamed, "lacks the banner that names its test; a read, or a two-way test, would count double"),
    ];
    let caveats = caveats.into_iter().filter(|caveat| caveat.0).map(|caveat| caveat.1).collect();
    Ok(Import { tool: "perftest", transport: Some(Transport::Rdma), series: readings.into_series(), caveats })
}

fn is_header(line: &str) -> bool {
    line.split_whitespace().take(2).eq(["#bytes", "#iterations"])
}

fn read_banner(line: &str) -> Parsed<Banner> {
    let verbs = [("Send", Verb::Send), ("RDMA_Write", Verb::Write), ("RDMA_Read", Verb::Read)];
    let known = verbs.into_iter().find(|(name, _)| line.starts_with(name));
    let (_, verb) =
        known.ok_or_else(|| format!("`{line:.60}` has no counterpart. Give a send, write or read test."))?;
    let latency = line.ends_with("Latency Test");
    Ok(Banner { verb, latency, two_way: !latency && line.contains("Bidirectional") })
}

fn read_header(line: &str) -> Parsed<Header> {
    // Names contain spaces, but all except a last one end in a bracketed unit.
    let rest: String = line.split_whitespace().skip(2).collect();
    let names: Vec<&str> = rest.split_inclusive(']').collect();
    let header = COLUMNS.into_iter().find_map(|(name, metric, factor)| {
        let position = 2 + names.iter().position(|found| *found == name)?;
        Some(Header { columns: 2 + names.len(), position, metric, factor, is_mean: name == MEAN_LATENCY })
    });
    header.ok_or_else(|| "no column is a latency in usec, or a bandwidth in Gb/sec or MiB/sec. Run without -C.".into())
}
