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
    let (cards, gpus) = (
        cards::read(root, &devices, names),
        gpus::read(root, &devices, names),
    );
    let kept = |address: &str| {
        cards
            .iter()
            .map(|card| &card.pci)
            .chain(gpus.iter().map(|gpu| &gpu.pci))
            .any(|pci| pci.address == address)
    };
    let above = devices
        .iter()
        .filter(|device| kept(&device.address))
        .flat_map(pci::Device::upstream);
    let bridges = above
        .collect::<BTreeMap<_, _>>()
        .into_iter()
        .map(|(address, folder)| pci::bridge(address, folder));
    let product = product(root);
    let virtualised = product
        .as_ref()
        .is_some_and(|name| HYPERVISOR_PRODUCTS.iter().any(|mark| name.contains(mark)))
        || devices.iter().any(|device| {
            device
                .id
                .is_some_and(|(vendor, _)| EMULATED_VENDORS.contains(&vendor))
        });
    Machine {
        product,
        virtualised,
        cpu: cpu::read(root),
        peermem: gpus::peermem(root),
        nvidia_open: gpus::nvidia_open(root),
        bridges: bridges.collect(),
        cards,
        gpus,
    }
}

fn product(root: &Path) -> Option<String> {
    let read =
        |name| sysfs::text(root.join("class/dmi/id").join(name)).filter(|text| !text.is_empty());
    match (read("sys_vendor"), read("product_name")) {
        (Some(maker), Some(name)) if !name.starts_with(&maker) => Some(format!("{maker} {name}")),
        (maker, name) => name.or(maker),
    }
}
