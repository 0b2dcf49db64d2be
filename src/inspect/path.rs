//! The way between two PCI functions, in the terms of `nvidia-smi topo -m`.

use std::fmt;

use serde::Serialize;

use crate::facts::machine::{Function, Machine};

/// Nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PathKind {
    /// At most one PCIe switch.
    Pix,
    /// Several switches, and no host bridge.
    Pxb,
    /// One host bridge.
    Phb,
    /// Two host bridges of one NUMA node.
    Node,
    /// Two NUMA nodes.
    Sys,
}

pub struct Path<'a> {
    pub kind: PathKind,
    /// False where the kind is a guess, because a device's place is not known.
    pub certain: bool,
    /// On a path through switches only, the bridges below the point where the two branches meet.
    pub bridges: Vec<&'a str>,
}

pub fn between<'a>(machine: &Machine, a: &'a Function, b: &'a Function) -> Path<'a> {
    let through_cpu = |kind, certain| Path {
        kind,
        certain,
        bridges: Vec::new(),
    };
    let shared = a
        .upstream
        .iter()
        .zip(&b.upstream)
        .take_while(|(a, b)| a == b)
        .count();
    let nodes = a.numa_node.zip(b.numa_node);
    if nodes.is_some_and(|(a, b)| a != b) {
        through_cpu(PathKind::Sys, true)
    } else if shared > 0 {
        let branches = [&a.upstream[shared..], &b.upstream[shared..]];
        // A switch is an upstream port, which the two share, and one downstream port for each.
        let kind = if branches.iter().all(|branch| branch.len() <= 1) {
            PathKind::Pix
        } else {
            PathKind::Pxb
        };
        Path {
            kind,
            certain: true,
            bridges: branches.into_iter().flatten().map(String::as_str).collect(),
        }
    } else if a.root.is_some() && a.root == b.root {
        through_cpu(PathKind::Phb, true)
    } else if machine.cpu.sockets == Some(1) || (nodes.is_some() && numa_follows_sockets(machine)) {
        through_cpu(PathKind::Node, true)
    } else {
        let several = machine.cpu.sockets.max(machine.cpu.numa_nodes) > Some(1);
        through_cpu(
            if several {
                PathKind::Sys
            } else {
                PathKind::Node
            },
            false,
        )
    }
}

/// False where the firmware interleaves memory, so that one NUMA node spans several sockets.
pub fn numa_follows_sockets(machine: &Machine) -> bool {
    machine
        .cpu
        .numa_nodes
        .zip(machine.cpu.sockets)
        .is_none_or(|(nodes, sockets)| nodes >= sockets)
}

impl Path<'_> {
    /// The bridges on it whose ACS redirection is in this state.
    pub fn bridges_with_acs(&self, machine: &Machine, state: Option<bool>) -> Vec<&str> {
        let has_state = |address: &&str| {
            machine
                .bridge(address)
                .and_then(|bridge| bridge.acs_redirect)
                == state
        };
        self.bridges.iter().copied().filter(has_state).collect()
    }
}

impl fmt::Display for PathKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}
