//! The matrix of paths, each GPU's best NIC, and the GPUDirect verdicts.

use std::collections::BTreeMap;

use super::lines::Lines;
use super::names::{known, label, model};
use crate::facts::machine::{Function, Gpu, Machine};
use crate::inspect::{BASIS, GpuPath, path};

/// As many columns as fit a line. GPUs are the columns because big machines have more NICs than GPUs.
const COLUMNS: usize = 14;
const LEGEND: &str = "PIX: at most one PCIe switch. PXB: several. PHB: a host bridge. NODE: two host bridges of one \
                      NUMA node. SYS: two NUMA nodes. ?: a guess. *: the GPU's best NIC. NVLink is not shown.";

pub fn write(out: &mut Lines, machine: &Machine, paths: &[&GpuPath]) {
    if machine.gpus.is_empty() {
        out.heading("GPUs: none found");
        if machine.is_dgx_spark() {
            out.line("  DGX Spark has no GPUDirect RDMA, by peermem or by dma-buf.");
        }
        return;
    }
    out.heading("GPUs");
    for (n, gpu) in machine.gpus.iter().enumerate() {
        out.wrapped(&format!("  GPU{n:<2} "), &describe(machine, gpu, paths));
    }
    matrix(out, machine, paths);
    verdicts(out, machine, paths);
}

fn describe(machine: &Machine, gpu: &Gpu, paths: &[&GpuPath]) -> String {
    let best = paths
        .iter()
        .find(|path| path.best && path.gpu == gpu.pci.address)
        .and_then(|path| label(machine, &path.nic));
    format!(
        "{} {}, NUMA node {}, IOMMU {}, best NIC: {}",
        gpu.pci.address,
        model(&gpu.pci),
        known(gpu.pci.numa_node),
        known(gpu.pci.iommu.map(|mode| format!("{mode:?}").to_lowercase())),
        best.as_deref().unwrap_or("none")
    )
}

fn matrix(out: &mut Lines, machine: &Machine, paths: &[&GpuPath]) {
    let mut rows: Vec<&Function> = machine.gpus.iter().map(|gpu| &gpu.pci).collect();
    rows.extend(machine.nics().map(|nic| &nic.pci));
    out.heading("Paths");
    for gpus in machine.gpus.chunks(COLUMNS) {
        out.line(&row("", gpus.iter().map(|gpu| name(machine, &gpu.pci))));
        for other in &rows {
            let cells = gpus.iter().map(|gpu| cell(machine, paths, &gpu.pci, other));
            out.line(&row(&name(machine, other), cells));
        }
    }
    out.wrapped("  ", LEGEND);
}

fn name(machine: &Machine, pci: &Function) -> String {
    label(machine, &pci.address).unwrap_or_default()
}

fn row(title: &str, cells: impl Iterator<Item = String>) -> String {
    let mut row = format!("  {title:<6}");
    for cell in cells {
        row += &format!("{cell:<6}");
    }
    row
}

fn cell(machine: &Machine, paths: &[&GpuPath], gpu: &Function, other: &Function) -> String {
    if gpu.address == other.address {
        return "X".into();
    }
    let path = path::between(machine, gpu, other);
    let mut cell = path.kind.to_string();
    if !path.certain {
        cell.push('?');
    }
    let is_best = paths
        .iter()
        .any(|path| path.best && path.gpu == gpu.address && path.nic == other.address);
    if is_best {
        cell.push('*');
    }
    cell
}

/// Each reason once, with the pairs that it holds for.
fn verdicts(out: &mut Lines, machine: &Machine, paths: &[&GpuPath]) {
    out.heading("GPUDirect RDMA");
    let mut groups: BTreeMap<_, Vec<&GpuPath>> = BTreeMap::new();
    for path in paths {
        groups
            .entry((path.verdict, &path.reason))
            .or_default()
            .push(path);
    }
    for ((verdict, reason), pairs) in groups {
        out.wrapped(&format!("  {verdict}: "), reason);
        for of_gpu in pairs.chunk_by(|a, b| a.gpu == b.gpu) {
            let nics: Vec<String> = of_gpu
                .iter()
                .filter_map(|path| label(machine, &path.nic))
                .collect();
            out.wrapped(
                &format!("    {} with ", known(label(machine, &of_gpu[0].gpu))),
                &nics.join(" "),
            );
        }
    }
    if paths.is_empty() {
        out.wrapped("  ", "There is no RDMA device to judge.");
    } else {
        out.wrapped("  ", BASIS);
    }
}
