//! What it takes to pass. A run that is read from a file is held to the same.

use std::collections::HashSet;

use super::finding::{Code, Finding};
use super::outage;
use super::run::{Evidence, Run, Verdict};
use crate::fabric::ring;
use crate::plan::forwarding::Forwarders;
use crate::plan::probe::coverage;

pub fn of(run: &Run) -> Verdict {
    if against_a_pass(run).is_none() {
        Verdict::Pass
    } else if is_degraded(run) {
        Verdict::Degraded
    } else {
        Verdict::Fail
    }
}

/// Whether the fabric is still joined despite an outage, and nothing else is wrong.
fn is_degraded(run: &Run) -> bool {
    let Some(outage) = outage::survived(run) else {
        return false;
    };
    let errors: Vec<&Finding> = run
        .findings
        .iter()
        .filter(|finding| finding.is_error() && !is_of_a_node_that_is_away(&run.evidence, finding))
        .collect();
    if outage.cables.is_empty() {
        return errors.is_empty() && against_the_rest(&run.evidence).is_none();
    }
    errors.iter().all(|error| error.code.is_dead_cable())
}

/// Whether a finding only says that a node is out of reach which has no part in the verdict.
fn is_of_a_node_that_is_away(evidence: &Evidence, finding: &Finding) -> bool {
    if finding.code != Code::NodeUnreachable {
        return false;
    }
    evidence
        .environment
        .iter()
        .any(|node| node.away.is_some() && finding.node.as_ref() == Some(&node.name))
}

/// Why a run cannot pass. Each reason gives a finding too. They are checked here so that no gap in the diagnosis can
/// let one through.
pub fn against_a_pass(run: &Run) -> Option<&'static str> {
    let nodes = &run.evidence.environment;
    if run.findings.iter().any(Finding::is_error) {
        return Some("it lists an error");
    }
    if nodes.iter().any(|node| node.unreachable.is_some()) {
        return Some("a node was out of reach");
    }
    if nodes.iter().any(|node| node.away.is_some()) {
        return Some("a node was left out");
    }
    if run.cables.iter().any(|cable| cable.state.is_fault()) {
        return Some("a cable is faulty");
    }
    against_the_rest(&run.evidence)
}

/// What the nodes that are not away have failed to show.
fn against_the_rest(evidence: &Evidence) -> Option<&'static str> {
    if evidence
        .paths
        .iter()
        .any(|path| path.required && !path.outcome.passed())
    {
        return Some("a required path did not pass");
    }
    if evidence
        .node_paths
        .iter()
        .any(|path| !path.outcome.passed())
    {
        return Some("a node address was not reached");
    }
    if evidence
        .streams
        .iter()
        .any(|stream| stream.failure.is_some())
    {
        return Some("a stream did not finish");
    }
    if !is_complete(evidence) {
        return Some("a required path is missing");
    }
    None
}

/// Whether every required path passed, or in a sample one across every cable.
fn is_complete(evidence: &Evidence) -> bool {
    let topology = &evidence.topology;
    let passed: HashSet<_> = evidence
        .paths
        .iter()
        .filter(|path| path.outcome.passed())
        .map(|path| (path.from, path.to, path.transport))
        .collect();
    let avoided = evidence.avoided();
    let forwarders = Forwarders::of(topology, &avoided);
    for (path, transport) in coverage::paths(topology, evidence.sampled) {
        if passed.contains(&(path.from, path.to, transport))
            || !coverage::is_required(topology, &path, transport)
        {
            continue;
        }
        let is_outside_the_sample = evidence.sampled && !coverage::tests_a_cable(topology, &path);
        let is_excused = ring::is_withdrawn(topology, &path, &avoided)
            || evidence.away_on(&path).is_some()
            || forwarders.is_spare(topology, &path);
        if !is_outside_the_sample && !is_excused {
            return false;
        }
    }
    true
}
