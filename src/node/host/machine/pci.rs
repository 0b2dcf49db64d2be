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
    let mut devices = Vec::new();
    for address in sysfs::names(&list) {
        let Ok(folder) = list.join(&address).canonicalize() else {
            continue;
        };
        devices.push(Device {
            class: class(&folder),
            id: id(&folder),
            address,
            folder,
        });
    }
    devices
}

fn class(folder: &Path) -> Option<u16> {
    u16::try_from(hexadecimal(&folder.join("class"))? >> 8).ok()
}

fn id(folder: &Path) -> Option<(u16, u16)> {
    let vendor = hexadecimal(&folder.join("vendor"))?;
    let device = hexadecimal(&folder.join("device"))?;
    Some((vendor.try_into().ok()?, device.try_into().ok()?))
}

fn hexadecimal(file: &Path) -> Option<u32> {
    u32::from_str_radix(sysfs::text(file)?.trim_start_matches("0x"), 16).ok()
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
                .filter(|name| is_host_bridge(name))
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

fn is_host_bridge(name: &str) -> bool {
    name.strip_prefix("pci")
        .is_some_and(|bus| is_hex_with(bus, ":"))
}

/// Whether `name` is hexadecimal digits with exactly these separators between them.
fn is_hex_with(name: &str, separators: &str) -> bool {
    name.chars()
        .filter(|c| !c.is_ascii_hexdigit())
        .eq(separators.chars())
}

fn link(folder: &Path) -> PcieLink {
    PcieLink {
        speed_mts: speed_mts(&folder.join("current_link_speed")),
        width: width(&folder.join("current_link_width")),
        max_speed_mts: speed_mts(&folder.join("max_link_speed")),
        max_width: width(&folder.join("max_link_width")),
    }
}

/// The file has `8 GT/s` under older kernels, `8.0 GT/s PCIe` under newer, or `Unknown`.
fn speed_mts(file: &Path) -> Option<u32> {
    let text = sysfs::text(file)?;
    let (number, _) = text.split_once(" GT/s")?;
    match number.parse::<f64>() {
        Ok(gigatransfers) if gigatransfers > 0.0 => Some((gigatransfers * 1000.0) as u32),
        _ => None,
    }
}

/// A function with no link of its own reports 0, 63 or 255 lanes.
fn width(file: &Path) -> Option<u8> {
    sysfs::number(file).filter(|lanes| (1..=32).contains(lanes))
}
