//! How many packets a load lost at each port.

use super::expected;
use crate::fabric::{PortRef, Transport};
use crate::facts::counters::{Symptom, symptom};
use crate::record::load::{Flow, LoadRecord};
use crate::record::run::{DataLoss, Evidence};

/// With so many packets each way, the chance that a cable which loses 0.2% shows fewer than three is about 1 in 70,000.
pub const ENOUGH_PACKETS: u64 = 4000;
/// IP and TCP, with its timestamps.
const TCP_HEADER_BYTES: u32 = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss<'a> {
    pub port: PortRef,
    /// The counter that rose most, or `None` for what TCP resent.
    pub counter: Option<&'a str>,
    pub count: u64,
    /// The packets in the busier of the port's two directions. None pass a port that only forwards.
    pub packets: u64,
}

impl Loss<'_> {
    pub fn is_faulty(&self) -> bool {
        let loss = DataLoss {
            lost: self.count,
            packets: self.packets,
        };
        loss.is_faulty()
    }
}

pub fn packets(evidence: &Evidence, flow: &Flow) -> u64 {
    full_packets(
        evidence.topology.port(flow.from).mtu,
        flow.transport,
        flow.bytes,
    )
}

/// The packets of the largest size that carry so many bytes.
pub fn full_packets(mtu: u32, transport: Transport, bytes: u64) -> u64 {
    let payload = match expected::rdma_payload(mtu) {
        Some(payload) if transport == Transport::Rdma => payload,
        _ => mtu.saturating_sub(TCP_HEADER_BYTES).max(1),
    };
    bytes / u64::from(payload)
}

/// The ports that lost any, the worst first.
pub fn losses<'a>(evidence: &Evidence, load: &'a LoadRecord) -> Vec<Loss<'a>> {
    let ports = evidence.topology.fabric.ports();
    let mut losses: Vec<Loss> = ports
        .map(|port| loss_at(evidence, load, port))
        .filter(|loss| loss.count > 0)
        .collect();
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.count));
    losses
}

/// Several counters count one loss, so a port has the highest and not their sum.
fn loss_at<'a>(evidence: &Evidence, load: &'a LoadRecord, port: PortRef) -> Loss<'a> {
    let mut counter = None;
    let mut count = 0;
    if let Some(risen) = load.risen.get(&port) {
        for (name, &rise) in risen {
            if counts_loss(name) && rise >= count {
                counter = Some(name.as_str());
                count = rise;
            }
        }
    }
    let resent = in_busier_direction(load, port, |flow| flow.resent.unwrap_or(0));
    if resent >= count {
        counter = None;
        count = resent;
    }
    Loss {
        port,
        counter,
        count,
        packets: in_busier_direction(load, port, |flow| packets(evidence, flow)),
    }
}

/// Sums `count` over the flows that leave a port and over those that end there, and returns the greater.
fn in_busier_direction(load: &LoadRecord, port: PortRef, count: impl Fn(&Flow) -> u64) -> u64 {
    let mut sent = 0;
    let mut received = 0;
    for flow in &load.flows {
        if flow.from == port {
            sent += count(flow);
        }
        if flow.to == port {
            received += count(flow);
        }
    }
    sent.max(received)
}

pub fn counts_loss(counter: &str) -> bool {
    matches!(
        symptom(counter),
        Some(Symptom::Retransmission | Symptom::Loss | Symptom::Corruption)
    )
}
