//! Faults of a node itself, and the state of its upkeep.

use super::causes::Causes;
use super::{drift, preflight};
use crate::fabric::PortRef;
use crate::facts::Link;
use crate::plan::setting::LOOPBACK;
use crate::record::finding::{Code, Finding, Severity};
use crate::record::run::{Away, Evidence, NodeRecord};
use crate::units;

/// With less, a job cannot register even one large buffer.
const MEMLOCK_NEEDED_KIB: u64 = 1 << 10;

pub fn diagnose(evidence: &Evidence, causes: &mut Causes) {
    let topology = &evidence.topology;
    for (node, record) in evidence.environment.iter().enumerate() {
        // No path that counts touches such a node, so it accounts for none.
        if let Some(away) = record.away {
            causes
                .findings
                .extend(absent(evidence, node).filter(|_| away == Away::Dead));
            continue;
        }
        let ports = || {
            evidence
                .ports()
                .filter(|(at, _)| at.node == node)
                .map(|(at, port)| (at, &port.facts))
        };
        let overlap = preflight::overlap(topology, &record.facts, &ports().collect::<Vec<_>>())
            .map(|f| f.on(&record.name));
        let (blocking, overlap): (Vec<_>, Vec<_>) = overlap
            .into_iter()
            .partition(|f| f.severity == Severity::Error);
        let fault = absent(evidence, node)
            .or_else(|| {
                preflight::damaged(
                    &record.facts,
                    record.config.seen().is_some_and(|config| config.unrecorded),
                    Severity::Error,
                )
                .map(|found| found.on(&record.name))
            })
            .or_else(|| {
                preflight::loopback(&record.facts, Severity::Error)
                    .map(|found| found.on(&record.name))
            })
            .or_else(|| ports().find_map(|(at, port)| Some(enslaved(&port.link)?.at(topology, at))))
            .or_else(|| preflight::one_physical_port(topology, &ports().collect::<Vec<_>>()))
            .or(blocking.into_iter().next())
            .or_else(|| drift::diagnose(evidence, node))
            .or_else(|| {
                preflight::misplaced(topology, &record.facts, &ports().collect::<Vec<_>>())
            });
        causes.findings.extend(overlap);
        causes
            .findings
            .extend(preflight::left_over(&record.facts).map(|finding| finding.on(&record.name)));
        if let Some(fault) = fault {
            causes.nodes.insert(node);
            causes.findings.push(fault);
        } else if let Some(fault) = ports().find_map(|(at, _)| rdma(evidence, at)) {
            causes.rdma_ends.insert(node);
            causes.findings.push(fault);
        }
        if topology.ports_of(node).any(|(_, port)| port.rdma) {
            causes.findings.extend(memlock(record));
        }
    }
    // A file that was never applied is one cause, however many nodes it has.
    let unapplied = Vec::from_iter(
        causes
            .findings
            .iter()
            .filter(|finding| finding.code == Code::NotConfigured)
            .cloned(),
    );
    if unapplied.len() == topology.nodes.len() {
        causes
            .findings
            .retain(|finding| finding.code != Code::NotConfigured);
        causes.findings.push(Finding {
            node: None,
            ..unapplied[0].clone()
        });
    }
}

fn enslaved(link: &Link) -> Option<Finding> {
    let cause = format!(
        "{} has been put into {}, which now gets all that arrives on it.",
        link.name,
        link.master.as_ref()?
    );
    Some(Finding::error(
        Code::PortUnusable,
        cause,
        format!("Take it out: `ip link set {} nomaster`.", link.name),
    ))
}

fn absent(evidence: &Evidence, node: usize) -> Option<Finding> {
    let record = &evidence.environment[node];
    if let Some(cause) = &record.unreachable {
        let fix = "Its paths were not checked. If it is still booting, validate with --wait.";
        return Some(
            Finding::error(Code::NodeUnreachable, format!("{cause}."), fix).on(&record.name),
        );
    }
    let port = record.missing.first()?;
    let finding = Finding::error(
        Code::PortMissing,
        format!("{}.", port.cause),
        "If the name is right, check that the driver has loaded.",
    );
    Some(finding.at(&evidence.topology, port.at))
}

