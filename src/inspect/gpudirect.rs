//! Whether a card can be expected to reach a GPU's memory directly, judged from topology alone.

use std::fmt;

use serde::Serialize;

use super::path::{self, Path, PathKind};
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

/// The verdict on one GPU and one card, with the reasons for it.
pub fn judge(machine: &Machine, gpu: &Gpu, nic: &Card) -> (Verdict, String) {
    if let Some(reason) = unsupported(machine, gpu, nic) {
        return (Verdict::Unsupported, reason.into());
    }
    let path = path::between(machine, &gpu.pci, &nic.pci);
    let mut judgement = Judgement::of_path(machine, &path);
    judgement.weigh_acs(machine, &path);
    judgement.weigh_iommu(gpu, nic);
    judgement.weigh_driver(machine, gpu);
    if gpu.geforce.is_none() {
        judgement.add(
            Verdict::Unknown,
            "the model is not known, and a GeForce card would be unsupported",
        );
    }
    if machine.virtualised {
        judgement.add(
            Verdict::Unknown,
            "a virtual machine's PCIe tree need not be the real one",
        );
    }
    judgement.finish()
}

/// The worst verdict so far.
struct Judgement {
    verdict: Verdict,
    reasons: Vec<String>,
    /// The settings that could not be read.
    unchecked: Vec<&'static str>,
}

impl Judgement {
    fn of_path(machine: &Machine, path: &Path) -> Self {
        let (verdict, way) = if !path.certain {
            (
                Verdict::Unknown,
                "sysfs does not say whether the two are on one socket",
            )
        } else if matches!(path.kind, PathKind::Pix | PathKind::Pxb) {
            (Verdict::Best, "through PCIe switches only")
        } else if path.kind == PathKind::Sys && machine.cpu.sockets != Some(1) {
            (
                Verdict::Poor,
                "between NUMA nodes, which across sockets is slow or unreliable",
            )
        } else {
            (
                Verdict::Works,
                "through one CPU, which may be slower; NCCL leaves it off by default (NCCL_NET_GDR_LEVEL)",
            )
        };
        Self {
            verdict,
            reasons: vec![way.to_owned()],
            unchecked: Vec::new(),
        }
    }

    /// Adds a reason for which the verdict can be no better than `at_best`.
    fn add(&mut self, at_best: Verdict, reason: &str) {
        self.verdict = self.verdict.max(at_best);
        self.reasons.push(reason.into());
    }

    fn weigh_acs(&mut self, machine: &Machine, path: &Path) {
        let redirecting = path.bridges_with_acs(machine, Some(true));
        if !redirecting.is_empty() {
            let reason = format!(
                "ACS on {} sends the traffic up to the CPU",
                redirecting.join(", ")
            );
            self.add(Verdict::Hindered, &reason);
        } else if !path.bridges_with_acs(machine, None).is_empty() {
            self.unchecked.push("ACS (needs root)");
        }
    }

    fn weigh_iommu(&mut self, gpu: &Gpu, nic: &Card) {
        if is_translated(gpu, nic) {
            self.add(
                Verdict::Hindered,
                "the IOMMU translates addresses, which can slow or stop peer traffic",
            );
        } else if gpu.pci.iommu.is_none() || nic.pci.iommu.is_none() {
            self.unchecked.push("IOMMU mode");
        }
    }

    fn weigh_driver(&mut self, machine: &Machine, gpu: &Gpu) {
        match (gpu.pci.vendor(), machine.peermem, machine.nvidia_open) {
            (Some("10de"), Some(true), _) => self.add(Verdict::Best, "by peermem"),
            (Some("10de"), _, Some(true)) => {
                self.add(Verdict::Best, "by dma-buf, given Linux 5.12 or later");
            }
            (Some("10de"), Some(false), Some(false)) => {
                self.add(
                    Verdict::Hindered,
                    "nvidia-peermem is not loaded, and the closed driver has no dma-buf",
                );
            }
            _ => self.unchecked.push("peermem or dma-buf"),
        }
    }

    fn finish(mut self) -> (Verdict, String) {
        if !self.unchecked.is_empty() {
            self.reasons
                .push(format!("not checked: {}", self.unchecked.join(", ")));
        }
        (self.verdict, self.reasons.join("; "))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
