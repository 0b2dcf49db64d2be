//! Network functions, and the network and RDMA devices on each.

use std::path::Path;

use super::names::Names;
use super::pci::Device;
use crate::facts::machine::{Card, Netdev};
use crate::node::host::{rdma, sysfs};

/// Ethernet, InfiniBand, and the serial-bus class that older InfiniBand cards have.
const NETWORK_CLASSES: [u16; 3] = [0x0200, 0x0207, 0x0c06];

/// A network or RDMA device, and the address of its PCI function.
type Owned<'a, T> = (T, Option<&'a str>);

pub fn read(root: &Path, functions: &[Device], names: &Names) -> Vec<Card> {
    let netdevs = netdevs(root, functions);
    let mut rdma_devices = Vec::new();
    for device in rdma::devices(&root.join("class/infiniband")) {
        let owner = owner(&device.folder, functions);
        rdma_devices.push((device, owner));
    }

    let mut cards = Vec::new();
    for function in functions {
        let own_netdevs: Vec<Netdev> = netdevs
            .iter()
            .filter(|(_, owner)| *owner == Some(&function.address))
            .map(|(netdev, _)| netdev.clone())
            .collect();
        let own_rdma = rdma_devices_of(function, &own_netdevs, &rdma_devices);
        let is_network = function
            .class
            .is_some_and(|class| NETWORK_CLASSES.contains(&class));
        if !is_network && own_rdma.is_empty() {
            continue;
        }
        let first = own_rdma.first();
        let soft = first.is_some_and(|device| device.parent.is_some());
        cards.push(Card {
            pci: function.function(root, names),
            rdma_devices: own_rdma.iter().map(|device| device.name.clone()).collect(),
            soft,
            firmware: match first {
                Some(device) if !soft => device.firmware(),
                _ => None,
            },
            roce_versions: first.and_then(|device| device.roce_versions()),
            netdevs: own_netdevs,
        });
    }
    cards
}

fn netdevs<'a>(root: &Path, functions: &'a [Device]) -> Vec<Owned<'a, Netdev>> {
    let class = root.join("class/net");
    let mut netdevs = Vec::new();
    for name in sysfs::names(&class) {
        let folder = class.join(&name);
        let speed_mbps = sysfs::speed_mbps(&folder);
        netdevs.push((Netdev { name, speed_mbps }, owner(&folder, functions)));
    }
    netdevs
}

/// The function's own RDMA devices or, if it has none, those of Soft-RoCE on its netdevs.
fn rdma_devices_of<'a>(
    function: &Device,
    netdevs: &[Netdev],
    all: &'a [Owned<'_, rdma::Device>],
) -> Vec<&'a rdma::Device> {
    let mut hardware = Vec::new();
    let mut soft = Vec::new();
    for (device, owner) in all {
        match &device.parent {
            None if *owner == Some(&function.address) => hardware.push(device),
            Some(parent) if netdevs.iter().any(|netdev| netdev.name == *parent) => {
                soft.push(device)
            }
            _ => {}
        }
    }
    if hardware.is_empty() { soft } else { hardware }
}

/// The address of the PCI function behind a device under `class/`.
fn owner<'a>(member: &Path, functions: &'a [Device]) -> Option<&'a str> {
    let target = member.join("device").canonicalize().ok()?;
    // virtio puts a device of its own between. Anything deeper, such as USB, is not the function's.
    for folder in target.ancestors().take(2) {
        if let Some(function) = functions.iter().find(|function| function.folder == folder) {
            return Some(&function.address);
        }
    }
    None
}
