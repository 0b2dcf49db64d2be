//! Places the streams that fell short at their cables and directions, or at the nodes that they cross.

use std::collections::{BTreeMap, BTreeSet};

use super::causes::Causes;
use super::slow_paths::{self, what_is_due};
use super::{modules, signs};
use crate::fabric::{CableId, PortRef, Topology};
use crate::measure::bandwidth::expected;
use crate::measure::bandwidth::judge::{self, Baseline, Busy, Measure, Phase, Shortfall};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, Loss, StreamRecord};
use crate::units::{gbps, list};

const MOST_NAMED: usize = 4;

pub fn diagnose(evidence: &Evidence, baseline: Baseline, causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    let mut findings = Vec::new();
    if !evidence.is_streamed {
        findings.extend(not_streamed(topology));
        return findings;
    }
    let mut shortfalls = judge::shortfalls(evidence, baseline, Phase::OneWay);
    shortfalls.extend(judge::shortfalls(evidence, baseline, Phase::BothWays));
    shortfalls.retain(|short| !causes.explain(topology, &evidence.streams[short.stream]));
    let (busy, slow): (Vec<Shortfall>, Vec<Shortfall>) = shortfalls
        .into_iter()
        .partition(|short| short.busy.is_some());
    let (slow, slow_paths): (Vec<Shortfall>, Vec<Shortfall>) = slow
        .into_iter()
        .partition(|short| evidence.streams[short.stream].is_of_a_cable());

    let mut by_cable: BTreeMap<CableId, Vec<(PortRef, &Shortfall)>> = BTreeMap::new();
    let mut blamed = BTreeSet::new();
    for short in &slow {
        let port = culprit(evidence, &slow, short);
        let cable = topology.fabric.cable_at(port);
        by_cable.entry(cable).or_default().push((port, short));
        if short.is_fault() {
            blamed.insert(cable);
        }
    }
    for shortfalls in by_cable.values() {
        findings.push(too_slow(evidence, shortfalls));
    }
    for stream in &evidence.streams {
        if !stream.is_of_a_cable() || stream.failure.is_none() || causes.explain(topology, stream) {
            continue;
        }
        if blamed.insert(topology.fabric.cable_at(stream.from)) {
            findings.push(stall(topology, stream));
        }
        // Through a switch, the receiver has a cable of its own.
        blamed.insert(topology.fabric.cable_at(stream.to));
    }
    blamed.extend(by_cable.keys());
    findings.extend(slow_paths::diagnose(evidence, &slow_paths, causes, &blamed));
    findings.extend(too_busy(evidence, &busy));
    findings.extend(lossy_beside_traffic(evidence));
    findings.extend(unjudged(evidence, baseline));
    findings
}

fn not_streamed(topology: &Topology) -> Option<Finding> {
    let cause = "No stream ran, so `expect.bandwidth` was not checked.";
    let fix = "Validate without --no-bandwidth and --no-latency.";
    if topology.expect.bandwidth_mbps.is_some() {
        return Some(Finding::warning(Code::BandwidthNotChecked, cause, fix));
    }
    None
}

fn unjudged(evidence: &Evidence, baseline: Baseline) -> Option<Finding> {
    let stream = evidence
        .streams
        .iter()
        .find(|stream| judge::lacks_measure(evidence, baseline, stream))?;
    let cause = "This cable was streamed, but there is no figure, like cable or baseline to hold its rate against.";
    let fix = "See that the rate is what you expect, and set `expect.bandwidth`.";
    Some(
        Finding::info(Code::BandwidthNotChecked, cause, fix)
            .at_cable(&evidence.topology, stream.from),
    )
}

/// The port that sends. Through a switch it is the receiver instead, if the sender reaches some other port at speed.
fn culprit(evidence: &Evidence, slow: &[Shortfall], short: &Shortfall) -> PortRef {
    let own = &evidence.streams[short.stream];
    for (number, other) in evidence.streams.iter().enumerate() {
        let rate = match short.phase {
            Phase::OneWay => other.gbit_s,
            Phase::BothWays => other.both_ways_gbit_s,
        };
        if other.is_of_a_cable()
            && other.from == own.from
            && rate.is_some()
            && slow.iter().all(|one| one.stream != number)
        {
            return own.to;
        }
    }
    own.from
}

