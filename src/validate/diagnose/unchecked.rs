//! What the ports' drivers gave no means to check.

use super::flow_control;
use crate::facts::counters::{SYMBOL_ERRORS, Symptom, UNCORRECTABLE_BLOCKS, can_show};
use crate::record::finding::{Code, Finding, NOTHING_TO_DO};
use crate::record::run::{Evidence, PortRecord};
use crate::units::list;

const MOST_NAMED: usize = 4;

/// One finding for each set of gaps.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut groups: Vec<(Vec<&str>, Vec<String>)> = Vec::new();
    for (at, port) in evidence.ports() {
        let gaps = gaps(evidence, port);
        if gaps.is_empty() {
            continue;
        }
        let label = evidence.topology.label(at);
        match groups.iter_mut().find(|(same, _)| *same == gaps) {
            Some((_, ports)) => ports.push(label),
            None => groups.push((gaps, vec![label])),
        }
    }
    groups
        .iter()
        .map(|(gaps, ports)| finding(gaps, ports))
        .collect()
}

fn finding(gaps: &[&str], ports: &[String]) -> Finding {
    let cause = format!(
        "Not checked at {}, for lack of a reading: {}.",
        list(ports, MOST_NAMED),
        gaps.join("; ")
    );
    Finding::info(
        Code::PortNotChecked,
        cause,
        format!("{NOTHING_TO_DO} The probes do not depend on them."),
    )
}

/// The names of the checks that a port has no reading for.
fn gaps(evidence: &Evidence, port: &PortRecord) -> Vec<&'static str> {
    let facts = &port.facts;
    let mut gaps = Vec::new();
    let Some(phy) = &facts.phy else {
        return gaps;
    };
    let has_rdma = evidence.topology.port(port.at).rdma && facts.rdma.is_some();
    if has_rdma && !can_show(&facts.counters, Symptom::Retransmission) {
        gaps.push("RDMA retransmissions");
    }
    // A virtual link has no wire to ask about.
    if facts.link.kind.is_some() || !facts.link.up {
        return gaps;
    }
    if facts.link.carrier {
        let module = phy.module.as_ref();
        if module.is_none_or(|module| module.rating_mbps.is_none()) {
            gaps.push("the cable's rating");
        }
        if module.is_none_or(|module| module.serial.is_none()) {
            gaps.push("its serial number");
        }
        if phy.active_fec.is_none() {
            gaps.push("active FEC");
        }
        if !facts.counters.contains_key(SYMBOL_ERRORS)
            && !facts.counters.contains_key(UNCORRECTABLE_BLOCKS)
        {
            gaps.push("symbol errors");
        }
    } else if phy.down_reason.is_none() {
        gaps.push("why the link is down");
    }
    if !can_show(&facts.counters, Symptom::Pause) {
        gaps.push("pause frames");
    }
    if facts.link.pci.is_some() && !can_show(&facts.counters, Symptom::PcieStall) {
        gaps.push("PCIe stalls");
    }
    if facts.link.carrier && flow_control::maps_dscp(evidence, port) && !counts_priorities(port) {
        gaps.push("RoCE's priority");
    }
    gaps
}

fn counts_priorities(port: &PortRecord) -> bool {
    let Some(activity) = port.activity.seen() else {
        return false;
    };
    activity
        .arrived_by_priority
        .is_some_and(|packets| packets != [0; 8])
}
