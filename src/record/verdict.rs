//! What it takes to pass. A run that is read from a file is held to the same.

use std::collections::HashSet;

use super::finding::{Code, Severity};
use super::outage;
use super::run::{Evidence, Run, Verdict};
use crate::fabric::ring;
use crate::plan::probe::coverage;

pub fn of(run: &Run) -> Verdict {
    if against_a_pass(run).is_none() {
        return Verdict::Pass;
    }
    let is_away = |name: &String| {
        run.evidence
            .environment
            .iter()
            .any(|node| node.name == *name && node.away.is_some())
    };
    let errors = run
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error);
    let mut errors = errors.filter(|error| {
        !(error.code == Code::NodeUnreachable && error.node.as_ref().is_some_and(is_away))
    });
    match outage::survived(run) {
        Some(outage)
            if outage.cables.is_empty()
                && errors.clone().count() == 0
                && against_the_rest(run).is_none() =>
        {
            Verdict::Degraded
        }
        Some(outage)
            if !outage.cables.is_empty() && errors.all(|error| error.code.is_dead_cable()) =>
        {
            Verdict::Degraded
        }
        _ => Verdict::Fail,
    }
}

/// Each of these gives a finding too. They are checked here so that no gap in the diagnosis can let one through.
pub fn against_a_pass(run: &Run) -> Option<&'static str> {
    let environment = &run.evidence.environment;
    let reasons = [
        (
            run.findings
                .iter()
                .any(|finding| finding.severity == Severity::Error),
            "it lists an error",
        ),
        (
            environment.iter().any(|node| node.unreachable.is_some()),
            "a node was out of reach",
        ),
        (
            environment.iter().any(|node| node.away.is_some()),
            "a node was left out",
        ),
        (
            run.cables.iter().any(|cable| cable.state.is_fault()),
            "a cable is faulty",
        ),
    ];
    reasons
        .into_iter()
        .find_map(|(holds, reason)| holds.then_some(reason))
        .or_else(|| against_the_rest(run))
}

/// What the nodes that are not away have to show.
fn against_the_rest(run: &Run) -> Option<&'static str> {
    let Evidence {
        paths, node_paths, ..
    } = &run.evidence;
    let reasons = [
        (
            paths
                .iter()
                .any(|path| path.required && !path.outcome.passed()),
            "a required path did not pass",
        ),
        (
            node_paths.iter().any(|path| !path.outcome.passed()),
            "a node address was not reached",
        ),
        (
            run.evidence
                .streams
                .iter()
                .any(|stream| stream.failure.is_some()),
            "a stream did not finish",
        ),
        (!is_complete(&run.evidence), "a required path is missing"),
    ];
    reasons
        .into_iter()
        .find_map(|(holds, reason)| holds.then_some(reason))
}

/// Whether every required path passed, or in a sample one across every cable.
fn is_complete(evidence: &Evidence) -> bool {
    let topology = &evidence.topology;
    let passed = evidence.paths.iter().filter(|path| path.outcome.passed());
    let passed: HashSet<_> = passed
        .map(|path| ([path.from, path.to], path.transport))
        .collect();
    let withdrawn = evidence.avoided();
    coverage::paths(topology, evidence.sampled)
        .into_iter()
        .all(|(path, transport)| {
            let is_due = !evidence.sampled || coverage::tests_a_cable(topology, &path);
            passed.contains(&([path.from, path.to], transport))
                || !(is_due && coverage::is_required(topology, &path, transport))
                || ring::is_withdrawn(topology, &path, &withdrawn)
                || evidence.away_on(&path).is_some()
        })
}
