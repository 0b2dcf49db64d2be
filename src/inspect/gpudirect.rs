//! Whether a card can be expected to reach a GPU's memory directly, judged from topology alone.

use std::fmt;

use serde::Serialize;

use super::path::{self, PathKind};
use crate::facts::machine::{Card, Gpu, Iommu, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Through PCIe switches only.
    Best,
    /// Through one CPU.
    Works,
    /// The path would do, but a setting is in the way.
    Hindered,
    /// Across sockets.
    Poor,
    Unknown,
    Unsupported,
}

/// Why this pair has no GPUDirect RDMA on any path.
pub fn unsupported(machine: &Machine, gpu: &Gpu, nic: &Card) -> Option<&'static str> {
    if machine.is_dgx_spark() {
        Some("DGX Spark has no GPUDirect RDMA, by peermem or by dma-buf")
    } else if gpu.geforce == Some(true) {
        Some("NVIDIA does not offer GPUDirect RDMA on GeForce cards")
    } else if !nic.has_hardware_rdma() {
        Some("Soft-RoCE copies through the CPU and cannot reach GPU memory")
    } else {
        None
    }
}

pub fn is_translated(gpu: &Gpu, nic: &Card) -> bool {
    [gpu.pci.iommu, nic.pci.iommu].contains(&Some(Iommu::Translating))
}

pub fn judge(machine: &Machine, gpu: &Gpu, nic: &Card) -> (Verdict, String) {
    if let Some(reason) = unsupported(machine, gpu, nic) {
        return (Verdict::Unsupported, reason.into());
    }
    let path = path::between(machine, &gpu.pci, &nic.pci);
    let (mut verdict, way) = match path.kind {
        _ if !path.certain => (
            Verdict::Unknown,
            "sysfs does not say whether the two are on one socket",
        ),
        PathKind::Pix | PathKind::Pxb => (Verdict::Best, "through PCIe switches only"),
        PathKind::Sys if machine.cpu.sockets != Some(1) => (
            Verdict::Poor,
            "between NUMA nodes, which across sockets is slow or unreliable",
        ),
        _ => (
            Verdict::Works,
            "through one CPU, which may be slower; NCCL leaves it off by default (NCCL_NET_GDR_LEVEL)",
        ),
    };
    let (mut reasons, mut unread) = (vec![way.to_owned()], Vec::new());
    let mut lower = |to: Verdict, reason: &str| {
        verdict = verdict.max(to);
        reasons.push(reason.into());
    };

    let redirecting = path.bridges_with_acs(machine, Some(true));
    if !redirecting.is_empty() {
        lower(
            Verdict::Hindered,
            &format!(
                "ACS on {} sends the traffic up to the CPU",
                redirecting.join(", ")
            ),
        );
    } else if !path.bridges_with_acs(machine, None).is_empty() {
        unread.push("ACS (needs root)");
    }
    if is_translated(gpu, nic) {
        lower(
            Verdict::Hindered,
            "the IOMMU translates addresses, which can slow or stop peer traffic",
        );
    } else if gpu.pci.iommu.and(nic.pci.iommu).is_none() {
        unread.push("IOMMU mode");
    }
    match (gpu.pci.vendor(), machine.peermem, machine.nvidia_open) {
        (Some("10de"), Some(true), _) => lower(Verdict::Best, "by peermem"),
        (Some("10de"), _, Some(true)) => {
            lower(Verdict::Best, "by dma-buf, given Linux 5.12 or later")
        }
        (Some("10de"), Some(false), Some(false)) => {
            lower(
                Verdict::Hindered,
                "nvidia-peermem is not loaded, and the closed driver has no dma-buf",
            );
        }
        _ => unread.push("peermem or dma-buf"),
    }
    if gpu.geforce.is_none() {
        lower(
            Verdict::Unknown,
            "the model is not known, and a GeForce card would be unsupported",
        );
    }
    if machine.virtualised {
        lower(
            Verdict::Unknown,
            "a virtual machine's PCIe tree need not be the real one",
        );
    }
    if !unread.is_empty() {
        reasons.push(format!("not checked: {}", unread.join(", ")));
    }
    (verdict, reasons.join("; "))
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
