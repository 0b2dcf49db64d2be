//! From a run's evidence to its findings and verdict. It does no I/O.
//!
//! One root cause gives one error. The nodes' own faults are found first, then the cables'; each
//! accounts for the paths that it would break. Only failures that nothing accounts for are traced
//! to a place of their own.

pub mod advice;
mod arp;
mod bandwidth;
pub mod bench;
mod cables;
#[cfg(test)]
mod card_tests;
mod cards;
mod causes;
mod chaining;
pub mod changes;
mod drift;
mod failures;
pub mod firewalls;
mod flow_control;
mod forwarding;
pub mod jobs;
mod limits;
mod link_down;
mod load;
#[cfg(test)]
mod load_tests;
mod modules;
pub mod mpi;
mod nat;
mod nodes;
mod outages;
mod overlap;
mod path_findings;
mod plugs;
pub mod preflight;
mod relays;
pub mod routers;
mod signs;
mod slow_paths;
pub mod slowdown;
#[cfg(test)]
pub mod tests;
mod unchecked;
mod unread;
pub mod upgrade;
mod upkeep;
#[cfg(test)]
mod why_tests;

use crate::measure::bandwidth::judge::Baseline;
use crate::measure::bandwidth::relays::have_overflowed;
use crate::record::chain;
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, Run, Verdict};
use crate::record::verdict;
use causes::Causes;

pub fn conclude(evidence: Evidence) -> Run {
    conclude_against(evidence, None)
}

/// `baseline` is for the streams that there is no better figure for.
pub fn conclude_against(evidence: Evidence, baseline: Baseline) -> Run {
    let mut causes = Causes::default();
    nodes::diagnose(&evidence, &mut causes);
    let cables = cables::diagnose(&evidence, &mut causes);
    arp::diagnose(&evidence, &mut causes);
    outages::diagnose(&evidence, &mut causes);
    nat::diagnose(&evidence, &mut causes);
    relays::refusals(&evidence, &mut causes);
    failures::diagnose(&evidence, &mut causes);

    let mut findings = causes.findings.clone();
    findings.extend(forwarding::diagnose(&evidence, &causes));
    findings.extend(routers::diagnose(&evidence, &cables, &causes));
    findings.extend(bandwidth::diagnose(&evidence, baseline, &causes));
    findings.extend(relays::slow(&evidence, &causes));
    findings.extend(load::diagnose(&evidence, &causes));
    if !findings.iter().any(explains_resending) && !have_overflowed(&evidence) {
        findings.extend(limits::resent(&evidence));
    }
    findings.extend(limits::diagnose(&evidence, &cables));
    findings.extend(cards::diagnose(&evidence));
    findings.extend(modules::diagnose(&evidence, &cables));
    findings.extend(flow_control::diagnose(&evidence));
    if !findings.iter().any(breaks_paths) {
        findings.extend(jobs::diagnose(&evidence));
    }
    findings.extend(unchecked::diagnose(&evidence));
    findings.extend(unread::diagnose(&evidence));
    findings.extend(upkeep::diagnose(&evidence));
    findings.extend(outages::away(&evidence));
    findings.extend(outages::detours(&evidence, &cables));
    findings.extend(advice::of(&evidence.topology));
    if let Some(upgrade) = upgrade::diagnose(&evidence) {
        // The apply that it asks for needs every node.
        findings.retain(|finding| finding.code == Code::NodeUnreachable);
        findings.push(upgrade);
    }

    let hops_verified = cables::are_verified(&evidence, &cables);
    let chain = if hops_verified {
        chain::fits(&evidence.paths)
    } else {
        Vec::new()
    };
    let mut run = Run {
        verdict: Verdict::Fail,
        hops_verified,
        findings: Vec::new(),
        chain,
        cables,
        evidence,
        bench: None,
    };
    add(&mut run, findings);
    run
}

fn breaks_paths(finding: &Finding) -> bool {
    finding.is_error() && finding.code != Code::MemlockLow
}

fn explains_resending(finding: &Finding) -> bool {
    finding.is_error() || finding.code == Code::LossUnderLoad
}

/// Adds findings to a run, and gives it the verdict that follows.
pub fn add(run: &mut Run, findings: Vec<Finding>) {
    run.findings.extend(findings);
    run.findings.sort_by_key(|finding| finding.severity);
    run.verdict = verdict::of(run);
}
