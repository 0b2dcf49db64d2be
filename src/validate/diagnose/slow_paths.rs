//! Places the streams that fell short, or lost frames, on a path whose cables have no such fault.

use std::collections::BTreeSet;

use super::causes::Causes;
use crate::fabric::{CableId, Topology};
use crate::measure::bandwidth::judge::{Measure, Shortfall};
use crate::measure::bandwidth::relays;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, StreamRecord};
use crate::units::gbps;

/// One finding for each node or cable. `slow_cables` have theirs already.
pub fn diagnose(
    evidence: &Evidence,
    shortfalls: &[Shortfall],
    causes: &Causes,
    slow_cables: &BTreeSet<CableId>,
) -> Vec<Finding> {
    let topology = &evidence.topology;
    let has_slow_relay = !relays::losers(evidence).is_empty();
    let mut faults = Vec::new();
    for (position, stream) in evidence.streams.iter().enumerate() {
        let is_explained = causes.explain(topology, stream)
            || stream
                .cables(topology)
                .iter()
                .any(|cable| slow_cables.contains(cable));
        if stream.is_of_a_cable() || is_explained {
            continue;
        }
        let short = shortfalls.iter().find(|short| short.stream == position);
        // Jobs then do without the relays, and `relay-slow` says so. That they were faster once is still a fault.
        let has_fallen = short.is_some_and(|short| short.measure == Measure::Baseline);
        if has_slow_relay && relays::is_relayed(topology, stream) && !has_fallen {
            continue;
        }
        faults.extend(fault(topology, stream, short).map(|finding| (stream, finding)));
    }
    // Loss explains a low rate.
    faults.sort_by_key(|(_, finding)| (finding.severity, finding.code != Code::TransitLossy));

    let mut findings = Vec::new();
    let mut places = BTreeSet::new();
    for (stream, finding) in faults {
        let first_cable = stream.cables(topology).into_iter().min();
        match stream.through() {
            Some(node) if places.insert((Some(node), None)) => {
                findings.push(finding.on(&topology.nodes[node].name))
            }
            None if places.insert((None, first_cable)) => {
                findings.push(finding.at_cable(topology, stream.from))
            }
            _ => {}
        }
    }
    findings
}

fn fault(topology: &Topology, stream: &StreamRecord, short: Option<&Shortfall>) -> Option<Finding> {
    let label = stream.label(topology);
    let transport = stream.transport;
    let fix = remedy(topology, stream, short);
    if let Some(loss) = stream.lossy() {
        let cause = format!(
            "A {transport} stream {label} lost {loss}, though its cables' own streams lost none."
        );
        return Some(Finding::error(Code::TransitLossy, cause, fix));
    }
    if let Some(reason) = &stream.failure {
        let cause = format!(
            "Single messages pass, but a {transport} stream {label} does not finish ({reason})."
        );
        return Some(Finding::new(
            Severity::Error,
            Code::BandwidthLow,
            cause,
            fix,
        ));
    }
    let short = short?;
    let cause = format!(
        "A stream {label} reaches {} over {transport}. {}",
        gbps(short.gbit_s),
        what_is_due(stream, short)
    );
    Some(Finding::new(short.severity, Code::BandwidthLow, cause, fix))
}

fn remedy(topology: &Topology, stream: &StreamRecord, short: Option<&Shortfall>) -> String {
    let mut fix = match stream.through() {
        Some(node) => format!(
            "Look on {} for a rate limit (`tc qdisc`, `nft list ruleset`) and for a busy processor, then on the stream's ends.",
            topology.nodes[node].name
        ),
        None => "Look on both nodes for a rate limit (`tc qdisc`, `nft list ruleset`).".into(),
    };
    if short.is_some_and(|short| short.measure == Measure::Baseline) {
        fix += " To accept the new figures, validate once with --no-baseline.";
    }
    fix
}

pub fn what_is_due(stream: &StreamRecord, short: &Shortfall) -> String {
    let due = gbps(short.due_gbit_s);
    match short.measure {
        Measure::File => format!("The file expects {due}."),
        Measure::Hardware => format!("Its links allow {due}."),
        Measure::Link => format!(
            "Its links allow {due}, and it kept only {:.0}% of a processor busy.",
            100.0 * stream.processors.unwrap_or(0.0)
        ),
        Measure::OtherCables => format!("The other streams reach {due}."),
        Measure::Baseline => format!("In the baseline it reached {due}."),
    }
}
