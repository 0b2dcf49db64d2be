//! The verdict, and the counts that it rests on.

use crate::fabric::Transport;
use crate::output::style::Tone;
use crate::output::table::Cell;
use crate::record::finding::{Code, Severity};
use crate::record::outage;
use crate::record::run::{Away, Outcome, Run, Status, Verdict};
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
        parts.extend((number > 0).then(|| count(number, noun)));
    }
    parts.extend(if run.verdict == Verdict::Pass {
        vec![passes(run)]
    } else {
        shortfalls(run)
    });
    parts.extend(
        run.evidence
            .sampled
            .then(|| "longer paths were sampled".into()),
    );
    parts.extend((!run.evidence.is_streamed).then(|| "bandwidth was not checked".into()));
    let is_unjudged = run
        .findings
        .iter()
        .any(|finding| finding.code == Code::BandwidthNotChecked);
    parts.extend(
        (run.evidence.is_streamed && is_unjudged)
            .then(|| "there was nothing to hold some bandwidth against".into()),
    );
    let is_busy = run
        .findings
        .iter()
        .any(|finding| finding.code == Code::FabricBusy);
    parts.extend(
        is_busy.then(|| "the fabric was too busy for all its bandwidth to be judged".into()),
    );
    parts.extend((!run.hops_verified).then(|| "hop counts are not verified".into()));
    (label, parts.join("; ") + ".")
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
    let tally = |transport| {
        let all = required(run, transport);
        let passed = all.iter().filter(|outcome| outcome.passed()).count();
        (!all.is_empty()).then(|| format!("{passed} of {} {transport}", all.len()))
    };
    match Vec::from_iter(
        [Transport::Rdma, Transport::Tcp]
            .into_iter()
            .filter_map(tally),
    )
    .join(" and ")
    {
        none if none.is_empty() => "no required path was probed".into(),
        tallies => format!("{tallies} required paths passed"),
    }
}

/// Only what went wrong is counted, so that no figure can read as a pass.
fn shortfalls(run: &Run) -> Vec<String> {
    let node_paths = Vec::from_iter(run.evidence.node_paths.iter().map(|path| &path.outcome));
    let kinds = [
        (required(run, Transport::Rdma), "required RDMA paths"),
        (required(run, Transport::Tcp), "required TCP paths"),
        (node_paths, "pairs of node addresses"),
    ];
    let with = |outcomes: &[&Outcome], status| {
        outcomes
            .iter()
            .filter(|outcome| outcome.status == status)
            .count()
    };
    let failed = kinds.iter().filter(|(all, _)| with(all, Status::Fail) > 0);
    let mut parts =
        Vec::from_iter(failed.map(|(all, kind)| {
            format!("{} of {} {kind} failed", with(all, Status::Fail), all.len())
        }));
    let unchecked: usize = kinds[..2]
        .iter()
        .map(|(all, _)| with(all, Status::NotChecked))
        .sum();
    parts.extend(
        (unchecked > 0).then(|| format!("{} not checked", count(unchecked, "required path"))),
    );
    parts
}

fn dead_cables(run: &Run) -> String {
    let outage = outage::survived(run).unwrap_or_default();
    let cables = match outage.cables.len() {
        0 => None,
        1 => Some("one cable is dead".into()),
        several => Some(format!("{several} cables are dead")),
    };
    let nodes = run.evidence.environment.iter().filter_map(|node| {
        Some(match node.away? {
            Away::Drained => format!("{} is set aside", node.name),
            Away::Dead => format!("{} is dead", node.name),
            Away::Back => format!("{} has not been taken back", node.name),
        })
    });
    Vec::from_iter(cables.into_iter().chain(nodes)).join(", and ")
}
