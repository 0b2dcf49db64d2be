//! Reads the file that perftest writes with `--out_json`.
//!
//! perftest 4.5 leaves the quotes out and has trailing commas, so a JSON parser will not do. No field that is needed
//! has a comma or a brace in it, and their names are unique, so the file is read as a flat list of fields.

use std::collections::BTreeMap;

use super::kind::{Kind, MEANS, check_not_cycles};
use crate::compare::import::line::Line;
use crate::compare::import::numbers::{GBPS_PER_MIB, number, proven_gbps, size};
use crate::compare::import::refusal::{Flaw, Refusal};
use crate::compare::import::trial::{Trial, Trials};
use crate::fabric::Transport;
use crate::plan::probe::subject::Metric;

/// perftest's name for a setting, and hopring's.
const SETTINGS: [(&str, &str); 4] = [
    ("Device", "device"),
    ("Number_of_qps", "queue pairs"),
    ("Connection_type", "connection"),
    ("Mtu", "MTU"),
];

/// perftest writes the file anew for each table that it prints, and `--report-both` prints one direction last.
const TWO_WAY: &str = "is taken to hold the sum of both directions. If perftest ran with --report-both, it holds \
                       only one direction; give the printed tables then";

/// The fields of one file, each with the line that it is on.
struct Document<'a> {
    start: &'a Line,
    fields: BTreeMap<&'a str, (&'a str, &'a Line)>,
    is_closed: bool,
}

pub fn prints(line: &Line) -> bool {
    line.text
        .split([',', '{', '}'])
        .filter_map(field)
        .any(|(name, value)| name == "test" && Kind::named(value).is_some())
}

pub fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut trials = Trials::default();
    for document in documents(lines) {
        document.read(&mut trials)?;
    }
    Ok(trials.finish())
}

fn field(piece: &str) -> Option<(&str, &str)> {
    let (name, value) = piece.split_once(':')?;
    let padding = [' ', '"', ',', '{', '}'];
    Some((name.trim_matches(padding), value.trim_matches(padding)))
}

/// Each pair of outer braces, with the fields inside.
fn documents(lines: &[Line]) -> Vec<Document<'_>> {
    let mut documents: Vec<Document> = Vec::new();
    let mut depth = 0;
    for line in lines {
        for piece in line.text.split_inclusive([',', '{', '}']) {
            if depth == 0 && piece.ends_with('{') {
                documents.push(Document {
                    start: line,
                    fields: BTreeMap::new(),
                    is_closed: false,
                });
            }
            depth += usize::from(piece.ends_with('{'));
            let Some(document) = documents.last_mut().filter(|document| !document.is_closed) else {
                continue;
            };
            if let Some((name, value)) = field(piece) {
                document.fields.insert(name, (value, line));
            }
            depth -= usize::from(piece.ends_with('}'));
            document.is_closed = depth == 0;
        }
    }
    documents
}

impl Document<'_> {
    fn get<T>(&self, name: &'static str, parse: fn(&str) -> Result<T, Flaw>) -> Result<T, Refusal> {
        let (value, line) = self
            .fields
            .get(name)
            .ok_or_else(|| self.start.refuse(Flaw::Missing(name)))?;
        parse(value).map_err(|flaw| line.refuse(flaw))
    }

    fn read(&self, trials: &mut Trials) -> Result<(), Refusal> {
        let Some(&(name, _)) = self.fields.get("test") else {
            return Ok(());
        };
        let Some(kind) = Kind::named(name) else {
            return Ok(());
        };
        if !self.is_closed {
            return Err(self.start.refuse(Flaw::Json));
        }
        trials.begin(Some(Transport::Rdma));
        for (field, name) in SETTINGS {
            if let Some((value, _)) = self.fields.get(field) {
                trials.set(name, value);
            }
        }
        if trials.current.setup.get("connection") == Some("RawEth") {
            trials.leave_out("raw Ethernet");
        } else if kind.verb.is_none() {
            trials.leave_out(name);
        } else {
            let bytes = self.get("MsgSize", size)?;
            let value = if kind.metric == Metric::Latency {
                self.latency(trials)?
            } else {
                self.bandwidth(bytes)?
            };
            trials.add((kind.metric, kind.verb, bytes), value);
        }
        if kind.metric == Metric::TwoWayBandwidth {
            trials.caveat(TWO_WAY);
        }
        Ok(())
    }

    fn latency(&self, trials: &mut Trials) -> Result<f64, Refusal> {
        if !self.fields.contains_key("t_typical") {
            trials.caveat(MEANS);
            return self.get("t_avg", number);
        }
        let median = self.get("t_typical", number)?;
        let times = [
            self.get("t_min", number)?,
            self.get("t_max", number)?,
            median,
        ];
        check_not_cycles(times).map_err(|flaw| self.start.refuse(flaw))?;
        Ok(median)
    }

    /// The file does not say whether `--report_gbits` was given, but the message rate, in millions, does.
    fn bandwidth(&self, bytes: usize) -> Result<f64, Refusal> {
        let average = self.get("BW_average", number)?;
        let rate = self.get("MsgRate", number)? * 1e6;
        proven_gbps(average, [1.0, GBPS_PER_MIB], bytes, rate)
            .map_err(|flaw| self.start.refuse(flaw))
    }
}
