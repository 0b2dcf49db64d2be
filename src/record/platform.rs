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
    if let Some(named) = &node.facts.hypervisor {
        return Some(named);
    }
    if !node.machine.virtualised {
        return None;
    }
    Some(node.machine.product.as_deref().unwrap_or("a hypervisor"))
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
    let model = model(port);
    let speed = match port.speed_mbps {
        Some(mbps) => format!(" at {} Gb/s", f64::from(mbps) / 1e3),
        None => String::new(),
    };
    match &port.rdma {
        Some(rdma) if rdma.soft => format!("Soft-RoCE on {driver}{speed}"),
        Some(rdma) => format!(
            "{model}{speed} ({driver}, firmware {})",
            rdma.firmware.as_deref().unwrap_or("unknown")
        ),
        None => format!("{model}{speed} ({driver}, no RDMA device)"),
    }
}

fn model(port: &PortFacts) -> String {
    let Some(id) = &port.pci_id else {
        return "unknown card".into();
    };
    product_name(id).unwrap_or_else(|| format!("card {id}"))
}

/// The name that goes with a PCI id such as `15b3:1017`.
fn product_name(pci_id: &str) -> Option<String> {
    let (vendor, device) = pci_id.split_once(':')?;
    let vendor = u16::from_str_radix(vendor, 16).ok()?;
    let device = u16::from_str_radix(device, 16).ok()?;
    products::name((vendor, device)).map(Into::into)
}
