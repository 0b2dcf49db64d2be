//! RDMA devices, their ports and their GID tables, from sysfs.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use super::sysfs;
use crate::fabric::RoceVersion;
use crate::facts::{PortAddresses, RdmaPort};

const DEVICES: &str = "/sys/class/infiniband";
const VERBS: &str = "/sys/class/infiniband_verbs";
/// An address handle holds the source GID's index in one byte.
const USABLE_GIDS: u16 = 256;

/// A port's default GIDs come first in its table, one for each RoCE version that it speaks.
const DEFAULT_GIDS: u8 = 8;

pub struct Device {
    pub name: String,
    pub folder: PathBuf,
    /// The netdev that it is built on. Only Soft-RoCE has one.
    pub parent: Option<String>,
}

/// Whether sysfs has the device below no hardware.
fn is_virtual(folder: &Path) -> bool {
    std::fs::canonicalize(folder).map_or(true, |real| real.starts_with("/sys/devices/virtual"))
}

/// The devices in sysfs's `class/infiniband`, or in a copy of that folder.
pub fn devices(class: &Path) -> Vec<Device> {
    let mut devices = Vec::new();
    for name in sysfs::names(class) {
        let folder = class.join(&name);
        let parent = sysfs::text(folder.join("parent"));
        devices.push(Device {
            name,
            folder,
            parent,
        });
    }
    devices
}

impl Device {
    pub fn firmware(&self) -> Option<String> {
        firmware(&self.folder)
    }

    /// The number and the folder of each of its ports.
    fn ports(&self) -> Vec<(u8, PathBuf)> {
        let list = self.folder.join("ports");
        let mut ports = Vec::new();
        for name in sysfs::names(&list) {
            if let Ok(number) = name.parse() {
                ports.push((number, list.join(name)));
            }
        }
        ports
    }

    /// The versions that its Ethernet ports speak. Empty if all its ports are InfiniBand; `None` if sysfs does not say.
    pub fn roce_versions(&self) -> Option<Vec<RoceVersion>> {
        let mut layers = Vec::new();
        let mut ethernet = Vec::new();
        for (_, folder) in self.ports() {
            let Some(layer) = sysfs::text(folder.join("link_layer")) else {
                continue;
            };
            if layer == "Ethernet" {
                ethernet.push(folder);
            }
            layers.push(layer);
        }
        if !layers.is_empty() && layers.iter().all(|layer| layer == "InfiniBand") {
            return Some(Vec::new());
        }
        let mut versions = vec![RoceVersion::V1, RoceVersion::V2];
        versions.retain(|version| ethernet.iter().any(|port| speaks(port, *version)));
        if versions.is_empty() {
            return None;
        }
        Some(versions)
    }
}

fn firmware(device: &Path) -> Option<String> {
    sysfs::text(device.join("fw_ver")).filter(|version| !version.is_empty())
}

fn speaks(port: &Path, version: RoceVersion) -> bool {
    (0..DEFAULT_GIDS).any(|index| has_type(port, index.into(), version))
}

fn has_type(port: &Path, gid_index: u16, version: RoceVersion) -> bool {
    let kind = sysfs::text(port.join(format!("gid_attrs/types/{gid_index}")));
    kind.as_deref() == Some(version.gid_type())
}

/// The netdev that a GID belongs to.
fn netdev_of(port: &Path, gid_index: u16) -> Option<String> {
    sysfs::text(port.join(format!("gid_attrs/ndevs/{gid_index}")))
}

#[derive(Clone, Debug)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub netdev: String,
    pub soft: bool,
}

/// Every RDMA port that sits on a network device.
pub fn ports() -> Vec<Port> {
    let mut ports = Vec::new();
    for device in devices(Path::new(DEVICES)) {
        for (number, folder) in device.ports() {
            // On a card, GID 0 is the default GID of the port's own netdev.
            let Some(netdev) = device.parent.clone().or_else(|| netdev_of(&folder, 0)) else {
                continue;
            };
            ports.push(Port {
                device: device.name.clone(),
                number,
                netdev,
                soft: device.parent.is_some(),
            });
        }
    }
    ports
}

