//! What the counters that rose during a run say of a fault at some ports.

use crate::fabric::PortRef;
use crate::facts::counters::{self, Symptom};
use crate::record::run::Evidence;

/// One counter that rose.
pub struct Sign<'a> {
    pub symptom: Symptom,
    pub at: PortRef,
    pub counter: &'a str,
    pub rise: u64,
}

/// The signs at `ports`: the surest first, and of one symptom the largest. Timeouts count only where no probe went unanswered.
pub fn at<'a>(evidence: &'a Evidence, ports: &[PortRef]) -> Vec<Sign<'a>> {
    let mut signs = Vec::new();
    for port in ports.iter().filter_map(|at| evidence.port(*at)) {
        let was_answered = was_always_answered(evidence, port.at);
        let Some(activity) = port.activity.seen() else {
            continue;
        };
        for (counter, &rise) in &activity.risen {
            if counters::counts_timeouts(counter) && !was_answered {
                continue;
            }
            if let Some(symptom) = counters::symptom(counter) {
                signs.push(Sign {
                    symptom,
                    at: port.at,
                    counter,
                    rise,
                });
            }
        }
    }
    signs.sort_by_key(|sign| (sign.symptom, std::cmp::Reverse(sign.rise)));
    signs
}

fn was_always_answered(evidence: &Evidence, port: PortRef) -> bool {
    let mut own = evidence
        .paths
        .iter()
        .filter(|path| path.from == port || path.to == port);
    own.all(|path| {
        path.outcome.passed() && path.rdma_cm.as_ref().is_none_or(|outcome| outcome.passed())
    })
}

impl Sign<'_> {
    /// `rx_discards_phy rose by 12 at n2 west`.
    pub fn seen(&self, evidence: &Evidence) -> String {
        format!(
            "{} rose by {} at {}",
            self.counter,
            self.rise,
            evidence.topology.label(self.at)
        )
    }

    /// What was seen, what it means, and what to do.
    pub fn explained(&self, evidence: &Evidence) -> String {
        let meaning = match self.symptom {
            Symptom::Corruption => {
                "bits arrive damaged. Reseat the cable, then try another, and check `fec`"
            }
            Symptom::PcieStall => {
                "the card waits for its PCIe link. See hopring inspect for the slot and the IOMMU"
            }
            Symptom::PauseStorm => {
                "that port has stopped taking frames for long spells. See its node's kernel log"
            }
            Symptom::Loss => {
                "packets are being lost. If pause and PFC are off, see `roce.mode`; otherwise try another cable"
            }
            Symptom::Retransmission => {
                "RDMA is resending lost packets. Reseat the cable, then try another"
            }
            Symptom::Pause => {
                "the receiver is holding the sender back. See hopring inspect for the receiver's slot and IOMMU"
            }
            Symptom::Congestion => {
                "congestion control is slowing the sender. Look for other traffic on the way"
            }
        };
        format!("{}, so {meaning}.", self.seen(evidence))
    }
}
