//! Places the streams that fell short at their cables and directions.

use std::collections::BTreeMap;

use super::causes::Causes;
use super::{modules, signs};
use crate::fabric::PortRef;
use crate::measure::bandwidth::expected;
use crate::measure::bandwidth::judge::{self, Baseline, Busy, Measure, Phase, Shortfall};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, StreamRecord};
use crate::units::{gbps, list};

const MOST_NAMED: usize = 4;

pub fn diagnose(evidence: &Evidence, baseline: Baseline, causes: &Causes) -> Vec<Finding> {
    let topology = &evidence.topology;
    if !evidence.is_streamed {
        let cause = "No stream ran, so `expect.bandwidth` was not checked.";
        let finding = Finding::warning(
            Code::BandwidthNotChecked,
            cause,
            "Validate without --no-bandwidth and --no-latency.",
        );
        return Vec::from_iter(topology.expect.bandwidth_mbps.map(|_| finding));
    }
    let is_news = |stream: &StreamRecord| {
        let is_known = |end: PortRef| {
            causes.nodes.contains(&end.node)
                || causes.cables.contains(&topology.fabric.cable_at(end))
        };
        !is_known(stream.from) && !is_known(stream.to)
    };
    let mut all = [Phase::OneWay, Phase::BothWays]
        .map(|phase| judge::shortfalls(evidence, baseline, phase))
        .concat();
    all.retain(|short| is_news(&evidence.streams[short.stream]));
    let (busy, slow): (Vec<Shortfall>, Vec<Shortfall>) =
        all.into_iter().partition(|short| short.busy.is_some());

    let mut by_cable: BTreeMap<usize, Vec<(PortRef, &Shortfall)>> = BTreeMap::new();
    for short in &slow {
        let port = culprit(evidence, &slow, short);
        by_cable
            .entry(topology.fabric.cable_at(port))
            .or_default()
            .push((port, short));
    }
    let mut findings = Vec::from_iter(by_cable.values().map(|shorts| too_slow(evidence, shorts)));
    by_cable.retain(|_, shorts| shorts.iter().any(|(_, short)| short.is_fault()));
    let stalled = evidence
        .streams
        .iter()
        .filter(|stream| stream.failure.is_some() && is_news(stream));
    for stream in stalled {
        let is_first = |end| {
            by_cable
                .insert(topology.fabric.cable_at(end), Vec::new())
                .is_none()
        };
        if [stream.from, stream.to].map(is_first)[0] {
            findings.push(stall(evidence, stream));
        }
    }
    findings.extend(too_busy(evidence, &busy));
    findings.extend(unjudged(evidence, baseline));
    findings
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
    let is_fast = |(number, other): (usize, &StreamRecord)| {
        let was_read = if short.phase == Phase::OneWay {
            other.gbit_s
        } else {
            other.both_ways_gbit_s
        }
        .is_some();
        other.from == own.from && was_read && !slow.iter().any(|one| one.stream == number)
    };
    if evidence.streams.iter().enumerate().any(is_fast) {
        own.to
    } else {
        own.from
    }
}

fn too_slow(evidence: &Evidence, shorts: &[(PortRef, &Shortfall)]) -> Finding {
    let topology = &evidence.topology;
    let worst = shorts.iter().min_by(|(_, a), (_, b)| {
        (a.severity, a.phase)
            .cmp(&(b.severity, b.phase))
            .then(a.gbit_s.total_cmp(&b.gbit_s))
    });
    let &(mut port, worst) = worst.expect("a cable is listed for its shortfalls");
    let stream = &evidence.streams[worst.stream];
    let cable = topology.fabric.cables()[topology.fabric.cable_at(port)];
    let is_outward = |short: &Shortfall| evidence.streams[short.stream].from == cable.from;
    let back = shorts
        .iter()
        .map(|(_, short)| short)
        .find(|short| short.phase == worst.phase && is_outward(short) != is_outward(worst));
    if back.is_some() {
        port = cable.from;
    }

    let [from, to] = [stream.from, stream.to].map(|end| topology.node_name(end));
    let when = if worst.phase == Phase::BothWays {
        "While both directions run, a"
    } else {
        "A"
    };
    let back = back
        .map(|back| format!(", and {} the other way", gbps(back.gbit_s)))
        .unwrap_or_default();
    let due = gbps(worst.due_gbit_s);
    let due = match worst.measure {
        Measure::File => format!("The file expects {due}."),
        Measure::Hardware => format!("Its links allow {due}."),
        Measure::OtherCables => format!("The other streams reach {due}."),
        Measure::Baseline => format!("In the baseline it reached {due}."),
    };
    let cause = format!(
        "{when} stream from {from} to {to} reaches {} over {}{back}. {due}",
        gbps(worst.gbit_s),
        stream.transport
    );
    Finding::new(
        worst.severity,
        Code::BandwidthLow,
        cause,
        remedy(evidence, stream, worst),
    )
    .at_cable(topology, port)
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

fn stall(evidence: &Evidence, stream: &StreamRecord) -> Finding {
    let [from, to] = [stream.from, stream.to].map(|end| evidence.topology.node_name(end));
    let reason = stream.failure.as_deref().unwrap_or_default();
    let cause = format!(
        "Single messages pass, but a stream from {from} to {to} does not finish ({reason})."
    );
    let fix = "Reseat the cable, then try another. Check that both ends agree on pause and PFC.";
    Finding::error(Code::BandwidthLow, cause, fix).at_cable(&evidence.topology, stream.from)
}

fn too_busy(evidence: &Evidence, busy: &[Shortfall]) -> Option<Finding> {
    let topology = &evidence.topology;
    let cable = |short: &Shortfall| {
        topology
            .fabric
            .cable_at(evidence.streams[short.stream].from)
    };
    let mut cables = Vec::from_iter(busy.iter().map(cable));
    cables.sort_unstable();
    cables.dedup();
    let named = list(
        &Vec::from_iter(
            cables
                .iter()
                .map(|cable| topology.label(topology.fabric.cables()[*cable].from)),
        ),
        MOST_NAMED,
    );
    // A figure that the user set or the hardware gives has gone unchecked. Processors set the other figures anyway.
    let matters = |short: &Shortfall| {
        short.busy == Some(Busy::Ports)
            || matches!(short.measure, Measure::File | Measure::Hardware)
    };
    let severity = if busy.iter().any(matters) {
        Severity::Warning
    } else {
        Severity::Info
    };
    let taken = match busy.iter().any(|short| short.busy == Some(Busy::Ports)) {
        true => "Other traffic took a share of the nodes' bandwidth",
        false => "Other work kept the streams waiting for a processor",
    };
    let cause = format!("{taken}, so bandwidth was not judged at {named}.");
    let finding = Finding::new(
        severity,
        Code::FabricBusy,
        cause,
        "Validate again when the job has ended.",
    );
    (!cables.is_empty()).then_some(finding)
}
