//! Network functions, and the network and RDMA devices on each.

use std::path::{Path, PathBuf};

use super::names::Names;
use super::pci::Device;
use crate::fabric::RoceVersion;
use crate::facts::machine::{Card, Netdev};
use crate::node::host::sysfs;

/// Ethernet, InfiniBand, and the serial-bus class that older InfiniBand cards have.
const NETWORK_CLASSES: [u16; 3] = [0x0200, 0x0207, 0x0c06];
/// A port's default GIDs come first, one for each RoCE version that it speaks.
const GIDS_READ: u8 = 8;

/// A device under `class/`.
struct Member<'a> {
    name: String,
    folder: PathBuf,
    /// The address of its PCI function.
    owner: Option<&'a str>,
}

pub fn read(root: &Path, devices: &[Device], names: &Names) -> Vec<Card> {
    let (netdevs, rdma) = (
        members(root, "net", devices),
        members(root, "infiniband", devices),
    );
    let card = |device: &Device| {
        let here = |member: &&Member| member.owner == Some(&device.address);
        let netdevs: Vec<&Member> = netdevs.iter().filter(here).collect();
        let on_netdev = |member: &&Member| {
            sysfs::text(member.folder.join("parent"))
                .is_some_and(|name| netdevs.iter().any(|n| n.name == name))
        };
        let own = |member: &&Member| here(member) && !member.folder.join("parent").is_file();
        let hardware: Vec<&Member> = rdma.iter().filter(own).collect();
        let soft = hardware.is_empty() && rdma.iter().any(|member| on_netdev(&member));
        let rdma = if soft {
            rdma.iter().filter(on_netdev).collect()
        } else {
            hardware
        };
        let is_network = device
            .class
            .is_some_and(|class| NETWORK_CLASSES.contains(&class));
        (is_network || !rdma.is_empty()).then(|| Card {
            pci: device.function(root, names),
            rdma_devices: rdma.iter().map(|member| member.name.clone()).collect(),
            soft,
            firmware: if soft {
                None
            } else {
                rdma.first().and_then(|member| firmware(&member.folder))
            },
            roce_versions: rdma
                .first()
                .and_then(|member| roce_versions(&member.folder)),
            netdevs: netdevs.iter().map(|member| netdev(member)).collect(),
        })
    };
    devices.iter().filter_map(card).collect()
}

fn members<'a>(root: &Path, class: &str, devices: &'a [Device]) -> Vec<Member<'a>> {
    let list = root.join("class").join(class);
    let member = |name: String| {
        let folder = list.join(&name);
        // virtio puts a device of its own between. Anything deeper, such as USB, is not the function's.
        let owner = folder
            .join("device")
            .canonicalize()
            .ok()
            .and_then(|target| {
                target
                    .ancestors()
                    .take(2)
                    .find_map(|folder| devices.iter().find(|device| device.folder == folder))
            });
        Member {
            name,
            folder,
            owner: owner.map(|device| device.address.as_str()),
        }
    };
    sysfs::names(&list).into_iter().map(member).collect()
}

fn netdev(member: &Member) -> Netdev {
    Netdev {
        name: member.name.clone(),
        speed_mbps: sysfs::speed_mbps(&member.folder),
    }
}

fn firmware(device: &Path) -> Option<String> {
    sysfs::text(device.join("fw_ver")).filter(|version| !version.is_empty())
}

fn roce_versions(device: &Path) -> Option<Vec<RoceVersion>> {
    let ports = sysfs::names(device.join("ports"))
        .into_iter()
        .map(|port| device.join("ports").join(port));
    let layers: Vec<(String, PathBuf)> = ports
        .filter_map(|port| Some((sysfs::text(port.join("link_layer"))?, port)))
        .collect();
    if !layers.is_empty() && layers.iter().all(|(layer, _)| layer == "InfiniBand") {
        return Some(Vec::new());
    }
    let ethernet = layers.iter().filter(|(layer, _)| layer == "Ethernet");
    let files = ethernet.flat_map(|(_, port)| {
        (0..GIDS_READ).map(move |n| port.join(format!("gid_attrs/types/{n}")))
    });
    let types: Vec<String> = files.filter_map(sysfs::text).collect();
    let known = [
        ("IB/RoCE v1", RoceVersion::V1),
        ("RoCE v2", RoceVersion::V2),
    ];
    let found = known
        .into_iter()
        .filter(|(name, _)| types.iter().any(|kind| kind == name));
    Some(found.map(|(_, version)| version).collect::<Vec<_>>())
        .filter(|versions| !versions.is_empty())
}
