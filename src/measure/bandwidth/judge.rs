//! Holds each stream against the best figure that there is for it.

use super::expected;
use crate::fabric::Transport;
use crate::record::finding::Severity;
use crate::record::run::{Evidence, StreamRecord};

/// Under these shares of the rate that it is due, a stream is an error and a warning.
#[derive(Clone, Copy)]
struct Shares {
    error: f64,
    warning: f64,
}

impl Shares {
    const fn new(error: f64, warning: f64) -> Self {
        Self { error, warning }
    }
}

/// The file's own limit is to be met in full.
const OF_FILE: Shares = Shares::new(1.0, 1.0);
/// The shares of what the hardware allows.
const OF_HARDWARE: Shares = Shares::new(0.5, 0.8);
/// The shares of what other cables reach. Processors set that pace, and two sound ones can differ by half.
const OF_OTHERS: Shares = Shares::new(0.25, 0.4);
/// The shares of the link's speed, for TCP and Soft-RoCE where processors do not set their pace.
const OF_LINK: Shares = Shares::new(0.1, 0.4);
/// The shares of a stream's own earlier reading.
const OF_BASELINE: Shares = Shares::new(0.25, 0.25);
/// The same where processors set its pace, as other work on them may have changed.
const OF_BASELINE_ON_PROCESSORS: Shares = Shares::new(0.1, 0.25);
/// The same on cards, whose readings hardly vary.
const OF_BASELINE_ON_CARDS: Shares = Shares::new(0.5, 0.9);
/// A path is read beside others, and crosses a node that may be slower than its cables.
const PATH_OF_HARDWARE: Shares = Shares::new(0.25, 0.5);
const PATH_OF_OTHERS: Shares = Shares::new(0.1, 0.1);
/// Waiting for a processor excuses no more than this share of a stream's pace.
pub const MOST_STARVED: f64 = 0.8;
/// Processors set the pace of a stream that keeps so many busy at its ends. Much of its work is done in interrupts
/// and in other nodes, where it is not counted.
const PACING_PROCESSORS: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    OneWay,
    BothWays,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    File,
    Hardware,
    Link,
    OtherCables,
    Baseline,
}

/// A reading that is too low.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    /// The stream's position in the evidence.
    pub stream: usize,
    pub phase: Phase,
    pub severity: Severity,
    pub gbit_s: f64,
    pub measure: Measure,
    pub due_gbit_s: f64,
    /// What makes up the difference, so that the reading says nothing of the cable.
    pub busy: Option<Busy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busy {
    /// The ports carry other traffic.
    Ports,
    Processors,
}

impl Shortfall {
    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Error && self.busy.is_none()
    }
}

/// An earlier run, and the severity of being a little worse than in it. A large fall is always an error.
pub type Baseline<'a> = Option<(&'a Evidence, Severity)>;

pub fn shortfalls(evidence: &Evidence, baseline: Baseline, phase: Phase) -> Vec<Shortfall> {
    (0..evidence.streams.len())
        .filter_map(|stream| shortfall(evidence, baseline, stream, phase))
        .collect()
}

fn shortfall(
    evidence: &Evidence,
    baseline: Baseline,
    stream: usize,
    phase: Phase,
) -> Option<Shortfall> {
    let record = &evidence.streams[stream];
    let hardware = expected::of_hardware(evidence, [record.from, record.to], record.transport);
    let gbit_s = match (phase, hardware) {
        (Phase::BothWays, Some(_)) => record.both_ways_gbit_s?,
        _ => reading(evidence, record, phase)?,
    };
    let mut dues = Vec::new();
    dues.extend(due_by_best_figure(evidence, record, phase, hardware));
    if phase == Phase::OneWay {
        dues.extend(due_by_link(evidence, record));
        dues.extend(due_by_baseline(
            evidence,
            baseline,
            record,
            hardware.is_some(),
        ));
    }
    let mut shortfalls = Vec::new();
    for due in dues {
        let enough = due.shares.warning * due.gbit_s;
        if gbit_s < enough {
            shortfalls.push(Shortfall {
                stream,
                phase,
                severity: due.severity_of(gbit_s),
                gbit_s,
                measure: due.measure,
                due_gbit_s: due.gbit_s,
                busy: excuse(record, phase, gbit_s, enough),
            });
        }
    }
    shortfalls
        .into_iter()
        .min_by_key(|short| (short.busy.is_some(), short.severity))
}

