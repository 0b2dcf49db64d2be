//! Sockets, NUMA nodes, frequency governors and idle states.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::facts::machine::{Cpu, IdleState};
use crate::node::host::sysfs;

pub fn read(root: &Path) -> Cpu {
    let cpus = numbered(&root.join("devices/system/cpu"), "cpu");
    let mut packages = values(&cpus, "topology/physical_package_id");
    packages.remove("-1");
    let states = cpus
        .iter()
        .flat_map(|cpu| numbered(&cpu.join("cpuidle"), "state"));
    Cpu {
        sockets: unless_zero(packages.len()),
        numa_nodes: unless_zero(numbered(&root.join("devices/system/node"), "node").len()),
        governors: values(&cpus, "cpufreq/scaling_governor")
            .into_iter()
            .collect(),
        frequency_driver: values(&cpus, "cpufreq/scaling_driver").pop_first(),
        deepest_idle: states
            .filter_map(|state| enabled(&state))
            .max_by_key(|state| state.exit_us),
    }
}

/// The distinct values that the processors have in this file.
fn values(cpus: &[PathBuf], file: &str) -> BTreeSet<String> {
    cpus.iter()
        .filter_map(|cpu| sysfs::text(cpu.join(file)))
        .collect()
}

fn unless_zero(count: usize) -> Option<usize> {
    if count == 0 { None } else { Some(count) }
}

/// The entries of `folder` that are `stem` and a number.
fn numbered(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    for name in sysfs::names(folder) {
        if let Some(number) = name.strip_prefix(stem)
            && number.parse::<u32>().is_ok()
        {
            entries.push(folder.join(name));
        }
    }
    entries
}

fn enabled(state: &Path) -> Option<IdleState> {
    if sysfs::number(state.join("disable")) == Some(1) {
        return None;
    }
    Some(IdleState {
        name: sysfs::text(state.join("name"))?,
        exit_us: sysfs::number(state.join("latency"))?,
    })
}
