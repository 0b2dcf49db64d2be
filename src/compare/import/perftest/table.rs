//! Reads the settings and the result tables that perftest prints.

use std::collections::{BTreeMap, BTreeSet};

use super::kind::{Kind, MEANS, check_not_cycles};
use crate::compare::import::line::{self, Line};
use crate::compare::import::numbers::{GBPS_PER_MIB, decimal, size};
use crate::compare::import::refusal::{Flaw, Refusal};
use crate::compare::import::trial::{Trial, Trials};
use crate::fabric::Transport;
use crate::plan::probe::subject::Metric;
use crate::units::{list, shortened};

const MEDIAN: &str = "t_typical[usec]";
const MEAN: &str = "t_avg[usec]";

/// The columns that can be used, the best first, with the factor to µs or Gb/s. perftest divides by 2^20 whether
/// its header says MB or MiB.
const COLUMNS: [(&str, Metric, f64); 5] = [
    (MEDIAN, Metric::Latency, 1.0),
    (MEAN, Metric::Latency, 1.0),
    ("BWaverage[Gb/sec]", Metric::Bandwidth, 1.0),
    ("BWaverage[MiB/sec]", Metric::Bandwidth, GBPS_PER_MIB),
    ("BWaverage[MB/sec]", Metric::Bandwidth, GBPS_PER_MIB),
];

/// perftest's label for a setting, and hopring's name for it.
const SETTINGS: [(&str, &str); 4] = [
    ("Device :", "device"),
    ("Number of qps :", "queue pairs"),
    ("Connection type :", "connection"),
    ("Mtu :", "MTU"),
];

struct Header {
    width: usize,
    position: usize,
    column: &'static str,
    metric: Metric,
    factor: f64,
}

#[derive(Default)]
struct Reader<'a> {
    trials: Trials,
    kind: Option<Kind>,
    header: Option<Header>,
    /// `--report-both` follows the sum with a table for each direction, and the next header is one of those.
    one_direction_follows: bool,
    /// The device on a command line that no banner has followed.
    typed_device: Option<&'a str>,
    addresses: BTreeSet<String>,
    /// The device behind each first packet number, by which the two ends of one test know each other.
    ends: BTreeMap<&'a str, String>,
    /// The devices that banners have named.
    devices: BTreeSet<String>,
}

pub fn is_program(name: &str) -> bool {
    name.starts_with("ib_") && (name.ends_with("_bw") || name.ends_with("_lat"))
}

pub fn prints(line: &Line) -> bool {
    is_header(line) || Kind::named(&line.text).is_some()
}

pub fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    let mut reader = Reader::default();
    line::each(lines, |line| reader.line(line))?;
    reader.begin(None);
    let mut trials = reader.trials.finish();
    warn_of_mixed_devices(&mut trials, &reader.devices);
    Ok(trials)
}