fn rdma(evidence: &Evidence, at: PortRef) -> Option<Finding> {
    let facts = &evidence
        .port(at)
        .filter(|port| evidence.topology.port(port.at).rdma)?
        .facts;
    let finding = match &facts.rdma {
        None => preflight::no_rdma(&evidence.topology, facts),
        Some(rdma) if !rdma.device_node => Finding::error(
            Code::RdmaDeviceNodeMissing,
            format!(
                "{} exists, but has no node in /dev/infiniband, so programs see no device.",
                rdma.device
            ),
            "Load ib_uverbs (`modprobe ib_uverbs`). In a container, pass /dev/infiniband in.",
        ),
        Some(rdma) if rdma.gid_index.is_none() => Finding::error(
            Code::GidMissing,
            format!(
                "{} has no GID of the file's RoCE version for {}.",
                rdma.device,
                evidence.topology.port(at).address.addr()
            ),
            "On a ConnectX-3, take `roce.version` out of the file. Otherwise set the port down and up, and run hopring apply.",
        ),
        Some(_) => return None,
    };
    Some(finding.at(&evidence.topology, at))
}

fn memlock(record: &NodeRecord) -> Option<Finding> {
    let limit = record.facts.low_memlock_kib()?;
    let severity = if limit <= MEMLOCK_NEEDED_KIB {
        Severity::Error
    } else {
        Severity::Warning
    };
    let cause = format!(
        "The ssh user may lock {limit} KiB of memory. The probes run as root, which has no limit; jobs will fail or crawl."
    );
    let fix =
        "Put `* - memlock unlimited` in a file under /etc/security/limits.d, and log in again.";
    Some(Finding::new(severity, Code::MemlockLow, cause, fix).on(&record.name))
}

/// networkd removes every rule and every route without a port that is not its own, whenever it configures a link.
/// That happens at each boot, and is no news.
fn restored(record: &NodeRecord) -> Option<Finding> {
    let repairs = &record.facts.repairs;
    let last = repairs.iter().map(|repair| &repair.last).max()?;
    let mut settings = Vec::from_iter(repairs.iter().map(|repair| &repair.setting));
    settings.sort_by_key(|setting| setting.stage());
    let named = units::list(
        &Vec::from_iter(settings.iter().map(|setting| setting.slot())),
        3,
    );
    let times = match repairs.iter().map(|repair| repair.times).max()? {
        1 => String::new(),
        most => format!(" up to {most} times, last"),
    };
    let cause = format!(
        "Something removed or changed {named}. hopring's service had to put that back{times} at {last}."
    );
    let finding = if settings.iter().all(|setting| setting.port == LOOPBACK) {
        Finding::info(
            Code::SettingsRestored,
            cause,
            "systemd-networkd does this whenever it configures a link. hopring apply clears this note.",
        )
    } else {
        let fix = "Traffic may have stalled meanwhile. Look in the node's journal for what ran then. hopring apply clears this.";
        Finding::warning(Code::SettingsRestored, cause, fix)
    };
    Some(finding.on(&record.name))
}

/// What will go wrong at the next boot, and what the service has had to repair.
pub fn upkeep(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for record in evidence.environment.iter().filter(|record| {
        record
            .config
            .seen()
            .is_some_and(|config| !config.persistent)
    }) {
        let Some(held) = record.held() else { continue };
        let (severity, why, fix) = match (held.persist, record.facts.systemd) {
            (false, _) => (
                Severity::Info,
                "it was applied with --no-persist",
                "Run hopring apply to keep it.",
            ),
            (true, false) => (
                Severity::Warning,
                "the node does not run systemd",
                "Run hopring apply after each boot.",
            ),
            (true, true) => (
                Severity::Warning,
                "hopring's boot files are missing or changed",
                "Run hopring apply.",
            ),
        };
        findings.push(
            Finding::new(
                severity,
                Code::NotPersistent,
                format!("A reboot will lose the fabric: {why}."),
                fix,
            )
            .on(&record.name),
        );
    }
    findings.extend(evidence.environment.iter().filter_map(restored));
    findings.extend(evidence.ports().filter_map(|(at, port)| {
        Some(preflight::claimed(&port.facts)?.at(&evidence.topology, at))
    }));
    findings
}