/// A rate that a stream is held against.
struct Due {
    measure: Measure,
    gbit_s: f64,
    shares: Shares,
    /// The severity of a reading between the two shares.
    mildest: Severity,
}

impl Due {
    fn severity_of(&self, reading: f64) -> Severity {
        if reading < self.shares.error * self.gbit_s {
            Severity::Error
        } else {
            self.mildest
        }
    }
}

/// The file's limit comes first, then what the `hardware` allows, then what other cables reach.
fn due_by_best_figure(
    evidence: &Evidence,
    record: &StreamRecord,
    phase: Phase,
    hardware: Option<f64>,
) -> Option<Due> {
    let file = expected::of_file(evidence, record.from);
    let (measure, gbit_s, shares) = match (file, hardware) {
        (_, Some(allowed)) if !record.is_of_a_cable() => {
            (Measure::Hardware, allowed, PATH_OF_HARDWARE)
        }
        (_, None) if !record.is_of_a_cable() => (
            Measure::OtherCables,
            others(evidence, record, phase)?,
            PATH_OF_OTHERS,
        ),
        (Some(least), _) if phase == Phase::OneWay => (Measure::File, least, OF_FILE),
        (Some(least), Some(_)) => (Measure::File, least, OF_HARDWARE),
        (None, Some(allowed)) => (Measure::Hardware, allowed, OF_HARDWARE),
        (_, None) => (
            Measure::OtherCables,
            others(evidence, record, phase)?,
            OF_OTHERS,
        ),
    };
    Some(Due {
        measure,
        gbit_s,
        shares,
        mildest: Severity::Warning,
    })
}

fn due_by_link(evidence: &Evidence, record: &StreamRecord) -> Option<Due> {
    if is_paced_by_processors(record) {
        return None;
    }
    Some(Due {
        measure: Measure::Link,
        gbit_s: link_to_reach(evidence, record)?,
        shares: OF_LINK,
        mildest: Severity::Warning,
    })
}

/// The speed of the links, for a stream that has no figure from the file or the hardware.
fn link_to_reach(evidence: &Evidence, record: &StreamRecord) -> Option<f64> {
    if expected::of_stream(evidence, record).is_some() {
        return None;
    }
    // An owner who has set a figure does not expect more of a path than of a cable.
    expected::of_file(evidence, record.from).or(expected::of_links(evidence, record))
}

fn is_paced_by_processors(record: &StreamRecord) -> bool {
    record.processors >= Some(PACING_PROCESSORS)
}

/// Whether a stream stayed too far under its links' speed to vouch for that, because processors set its pace.
pub fn is_held_back_by_processors(evidence: &Evidence, record: &StreamRecord) -> bool {
    let enough = link_to_reach(evidence, record).map(|speed| OF_LINK.warning * speed);
    is_paced_by_processors(record) && record.gbit_s < enough
}

/// Whether a stream can be held only against other streams, since no port on its way states a speed.
pub fn lacks_speed(evidence: &Evidence, record: &StreamRecord) -> bool {
    expected::of_stream(evidence, record).is_none() && link_to_reach(evidence, record).is_none()
}

fn due_by_baseline(
    evidence: &Evidence,
    baseline: Baseline,
    record: &StreamRecord,
    is_on_cards: bool,
) -> Option<Due> {
    let (before, mildest) = baseline?;
    let shares = if is_on_cards && record.is_of_a_cable() {
        OF_BASELINE_ON_CARDS
    } else if is_paced_by_processors(record) {
        OF_BASELINE_ON_PROCESSORS
    } else {
        OF_BASELINE
    };
    Some(Due {
        measure: Measure::Baseline,
        gbit_s: earlier(evidence, before, record)?,
        shares,
        mildest,
    })
}

