//! The ingress filters that make a node pass on its neighbours' frames under `transit: tc`.
//!
//! No frame can circle the ring. Only frames for a known port's MAC are passed on, and that port's
//! node takes them off; broadcasts stay on their cable. Mirroring broadcasts instead turns one ARP
//! request into hundreds of thousands of frames a second.

use crate::fabric::{PortRef, Topology, Trust};
use crate::plan::port_id::Binding;
use crate::plan::roce::Profile;
use crate::plan::setting::{
    Action, FILTER_PRIORITIES, Filter, Frames, Item, OFFLOAD_HANDLES, OFFLOAD_PRIORITY, Setting,
};

/// The filters of one port, on a node that has both ports.
pub fn of_port(topology: &Topology, binding: &Binding, at: PortRef) -> Vec<Item> {
    let fabric = &topology.fabric;
    let Some(sibling) = fabric.siblings(at).next() else {
        return Vec::new();
    };
    let own = &binding[&at];
    let sibling = &binding[&sibling];
    let hand_over = Action::HandTo(sibling.name.clone());
    let mut filters = vec![
        filter(0, 1, Frames::From(own.mac), Action::Drop),
        filter(0, 2, Frames::From(sibling.mac), Action::Drop),
        filter(1, 1, Frames::ToGroup, Action::Accept),
        filter(2, 1, Frames::To(own.mac), Action::Accept),
        filter(3, 1, Frames::To(sibling.mac), hand_over),
    ];
    for (&other, port) in binding {
        if other.node == at.node || fabric.rail(other) != fabric.rail(at) {
            continue;
        }
        // From the id, so that adding a node leaves the other filters as they are.
        let id = u32::from(topology.nodes[other.node].id);
        let handle = 2 * id + u32::from(fabric.is_first_end(other));
        let pass_on = Action::PassOn(sibling.name.clone());
        filters.push(filter(4, handle, Frames::To(port.mac), pass_on));
    }
    filters.push(filter(5, 1, Frames::All, Action::Drop));
    filters
}

/// `rank` counts from the first of hopring's priorities.
fn filter(rank: u16, handle: u32, frames: Frames, action: Action) -> Item {
    Item::Filter(Filter {
        priority: FILTER_PRIORITIES.start + rank,
        handle,
        frames,
        action,
    })
}

/// A copy of each passing-on filter among `settings`, for the card alone and at the priority that every mlx5 card
/// offloads. The kernel's own set stays where it is, since there the drops must come first.
pub fn offload_copies(topology: &Topology, settings: &[Setting]) -> Vec<Setting> {
    let mut copies = Vec::new();
    if Profile::of(topology).trust != Trust::Pcp {
        return copies;
    }
    for setting in settings {
        if let Item::Filter(filter) = &setting.item
            && matches!(filter.action, Action::PassOn(_))
        {
            let copy = Filter {
                priority: OFFLOAD_PRIORITY,
                handle: OFFLOAD_HANDLES.start + filter.handle,
                ..filter.clone()
            };
            copies.push(Setting::new(&setting.port, Item::Filter(copy)));
        }
    }
    copies
}
