//! What differs between a run and an earlier one.

use std::collections::BTreeSet;

use super::slowdown;
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::run::{Evidence, NodeRecord, PathRecord, PortRecord};
use crate::fabric::PortRef;

/// Nodes and ports are matched by name. Whatever got worse has the severity `worse`.
pub fn differences(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (node, record) in now.environment.iter().enumerate().filter(|(_, record)| record.unreachable.is_none()) {
        let Some(old) = before.environment.iter().find(|old| old.name == record.name && old.unreachable.is_none())
        else {
            continue;
        };
        let rebooted = record.facts.boot_id != old.facts.boot_id;
        let mut note = |finding: Finding| findings.push(finding.on(&record.name));
        if rebooted {
            note(Finding::info("rebooted", format!("It has rebooted since {}.", before.time), "Nothing to do."));
        }
        if let Some(change) = changed("kernel", Some(&old.facts.kernel), Some(&record.facts.kernel)) {
            note(Finding::info("kernel-changed", change, "Nothing to do."));
        }
        for port in &record.ports {
            let Some(was) = old.ports.iter().find(|was| (was.side, was.rail) == (port.side, port.rail)) else {
                continue;
            };
            let width = |record: &NodeRecord, port: &PortRecord| {
                record.machine.card(port.facts.link.pci.as_ref()?)?.pci.link.width
            };
            let found = of_port(port, was, [width(old, was), width(record, port)], rebooted, worse);
            findings.extend(
                found
                    .into_iter()
                    .map(|finding| finding.at_cable(&now.topology, PortRef { node, side: port.side, rail: port.rail })),
            );
        }
    }
    findings.extend(lost_paths(now, before, worse));
    findings.extend(slowdown::findings(now, before, worse));
    findings
}

/// Paths that the verdict does not rest on, but a job's exported settings may. A fault in a required one comes first.
fn lost_paths(now: &Evidence, before: &Evidence, worse: Severity) -> Option<Finding> {
    let passed: BTreeSet<_> =
        before.paths.iter().filter(|path| path.outcome.passed()).map(PathRecord::identity).collect();
    let failed = || now.paths.iter().filter(|path| !path.outcome.passed());
    let lost: Vec<&PathRecord> = failed().filter(|path| passed.contains(&path.identity())).collect();
    let PathRecord { transport, from, from_side, to, to_side, .. } = lost.first()?;
    let cause = format!(
        "Optional paths that passed before and now do not: {}, such as {transport} from {from} {from_side} to {to} {to_side}.",
        lost.len()
    );
    let fix = "A job that was exported before may hang. Run hopring export again.";
    failed().all(|path| !path.required).then(|| Finding::new(worse, "path-lost", cause, fix))
}

fn changed<T: PartialEq + std::fmt::Display>(what: &str, was: Option<T>, now: Option<T>) -> Option<String> {
    was.zip(now).filter(|(was, now)| was != now).map(|(was, now)| format!("The {what} was {was}, and is now {now}."))
}

fn of_port(
    now: &PortRecord,
    was: &PortRecord,
    widths: [Option<u8>; 2],
    rebooted: bool,
    worse: Severity,
) -> Vec<Finding> {
    let (now, was, mut findings) = (&now.facts, &was.facts, Vec::new());
    let graded = |fell: bool| if fell { worse } else { Severity::Info };
    let mut note = |severity, code, change: Option<String>, fix: &str| {
        findings.extend(change.map(|cause| Finding::new(severity, code, cause, fix)))
    };
    let firmware = [was, now].map(|port| {
        let of_driver = || port.devlink.as_ref()?.versions.get("fw.version");
        of_driver().or(port.rdma.as_ref().and_then(|rdma| rdma.firmware.as_ref()))
    });
    note(Severity::Info, "firmware-changed", changed("firmware", firmware[0], firmware[1]), "Nothing to do.");
    let gids = [was, now].map(|port| port.rdma.as_ref()?.gid_index);
    note(
        Severity::Warning,
        "gid-moved",
        changed("GID index", gids[0], gids[1]),
        "A job that pins the index will fail. Run hopring export again.",
    );
    let speed = changed("link speed in Mb/s", was.speed_mbps, now.speed_mbps);
    note(graded(now.speed_mbps < was.speed_mbps), "speed-changed", speed, "If that was not meant, reseat the cable.");
    let width = changed("PCIe width", widths[0], widths[1]);
    note(graded(widths[1] < widths[0]), "pcie-changed", width, "If that was not meant, reseat the card.");
    let rise = |(name, count): (&String, &u64)| {
        Some(format!("{name} by {}", count.checked_sub(*was.counters.get(name)?).filter(|rise| *rise > 0)?))
    };
    let risen: Vec<String> = now.counters.iter().filter(|_| !rebooted).filter_map(rise).collect();
    let cause = (!risen.is_empty()).then(|| format!("Counters have risen: {}.", risen.join(", ")));
    note(
        Severity::Info,
        "counters-rose",
        cause,
        "CRC errors point to the cable; sequence errors and CNPs to congestion.",
    );
    findings
}

/// Whether a run with these findings may become the next baseline.
pub fn is_no_worse(findings: &[Finding]) -> bool {
    let regression = |finding: &Finding| {
        ["speed-changed", "pcie-changed", "path-lost", "latency-regressed", "baseline-unusable"]
            .contains(&finding.code.as_str())
    };
    !findings.iter().any(|finding| regression(finding) && finding.severity != Severity::Info)
}
