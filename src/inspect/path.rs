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
    let numa_nodes = a.numa_node.zip(b.numa_node);
    if numa_nodes.is_some_and(|(a, b)| a != b) {
        return through_cpu(PathKind::Sys);
    }
    if let Some(path) = through_switches(a, b) {
        return path;
    }
    if a.root.is_some() && a.root == b.root {
        return through_cpu(PathKind::Phb);
    }
    if machine.cpu.sockets == Some(1) || (numa_nodes.is_some() && numa_follows_sockets(machine)) {
        return through_cpu(PathKind::Node);
    }
    let has_several = machine.cpu.sockets.max(machine.cpu.numa_nodes) > Some(1);
    let guess = if has_several {
        PathKind::Sys
    } else {
        PathKind::Node
    };
    Path {
        certain: false,
        ..through_cpu(guess)
    }
}

fn through_cpu(kind: PathKind) -> Path<'static> {
    Path {
        kind,
        certain: true,
        bridges: Vec::new(),
    }
}

/// The path between two functions that have a bridge above them in common.
fn through_switches<'a>(a: &'a Function, b: &'a Function) -> Option<Path<'a>> {
    let shared = a
        .upstream
        .iter()
        .zip(&b.upstream)
        .take_while(|(a, b)| a == b)
        .count();
    if shared == 0 {
        return None;
    }
    let to_a = &a.upstream[shared..];
    let to_b = &b.upstream[shared..];
    // A switch is an upstream port, which the two share, and one downstream port for each.
    let kind = if to_a.len() <= 1 && to_b.len() <= 1 {
        PathKind::Pix
    } else {
        PathKind::Pxb
    };
    Some(Path {
        kind,
        certain: true,
        bridges: to_a.iter().chain(to_b).map(String::as_str).collect(),
    })
}

/// False where the firmware interleaves memory, so that one NUMA node spans several sockets.
pub fn numa_follows_sockets(machine: &Machine) -> bool {
    machine
        .cpu
        .numa_nodes
        .zip(machine.cpu.sockets)
        .is_none_or(|(nodes, sockets)| nodes >= sockets)
}

impl<'a> Path<'a> {
    /// The bridges on it whose ACS redirection is in this state.
    pub fn bridges_with_acs(&self, machine: &Machine, state: Option<bool>) -> Vec<&'a str> {
        let mut found = Vec::new();
        for &address in &self.bridges {
            if machine
                .bridge(address)
                .and_then(|bridge| bridge.acs_redirect)
                == state
            {
                found.push(address);
            }
        }
        found
    }
}

impl fmt::Display for PathKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}
