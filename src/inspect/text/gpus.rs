//! The matrix of paths, each GPU's best NIC, and the GPUDirect verdicts.

use std::collections::BTreeMap;

use super::text::{Page, known, label, model};
use crate::facts::machine::{Function, Machine};
use crate::inspect::{BASIS, GpuPath, path};

/// As many as fit the page. GPUs are the columns because big machines have more NICs than GPUs.
const COLUMNS: usize = 14;
const LEGEND: &str = "PIX: at most one PCIe switch. PXB: several. PHB: a host bridge. NODE: two host bridges of one \
                      NUMA node. SYS: two NUMA nodes. ?: a guess. *: the GPU's best NIC. NVLink is not shown.";

pub fn write(page: &mut Page, machine: &Machine, paths: &[&GpuPath]) {
    page.heading(if machine.gpus.is_empty() {
        "GPUs: none found"
    } else {
        "GPUs"
    });
    if machine.gpus.is_empty() {
        if machine.is_dgx_spark() {
            page.line("  DGX Spark has no GPUDirect RDMA, by peermem or by dma-buf.");
        }
        return;
    }
    for (n, gpu) in machine.gpus.iter().enumerate() {
        let best = paths
            .iter()
            .find(|path| path.best && path.gpu == gpu.pci.address);
        let best = best
            .and_then(|path| label(machine, &path.nic))
            .unwrap_or_else(|| "none".into());
        let iommu = known(gpu.pci.iommu.map(|mode| format!("{mode:?}").to_lowercase()));
        let (address, node) = (&gpu.pci.address, known(gpu.pci.numa_node));
        let text = format!(
            "{address} {}, NUMA node {node}, IOMMU {iommu}, best NIC: {best}",
            model(&gpu.pci)
        );
        page.wrapped(&format!("  GPU{n:<2} "), &text);
    }
    matrix(page, machine, paths);
    verdicts(page, machine, paths);
}

fn matrix(page: &mut Page, machine: &Machine, paths: &[&GpuPath]) {
    let name = |pci: &Function| label(machine, &pci.address).unwrap_or_default();
    let cell = |gpu: &Function, other: &Function| {
        if gpu.address == other.address {
            return "X".into();
        }
        let path = path::between(machine, gpu, other);
        let best = paths
            .iter()
            .any(|path| path.best && path.gpu == gpu.address && path.nic == other.address);
        format!(
            "{}{}{}",
            path.kind,
            if path.certain { "" } else { "?" },
            if best { "*" } else { "" }
        )
    };
    page.heading("Paths");
    for gpus in machine.gpus.chunks(COLUMNS) {
        let row = |title: &str, cell: &dyn Fn(&Function) -> String| {
            gpus.iter().fold(format!("  {title:<6}"), |row, gpu| {
                format!("{row}{:<6}", cell(&gpu.pci))
            })
        };
        page.line(&row("", &name));
        for other in machine
            .gpus
            .iter()
            .map(|gpu| &gpu.pci)
            .chain(machine.nics().map(|nic| &nic.pci))
        {
            page.line(&row(&name(other), &|gpu| cell(gpu, other)));
        }
    }
    page.wrapped("  ", LEGEND);
}

/// Each reason once, with the pairs that it holds for.
fn verdicts(page: &mut Page, machine: &Machine, paths: &[&GpuPath]) {
    page.heading("GPUDirect RDMA");
    let mut groups: BTreeMap<_, Vec<&GpuPath>> = BTreeMap::new();
    for path in paths {
        groups
            .entry((path.verdict, &path.reason))
            .or_default()
            .push(path);
    }
    for ((verdict, reason), pairs) in groups {
        page.wrapped(&format!("  {verdict}: "), reason);
        for of_gpu in pairs.chunk_by(|a, b| a.gpu == b.gpu) {
            let nics: Vec<String> = of_gpu
                .iter()
                .filter_map(|path| label(machine, &path.nic))
                .collect();
            page.wrapped(
                &format!("    {} with ", known(label(machine, &of_gpu[0].gpu))),
                &nics.join(" "),
            );
        }
    }
    page.wrapped(
        "  ",
        if paths.is_empty() {
            "There is no RDMA device to judge."
        } else {
            BASIS
        },
    );
}
