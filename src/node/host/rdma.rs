//! RDMA ports and their GID tables, from sysfs.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use super::sysfs;
use crate::fabric::RoceVersion;
use crate::facts::RdmaPort;

const DEVICES: &str = "/sys/class/infiniband";
const VERBS: &str = "/sys/class/infiniband_verbs";
/// An address handle holds the source GID's index in one byte.
const USABLE_GIDS: u16 = 256;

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
    for device in sysfs::names(DEVICES) {
        let folder = Path::new(DEVICES).join(&device);
        // Only Soft-RoCE has `parent`. On a card, GID 0 is the default GID of the port's own netdev.
        let parent = sysfs::text(folder.join("parent"));
        for number in sysfs::names(folder.join("ports"))
            .iter()
            .filter_map(|name| name.parse::<u8>().ok())
        {
            let netdev = parent
                .clone()
                .or_else(|| sysfs::text(folder.join(format!("ports/{number}/gid_attrs/ndevs/0"))));
            ports.extend(netdev.map(|netdev| Port {
                device: device.clone(),
                number,
                netdev,
                soft: parent.is_some(),
            }));
        }
    }
    ports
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

    /// Searched afresh each time: an index moves whenever addresses come and go.
    pub fn gid_index(&self, address: Ipv4Addr, version: RoceVersion) -> Option<u16> {
        self.ipv4_gids(version)
            .find(|(_, own)| *own == address)
            .map(|(index, _)| index)
    }

    /// The table begins with the port's default GID, once for each version that the card has.
    pub fn is_v1_only(&self) -> bool {
        let kind = |index: u8| sysfs::text(self.folder().join(format!("gid_attrs/types/{index}")));
        let first = [0, 1].map(kind);
        let has = |version: RoceVersion| {
            first
                .iter()
                .flatten()
                .any(|kind| kind == version.gid_type())
        };
        has(RoceVersion::V1) && !has(RoceVersion::V2)
    }

    /// The port's own IPv4 addresses in the table, with their indices.
    fn ipv4_gids(&self, version: RoceVersion) -> impl Iterator<Item = (u16, Ipv4Addr)> {
        let folder = self.folder();
        (0..USABLE_GIDS).filter_map(move |index| {
            let read = |table: &str| sysfs::text(folder.join(table).join(index.to_string()));
            let address = read("gids")?.parse::<Ipv6Addr>().ok()?.to_ipv4_mapped()?;
            let is_own = read("gid_attrs/types")? == version.gid_type()
                && read("gid_attrs/ndevs")? == self.netdev;
            is_own.then_some((index, address))
        })
    }

    /// A card's counter, or Soft-RoCE's.
    pub fn packets_sent(&self) -> Option<u64> {
        ["counters/port_xmit_packets", "hw_counters/sent_pkts"]
            .iter()
            .find_map(|name| sysfs::number(self.folder().join(name)))
    }

    /// The processors close to the card, as a list like `0-7,16-23`.
    pub fn local_cpus(&self) -> Option<String> {
        sysfs::text(sysfs::pci_function(&self.netdev)?.join("local_cpulist"))
    }

    pub fn facts(&self, address: Option<Ipv4Addr>, version: RoceVersion) -> RdmaPort {
        let is_ours = |name: &String| {
            sysfs::text(Path::new(VERBS).join(name).join("ibdev")).as_ref() == Some(&self.device)
        };
        let verbs = sysfs::names(VERBS).into_iter().find(is_ours);
        RdmaPort {
            device: self.device.clone(),
            port: self.number,
            soft: self.soft,
            firmware: sysfs::text(Path::new(DEVICES).join(&self.device).join("fw_ver"))
                .filter(|text| !text.is_empty()),
            packets_sent: self.packets_sent(),
            gid_index: address.and_then(|address| self.gid_index(address, version)),
            first_gid: address.is_some_and(|own| {
                self.ipv4_gids(version)
                    .next()
                    .is_some_and(|(_, first)| first == own)
            }),
            device_node: verbs.is_some_and(|name| Path::new("/dev/infiniband").join(name).exists()),
        }
    }
}
