//! Reads the OSU micro-benchmarks `osu_latency`, `osu_bw`, `osu_bibw` and `osu_allreduce`.

use super::line::{self, Line};
use super::numbers::{GBPS_PER_MB, decimal, decimals, size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::plan::probe::subject::Metric;

pub const TOOL: Tool = Tool {
    name: "OSU",
    is_program: |name| name.starts_with("osu_"),
    prints: is_title,
    read,
};

#[derive(Default)]
struct Reader {
    trials: Trials,
    /// What the present test measures; `None` if it is left out.
    metric: Option<Metric>,
    /// The factor from the second column to µs or Gb/s.
    factor: Option<f64>,
}

fn is_title(line: &Line) -> bool {
    let words = line.heading();
    words.first() == Some(&"OSU") && words.contains(&"Test")
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    line::each(lines, |line| reader.line(line))?;
    // Nothing follows the figure in a row, so only its two decimals show that the last row is whole.
    if let Some(last) = lines.last()
        && let [_, figure] = last.words()[..]
        && last.is_row()
        && decimals(figure) < 2
    {
        return Err(last.refuse(Flaw::Missing("the end of this row")));
    }
    Ok(reader.trials.finish())
}

impl Reader {
    fn line(&mut self, line: &Line) -> Result<(), Flaw> {
        if is_title(line) {
            self.begin(&line.heading());
        }
        let Some(metric) = self.metric else {
            return Ok(());
        };
        match line.heading()[..] {
            ["Size", ref names @ ..] if line.text.contains('(') => {
                self.factor = Some(factor(metric, &names.concat())?)
            }
            ["Datatype:", datatype] => {
                // An allreduce has another default than the other tests, which does not make it another set-up.
                let name = if metric == Metric::Allreduce {
                    "reduced type"
                } else {
                    "datatype"
                };
                self.trials.set(name, datatype.trim_end_matches('.'));
            }
            [
                "Send",
                "Buffer",
                "on",
                from,
                _,
                "and",
                "Receive",
                "Buffer",
                "on",
                to,
                _,
            ] => {
                self.trials
                    .set("buffers", format!("{from} to {to}").to_lowercase());
            }
            [bytes, value, ..] if line.is_row() => {
                let factor = self
                    .factor
                    .ok_or(Flaw::Missing("the `# Size` line, which gives the unit,"))?;
                self.trials
                    .add((metric, None, size(bytes)?), decimal(value)? * factor);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, title: &[&str]) {
        self.trials.begin(None);
        self.metric = metric(title);
        self.factor = None;
        self.trials
            .caveat("gives means through MPI, where hopring gives medians without it");
        match self.metric {
            None => self.trials.leave_out(&title.join(" ")),
            Some(Metric::Allreduce) => self
                .trials
                .caveat("does not say how many ranks took part in its allreduce"),
            Some(_) => {}
        }
    }
}

/// Collectives and one-sided tests print the same table, and only the title tells them apart.
fn metric(title: &[&str]) -> Option<Metric> {
    let [_, library, test @ ..] = title else {
        return None;
    };
    if *library != "MPI" && !library.starts_with("MPI-") {
        return None;
    }
    match test {
        ["Latency", "Test", ..] => Some(Metric::Latency),
        ["Bandwidth", "Test", ..] => Some(Metric::Bandwidth),
        ["Bi-Directional" | "Bidirectional", "Bandwidth", "Test", ..] => {
            Some(Metric::TwoWayBandwidth)
        }
        ["Allreduce", "Latency", "Test", ..] => Some(Metric::Allreduce),
        _ => None,
    }
}

/// OSU's megabyte is 10^6 bytes.
fn factor(metric: Metric, names: &str) -> Result<f64, Flaw> {
    let (wanted, factor) = match metric {
        Metric::Latency | Metric::Allreduce => ("Latency(us)", 1.0),
        _ => ("Bandwidth(MB/s)", GBPS_PER_MB),
    };
    let first = names.trim_start_matches("Avg").trim_start_matches("Bi-");
    if first.starts_with(wanted) {
        Ok(factor)
    } else {
        Err(Flaw::NoColumn(wanted))
    }
}
