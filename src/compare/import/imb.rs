//! Reads the Intel MPI Benchmarks: PingPong, Uniband, Biband, Sendrecv and Allreduce.

use super::line::{self, Line};
use super::numbers::{GBPS_PER_MB, GBPS_PER_MIB, decimal, number, proven_gbps, size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::plan::probe::subject::Metric;

pub const TOOL: Tool = Tool {
    name: "Intel MPI Benchmarks",
    is_program: |name| name.starts_with("IMB-"),
    prints,
    read,
};

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    benchmark: Option<&'a str>,
    processes: Option<usize>,
    columns: Vec<&'a str>,
    /// Sendrecv stands in for Biband only where there is none.
    has_biband: bool,
}

fn prints(line: &Line) -> bool {
    line.text.contains("MPI Benchmark") && line.text.ends_with(" part") || is_header(line)
}

fn is_header(line: &Line) -> bool {
    line.text.starts_with("#bytes #repetitions")
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let has_biband = lines
        .iter()
        .any(|line| line.heading() == ["Benchmarking", "Biband"]);
    let mut reader = Reader {
        has_biband,
        ..Reader::default()
    };
    line::each(lines, |line| reader.line(line))?;
    let mut trials = reader.trials.finish();
    // An allreduce is repeated on 2, 4, 8 ... ranks, and the one on all of them is the one to compare.
    trials.sort_by_key(|trial| {
        std::cmp::Reverse(trial.setup.get("ranks").and_then(|ranks| size(ranks).ok()))
    });
    Ok(trials)
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a Line) -> Result<(), Flaw> {
        match line.heading()[..] {
            ["Benchmarking", benchmark] => {
                self.trials.begin(None);
                self.trials
                    .caveat("gives means through MPI, where hopring gives medians without it");
                self.benchmark = Some(benchmark);
                self.processes = None;
                self.columns.clear();
            }
            ["#processes" | "processes", "=", processes] => self.processes = Some(size(processes)?),
            _ if is_header(line) => self.columns = line.words(),
            _ if line.is_row() && !self.columns.is_empty() => self.row(&line.words())?,
            _ => {}
        }
        Ok(())
    }

    fn row(&mut self, words: &[&str]) -> Result<(), Flaw> {
        // PingPing has PingPong's columns and another meaning.
        let benchmark = self.benchmark.ok_or(Flaw::Missing(
            "the `# Benchmarking` line, which names the test,",
        ))?;
        let bytes = size(words[0])?;
        // With more than two processes, a bandwidth is the sum over several pairs.
        let is_pair = self.processes.is_none_or(|processes| processes == 2);
        let (metric, value) = match benchmark {
            "PingPong" if is_pair => (Metric::Latency, decimal(self.cell(words, "t[usec]")?)?),
            "Uniband" if is_pair => (Metric::Bandwidth, self.stream_gbps(words, bytes)?),
            "Biband" if is_pair => (Metric::TwoWayBandwidth, self.stream_gbps(words, bytes)?),
            "Sendrecv" if is_pair && self.has_biband => return Ok(()),
            "Sendrecv" if is_pair => {
                let us = decimal(self.cell(words, "t_max[usec]")?)?;
                self.trials.caveat(
                    "gives Sendrecv as its two-way bandwidth, with one message in flight each way",
                );
                let gbps = if us > 0.0 {
                    2.0 * 8e-3 * bytes as f64 / us
                } else {
                    0.0
                };
                (Metric::TwoWayBandwidth, gbps)
            }
            "Allreduce" => {
                let us = decimal(self.cell(words, "t_avg[usec]")?)?;
                if let Some(processes) = self.processes {
                    self.trials.set("ranks", processes);
                }
                (Metric::Allreduce, us)
            }
            "PingPong" | "Uniband" | "Biband" | "Sendrecv" => {
                self.trials
                    .leave_out(&format!("{benchmark} on several pairs"));
                return Ok(());
            }
            _ => {
                self.trials.leave_out(benchmark);
                return Ok(());
            }
        };
        self.trials.add((metric, None, bytes), value);
        Ok(())
    }

    /// The word of a row that stands in the column `name`.
    fn cell<'w>(&self, words: &[&'w str], name: &'static str) -> Result<&'w str, Flaw> {
        if words.len() != self.columns.len() {
            return Err(Flaw::Width {
                found: words.len(),
                wanted: self.columns.len(),
            });
        }
        let at = self
            .columns
            .iter()
            .position(|column| *column == name)
            .ok_or(Flaw::NoColumn(name))?;
        Ok(words[at])
    }

    /// A row's bandwidth. The megabyte is 2^20 bytes in old versions and 10^6 in new ones, so it is never taken on trust.
    fn stream_gbps(&self, words: &[&str], bytes: usize) -> Result<f64, Flaw> {
        let bandwidth = decimal(self.cell(words, "Mbytes/sec")?)?;
        let messages_per_second = number(self.cell(words, "Msg/sec")?)?;
        proven_gbps(
            bandwidth,
            [GBPS_PER_MB, GBPS_PER_MIB],
            bytes,
            messages_per_second,
        )
    }
}
