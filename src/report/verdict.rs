//! The verdict, and the counts that it rests on.

use crate::fabric::Transport;
use crate::measure::bandwidth::judge;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Code, Severity};
use crate::record::outage;
use crate::record::run::{Away, Evidence, Outcome, Run, Status, StreamRecord, Verdict};
use crate::units::count;

pub fn conclusion(run: &Run) -> (Cell, String) {
    let (label, mut parts) = match run.verdict {
        Verdict::Pass => (Cell::new(Tone::Good, "PASS:"), Vec::new()),
        Verdict::Degraded => (
            Cell::new(Tone::Warning, "DEGRADED:"),
            vec![dead_cables(run)],
        ),
        Verdict::Fail => (Cell::new(Tone::Bad, "FAIL:"), Vec::new()),
    };
    for (severity, noun) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let number = run
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count();
        if number > 0 {
            parts.push(count(number, noun));
        }
    }
    if run.verdict == Verdict::Pass {
        parts.push(passes(run));
    } else {
        parts.extend(shortfalls(run));
    }
    parts.extend(limits(run).into_iter().map(String::from));
    (label, parts.join("; ") + ".")
}

/// What the verdict does not cover.
fn limits(run: &Run) -> Vec<&'static str> {
    let mut limits = Vec::new();
    if run.evidence.sampled {
        limits.push("longer paths were sampled");
    }
    if !run.evidence.is_streamed {
        limits.push("bandwidth was not checked");
    } else if has_finding(run, Code::BandwidthNotChecked) {
        limits.push("there was nothing to hold some bandwidth against");
    } else if has_stream(run, judge::lacks_speed) {
        limits.push("links of unknown speed were only compared with each other");
    }
    if has_stream(run, judge::is_held_back_by_processors) {
        limits
            .push("processors set the pace of streams, so they say little of the links' bandwidth");
    }
    if has_finding(run, Code::FabricBusy) {
        limits.push("the fabric was too busy for all its bandwidth to be judged");
    }
    if has_finding(run, Code::BaselinePartial) {
        limits.push("only some latencies were compared with the baseline");
    }
    if !run.hops_verified {
        limits.push("hop counts are not verified");
    }
    limits
}

fn has_stream(run: &Run, is_such: fn(&Evidence, &StreamRecord) -> bool) -> bool {
    let evidence = &run.evidence;
    evidence
        .streams
        .iter()
        .any(|stream| is_such(evidence, stream))
}

fn has_finding(run: &Run, code: Code) -> bool {
    run.findings.iter().any(|finding| finding.code == code)
}

fn count_with(outcomes: &[&Outcome], status: Status) -> usize {
    outcomes
        .iter()
        .filter(|outcome| outcome.status == status)
        .count()
}

fn required(run: &Run, transport: Transport) -> Vec<&Outcome> {
    let paths = run
        .evidence
        .paths
        .iter()
        .filter(|path| path.required && path.transport == transport);
    paths.map(|path| &path.outcome).collect()
}

fn passes(run: &Run) -> String {
    let mut tallies = Vec::new();
    for transport in [Transport::Rdma, Transport::Tcp] {
        let all = required(run, transport);
        if !all.is_empty() {
            let passed = count_with(&all, Status::Pass);
            tallies.push(format!("{passed} of {} {transport}", all.len()));
        }
    }
    if tallies.is_empty() {
        return "no required path was probed".into();
    }
    format!("{} required paths passed", tallies.join(" and "))
}

/// Only what went wrong is counted, so that no figure can read as a pass.
fn shortfalls(run: &Run) -> Vec<String> {
    let rdma = required(run, Transport::Rdma);
    let tcp = required(run, Transport::Tcp);
    let node_paths: Vec<&Outcome> = run
        .evidence
        .node_paths
        .iter()
        .map(|path| &path.outcome)
        .collect();
    let mut parts = Vec::new();
    for (all, kind) in [
        (&rdma, "required RDMA paths"),
        (&tcp, "required TCP paths"),
        (&node_paths, "pairs of node addresses"),
    ] {
        let failed = count_with(all, Status::Fail);
        if failed > 0 {
            parts.push(format!("{failed} of {} {kind} failed", all.len()));
        }
    }
    let unchecked = count_with(&rdma, Status::NotChecked) + count_with(&tcp, Status::NotChecked);
    if unchecked > 0 {
        parts.push(format!("{} not checked", count(unchecked, "required path")));
    }
    parts
}

fn dead_cables(run: &Run) -> String {
    let outage = outage::survived(run).unwrap_or_default();
    let mut parts = Vec::new();
    match run.evidence.topology.cable_labels(&outage.cables).len() {
        0 => {}
        1 => parts.push("one cable is dead".into()),
        several => parts.push(format!("{several} cables are dead")),
    }
    for node in &run.evidence.environment {
        match node.away {
            None => {}
            Some(Away::Drained) => parts.push(format!("{} is set aside", node.name)),
            Some(Away::Dead) => parts.push(format!("{} is dead", node.name)),
            Some(Away::Back) => parts.push(format!("{} has not been taken back", node.name)),
        }
    }
    parts.join(", and ")
}