/// The name of every port, InfiniBand or Ethernet, that does not say that it is down.
pub fn ports_up() -> Vec<String> {
    let mut names = Vec::new();
    for device in devices(Path::new(DEVICES)) {
        for (number, folder) in device.ports() {
            if sysfs::text(folder.join("state")).as_deref() != Some("1: DOWN") {
                names.push(format!("{}:{number}", device.name));
            }
        }
    }
    names
}

/// The RDMA port on `netdev`; the card's own if Soft-RoCE sits there as well.
pub fn port_of(netdev: &str) -> Option<Port> {
    ports()
        .into_iter()
        .filter(|port| port.netdev == netdev)
        .min_by_key(|port| port.soft)
}

impl Port {
    pub fn folder(&self) -> PathBuf {
        Path::new(DEVICES)
            .join(&self.device)
            .join("ports")
            .join(self.number.to_string())
    }

    /// The index of this address's GID. It is searched afresh each time: an index moves whenever addresses come and go.
    pub fn gid_index(&self, address: Ipv4Addr, version: RoceVersion) -> Option<u16> {
        self.ipv4_gids(version)
            .find(|(_, own)| *own == address)
            .map(|(index, _)| index)
    }

    pub fn is_v1_only(&self) -> bool {
        let folder = self.folder();
        speaks(&folder, RoceVersion::V1) && !speaks(&folder, RoceVersion::V2)
    }

    /// The port's own IPv4 addresses in the table, with their indices.
    fn ipv4_gids(&self, version: RoceVersion) -> impl Iterator<Item = (u16, Ipv4Addr)> {
        (0..USABLE_GIDS).filter_map(move |index| Some((index, self.ipv4_gid(index, version)?)))
    }

    /// The address at this index of the table, if it is the port's own and of this version.
    fn ipv4_gid(&self, index: u16, version: RoceVersion) -> Option<Ipv4Addr> {
        let folder = self.folder();
        let gid: Ipv6Addr = sysfs::text(folder.join(format!("gids/{index}")))?
            .parse()
            .ok()?;
        let address = gid.to_ipv4_mapped()?;
        if !has_type(&folder, index, version) || netdev_of(&folder, index)? != self.netdev {
            return None;
        }
        Some(address)
    }

    /// The packets sent, by a card's counter or by Soft-RoCE's.
    pub fn packets_sent(&self) -> Option<u64> {
        let folder = self.folder();
        sysfs::number(folder.join("counters/port_xmit_packets"))
            .or_else(|| sysfs::number(folder.join("hw_counters/sent_pkts")))
    }

    /// A card counts in words of four bytes.
    pub fn bytes_sent(&self) -> Option<u64> {
        let words: u64 = sysfs::number(self.folder().join("counters/port_xmit_data"))?;
        Some(4 * words)
    }

    /// The processors close to the card, as a list like `0-7,16-23`.
    pub fn local_cpus(&self) -> Option<String> {
        sysfs::text(sysfs::pci_function(&self.netdev)?.join("local_cpulist"))
    }

    /// Whether the device's node under `/dev/infiniband` exists.
    fn has_device_node(&self) -> bool {
        for name in sysfs::names(VERBS) {
            let device = sysfs::text(Path::new(VERBS).join(&name).join("ibdev"));
            if device.as_ref() == Some(&self.device) {
                return Path::new("/dev/infiniband").join(name).exists();
            }
        }
        false
    }

    fn is_first_gid(&self, address: Ipv4Addr, version: RoceVersion) -> bool {
        self.ipv4_gids(version)
            .next()
            .is_some_and(|(_, first)| first == address)
    }

    pub fn facts(&self, addresses: PortAddresses, version: RoceVersion) -> RdmaPort {
        let PortAddresses { own, short_way } = addresses;
        let folder = Path::new(DEVICES).join(&self.device);
        RdmaPort {
            device: self.device.clone(),
            port: self.number,
            soft: self.soft,
            firmware: firmware(&folder),
            packets_sent: self.packets_sent(),
            gid_index: own.and_then(|address| self.gid_index(address, version)),
            first_gid: own.is_some_and(|address| self.is_first_gid(address, version)),
            short_way_gid_index: short_way.and_then(|address| self.gid_index(address, version)),
            is_soft_on_pci: self.soft && !is_virtual(&folder),
            device_node: self.has_device_node(),
        }
    }
}
