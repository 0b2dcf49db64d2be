//! Topologies for tests.

use std::path::Path;

use super::binding::Binding;
use super::state::PortId;
use crate::fabric::Mac;
use crate::fabric::topology::Topology;

/// `count` nodes called `n1` onwards, with ports `west0` and `east0`, under the YAML lines `head`.
pub fn topology(count: usize, head: &str) -> Topology {
    let names: Vec<String> = (1..=count).map(|n| format!("n{n}")).collect();
    let ports = if head.contains("switch") { "{uplink: east0}" } else { "{west: west0, east: east0}" };
    let ports = if head.contains("ports:") { String::new() } else { format!("ports: {ports}") };
    let text = format!("{head}\n{ports}\nnodes: [{}]\n", names.join(", "));
    crate::fabric::parse(&text, Path::new("test.yaml")).unwrap()
}

/// Gives every port the name in the file and a MAC address of its own.
pub fn binding(topology: &Topology) -> Binding {
    let bind = |(place, port): (crate::fabric::PortRef, &crate::fabric::topology::Port)| {
        let mac = Mac([2, 0, 0, place.node as u8, place.side as u8, place.rail.0 as u8]);
        (place, PortId { name: port.device.to_string(), mac, pci: Some(format!("0000:01:00.{}", place.side as u8)) })
    };
    topology.ports().map(bind).collect()
}
