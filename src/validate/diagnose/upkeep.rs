//! What will go wrong at the next boot, and what the service has had to repair.

use super::preflight;
use crate::plan::setting::{LOOPBACK, Setting};
use crate::plan::wanted::for_ucx;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, NodeRecord};
use crate::units;

pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(evidence.environment.iter().filter_map(not_persistent));
    findings.extend(evidence.environment.iter().filter_map(restored));
    findings.extend(lacks_routes_for_ucx(evidence));
    for (at, port) in evidence.ports() {
        let persists = evidence.environment[at.node]
            .held()
            .is_none_or(|held| held.persist);
        if let Some(claimed) = preflight::claimed(&port.facts, persists) {
            findings.push(claimed.at(&evidence.topology, at));
        }
    }
    findings
}

fn lacks_routes_for_ucx(evidence: &Evidence) -> Option<Finding> {
    if !for_ucx::is_wanted(&evidence.topology) {
        return None;
    }
    let mut held = evidence.environment.iter().filter_map(NodeRecord::held);
    held.find(|held| !held.guides_ucx)?;
    let cause = "An earlier hopring applied this fabric, without the routes by which UCX chooses a way to each node. \
                 Some pairs of an MPI job get TCP or the long way, and need not.";
    Some(Finding::info(
        Code::UcxRoutesMissing,
        cause,
        "Run hopring apply.",
    ))
}

fn not_persistent(record: &NodeRecord) -> Option<Finding> {
    if record.config.seen()?.persistent {
        return None;
    }
    let (severity, why, fix) = if !record.held()?.persist {
        (
            Severity::Info,
            "it was applied with --no-persist",
            "Run hopring apply to keep it.",
        )
    } else if !record.facts.systemd {
        (
            Severity::Warning,
            "the node does not run systemd",
            "Run hopring apply after each boot.",
        )
    } else {
        (
            Severity::Warning,
            "hopring's boot files are missing or changed",
            "Run hopring apply.",
        )
    };
    let cause = format!("A reboot will lose the fabric: {why}.");
    Some(Finding::new(severity, Code::NotPersistent, cause, fix).on(&record.name))
}

/// networkd removes every rule and every route without a port that is not its own, whenever it configures a link.
/// That happens at each boot, and is no news.
fn restored(record: &NodeRecord) -> Option<Finding> {
    let repairs = &record.facts.repairs;
    let last = repairs.iter().map(|repair| &repair.last).max()?;
    let mut settings: Vec<&Setting> = repairs.iter().map(|repair| &repair.setting).collect();
    settings.sort_by_key(|setting| setting.stage());
    let names: Vec<String> = settings
        .iter()
        .map(|setting| setting.slot().to_string())
        .collect();
    let named = units::list(&names, 3);
    let times = match repairs.iter().map(|repair| repair.times).max()? {
        1 => String::new(),
        most => format!(" up to {most} times, last"),
    };
    let cause = format!(
        "Something removed or changed {named}. hopring's service had to put that back{times} at {last}."
    );
    let finding = if settings.iter().all(|setting| setting.port == LOOPBACK) {
        let fix = "systemd-networkd does this whenever it configures a link. hopring apply clears this note.";
        Finding::info(Code::SettingsRestored, cause, fix)
    } else {
        let fix = "Traffic may have stalled meanwhile. Look in the node's journal for what ran then. hopring apply clears this.";
        Finding::warning(Code::SettingsRestored, cause, fix)
    };
    Some(finding.on(&record.name))
}
