//! Accelerators, and the kernel modules that let a card reach their memory.

use std::ops::RangeInclusive;
use std::path::Path;

use super::names::Names;
use super::pci::Device;
use crate::facts::machine::Gpu;
use crate::node::host::sysfs;

const NVIDIA: u16 = 0x10de;
const AMD: u16 = 0x1002;
const VGA: u16 = 0x0300;
/// Compute cards with no display output.
const THREE_D: u16 = 0x0302;
const OTHER_DISPLAY: u16 = 0x0380;
const ACCELERATOR: u16 = 0x1200;
/// ATI's Rage and early Radeon chips, the ES1000 among them, which servers have as their console.
const OLD_ATI: RangeInclusive<u16> = 0x4000..=0x5fff;

pub fn read(root: &Path, devices: &[Device], names: &Names) -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for device in devices.iter().filter(|device| is_gpu(device)) {
        let pci = device.function(root, names);
        let geforce = is_geforce(device, pci.model.as_deref());
        gpus.push(Gpu { pci, geforce });
    }
    gpus
}

fn is_geforce(device: &Device, model: Option<&str>) -> Option<bool> {
    match (device.id, model) {
        (Some((AMD, _)), _) => Some(false),
        (_, Some(name)) if name.contains("GeForce") || name.contains("TITAN") => Some(true),
        // A name with no product in brackets is only the chip's, which both ranges share.
        (_, Some(name)) if name.contains('[') => Some(false),
        _ if device.class == Some(THREE_D) => Some(false),
        _ => None,
    }
}

fn is_gpu(device: &Device) -> bool {
    let computes = match device.id {
        Some((NVIDIA, _)) => true,
        Some((AMD, model)) => !OLD_ATI.contains(&model),
        _ => false,
    };
    computes
        && matches!(
            device.class,
            Some(VGA | THREE_D | OTHER_DISPLAY | ACCELERATOR)
        )
}

/// Whether a peer-memory module is loaded, going by where NCCL looks.
pub fn peermem(root: &Path) -> Option<bool> {
    let signs = [
        "module/nvidia_peermem",
        "kernel/mm/memory_peers/nv_mem",
        "kernel/mm/memory_peers/nv_mem_nc",
    ];
    let loaded = signs
        .iter()
        .any(|sign| root.join(sign).join("version").exists());
    if !loaded && !root.join("module").is_dir() {
        return None;
    }
    Some(loaded)
}

/// The two drivers have one name, but only the closed one taints the kernel as proprietary.
pub fn nvidia_open(root: &Path) -> Option<bool> {
    sysfs::text(root.join("module/nvidia/taint")).map(|flags| !flags.contains('P'))
}
