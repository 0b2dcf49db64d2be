//! Reads NetPIPE 3's `np.out`, and the lines that it prints while it runs.
//!
//! Its rate is only the size over the time of a ping-pong, so it yields latencies and no bandwidth.

use super::readings::{Import, Parsed, Readings, decimal, each_line, is_row, size};
use crate::plan::probe::subject::Metric;

/// Allows for rounding, and for a megabit of either 2^20 or 10^6 bits.
const TOLERANCE: f64 = 0.1;

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| is_printed(line) || (is_row(line) && line.split_whitespace().count() == 3))
}

pub fn parse(text: &str) -> Parsed<Import> {
    let mut readings = Readings::default();
    each_line(text, |line| {
        let (bytes, us) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, bytes, "bytes", _, "times", "-->", _, "Mbps", "in", us, "usec"] => (size(bytes)?, decimal(us)?),
            _ if !is_row(line) && !is_printed(line) => return Ok(()),
            [bytes, mbps, seconds] => row(size(bytes)?, decimal(mbps)?, decimal(seconds)?)?,
            _ => return Err("not a whole line of NetPIPE's: bytes, Mbit/s and seconds. Is it cut short?".into()),
        };
        readings.add(Metric::Latency, None, bytes, us);
        Ok(())
    })?;
    let caveats = vec!["gives means, where hopring gives medians, and is taken to be a plain ping-pong (no -s or -2)"];
    Ok(Import { tool: "NetPIPE", transport: None, series: readings.into_series(), caveats })
}

fn is_printed(line: &str) -> bool {
    line.contains(" bytes ") && line.contains(" times -->")
}

/// The file has no header, so the units are proven by the three figures agreeing.
fn row(bytes: usize, mbps: f64, seconds: f64) -> Parsed<(usize, f64)> {
    let agreement = mbps * 1_048_576.0 * seconds / (8.0 * bytes as f64);
    if (agreement - 1.0).abs() <= TOLERANCE {
        return Ok((bytes, seconds * 1e6));
    }
    Err("the figures do not agree as NetPIPE's bytes, Mbit/s and seconds, so their units are unknown. Give np.out \
         as it was written, or another tool's output with its header lines."
        .into())
}
