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

/// The filters of the port at `place`, on a node that has both ports.
pub fn of_port(topology: &Topology, binding: &Binding, at: PortRef) -> Vec<Item> {
    let fabric = &topology.fabric;
    let Some(sibling) = fabric.siblings(at).next() else {
        return Vec::new();
    };
    let [own, sibling] = [at, sibling].map(|port| &binding[&port]);
    let filter = |rank: u16, handle, frames, action| {
        Item::Filter(Filter {
            priority: FILTER_PRIORITIES.start + rank,
            handle,
            frames,
            action,
        })
    };
    let mut filters = vec![
        filter(0, 1, Frames::From(own.mac), Action::Drop),
        filter(0, 2, Frames::From(sibling.mac), Action::Drop),
        filter(1, 1, Frames::ToGroup, Action::Accept),
        filter(2, 1, Frames::To(own.mac), Action::Accept),
        filter(
            3,
            1,
            Frames::To(sibling.mac),
            Action::HandTo(sibling.name.clone()),
        ),
    ];
    for (other, port) in binding
        .iter()
        .filter(|(other, _)| fabric.rail(**other) == fabric.rail(at) && other.node != at.node)
    {
        // From the id, so that adding a node leaves the other filters as they are.
        let handle =
            2 * u32::from(topology.nodes[other.node].id) + u32::from(fabric.is_first_end(*other));
        filters.push(filter(
            4,
            handle,
            Frames::To(port.mac),
            Action::PassOn(sibling.name.clone()),
        ));
    }
    filters.push(filter(5, 1, Frames::All, Action::Drop));
    filters
}

/// A copy of each passing-on filter among `settings`, for the card alone and at the priority that every mlx5 card
/// offloads. The kernel's own set stays where it is, since there the drops must come first.
pub fn offload_copies(topology: &Topology, settings: &[Setting]) -> Vec<Setting> {
    if Profile::of(topology).trust != Trust::Pcp {
        return Vec::new();
    }
    let copy = |setting: &Setting| match &setting.item {
        Item::Filter(
            filter @ Filter {
                action: Action::PassOn(_),
                handle,
                ..
            },
        ) => {
            let copy = Filter {
                priority: OFFLOAD_PRIORITY,
                handle: OFFLOAD_HANDLES.start + handle,
                ..filter.clone()
            };
            Some(Setting::new(&setting.port, Item::Filter(copy)))
        }
        _ => None,
    };
    settings.iter().filter_map(copy).collect()
}
