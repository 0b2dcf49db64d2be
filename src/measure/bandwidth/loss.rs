//! How many packets a load lost at each port.

use super::expected;
use crate::fabric::{PortRef, Transport};
use crate::facts::counters::{Symptom, symptom};
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::Evidence;

/// With so many packets each way, the chance that a cable which loses 0.2% shows fewer than three is about 1 in 70,000.
pub const ENOUGH_PACKETS: u64 = 4000;
/// This share of a port's packets is a fault, if they are at least so many.
const FAULTY_SHARE: f64 = 0.0005;
const FAULTY_COUNT: u64 = 3;
/// IP and TCP, with its timestamps.
const TCP_HEADER_BYTES: u32 = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss<'a> {
    pub port: PortRef,
    /// The counter that rose most, or `None` for what TCP resent.
    pub counter: Option<&'a str>,
    pub count: u64,
    /// In the busier of the port's two directions. None pass a port that only forwards.
    pub packets: u64,
}

impl Loss<'_> {
    pub fn is_faulty(&self) -> bool {
        self.count >= FAULTY_COUNT && self.count as f64 >= FAULTY_SHARE * self.packets as f64
    }
}

pub fn packets(evidence: &Evidence, flow: &Flow) -> u64 {
    let mtu = evidence.topology.port(flow.from).mtu;
    let payload = expected::rdma_payload(mtu).filter(|_| flow.transport == Transport::Rdma);
    flow.bytes / u64::from(payload.unwrap_or(mtu.saturating_sub(TCP_HEADER_BYTES).max(1)))
}

/// The ports that lost any, the worst first. Several counters count one loss, so a port has the highest and not their sum.
pub fn losses<'a>(evidence: &Evidence, load: &'a LoadRecord) -> Vec<Loss<'a>> {
    let at = |port: PortRef| {
        let busier = |of: &dyn Fn(&Flow) -> u64| {
            let sum = |end: fn(&Flow) -> PortRef| {
                load.flows
                    .iter()
                    .filter(|flow| end(flow) == port)
                    .map(of)
                    .sum()
            };
            u64::max(sum(|flow| flow.from), sum(|flow| flow.to))
        };
        let risen = load
            .risen
            .get(&port)
            .into_iter()
            .flatten()
            .filter(|(name, _)| counts_loss(name));
        let counted = risen.map(|(name, rise)| (Some(name.as_str()), *rise));
        let resent = (None, busier(&|flow| flow.resent.unwrap_or(0)));
        let (counter, count) = counted.chain([resent]).max_by_key(|(_, count)| *count)?;
        (count > 0).then(|| Loss {
            port,
            counter,
            count,
            packets: busier(&|flow| packets(evidence, flow)),
        })
    };
    let mut losses = Vec::from_iter(evidence.topology.fabric.ports().filter_map(at));
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.count));
    losses
}

pub fn counts_loss(counter: &str) -> bool {
    matches!(
        symptom(counter),
        Some(Symptom::Retransmission | Symptom::Loss | Symptom::Corruption)
    )
}
