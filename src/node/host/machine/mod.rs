//! Reads a [`Machine`] from sysfs, or from a copy of it, with no privilege and no GPU driver.

mod acs;
mod cards;
mod cpu;
mod gpus;
mod names;
mod pci;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::sysfs;
use crate::facts::machine::Machine;
use names::Names;

/// PCI vendors whose devices exist only in virtual machines: virtio, QEMU, VMware, VirtualBox, Xen.
const EMULATED_VENDORS: [u16; 5] = [0x1af4, 0x1b36, 0x15ad, 0x80ee, 0x5853];
const HYPERVISOR_PRODUCTS: [&str; 6] = [
    "QEMU",
    "KVM",
    "VMware",
    "VirtualBox",
    "Virtual Machine",
    "HVM domU",
];

/// The sysfs root at `folder` or in its `sys/`, if either looks like one.
pub fn find_root(folder: &Path) -> Option<PathBuf> {
    let marks = [
        "bus/pci/devices",
        "devices/system/cpu",
        "class/net",
        "class/infiniband",
        "class/dmi",
    ];
    [folder.to_owned(), folder.join("sys")]
        .into_iter()
        .find(|root| marks.iter().any(|mark| root.join(mark).is_dir()))
}

pub fn read(sysfs_root: &Path) -> Machine {
    read_named(sysfs_root, &Names::installed())
}

fn read_named(root: &Path, names: &Names) -> Machine {
    let devices = pci::devices(root);
    let cards = cards::read(root, &devices, names);
    let gpus = gpus::read(root, &devices, names);
    let mut above = BTreeMap::new();
    for device in &devices {
        let is_card = cards.iter().any(|card| card.pci.address == device.address);
        let is_gpu = gpus.iter().any(|gpu| gpu.pci.address == device.address);
        if is_card || is_gpu {
            above.extend(device.upstream());
        }
    }
    let bridges = above
        .into_iter()
        .map(|(address, folder)| pci::bridge(address, folder))
        .collect();
    let product = product(root);
    let virtualised =
        product.as_deref().is_some_and(is_hypervisor) || devices.iter().any(is_emulated);
    Machine {
        product,
        virtualised,
        cpu: cpu::read(root),
        peermem: gpus::peermem(root),
        nvidia_open: gpus::nvidia_open(root),
        bridges,
        cards,
        gpus,
    }
}

fn is_hypervisor(product: &str) -> bool {
    HYPERVISOR_PRODUCTS
        .iter()
        .any(|mark| product.contains(mark))
}

fn is_emulated(device: &pci::Device) -> bool {
    device
        .id
        .is_some_and(|(vendor, _)| EMULATED_VENDORS.contains(&vendor))
}

fn product(root: &Path) -> Option<String> {
    match (dmi(root, "sys_vendor"), dmi(root, "product_name")) {
        (Some(maker), Some(name)) if !name.starts_with(&maker) => Some(format!("{maker} {name}")),
        (maker, name) => name.or(maker),
    }
}

fn dmi(root: &Path, name: &str) -> Option<String> {
    sysfs::text(root.join("class/dmi/id").join(name)).filter(|text| !text.is_empty())
}
