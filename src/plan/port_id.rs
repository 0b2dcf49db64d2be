//! How a port's device is known on its node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fabric::{Mac, PortRef};

/// A port's name, and the address by which it is known again should the name change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortId {
    pub name: String,
    /// All zeros while the port is in InfiniBand mode.
    pub mac: Mac,
    pub pci: Option<String>,
}

/// The device behind each port of a topology.
pub type Binding = BTreeMap<PortRef, PortId>;

/// A PCI address less its function number. The functions of one card share it, and their link.
pub fn pci_slot(address: &str) -> &str {
    address.rsplit_once('.').map_or(address, |(slot, _)| slot)
}
