//! PCI functions: their identity, their link and their place in the tree.

use std::path::{Path, PathBuf};

use super::acs;
use super::names::Names;
use crate::facts::machine::{Bridge, Function, Iommu, PcieLink};
use crate::node::host::sysfs;

pub struct Device {
    pub address: String,
    /// With links resolved, so that its ancestors are the bridges above it.
    pub folder: PathBuf,
    /// The base class and subclass, as `0x0200`.
    pub class: Option<u16>,
    pub id: Option<(u16, u16)>,
}

/// Every function, by address.
pub fn devices(root: &Path) -> Vec<Device> {
    let list = root.join("bus/pci/devices");
    let read = |address: String| {
        let folder = list.join(&address).canonicalize().ok()?;
        let hex = |name| {
            u32::from_str_radix(sysfs::text(folder.join(name))?.trim_start_matches("0x"), 16).ok()
        };
        let short = |name| u16::try_from(hex(name)?).ok();
        let class = hex("class").and_then(|class| u16::try_from(class >> 8).ok());
        Some(Device {
            class,
            id: short("vendor").zip(short("device")),
            address,
            folder,
        })
    };
    sysfs::names(&list).into_iter().filter_map(read).collect()
}

impl Device {
    /// The folders above it as far as sysfs's `devices`, with their names, nearest first.
    fn ancestors(&self) -> impl Iterator<Item = (&str, &Path)> {
        let named = self
            .folder
            .ancestors()
            .skip(1)
            .filter_map(|folder| Some((folder.file_name()?.to_str()?, folder)));
        named.take_while(|(name, _)| *name != "devices")
    }

    /// The bridges above it, root port first.
    pub fn upstream(&self) -> Vec<(&str, &Path)> {
        let mut bridges: Vec<_> = self
            .ancestors()
            .filter(|(name, _)| is_hex_with(name, "::."))
            .collect();
        bridges.reverse();
        bridges
    }

    pub fn function(&self, root: &Path, names: &Names) -> Function {
        let is_host_bridge = |name: &&str| {
            name.strip_prefix("pci")
                .is_some_and(|bus| is_hex_with(bus, ":"))
        };
        Function {
            address: self.address.clone(),
            id: self
                .id
                .map(|(vendor, device)| format!("{vendor:04x}:{device:04x}")),
            model: self.id.and_then(|id| names.model(id)),
            driver: sysfs::link_name(self.folder.join("driver")),
            root: self
                .ancestors()
                .map(|(name, _)| name)
                .filter(is_host_bridge)
                .last()
                .map(Into::into),
            upstream: self
                .upstream()
                .into_iter()
                .map(|(name, _)| name.into())
                .collect(),
            // The kernel writes -1 where the firmware does not say.
            numa_node: sysfs::number(self.folder.join("numa_node")),
            link: link(&self.folder),
            iommu: self.iommu(root),
        }
    }

    fn iommu(&self, root: &Path) -> Option<Iommu> {
        let groups = root.join("kernel/iommu_groups");
        match sysfs::text(self.folder.join("iommu_group/type")).as_deref() {
            Some("identity") => Some(Iommu::Passthrough),
            Some("DMA" | "DMA-FQ") => Some(Iommu::Translating),
            None if groups.is_dir() && sysfs::names(&groups).is_empty() => Some(Iommu::Off),
            _ => None,
        }
    }
}

pub fn bridge(address: &str, folder: &Path) -> Bridge {
    let acs_redirect = std::fs::read(folder.join("config"))
        .ok()
        .and_then(|config| acs::redirects(&config));
    Bridge {
        address: address.into(),
        link: link(folder),
        acs_redirect,
    }
}

/// Whether `name` is hexadecimal digits with exactly these separators between them.
fn is_hex_with(name: &str, separators: &str) -> bool {
    name.chars()
        .filter(|c| !c.is_ascii_hexdigit())
        .eq(separators.chars())
}

fn link(folder: &Path) -> PcieLink {
    // `8 GT/s` from older kernels, `8.0 GT/s PCIe` from newer, or `Unknown`.
    let speed = |name| {
        let gigatransfers: f64 = sysfs::text(folder.join(name))?
            .split_once(" GT/s")?
            .0
            .parse()
            .ok()?;
        (gigatransfers > 0.0).then_some((gigatransfers * 1000.0) as u32)
    };
    // A function with no link of its own reports 0, 63 or 255 lanes.
    let width = |name| sysfs::number(folder.join(name)).filter(|lanes| (1..=32).contains(lanes));
    PcieLink {
        speed_mts: speed("current_link_speed"),
        width: width("current_link_width"),
        max_speed_mts: speed("max_link_speed"),
        max_width: width("max_link_width"),
    }
}
