//! The PCIe tree, from each host bridge down to the cards and GPUs.

use std::collections::BTreeMap;

use super::text::{Page, known, label, model};
use crate::facts::machine::{Function, Machine};

pub fn write(page: &mut Page, machine: &Machine) {
    let mut roots: BTreeMap<Option<&str>, Vec<&Function>> = BTreeMap::new();
    for pci in machine
        .cards
        .iter()
        .map(|card| &card.pci)
        .chain(machine.gpus.iter().map(|gpu| &gpu.pci))
    {
        roots.entry(pci.root.as_deref()).or_default().push(pci);
    }
    if !roots.is_empty() {
        page.heading("PCIe tree");
    }
    for (root, functions) in roots {
        let node = functions[0]
            .numa_node
            .filter(|node| functions.iter().all(|pci| pci.numa_node == Some(*node)));
        page.line(&format!(
            "  {} (NUMA node {})",
            root.unwrap_or("unknown host bridge"),
            known(node)
        ));
        branches(page, machine, &functions, 0, "  ");
    }
}

/// Draws what lies `depth` bridges down on the way to `functions`.
fn branches(
    page: &mut Page,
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
            Some(pci) => {
                label(machine, address)
                    .map(|label| label + " ")
                    .unwrap_or_default()
                    + model(pci)
            }
            None if machine
                .bridge(address)
                .is_some_and(|b| b.acs_redirect == Some(true)) =>
            {
                "ACS redirects".into()
            }
            None => String::new(),
        };
        page.line(&format!("{indent}{fork} {address} {text}"));
        branches(page, machine, &below, depth + 1, &format!("{indent}{stem}"));
    }
}
