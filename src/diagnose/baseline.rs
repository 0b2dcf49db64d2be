//! What differs between a run and an earlier one.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::finding::{Finding, Severity};
use crate::model::run::{Evidence, Latency, NodeRecord, Path, PortRecord, Transport};
use crate::model::{Place, Rail, Side};
use crate::plan::geometry;

/// A median must also have grown by this factor to count.
const SLOWER: f64 = 1.25;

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
                    .map(|finding| finding.at_cable(&now.topology, Place { node, side: port.side, rail: port.rail })),
            );
        }
    }
    findings.extend(lost_paths(now, before, worse));
    findings.extend(latency(now, before, worse));
    findings
}

fn identity(path: &Path) -> (&str, Side, &str, Side, Rail, Transport) {
    (&path.from, path.from_side, &path.to, path.to_side, path.rail, path.transport)
}

/// Paths that the verdict does not rest on, but a job's exported settings may. A fault in a required one comes first.
fn lost_paths(now: &Evidence, before: &Evidence, worse: Severity) -> Option<Finding> {
    let passed: BTreeSet<_> = before.paths.iter().filter(|path| path.outcome.passed()).map(identity).collect();
    let failed = || now.paths.iter().filter(|path| !path.outcome.passed());
    let lost: Vec<&Path> = failed().filter(|path| passed.contains(&identity(path))).collect();
    let Path { transport, from, from_side, to, to_side, .. } = lost.first()?;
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

/// A cable, or the way through a node, is slower if in both directions even the fastest round trip
/// is slower than 99% were before.
fn latency(now: &Evidence, before: &Evidence, worse: Severity) -> Vec<Finding> {
    let timed = before.paths.iter().filter_map(|path| Some((path, path.latency_us.as_ref()?)));
    let old: BTreeMap<_, &Latency> = timed.map(|(path, latency)| ((identity(path), latency.polled), latency)).collect();
    // The best transport that passed, by the cables that its paths cross.
    let mut stretches: BTreeMap<Vec<usize>, Vec<(&Path, &Latency)>> = BTreeMap::new();
    for (path, latency) in
        now.paths.iter().filter(|p| p.is_facing() && p.hops <= 2).filter_map(|p| Some((p, p.latency_us.as_ref()?)))
    {
        let cables = path.cables.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        stretches.entry(cables).or_default().push((path, latency));
    }
    let (mut findings, mut slow, mut compared, total) = (Vec::new(), BTreeSet::new(), 0, stretches.len());
    let mut stretches = Vec::from_iter(stretches);
    stretches.sort_by_key(|(cables, _)| cables.len());
    for (cables, paths) in stretches {
        let best = paths.iter().map(|(path, _)| path.transport).min();
        let pairs = paths.iter().filter(|(path, _)| Some(path.transport) == best);
        let Some(pairs) = pairs
            .map(|(path, new)| Some((*path, *new, *old.get(&(identity(path), new.polled))?)))
            .collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        compared += 1;
        let is_slower = pairs.iter().all(|(_, new, old)| new.min > old.p99 && new.p50 > SLOWER * old.p50);
        if is_slower && !cables.iter().any(|cable| slow.contains(cable)) {
            let (path, new, old) =
                pairs.iter().min_by_key(|(path, ..)| path.from_side == Side::West).expect("a stretch has a path");
            let cause = format!(
                "Latency from {} to {} was {:.2} µs, and is now {:.2} µs.",
                path.from, path.to, old.p50, new.p50
            );
            let fix = "Check that the fabric was idle. To accept the new figures, validate once with --no-baseline.";
            let (finding, topology) = (Finding::new(worse, "latency-regressed", cause, fix), &now.topology);
            findings.extend(now.ends(path).map(|[from, _]| match path.hops {
                1 => finding.at_cable(topology, from),
                _ => finding.on(&topology.nodes[geometry::step(topology, from.node, from.side, 1)].name),
            }));
            slow.extend(cables.into_iter().filter(|_| path.hops == 1));
        }
    }
    findings.extend(not_compared(now, compared, total, worse));
    findings
}

fn not_compared(now: &Evidence, compared: usize, total: usize, worse: Severity) -> Option<Finding> {
    let fix = "Name another, or validate once with --no-baseline.";
    if now.is_untimed() {
        // Nobody asked for the default baseline, so leaving it out is no news.
        let cause = "No path was timed, so latency was not compared with the baseline.";
        let finding = Finding::warning("latency-not-checked", cause, "Validate without --no-latency.");
        (worse == Severity::Error).then_some(finding)
    } else if compared == total {
        None
    } else if compared == 0 {
        let cause = "Latency was not compared: the baseline has other nodes, no timings, or another wait mode.";
        Some(Finding::new(worse, "baseline-unusable", cause, fix))
    } else {
        let cause = format!("The baseline has timings for only {compared} of {total} cables and ways through a node.");
        Some(Finding::info("baseline-partial", cause, fix))
    }
}

/// Whether a run with these findings may become the next baseline.
pub fn is_no_worse(findings: &[Finding]) -> bool {
    let regression = |finding: &Finding| {
        ["speed-changed", "pcie-changed", "path-lost", "latency-regressed", "baseline-unusable"]
            .contains(&finding.code.as_str())
    };
    !findings.iter().any(|finding| regression(finding) && finding.severity != Severity::Info)
}
