//! Small reads of sysfs and procfs, where a missing attribute is an answer and not an error.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const NO_GUID: &str = "0000:0000:0000:0000";

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path)
        .ok()
        .map(|text| text.trim().to_owned())
}

pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// The names in a folder, sorted.
pub fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names: Vec<String> = entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The last part of a symbolic link's target.
pub fn link_name(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned())
}

pub fn netdev(port: &str) -> PathBuf {
    Path::new("/sys/class/net").join(port)
}

/// The speed of the netdev whose folder this is. An unknown speed is -1, which old kernels print unsigned.
pub fn speed_mbps(folder: &Path) -> Option<u32> {
    number(folder.join("speed")).filter(|speed| (1..u32::MAX).contains(speed))
}

/// The folder of the PCI function behind a port. Some drivers put a device of their own between.
pub fn pci_function(port: &str) -> Option<PathBuf> {
    let device = netdev(port).join("device").canonicalize().ok()?;
    device
        .ancestors()
        .take(2)
        .find(|folder| is_on_pci(folder))
        .map(Path::to_owned)
}

fn is_on_pci(device: &Path) -> bool {
    link_name(device.join("subsystem")).as_deref() == Some("pci")
}

pub fn pci_address(port: &str) -> Option<String> {
    Some(pci_function(port)?.file_name()?.to_str()?.to_owned())
}

pub fn driver(port: &str) -> Option<String> {
    link_name(netdev(port).join("device/driver"))
}

pub fn virtual_functions(port: &str) -> u32 {
    number(netdev(port).join("device/sriov_numvfs")).unwrap_or(0)
}

/// The card's identity and the name of the physical port. The PCI functions of one physical port have the same.
pub fn physical_port(port: &str) -> Option<String> {
    let folder = netdev(port);
    let name = text(folder.join("phys_port_name"))?;
    // mlx5 gives its system image GUID as the switch's id, but only on a function that manages the card's switch.
    let card = text(folder.join("phys_switch_id")).or_else(|| system_image_guid(&folder))?;
    Some(format!("{card} {name}"))
}

fn system_image_guid(netdev: &Path) -> Option<String> {
    let devices = netdev.join("device/infiniband");
    let first = devices.join(names(&devices).first()?);
    text(first.join("sys_image_guid")).filter(|guid| guid != NO_GUID)
}

/// Whether the kernel keeps even root from the PCI configuration space and from debugfs, as under Secure Boot.
pub fn is_locked_down() -> bool {
    // It lists the levels, with the present one in brackets.
    text("/sys/kernel/security/lockdown").is_some_and(|levels| !levels.contains("[none]"))
}
