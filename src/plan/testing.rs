//! Bindings for tests.

use super::port_id::{Binding, PortId};
use crate::fabric::{Mac, Port, PortRef, Topology};

/// Gives every port the name in the file and a MAC address of its own.
pub fn binding(topology: &Topology) -> Binding {
    let bind = |(at, port): (PortRef, &Port)| {
        let side = (at.index / topology.fabric.rail_count()) as u8;
        let mac = Mac([2, 0, 0, at.node.0 as u8, side, port.rail.0 as u8]);
        (
            at,
            PortId {
                name: port.device.to_string(),
                mac,
                pci: Some(format!("0000:01:00.{side}")),
            },
        )
    };
    topology.ports().map(bind).collect()
}
