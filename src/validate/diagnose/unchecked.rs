//! What the ports' drivers gave no means to check.

use super::flow_control;
use crate::facts::counters::{self, SYMBOL_ERRORS, Symptom, UNCORRECTABLE_BLOCKS};
use crate::record::finding::{Code, Finding};
use crate::record::run::{Evidence, PortRecord};
use crate::units::list;

const MOST_NAMED: usize = 4;

/// One finding for each set of gaps.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut groups: Vec<(Vec<&str>, Vec<String>)> = Vec::new();
    for (at, port) in evidence.ports() {
        let (gaps, label) = (gaps(evidence, port), evidence.topology.label(at));
        match groups.iter_mut().find(|(same, _)| *same == gaps) {
            Some((_, ports)) => ports.push(label),
            None => groups.push((gaps, vec![label])),
        }
    }
    let finding = |(gaps, ports): (Vec<&str>, Vec<String>)| {
        let cause = format!(
            "Not checked at {}, for lack of a reading: {}.",
            list(&ports, MOST_NAMED),
            gaps.join("; ")
        );
        Finding::info(
            Code::PortNotChecked,
            cause,
            "Nothing to do. The probes do not depend on them.",
        )
    };
    groups
        .into_iter()
        .filter(|(gaps, _)| !gaps.is_empty())
        .map(finding)
        .collect()
}

fn gaps(evidence: &Evidence, port: &PortRecord) -> Vec<&'static str> {
    let facts = &port.facts;
    let Some(phy) = &facts.phy else {
        return Vec::new();
    };
    let lacks = |symptom| !counters::can_show(&facts.counters, symptom);
    let has_rdma = evidence.topology.port(port.at).rdma && facts.rdma.is_some();
    let mut checks = vec![(
        "RDMA retransmissions",
        has_rdma && lacks(Symptom::Retransmission),
    )];
    // A virtual link has no wire to ask about.
    if facts.link.kind.is_none() && facts.link.up {
        let counts_symbols = [SYMBOL_ERRORS, UNCORRECTABLE_BLOCKS]
            .iter()
            .any(|name| facts.counters.contains_key(*name));
        let carrier = facts.link.carrier;
        let counts_priorities = port
            .activity
            .seen()
            .and_then(|activity| activity.arrived_by_priority)
            .is_some_and(|packets| packets != [0; 8]);
        checks.extend([
            (
                "why the link is down",
                !carrier && phy.down_reason.is_none(),
            ),
            (
                "the cable's rating",
                carrier
                    && phy
                        .module
                        .as_ref()
                        .is_none_or(|module| module.rating_mbps.is_none()),
            ),
            (
                "its serial number",
                carrier
                    && phy
                        .module
                        .as_ref()
                        .is_none_or(|module| module.serial.is_none()),
            ),
            ("active FEC", carrier && phy.active_fec.is_none()),
            ("symbol errors", carrier && !counts_symbols),
            ("pause frames", lacks(Symptom::Pause)),
            (
                "PCIe stalls",
                facts.link.pci.is_some() && lacks(Symptom::PcieStall),
            ),
            (
                "RoCE's priority",
                carrier && flow_control::maps_dscp(evidence, port) && !counts_priorities,
            ),
        ]);
    }
    checks
        .into_iter()
        .filter(|(_, is_gap)| *is_gap)
        .map(|(name, _)| name)
        .collect()
}
