//! Sockets, NUMA nodes, frequency governors and idle states.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::facts::machine::{Cpu, IdleState};
use crate::node::host::sysfs;

pub fn read(root: &Path) -> Cpu {
    let cpus = numbered(&root.join("devices/system/cpu"), "cpu");
    let values = |file| {
        cpus.iter()
            .filter_map(|cpu| sysfs::text(cpu.join(file)))
            .collect::<BTreeSet<_>>()
    };
    let known = |count: usize| (count > 0).then_some(count);
    let states = cpus
        .iter()
        .flat_map(|cpu| numbered(&cpu.join("cpuidle"), "state"));
    Cpu {
        sockets: known(
            values("topology/physical_package_id")
                .iter()
                .filter(|id| *id != "-1")
                .count(),
        ),
        numa_nodes: known(numbered(&root.join("devices/system/node"), "node").len()),
        governors: values("cpufreq/scaling_governor").into_iter().collect(),
        frequency_driver: values("cpufreq/scaling_driver").pop_first(),
        deepest_idle: states
            .filter_map(|state| enabled(&state))
            .max_by_key(|state| state.exit_us),
    }
}

/// The entries of `folder` that are `stem` and a number.
fn numbered(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let fits = |name: &String| {
        name.strip_prefix(stem)
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    sysfs::names(folder)
        .into_iter()
        .filter(fits)
        .map(|name| folder.join(name))
        .collect()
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
