//! The PCIe tree, from each host bridge down to the cards and GPUs.

use std::collections::BTreeMap;

use super::lines::Lines;
use super::names::{known, label, model};
use crate::facts::machine::{Function, Machine};

pub fn write(out: &mut Lines, machine: &Machine) {
    let mut roots: BTreeMap<Option<&str>, Vec<&Function>> = BTreeMap::new();
    let cards = machine.cards.iter().map(|card| &card.pci);
    let gpus = machine.gpus.iter().map(|gpu| &gpu.pci);
    for pci in cards.chain(gpus) {
        roots.entry(pci.root.as_deref()).or_default().push(pci);
    }
    if !roots.is_empty() {
        out.heading("PCIe tree");
    }
    for (root, functions) in roots {
        let node = functions[0]
            .numa_node
            .filter(|node| functions.iter().all(|pci| pci.numa_node == Some(*node)));
        out.line(&format!(
            "  {} (NUMA node {})",
            root.unwrap_or("unknown host bridge"),
            known(node)
        ));
        branches(out, machine, &functions, 0, "  ");
    }
}

/// Draws what lies `depth` bridges down on the way to `functions`.
fn branches(
    out: &mut Lines,
    machine: &Machine,
    functions: &[&Function],
    depth: usize,
    indent: &str,
) {
    let mut children: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
    for pci in functions {
        children
            .entry(pci.upstream.get(depth).unwrap_or(&pci.address))
            .or_default()
            .push(pci);
    }
    for (n, (address, group)) in children.iter().enumerate() {
        let (fork, stem) = if n + 1 == children.len() {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        let (here, below): (Vec<&Function>, Vec<&Function>) =
            group.iter().partition(|pci| pci.upstream.len() == depth);
        let text = match here.first() {
            Some(pci) => describe_device(machine, pci),
            None => describe_bridge(machine, address).to_owned(),
        };
        out.line(&format!("{indent}{fork} {address} {text}"));
        branches(out, machine, &below, depth + 1, &format!("{indent}{stem}"));
    }
}

fn describe_device(machine: &Machine, pci: &Function) -> String {
    match label(machine, &pci.address) {
        Some(label) => format!("{label} {}", model(pci)),
        None => model(pci).to_owned(),
    }
}

fn describe_bridge(machine: &Machine, address: &str) -> &'static str {
    match machine.bridge(address) {
        Some(bridge) if bridge.acs_redirect == Some(true) => "ACS redirects",
        _ => "",
    }
}
