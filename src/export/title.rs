//! How an export names its fabric.

use crate::fabric::{Layout, Topology};
use crate::text::printable;

/// `a ring of 4 nodes`, after the topology's name if it has one.
pub fn title(topology: &Topology) -> String {
    let name = match &topology.name {
        Some(name) => format!("{}, ", printable(name)),
        None => String::new(),
    };
    match topology.layout {
        Layout::Switch => format!("{name}{} nodes on a switch", topology.nodes.len()),
        layout => format!("{name}a {layout} of {} nodes", topology.nodes.len()),
    }
}