/// One finding for the shortfalls of one cable, each of which comes with the port that is blamed for it.
fn too_slow(evidence: &Evidence, shortfalls: &[(PortRef, &Shortfall)]) -> Finding {
    let topology = &evidence.topology;
    let &(mut port, worst) = shortfalls
        .iter()
        .min_by(|(_, a), (_, b)| {
            let by_kind = (a.severity, a.phase).cmp(&(b.severity, b.phase));
            by_kind.then_with(|| a.gbit_s.total_cmp(&b.gbit_s))
        })
        .expect("a cable is listed for its shortfalls");
    let stream = &evidence.streams[worst.stream];
    let first_end = topology.fabric.cables()[topology.fabric.cable_at(port)].from;
    let opposite = shortfalls.iter().find(|(_, short)| {
        let is_outward = evidence.streams[short.stream].from == first_end;
        short.phase == worst.phase && is_outward != (stream.from == first_end)
    });
    let mut back = String::new();
    if let Some((_, opposite)) = opposite {
        port = first_end;
        back = format!(", and {} the other way", gbps(opposite.gbit_s));
    }

    let when = match worst.phase {
        Phase::OneWay => "A",
        Phase::BothWays => "While both directions run, a",
    };
    let cause = format!(
        "{when} stream from {} to {} reaches {} over {}{back}. {}",
        topology.node_name(stream.from),
        topology.node_name(stream.to),
        gbps(worst.gbit_s),
        stream.transport,
        what_is_due(stream, worst)
    );
    let fix = remedy(evidence, stream, worst);
    Finding::new(worst.severity, Code::BandwidthLow, cause, fix).at_cable(topology, port)
}

/// Names a cause only where the run saw a sign of it.
fn remedy(evidence: &Evidence, stream: &StreamRecord, short: &Shortfall) -> String {
    let ends = [stream.from, stream.to];
    let signs = signs::at(evidence, &ends);
    let underrated = ends
        .iter()
        .find_map(|end| modules::underrated(evidence, *end));
    let allowed = expected::of_hardware(evidence, ends, stream.transport);
    if let Some(allowed) = allowed.filter(|allowed| *allowed < short.due_gbit_s) {
        format!(
            "The link's speed and PCIe allow only {}. See hopring inspect, or lower `expect.bandwidth`.",
            gbps(allowed)
        )
    } else if let Some(sign) = signs.first() {
        sign.explained(evidence)
    } else if let Some(Finding { cause, fix, .. }) = underrated {
        format!("{cause} {fix}")
    } else if short.phase == Phase::BothWays {
        "One direction alone is fast enough, so the cable is not the likely cause. See hopring inspect for the slot and \
         the IOMMU."
            .into()
    } else if allowed.is_some() {
        "No error counter rose, so suspect a card before the cable. Power cycle both nodes with the cable in, and update \
         the cards' firmware."
            .into()
    } else if short.measure == Measure::Baseline {
        "Check that the nodes were idle. To accept the new figures, validate once with --no-baseline.".into()
    } else {
        "No error counter rose. Look for a rate limit on either port (`tc qdisc`) and for a busy processor, then try \
         another cable."
            .into()
    }
}

fn stall(topology: &Topology, stream: &StreamRecord) -> Finding {
    let from = topology.node_name(stream.from);
    let to = topology.node_name(stream.to);
    let reason = stream.failure.as_deref().unwrap_or_default();
    let cause = format!(
        "Single messages pass, but a stream from {from} to {to} does not finish ({reason})."
    );
    let fix = "Reseat the cable, then try another. Check that both ends agree on pause and PFC.";
    Finding::error(Code::BandwidthLow, cause, fix).at_cable(topology, stream.from)
}

fn too_busy(evidence: &Evidence, busy: &[Shortfall]) -> Option<Finding> {
    if busy.is_empty() {
        return None;
    }
    let topology = &evidence.topology;
    let cables: BTreeSet<CableId> = busy
        .iter()
        .map(|short| {
            topology
                .fabric
                .cable_at(evidence.streams[short.stream].from)
        })
        .collect();
    let labels: Vec<String> = cables
        .iter()
        .map(|cable| topology.label(topology.fabric.cables()[*cable].from))
        .collect();
    let had_other_traffic = busy.iter().any(|short| short.busy == Some(Busy::Ports));
    // A figure that the user set or the hardware gives has gone unchecked. Processors set the other figures anyway.
    let missed_a_figure = busy
        .iter()
        .any(|short| matches!(short.measure, Measure::File | Measure::Hardware));
    let severity = if had_other_traffic || missed_a_figure {
        Severity::Warning
    } else {
        Severity::Info
    };
    let why = if had_other_traffic {
        "Other traffic took a share of the nodes' bandwidth"
    } else {
        "Other work kept the streams waiting for a processor"
    };
    let cause = format!(
        "{why}, so bandwidth was not judged at {}.",
        list(&labels, MOST_NAMED)
    );
    Some(Finding::new(
        severity,
        Code::FabricBusy,
        cause,
        "Validate again when the job has ended.",
    ))
}

fn lossy_beside_traffic(evidence: &Evidence) -> Option<Finding> {
    let stream = evidence
        .streams
        .iter()
        .find(|stream| stream.loss == Loss::BesideTraffic)?;
    let cause = format!(
        "A stream {} lost frames, but other traffic may have filled the queues, so loss was not judged.",
        stream.label(&evidence.topology)
    );
    Some(Finding::warning(
        Code::FabricBusy,
        cause,
        "Validate again when the job has ended.",
    ))
}
