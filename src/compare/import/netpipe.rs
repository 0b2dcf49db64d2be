//! Reads NetPIPE 3 to 5: `np.out`, and the lines that it prints while it runs.
//!
//! The rate of a ping-pong is only its size over its time, so a ping-pong yields latencies and no bandwidth.

use super::line::{self, Line};
use super::numbers::{agree, decimal, decimals, scaled, scaled_size, size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::plan::probe::subject::Metric;

pub const TOOL: Tool = Tool {
    name: "NetPIPE",
    is_program: |name| name.starts_with("NP"),
    prints,
    read,
};

const SIZES: [(&str, f64); 5] = [
    ("bytes", 1.0),
    ("B", 1.0),
    ("KB", 1e3),
    ("MB", 1e6),
    ("GB", 1e9),
];
const RATES: [(&str, f64); 5] = [
    ("bps", 1e-9),
    ("Kbps", 1e-6),
    ("Mbps", 1e-3),
    ("Gbps", 1.0),
    ("Tbps", 1e3),
];
const TIMES: [(&str, f64); 6] = [
    ("nsecs", 1e-3),
    ("usec", 1.0),
    ("usecs", 1.0),
    ("msecs", 1e3),
    ("sec", 1e6),
    ("secs", 1e6),
];
/// Version 3, the only one to write `usec`, has 2^20 bits to the megabit.
const RATES_OF_VERSION_3: [(&str, f64); 1] = [("Mbps", 1_048_576e-9)];

/// How the lines begin that announce another mode than a ping-pong, in versions 3 and 5.
const MODES: [(&str, Metric); 4] = [
    ("Streaming in one direction", Metric::Bandwidth),
    ("Streaming data in one direction", Metric::Bandwidth),
    ("Passing data in both directions", Metric::TwoWayBandwidth),
    ("Bidirectional mode using", Metric::TwoWayBandwidth),
];

const MEANS: &str = "gives means, where hopring gives medians";
const ASSUMED: &str =
    "is taken to be a plain ping-pong, as np.out does not record a streaming or bidirectional mode";

#[derive(Default)]
struct Reader {
    trials: Trials,
    /// The mode that was announced for the run to come.
    announced: Option<Metric>,
    /// The mode of this run, where it is no ping-pong.
    mode: Option<Metric>,
    in_file: bool,
}

fn prints(line: &Line) -> bool {
    is_progress(line) || announcement(line).is_some() || file_row(&line.words()).is_ok()
}

fn is_progress(line: &Line) -> bool {
    matches!(line.words()[..], [_, _, _, _, "times", "-->", ..])
}

fn announcement(line: &Line) -> Option<Metric> {
    MODES
        .into_iter()
        .find(|(start, _)| line.text.starts_with(start))
        .map(|(_, metric)| metric)
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    line::each(lines, |line| reader.line(line))?;
    Ok(reader.trials.finish())
}

impl Reader {
    fn line(&mut self, line: &Line) -> Result<(), Flaw> {
        self.announced = announcement(line).or(self.announced);
        if line.text.starts_with("Now starting the main loop")
            || line.text.starts_with("Start testing with")
        {
            self.trials.begin(None);
            self.mode = self.announced.take();
            self.in_file = false;
        } else if is_progress(line) {
            self.mode = self.announced.take().or(self.mode);
            self.progress(&line.words())?;
        } else if line.is_row() && self.mode.is_none() {
            match file_row(&line.words()) {
                Ok((bytes, us)) => {
                    self.in_file = true;
                    self.trials.caveat(MEANS);
                    self.trials.caveat(ASSUMED);
                    self.trials.add((Metric::Latency, None, bytes), us);
                }
                Err(flaw) if self.in_file || matches!(line.words().len(), 3 | 5) => {
                    return Err(flaw);
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// `12: 64 bytes 5000 times --> 63.33 Mbps in 7.71 usec`.
    fn progress(&mut self, words: &[&str]) -> Result<(), Flaw> {
        // The start of a line is printed before its size is measured, so an interrupted run ends in one.
        let [
            _,
            bytes,
            size_unit,
            _,
            _,
            _,
            rate,
            rate_unit,
            "in",
            time,
            time_unit,
            ..,
        ] = *words
        else {
            return Ok(());
        };
        let bytes = unrounded(scaled_size(bytes, size_unit, &SIZES)?, size_unit);
        let us = scaled(time, time_unit, &TIMES)?;
        let rates: &[_] = if time_unit == "usec" {
            &RATES_OF_VERSION_3
        } else {
            &RATES
        };
        match self.mode {
            None => {
                self.trials.caveat(MEANS);
                self.trials.add((Metric::Latency, None, bytes), us);
            }
            Some(metric) => self
                .trials
                .add((metric, None, bytes), scaled(rate, rate_unit, rates)?),
        }
        if self.mode == Some(Metric::TwoWayBandwidth) {
            self.trials
                .caveat("measures two-way bandwidth with one message in flight each way");
        }
        Ok(())
    }
}

/// The whole number of MiB that a size was rounded from, if there is one: version 5 prints 1048576 as 1.049 MB.
fn unrounded(bytes: usize, unit: &str) -> usize {
    const MIB: usize = 1 << 20;
    let last_digit = match unit {
        "MB" => 1000,
        "GB" => 1_000_000,
        _ => return bytes,
    };
    let nearest = (bytes + MIB / 2) / MIB * MIB;
    if nearest.abs_diff(bytes) <= last_digit / 2 {
        nearest
    } else {
        bytes
    }
}

/// The size and the µs in a row of `np.out`. The file has no header, so it is known by its numbers of decimals, and
/// its units are proven by the size, the rate and the time agreeing.
fn file_row(words: &[&str]) -> Result<(usize, f64), Flaw> {
    let unknown = Flaw::Disagreement("the size, rate and time of NetPIPE on one pair of processes");
    let (bytes, gbps, us) = match *words {
        [bytes, mbps, seconds] if decimals(seconds) >= 8 => {
            (bytes, decimal(mbps)? / 1e3, decimal(seconds)? * 1e6)
        }
        [bytes, mean, least, most, us, ..]
            if [mean, least, most, us].map(decimals) == [3, 3, 3, 2] =>
        {
            (bytes, decimal(mean)?, decimal(us)?)
        }
        _ => return Err(unknown),
    };
    let bytes = size(bytes)?;
    let implied = 8e-3 * bytes as f64 / us;
    // Version 5 has three decimals for Gb/s, which is coarse for the smallest messages.
    let is_rounded = words.len() > 3 && (gbps - implied).abs() < 0.0006;
    if implied.is_finite() && (agree(gbps, implied) || is_rounded) {
        Ok((bytes, us))
    } else {
        Err(unknown)
    }
}