/// What, if anything, makes up the difference between a reading and `enough`.
fn excuse(record: &StreamRecord, phase: Phase, gbit_s: f64, enough: f64) -> Option<Busy> {
    let background = record.background_gbit_s.unwrap_or(0.0);
    let starved = record.starved[phase as usize].unwrap_or(0.0);
    if gbit_s + background >= enough {
        Some(Busy::Ports)
    } else if gbit_s >= enough * (1.0 - starved.min(MOST_STARVED)) {
        Some(Busy::Processors)
    } else {
        None
    }
}

/// Whether a stream has nothing to be held against but its own way back.
pub fn lacks_measure(evidence: &Evidence, baseline: Baseline, record: &StreamRecord) -> bool {
    record.is_of_a_cable()
        && lacks_speed(evidence, record)
        && alike(evidence, record).all(|other| is_way_back(other, record))
        && baseline
            .and_then(|(before, _)| earlier(evidence, before, record))
            .is_none()
}

fn is_way_back(back: &StreamRecord, out: &StreamRecord) -> bool {
    back.is_of_a_cable() && back.from == out.to && back.to == out.from
}

/// A stream's rate. Both ways, it is the mean of the two directions, since processors do not share their time fairly between them.
fn reading(evidence: &Evidence, record: &StreamRecord, phase: Phase) -> Option<f64> {
    match phase {
        Phase::OneWay => record.gbit_s,
        Phase::BothWays => {
            let back = evidence
                .streams
                .iter()
                .find(|back| is_way_back(back, record))?;
            Some((record.both_ways_gbit_s? + back.both_ways_gbit_s?) / 2.0)
        }
    }
}

/// What streams must have in common to be held against each other.
#[derive(PartialEq)]
struct Class {
    transport: Transport,
    speed_mbps: Option<u32>,
    has_cards: bool,
    is_lan: bool,
    mtu: u32,
}

fn class(evidence: &Evidence, stream: &StreamRecord) -> Class {
    let mut speeds = Vec::new();
    let mut has_cards = true;
    for end in [stream.from, stream.to] {
        let port = evidence.port(end);
        speeds.push(port.and_then(|port| port.facts.speed_mbps));
        has_cards &= port.is_some_and(|port| port.facts.has_hardware_rdma());
    }
    Class {
        transport: stream.transport,
        speed_mbps: speeds[0].min(speeds[1]),
        has_cards,
        is_lan: evidence.topology.fabric.segment(stream.from).tcp_only,
        mtu: evidence.topology.port(stream.from).mtu,
    }
}

/// The other streams over like ports. A cable is held only against cables.
fn alike<'a>(
    evidence: &'a Evidence,
    record: &'a StreamRecord,
) -> impl Iterator<Item = &'a StreamRecord> {
    let own = class(evidence, record);
    evidence
        .streams
        .iter()
        .filter(|other| other.is_of_a_cable() || !record.is_of_a_cable())
        .filter(move |other| !std::ptr::eq(*other, record) && class(evidence, other) == own)
}

/// The upper quartile of the streams that are alike. On a switch of three, one slow cable slows most of them.
fn others(evidence: &Evidence, record: &StreamRecord, phase: Phase) -> Option<f64> {
    let mut readings: Vec<f64> = alike(evidence, record)
        .filter_map(|other| reading(evidence, other, phase))
        .collect();
    readings.sort_by(f64::total_cmp);
    let last = readings.len().checked_sub(1)?;
    Some(readings[(3 * last).div_ceil(4)])
}

/// The same stream's reading in an earlier run, unless other traffic may have outweighed it then.
fn earlier(now: &Evidence, before: &Evidence, record: &StreamRecord) -> Option<f64> {
    let own = identity(now, record);
    for old in &before.streams {
        if old.is_of_a_cable() != record.is_of_a_cable()
            || old.joins_node_addresses() != record.joins_node_addresses()
        {
            continue;
        }
        let was_clear = old
            .background_gbit_s
            .is_none_or(|busy| Some(busy) < old.gbit_s);
        if was_clear && identity(before, old) == own {
            return old.gbit_s;
        }
    }
    None
}

/// What a stream is known by from one run to the next.
fn identity(evidence: &Evidence, stream: &StreamRecord) -> ([String; 3], Transport) {
    let topology = &evidence.topology;
    let names = [
        topology.label(stream.from),
        topology.label(stream.to),
        stream.label(topology),
    ];
    (names, stream.transport)
}
