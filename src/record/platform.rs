//! What kind of machines and cards a run ran on.

use std::collections::BTreeSet;

use super::run::{NodeRecord, Run};
use crate::facts::{PortFacts, products};

pub fn is_soft(run: &Run) -> bool {
    run.evidence
        .ports()
        .any(|(_, port)| port.facts.rdma.as_ref().is_some_and(|rdma| rdma.soft))
}

pub fn is_virtual(run: &Run) -> bool {
    run.evidence
        .environment
        .iter()
        .any(|node| hypervisor(node).is_some())
}

/// Only an x86 processor says that it has one; elsewhere the machine's devices tell.
pub fn hypervisor(node: &NodeRecord) -> Option<&str> {
    let product = || node.machine.product.as_deref().unwrap_or("a hypervisor");
    node.facts
        .hypervisor
        .as_deref()
        .or(node.machine.virtualised.then(product))
}

/// Every different kind of port in the run.
pub fn cards(run: &Run) -> BTreeSet<String> {
    run.evidence
        .ports()
        .map(|(_, port)| card(&port.facts))
        .collect()
}

pub fn card(port: &PortFacts) -> String {
    let driver = port.driver.as_deref().unwrap_or("an unknown driver");
    let model = port.pci_id.as_deref().map_or("unknown card".into(), |id| {
        let hex = |digits| u16::from_str_radix(digits, 16).ok();
        let numbers = id
            .split_once(':')
            .and_then(|(vendor, device)| hex(vendor).zip(hex(device)));
        numbers
            .and_then(products::name)
            .map_or(format!("card {id}"), Into::into)
    });
    let speed = port
        .speed_mbps
        .map(|mbps| format!(" at {} Gb/s", f64::from(mbps) / 1e3))
        .unwrap_or_default();
    match &port.rdma {
        Some(rdma) if rdma.soft => format!("Soft-RoCE on {driver}{speed}"),
        Some(rdma) => format!(
            "{model}{speed} ({driver}, firmware {})",
            rdma.firmware.as_deref().unwrap_or("unknown")
        ),
        None => format!("{model}{speed} ({driver}, no RDMA device)"),
    }
}
