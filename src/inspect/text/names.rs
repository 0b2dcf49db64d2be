//! What the parts of an inspection's text call a device, or a fact that could not be read.

use crate::facts::machine::{Function, Machine};

pub fn known(value: Option<impl ToString>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "unknown".into(),
    }
}

/// `GPU0` or `NIC3`, for a function that has a place in the matrix.
pub fn label(machine: &Machine, address: &str) -> Option<String> {
    if let Some(n) = machine
        .gpus
        .iter()
        .position(|gpu| gpu.pci.address == address)
    {
        return Some(format!("GPU{n}"));
    }
    let n = machine.nics().position(|nic| nic.pci.address == address)?;
    Some(format!("NIC{n}"))
}

pub fn model(pci: &Function) -> &str {
    pci.model
        .as_deref()
        .or(pci.id.as_deref())
        .unwrap_or("unknown model")
}