/// Tests that share a terminal print their banners first, so all rows seem to be the last device's.
fn warn_of_mixed_devices(trials: &mut [Trial], devices: &BTreeSet<String>) {
    let with_rows: BTreeSet<&str> = trials
        .iter()
        .filter_map(|trial| trial.setup.get("device"))
        .collect();
    if devices
        .iter()
        .all(|device| with_rows.contains(device.as_str()))
    {
        return;
    }
    let names: Vec<String> = devices.iter().map(|device| shortened(device, 24)).collect();
    let text = format!(
        "names the devices {}, but not each has a table of its own, so their results may be mixed. Save \
         each test's output in its own file",
        list(&names, 4)
    );
    for trial in trials {
        trial.caveats.insert(text.clone());
    }
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a Line) -> Result<(), Flaw> {
        if let Some(kind) = Kind::named(&line.text) {
            self.begin(Some(kind));
            if kind.verb.is_none() {
                self.trials.leave_out(&line.text);
            }
        } else if is_header(line) {
            self.header(line)?;
        } else if line.is_row() {
            self.row(line)?;
        } else if line.text.starts_with("Local results") || line.text.starts_with("Remote results")
        {
            self.one_direction_follows = true;
            // Only a two-way test has these, which tells what a table without a banner was.
            for ((metric, ..), _) in &mut self.trials.current.readings {
                if *metric == Metric::Bandwidth {
                    *metric = Metric::TwoWayBandwidth;
                }
            }
        } else if let Some(command) = line.command(is_program) {
            self.typed_device = command.option("-d", "--ib-dev");
        } else {
            self.settings(line);
        }
        Ok(())
    }

    fn begin(&mut self, kind: Option<Kind>) {
        if let Some(device) = self.trials.current.setup.get("device") {
            self.devices.insert(device.to_owned());
        }
        self.trials.begin(Some(Transport::Rdma));
        self.kind = kind;
        self.header = None;
        self.typed_device = None;
        self.addresses.clear();
    }

    fn settings(&mut self, line: &'a Line) {
        if self.kind.is_none() {
            return;
        }
        for (label, name) in SETTINGS {
            if let Some(value) = line.after(label) {
                self.trials.set(name, value.trim_end_matches("[B]"));
            }
        }
        if line.after("Connection type :") == Some("RawEth") {
            self.trials.leave_out("raw Ethernet");
        }
        if let Some(gid) = line.text.strip_prefix("GID: ") {
            self.addresses.insert(address(gid));
        }
        let Some(packet) = line.after("PSN") else {
            return;
        };
        if line.text.starts_with("local address") {
            if let Some(device) = self.trials.current.setup.get("device") {
                self.ends.insert(packet, device.to_owned());
            }
        } else if let Some(device) = self.ends.get(packet) {
            self.trials.set("device", device);
        }
    }

    fn header(&mut self, line: &Line) -> Result<(), Flaw> {
        if std::mem::take(&mut self.one_direction_follows) {
            self.header = None;
            return Ok(());
        }
        let header = Header::read(line)?;
        let typed_device = self.typed_device.take();
        let is_latency = header.metric == Metric::Latency;
        let has_banner = self
            .kind
            .is_some_and(|kind| (kind.metric == Metric::Latency) == is_latency);
        if !has_banner || (typed_device.is_some() && !self.trials.current.readings.is_empty()) {
            self.begin(None);
            self.trials.caveat("lacks the banner that names its test; a read, or a two-way test, would count double");
            if let Some(device) = typed_device {
                self.trials.set("device", device);
            }
        }
        if !self.addresses.is_empty() {
            let addresses: Vec<String> = std::mem::take(&mut self.addresses).into_iter().collect();
            self.trials.set("addresses", addresses.join(" and "));
        }
        if header.column == MEAN {
            self.trials.caveat(MEANS);
        }
        self.header = Some(header);
        Ok(())
    }

    fn row(&mut self, line: &Line) -> Result<(), Flaw> {
        let Some(header) = &self.header else {
            return Ok(());
        };
        if self.trials.current.left_out.is_some() {
            return Ok(());
        }
        let words = line.words();
        if words.len() != header.width {
            return Err(Flaw::Width {
                found: words.len(),
                wanted: header.width,
            });
        }
        let value = decimal(words[header.position])?;
        // Cycles show in a test's first row, and one of its many others may be round by chance.
        if header.column == MEDIAN
            && let [_, _, .., least, most] = words[..header.position]
            && self.trials.current.readings.is_empty()
        {
            check_not_cycles([decimal(least)?, decimal(most)?, value])?;
        }
        let metric = self.kind.map_or(header.metric, |kind| kind.metric);
        let verb = self.kind.and_then(|kind| kind.verb);
        let bytes = size(words[0])?;
        self.trials
            .add((metric, verb, bytes), value * header.factor);
        Ok(())
    }
}

impl Header {
    fn read(line: &Line) -> Result<Self, Flaw> {
        let words = line.words();
        let counts = words
            .iter()
            .take_while(|word| !word.ends_with("iterations"))
            .count()
            + 1;
        // The other names contain spaces, but all of them except `tps average` end in a bracketed unit.
        let rest = words[counts..]
            .concat()
            .replace("tpsaverage", "tpsaverage[]");
        let names: Vec<&str> = rest.split_inclusive(']').collect();
        for (column, metric, factor) in COLUMNS {
            if let Some(at) = names.iter().position(|name| *name == column) {
                return Ok(Self {
                    width: counts + names.len(),
                    position: counts + at,
                    column,
                    metric,
                    factor,
                });
            }
        }
        Err(Flaw::NoColumn(
            "a latency in usec, or a bandwidth in Gb/sec or MiB/sec",
        ))
    }
}

/// A forum's Markdown may have swallowed a `#`.
fn is_header(line: &Line) -> bool {
    let names: Vec<&str> = line
        .text
        .split(' ')
        .take(3)
        .map(|name| name.trim_start_matches('#'))
        .collect();
    matches!(
        names[..],
        ["bytes", "iterations", _] | ["bytes", "sl", "iterations"]
    ) && line.text.contains('[')
}

/// perftest prints a GID as sixteen decimal bytes. One that holds an IPv4 address is shown as that.
fn address(gid: &str) -> String {
    let Some((_, ipv4)) = gid.split_once("00:00:255:255:") else {
        return gid.into();
    };
    let bytes: Vec<&str> = ipv4
        .split(':')
        .map(|byte| byte.strip_prefix('0').unwrap_or(byte))
        .collect();
    bytes.join(".")
}
