//! Reads nccl-tests: the bus bandwidth of any collective, and the time of an allreduce.
//!
//! The first group of columns is used, which is the out-of-place one. The closing `Avg bus bandwidth` is a mean over
//! all sizes, so it depends on the range that was asked for and is not used.

use std::collections::BTreeSet;

use super::line::{self, Line};
use super::numbers::{agree, number, size};
use super::refusal::{Flaw, Refusal};
use super::tool::Tool;
use super::trial::{Trial, Trials};
use crate::fabric::Transport;
use crate::plan::probe::subject::Metric;

pub const NAME: &str = "nccl-tests";
pub const TOOL: Tool = Tool {
    name: NAME,
    is_program: |name| collective(name).is_some(),
    prints,
    read,
};

const ALLREDUCE: &str = "all_reduce";
const COLLECTIVES: [&str; 11] = [
    ALLREDUCE,
    "all_gather",
    "alltoall",
    "alltoallv",
    "broadcast",
    "gather",
    "hypercube",
    "reduce",
    "reduce_scatter",
    "scatter",
    "sendrecv",
];

const BUS: &str = "gives NCCL's bus bandwidth, here in Gb/s and so 8 times its GB/s. That is the rate at which a rank \
                   sends over all its ports together, and a size is that of the whole buffer";
const GUESSED: &str = "does not name its collective, and is taken to be all_reduce_perf. sendrecv_perf on two ranks \
                       prints the same";

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    /// What the lines above the next table have said.
    named: Option<&'static str>,
    hosts: Vec<&'a str>,
    /// What each rank's log says that it uses.
    networks: BTreeSet<&'a str>,
    /// What holds for this table.
    collective: Option<&'static str>,
    ranks: usize,
    columns: Vec<&'a str>,
    /// The start of a row that NCCL's log has broken into.
    broken_row: Option<Vec<&'a str>>,
}

fn collective(program: &str) -> Option<&'static str> {
    let name = program.trim_end_matches("_mpi").strip_suffix("_perf")?;
    COLLECTIVES.into_iter().find(|known| *known == name)
}

fn prints(line: &Line) -> bool {
    let is_banner = matches!(
        line.heading()[..],
        ["nThread", _, "nGpus", ..] | ["Collective", "test", "starting:", _]
    );
    is_banner || is_header(line)
}

fn is_header(line: &Line) -> bool {
    line.heading().starts_with(&["size", "count", "type"]) && line.text.contains("algbw busbw")
}

/// NCCL calls RoCE `IB` too, and its plug-in for that `IBext`.
fn transport(networks: &BTreeSet<&str>) -> Option<Transport> {
    if networks.is_empty() {
        None
    } else if networks.iter().all(|name| name.starts_with("IB")) {
        Some(Transport::Rdma)
    } else if networks.iter().all(|name| *name == "Socket") {
        Some(Transport::Tcp)
    } else {
        None
    }
}

fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    line::each(lines, |line| reader.line(line))?;
    Ok(reader.trials.finish())
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a Line) -> Result<(), Flaw> {
        self.networks.extend(line.after("NCCL INFO Using network "));
        match line.heading()[..] {
            ["Rank", ..] => self.hosts.extend(line.after(" on ")),
            ["nThread", ..] => self.hosts.clear(),
            ["Collective", "test", "concluded:", ..] => {}
            ["(B)", ref units @ ..] => {
                let units = units.iter().skip_while(|unit| **unit == "(elements)");
                if let Some((unit, _)) = units
                    .zip(["(us)", "(GB/s)", "(GB/s)"])
                    .find(|(a, b)| *a != b)
                {
                    return Err(Flaw::Unit((*unit).into()));
                }
            }
            ["Out", "of", "bounds", "values", ":", _, "FAILED"] => {
                self.trials
                    .caveat("reports wrong values, so its figures may be those of a fault");
            }
            _ if is_header(line) => self.begin(line.heading()),
            _ if line.is_row() && !self.columns.is_empty() => self.figures(line.words())?,
            _ if line.command(TOOL.is_program).is_some() => {
                self.named = line.text.split([' ', '/']).find_map(collective);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, columns: Vec<&'a str>) {
        self.trials
            .begin(transport(&std::mem::take(&mut self.networks)));
        self.trials.caveat(BUS);
        self.columns = columns;
        self.broken_row = None;
        self.collective = self.named.take();
        if let Some(name) = self.collective {
            self.trials.set("collective", name);
        }
        self.ranks = self.hosts.len();
        let mut hosts = std::mem::take(&mut self.hosts);
        hosts.sort_unstable();
        hosts.dedup();
        if hosts.len() == 1 {
            self.trials
                .caveat("ran on one host, so it did not measure a network");
        }
        if !hosts.is_empty() {
            self.trials.set("ranks", self.ranks);
            self.trials.set("hosts", hosts.join(" and "));
        }
    }

    /// The size and type are printed before the collective runs, and with `NCCL_DEBUG` the log follows them on the
    /// same line. The figures then come on a line of their own.
    fn figures(&mut self, mut words: Vec<&'a str>) -> Result<(), Flaw> {
        let algbw = self
            .columns
            .iter()
            .position(|name| *name == "algbw")
            .ok_or(Flaw::NoColumn("algbw"))?;
        let time = algbw - 1;
        let starts_row = words
            .get(2)
            .is_some_and(|word| word.starts_with(char::is_alphabetic));
        if !starts_row {
            let Some(start) = self.broken_row.take() else {
                return Ok(());
            };
            let row = [start, words].concat();
            let implied = size(row[0])? as f64 / number(row[time])? / 1e3;
            let printed = number(row[algbw])?;
            if !agree(implied, printed) && (implied - printed).abs() > 0.01 {
                return Err(Flaw::Disagreement(
                    "the rest of the row that NCCL's log broke into",
                ));
            }
            return self.row(&row, time);
        }
        // Older versions leave the cell blank for a collective that has no operation.
        if let Some(at) = self.columns.iter().position(|name| *name == "redop")
            && words
                .get(at)
                .is_some_and(|word| word.parse::<f64>().is_ok())
        {
            words.insert(at, "none");
        }
        let is_whole =
            words.get(time).is_some_and(|word| number(word).is_ok()) || !words.contains(&"NCCL");
        if is_whole && words.len() > time {
            return self.row(&words, time);
        }
        self.broken_row = words.get(..time).map(<[_]>::to_vec);
        Ok(())
    }

    fn row(&mut self, words: &[&str], time: usize) -> Result<(), Flaw> {
        // A further column shows that the bus bandwidth is whole.
        let [us, algbw, busbw, _, ..] = words[time..] else {
            return Err(Flaw::Width {
                found: words.len(),
                wanted: self.columns.len(),
            });
        };
        let bytes = size(words[0])?;
        let algbw = number(algbw)?;
        let busbw = number(busbw)?;
        self.trials.set("type", words[2]);
        self.trials
            .add((Metric::Bandwidth, None, bytes), 8.0 * busbw);
        if self.collective.is_none() && self.ranks > 2 && algbw >= 0.1 && agree(algbw, busbw) {
            // On more than two ranks, an allreduce's bus bandwidth is at least 4/3 of its algorithm's.
            self.collective = Some("another");
            self.trials
                .current
                .readings
                .retain(|((metric, ..), _)| *metric != Metric::Allreduce);
            self.trials.current.caveats.remove(GUESSED);
        }
        let is_allreduce = match self.collective {
            Some(name) => name == ALLREDUCE,
            None => self.may_be_allreduce(words),
        };
        // With `-C 1` the column is `cputime`, the time to launch the collective.
        if is_allreduce && self.columns[time] == "time" {
            self.trials
                .add((Metric::Allreduce, None, bytes), number(us)?);
            if self.collective.is_none() && self.ranks <= 2 {
                self.trials.caveat(GUESSED);
            }
        }
        Ok(())
    }

    /// An allreduce has an operation and no root, and unlike a reduce-scatter it counts the whole buffer's elements.
    fn may_be_allreduce(&self, words: &[&str]) -> bool {
        let element_bytes = match words[2] {
            "double" | "int64" | "uint64" => 8,
            "float" | "int32" | "uint32" => 4,
            "half" | "bfloat16" => 2,
            _ => 1,
        };
        let (Ok(bytes), Ok(count)) = (size(words[0]), size(words[1])) else {
            return false;
        };
        let has_operation = self
            .cell(words, "redop")
            .is_some_and(|operation| operation != "none");
        let has_root = self
            .cell(words, "root")
            .is_some_and(|root| !root.starts_with("-1"));
        bytes == count * element_bytes && has_operation && !has_root
    }

    /// The word of a row that stands in the column `name`.
    fn cell<'w>(&self, words: &[&'w str], name: &str) -> Option<&'w str> {
        let at = self.columns.iter().position(|column| *column == name)?;
        words.get(at).copied()
    }
}
