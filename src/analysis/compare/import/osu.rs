//! Reads the output of `osu_latency`, `osu_bw` and `osu_bibw`.

use super::readings::{Import, Parsed, Readings, decimal, each_line, is_row, size};
use crate::plan::probe::subject::Metric;

/// OSU's megabyte is 10^6 bytes.
const GBPS_PER_MB: f64 = 8e-3;

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| comment(line).first() == Some(&"OSU"))
}

pub fn parse(text: &str) -> Parsed<Import> {
    let (mut test, mut column, mut readings) = (None, None, Readings::default());
    each_line(text, |line| {
        match comment(line)[..] {
            ["OSU", ref title @ ..] => (test, column) = (Some(metric(title)?), None),
            ["Size", ref names @ ..] => {
                let metric = test.ok_or("the table has no `# OSU` title above it. Give the whole output.")?;
                column = Some((metric, factor(metric, &names.concat())?));
            }
            _ if test.is_some() && is_row(line) => {
                let (metric, factor) = column.ok_or("no `# Size` line above gives the unit. Give the whole output.")?;
                let mut words = line.split_whitespace();
                let bytes = size(words.next().unwrap_or_default())?;
                readings.add(metric, None, bytes, decimal(words.next().unwrap_or_default())? * factor);
            }
            _ => {}
        }
        Ok(())
    })?;
    let caveats = vec!["gives means through MPI, where hopring gives medians without it"];
    Ok(Import { tool: "OSU", transport: None, series: readings.into_series(), caveats })
}

/// The words after a leading `#`.
fn comment(line: &str) -> Vec<&str> {
    line.trim_start().strip_prefix('#').unwrap_or_default().split_whitespace().collect()
}

/// Collectives and one-sided tests print the same table, and only the title tells them apart.
fn metric(title: &[&str]) -> Parsed<Metric> {
    let two_sided = title.first().is_some_and(|library| *library == "MPI" || library.starts_with("MPI-"));
    match title {
        [_, "Latency", "Test", ..] if two_sided => Ok(Metric::Latency),
        [_, "Bandwidth", "Test", ..] if two_sided => Ok(Metric::Bandwidth),
        [_, "Bi-Directional", "Bandwidth", "Test", ..] if two_sided => Ok(Metric::TwoWayBandwidth),
        _ => Err(format!("`OSU {:.60}` has no counterpart. Give osu_latency, osu_bw or osu_bibw.", title.join(" "))),
    }
}

fn factor(metric: Metric, names: &str) -> Parsed<f64> {
    let (wanted, factor) =
        if metric == Metric::Latency { ("Latency(us)", 1.0) } else { ("Bandwidth(MB/s)", GBPS_PER_MB) };
    let known = names.trim_start_matches("Avg").starts_with(wanted);
    known
        .then_some(factor)
        .ok_or_else(|| format!("the second column is not {wanted}. Give the output as it was printed."))
}
