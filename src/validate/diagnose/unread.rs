//! The readings of ports that failed. Those that a driver merely lacks are in `unchecked`.

use std::collections::BTreeMap;

use crate::record::finding::{Code, Finding};
use crate::record::run::Evidence;
use crate::units::list;

const MOST_NAMED: usize = 4;

/// One finding for each set of failures.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut ports_by_failures: BTreeMap<&[String], Vec<String>> = BTreeMap::new();
    for (at, port) in evidence.ports() {
        if !port.facts.unread.is_empty() {
            let ports = ports_by_failures.entry(&port.facts.unread).or_default();
            ports.push(evidence.topology.label(at));
        }
    }
    let mut findings = Vec::new();
    for (failures, ports) in ports_by_failures {
        let cause = format!(
            "Not checked at {}, since a reading failed: {}.",
            list(&ports, MOST_NAMED),
            failures.join("; ")
        );
        let fix = "Validate again. If it stays, look in the node's `dmesg` for errors of the port's driver.";
        findings.push(Finding::warning(Code::PortUnread, cause, fix));
    }
    findings
}
