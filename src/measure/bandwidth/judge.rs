//! Holds each stream against the best figure that there is for it.

use super::expected;
use crate::record::finding::Severity;
use crate::record::run::{Evidence, StreamRecord};

/// Under these shares of what the hardware allows, a stream is an error and a warning.
const OF_HARDWARE: [f64; 2] = [0.5, 0.8];
/// The same, of what other cables reach. Processors set that pace, and two sound ones can differ by half.
const OF_OTHERS: [f64; 2] = [0.25, 0.4];
/// Under this share of its own earlier reading, a stream has regressed.
const OF_BASELINE: f64 = 0.25;
/// The same on cards, whose readings hardly vary.
const OF_BASELINE_ON_CARDS: f64 = 0.9;
/// Waiting for a processor excuses no more than this share of a stream's pace.
const MOST_STARVED: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    OneWay,
    BothWays,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    File,
    Hardware,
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
    /// With other traffic.
    Ports,
    Processors,
}

impl Shortfall {
    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Error && self.busy.is_none()
    }
}

/// An earlier run, and the severity of whatever is worse than in it.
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
    let file = expected::of_file(evidence, record.from);
    let gbit_s = match (phase, hardware) {
        (Phase::BothWays, Some(_)) => record.both_ways_gbit_s?,
        _ => reading(evidence, record, phase)?,
    };
    let starved = record.starved[phase as usize]
        .unwrap_or(0.0)
        .min(MOST_STARVED);
    let below = |measure, due_gbit_s: f64, [error, warning]: [f64; 2], worst| {
        let severity = if gbit_s < error * due_gbit_s {
            worst
        } else {
            Severity::Warning
        };
        let enough = warning * due_gbit_s;
        let busy = if gbit_s + record.background_gbit_s.unwrap_or(0.0) >= enough {
            Some(Busy::Ports)
        } else {
            (gbit_s >= enough * (1.0 - starved)).then_some(Busy::Processors)
        };
        (gbit_s < enough).then_some(Shortfall {
            stream,
            phase,
            severity,
            gbit_s,
            measure,
            due_gbit_s,
            busy,
        })
    };
    let of_baseline = || {
        let (before, worse) = baseline.filter(|_| phase == Phase::OneWay)?;
        let share = if hardware.is_some() {
            OF_BASELINE_ON_CARDS
        } else {
            OF_BASELINE
        };
        below(
            Measure::Baseline,
            earlier(evidence, before, record)?,
            [share; 2],
            worse,
        )
    };
    let of_figure = match (file, hardware) {
        (Some(least), _) if phase == Phase::OneWay => {
            below(Measure::File, least, [1.0; 2], Severity::Error)
        }
        (Some(least), Some(_)) => below(Measure::File, least, OF_HARDWARE, Severity::Error),
        (None, Some(allowed)) => below(Measure::Hardware, allowed, OF_HARDWARE, Severity::Error),
        (_, None) => others(evidence, record, phase)
            .and_then(|due| below(Measure::OtherCables, due, OF_OTHERS, Severity::Error)),
    };
    of_figure
        .into_iter()
        .chain(of_baseline())
        .min_by_key(|short| (short.busy.is_some(), short.severity))
}

/// Whether a stream has nothing to be held against but its own way back.
pub fn lacks_measure(evidence: &Evidence, baseline: Baseline, record: &StreamRecord) -> bool {
    expected::of_file(evidence, record.from).is_none()
        && expected::of_hardware(evidence, [record.from, record.to], record.transport).is_none()
        && alike(evidence, record).all(|other| (other.from, other.to) == (record.to, record.from))
        && baseline
            .and_then(|(before, _)| earlier(evidence, before, record))
            .is_none()
}

/// Both ways, it is the mean of the two directions, since processors do not share their time fairly between them.
fn reading(evidence: &Evidence, record: &StreamRecord, phase: Phase) -> Option<f64> {
    match phase {
        Phase::OneWay => record.gbit_s,
        Phase::BothWays => {
            let back = evidence
                .streams
                .iter()
                .find(|back| (back.from, back.to) == (record.to, record.from))?;
            Some((record.both_ways_gbit_s? + back.both_ways_gbit_s?) / 2.0)
        }
    }
}

/// The other streams over like ports.
fn alike<'a>(
    evidence: &'a Evidence,
    record: &'a StreamRecord,
) -> impl Iterator<Item = &'a StreamRecord> {
    let kind = move |stream: &StreamRecord| {
        let ports = [stream.from, stream.to].map(|end| evidence.port(end).map(|port| &port.facts));
        let speed = ports
            .iter()
            .map(|port| port.and_then(|port| port.speed_mbps))
            .min();
        let has_cards = ports
            .iter()
            .all(|port| port.is_some_and(|port| port.has_hardware_rdma()));
        let is_lan = evidence.topology.fabric.segment(stream.from).tcp_only;
        (
            stream.transport,
            speed,
            has_cards,
            is_lan,
            evidence.topology.port(stream.from).mtu,
        )
    };
    let own = kind(record);
    evidence
        .streams
        .iter()
        .filter(move |other| !std::ptr::eq(*other, record) && kind(other) == own)
}

/// Their upper quartile. On a switch of three, one slow cable slows most of them.
fn others(evidence: &Evidence, record: &StreamRecord, phase: Phase) -> Option<f64> {
    let mut readings =
        Vec::from_iter(alike(evidence, record).filter_map(|other| reading(evidence, other, phase)));
    readings.sort_by(f64::total_cmp);
    readings
        .get((3 * readings.len().checked_sub(1)?).div_ceil(4))
        .copied()
}

fn earlier(now: &Evidence, before: &Evidence, record: &StreamRecord) -> Option<f64> {
    let identity = |evidence: &Evidence, stream: &StreamRecord| {
        (
            [stream.from, stream.to].map(|end| evidence.topology.label(end)),
            stream.transport,
        )
    };
    let own = identity(now, record);
    before
        .streams
        .iter()
        .find(|old| {
            identity(before, old) == own
                && old
                    .background_gbit_s
                    .is_none_or(|busy| Some(busy) < old.gbit_s)
        })?
        .gbit_s
}
