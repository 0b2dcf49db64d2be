//! What differs between a run and an earlier one.

use std::collections::BTreeSet;

use crate::fabric::Port;
use crate::facts::counters::{self, Symptom};
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Evidence, NodeRecord, PathRecord, PortRecord, Status};

/// Nodes and ports are matched by name. Whatever got worse has the severity `worse`. Latency is left to `slowdown`,
/// which may have an older run to go by.
pub fn differences(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let mut findings = Vec::new();
    for record in now
        .environment
        .iter()
        .filter(|record| record.unreachable.is_none())
    {
        let Some(old) = before
            .environment
            .iter()
            .find(|old| old.name == record.name && old.unreachable.is_none())
        else {
            continue;
        };
        let rebooted = record.facts.boot_id != old.facts.boot_id;
        let mut note = |finding: Finding| findings.push(finding.on(&record.name));
        if rebooted {
            note(Finding::info(
                Code::Rebooted,
                format!("It has rebooted since {}.", before.time),
                "Nothing to do.",
            ));
        }
        if let Some(change) = changed(
            "kernel",
            Some(&old.facts.kernel),
            Some(&record.facts.kernel),
        ) {
            note(Finding::info(Code::KernelChanged, change, "Nothing to do."));
        }
        for port in &record.ports {
            let Port { name, rail, .. } = now.topology.port(port.at);
            let Some(was) = old
                .ports
                .iter()
                .find(|was| before.topology.port_named(was.at.node, name, *rail) == Some(was.at))
            else {
                continue;
            };
            let width = |record: &NodeRecord, port: &PortRecord| {
                record
                    .machine
                    .card(port.facts.link.pci.as_ref()?)?
                    .pci
                    .link
                    .width
            };
            let found = of_port(
                port,
                was,
                [width(old, was), width(record, port)],
                rebooted,
                worse,
            );
            findings.extend(
                found
                    .into_iter()
                    .map(|finding| finding.at_cable(&now.topology, port.at)),
            );
        }
    }
    findings.extend(lost_paths(now, before, worse));
    findings
}

/// Paths that the verdict does not rest on, but a job's exported settings may. A fault in a required one comes first.
fn lost_paths(now: &Evidence, before: &Evidence, worse: Severity) -> Option<Finding> {
    let passed: BTreeSet<_> = before
        .paths
        .iter()
        .filter(|path| path.outcome.passed())
        .map(|path| before.identity(path))
        .collect();
    let is_withdrawn =
        |path: &PathRecord| !path.required && path.outcome.status == Status::NotChecked;
    let failed = || {
        now.paths
            .iter()
            .filter(|path| !path.outcome.passed() && !is_withdrawn(path))
    };
    let lost: Vec<&PathRecord> = failed()
        .filter(|path| passed.contains(&now.identity(path)))
        .collect();
    let example = lost.first()?.label(&now.topology);
    let cause = format!(
        "Optional paths that passed before and now do not: {}, such as {example}.",
        lost.len()
    );
    let fix = "A job that was exported before may hang. Run hopring export again.";
    failed()
        .all(|path| !path.required)
        .then(|| Finding::new(worse, Code::PathLost, cause, fix))
}

fn changed<T: PartialEq + std::fmt::Display>(
    what: &str,
    was: Option<T>,
    now: Option<T>,
) -> Option<String> {
    was.zip(now)
        .filter(|(was, now)| was != now)
        .map(|(was, now)| format!("The {what} was {was}, and is now {now}."))
}

fn of_port(
    now: &PortRecord,
    was: &PortRecord,
    widths: [Option<u8>; 2],
    rebooted: bool,
    worse: Severity,
) -> Vec<Finding> {
    // What rose during the earlier run was its own probes' doing, or was reported then.
    let at_its_end = |name: &String| {
        Some(was.facts.counters.get(name)? + was.activity.seen()?.risen.get(name).unwrap_or(&0))
    };
    let (now, was, mut findings) = (&now.facts, &was.facts, Vec::new());
    let graded = |fell: bool| if fell { worse } else { Severity::Info };
    let mut note = |severity, code, change: Option<String>, fix: &str| {
        findings.extend(change.map(|cause| Finding::new(severity, code, cause, fix)))
    };
    let firmware = [was, now].map(|port| {
        let of_driver = || port.devlink.as_ref()?.versions.get("fw.version");
        of_driver().or(port.rdma.as_ref().and_then(|rdma| rdma.firmware.as_ref()))
    });
    note(
        Severity::Info,
        Code::FirmwareChanged,
        changed("firmware", firmware[0], firmware[1]),
        "Nothing to do.",
    );
    let gids = [was, now].map(|port| port.rdma.as_ref()?.gid_index);
    note(
        Severity::Warning,
        Code::GidMoved,
        changed("GID index", gids[0], gids[1]),
        "A job that pins the index will fail. Run hopring export again.",
    );
    let speed = changed("link speed in Mb/s", was.speed_mbps, now.speed_mbps);
    note(
        graded(now.speed_mbps < was.speed_mbps),
        Code::SpeedChanged,
        speed,
        "If that was not meant, reseat the cable.",
    );
    let width = changed("PCIe width", widths[0], widths[1]);
    note(
        graded(widths[1] < widths[0]),
        Code::PcieChanged,
        width,
        "If that was not meant, reseat the card.",
    );
    let rise = |(name, count): (&String, &u64)| {
        Some(format!(
            "{name} by {}",
            count
                .checked_sub(at_its_end(name)?)
                .filter(|rise| *rise > 0)?
        ))
    };
    // Probes raise timeouts wherever a path is not expected to pass, and any job raises pause frames.
    let is_news = |(name, _): &(&String, &u64)| {
        !rebooted
            && !counters::counts_timeouts(name)
            && counters::symptom(name) != Some(Symptom::Pause)
    };
    let risen: Vec<String> = now
        .counters
        .iter()
        .filter(is_news)
        .filter_map(rise)
        .collect();
    let cause = (!risen.is_empty()).then(|| format!("Counters have risen: {}.", risen.join(", ")));
    note(
        Severity::Info,
        Code::CountersRose,
        cause,
        "CRC, symbol and FEC errors point to the cable; discards, sequence errors and CNPs to congestion.",
    );
    findings
}

/// Whether a run with these findings may become the next baseline.
pub fn is_no_worse(findings: &[Finding]) -> bool {
    !findings
        .iter()
        .any(|finding| finding.code.is_regression() && finding.severity != Severity::Info)
}
