//! The ConnectX-7 of a DGX Spark: two physical ports, each with a PCI function in each of two slots.

use super::hardware::{Guest, Port};
use crate::fabric::topology;

/// The interface of each slot's function, for each physical port.
pub const INTERFACES: [[&str; 2]; 2] = [
    ["enp1s0f0np0", "enP2p1s0f0np0"],
    ["enp1s0f1np1", "enP2p1s0f1np1"],
];
/// NVIDIA's guide cables each port 0 to the next node's port 1.
pub const EAST_PORT: usize = 0;
pub const WEST_PORT: usize = 1;

/// Which of a node's ports is in each slot, for each physical port.
type Places = [[Option<usize>; 2]; 2];

/// Makes `ports`, which are those of `node` in a topology file, functions of a Spark's card, and adds the functions
/// that the file leaves out. A port with one of a Spark's names is that function.
pub fn arrange(guest: Guest, node: &topology::Node, ports: &mut Vec<Port>) -> Result<(), String> {
    let mut places: Places = INTERFACES
        .map(|names| names.map(|name| ports.iter().position(|port| port.interface == name)));
    for (index, port) in node.ports.iter().enumerate() {
        if places.as_flattened().contains(&Some(index)) {
            continue;
        }
        let Some(place) = free_place(&mut places, node, &port.name) else {
            return Err(format!(
                "a connectx7 has two physical ports with two functions each, which leaves no room for {}:{}. \
                 Choose another --card.",
                node.name, port.device
            ));
        };
        *place = Some(index);
    }
    for (function, slots) in places.into_iter().enumerate() {
        for (slot, index) in slots.into_iter().enumerate() {
            if let Some(index) = index {
                ports[index].slot = slot;
                ports[index].function = function;
                continue;
            }
            let interface = INTERFACES[function][slot];
            ports.push(Port {
                interface: interface.into(),
                mac: guest.jack(ports.len()).default_mac(),
                slot,
                function,
                names: vec![interface.into()],
            });
        }
    }
    Ok(())
}

/// A free slot of the physical port that has this side's other rail, or else of one that is empty.
fn free_place<'a>(
    places: &'a mut Places,
    node: &topology::Node,
    side: &str,
) -> Option<&'a mut Option<usize>> {
    let order = if side == "west" {
        [WEST_PORT, EAST_PORT]
    } else {
        [EAST_PORT, WEST_PORT]
    };
    let of_side = places.iter().position(|slots| {
        let mut taken = slots.iter().flatten();
        taken.any(|index| node.ports[*index].name == side)
    });
    let empty = order.into_iter().find(|port| places[*port] == [None; 2]);
    places[of_side.or(empty)?]
        .iter_mut()
        .find(|place| place.is_none())
}
