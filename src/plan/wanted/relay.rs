//! What `transit: relay` adds to `routed`: tags at each sender, and a filter for each tag at each node between.
//!
//! They cover both ways round a ring, so that `heal` has only routes to move. No frame can circle, as each relay
//! lowers its tag.

use std::collections::BTreeSet;

use crate::fabric::{Path, PortRef, Topology};
use crate::plan::port_id::Binding;
use crate::plan::setting::{Action, Filter, Frames, Item, OFFLOAD_HANDLES, RELAY_PRIORITIES};
use crate::plan::tag::{self, Tag};

pub fn of_port(topology: &Topology, binding: &Binding, at: PortRef) -> Vec<Item> {
    let mut items = Vec::new();
    let tags = tags(topology, at);
    if !tags.is_empty() {
        items.push(Item::Tags(tags));
    }
    let Some(neighbour) = topology.fabric.peer(at) else {
        return items;
    };
    let arriving: BTreeSet<u8> = relayed_paths(topology, neighbour).map(relays).collect();
    if !arriving.is_empty() {
        items.push(Item::Ingress);
    }
    for relays in arriving {
        items.extend(filter(topology, binding, at, relays));
    }
    items
}

fn relayed_paths(topology: &Topology, from: PortRef) -> impl Iterator<Item = Path> {
    let facing = topology.paths.facing(from);
    facing.filter(|path| path.hops > 1 && topology.carries_rdma(path))
}

fn relays(path: Path) -> u8 {
    path.hops as u8 - 1
}

fn tags(topology: &Topology, from: PortRef) -> Vec<Tag> {
    let mut tags = Vec::new();
    for path in relayed_paths(topology, from) {
        let far = topology.port(path.to);
        for to in [Some(far.address.addr()), far.short_way]
            .into_iter()
            .flatten()
        {
            let relays = relays(path);
            tags.push(Tag { to, relays });
        }
    }
    tags
}

/// The filter for frames that arrive here with so many relays to cross. `None` while the next node's MAC is not known.
fn filter(topology: &Topology, binding: &Binding, at: PortRef, relays: u8) -> Option<Item> {
    let out = topology.fabric.siblings(at).next()?;
    let next = binding.get(&topology.fabric.peer(out)?)?;
    let onward = tag::ethertype(relays - 1);
    Some(Item::Filter(Filter {
        priority: RELAY_PRIORITIES.start + u16::from(relays - 1),
        handle: OFFLOAD_HANDLES.start + u32::from(relays),
        frames: Frames::EtherType(tag::ethertype(relays)),
        action: Action::Relay(binding[&out].name.clone(), next.mac, onward),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;
    use crate::plan::testing::binding;

    /// The port that takes a RoCE frame for `to`, going by the tags, the filters and the cables alone.
    fn arrival(ring: &Topology, from: PortRef, to: std::net::Ipv4Addr) -> PortRef {
        let binding = binding(ring);
        let tagged = tags(ring, from).into_iter().find(|tag| tag.to == to);
        let mut ethertype = tagged.map_or(0x0800, |tag| 0x88b4 + u16::from(tag.relays));
        let mut at = ring.fabric.peer(from).unwrap();
        while ethertype != 0x0800 {
            let action = of_port(ring, &binding, at)
                .into_iter()
                .find_map(|item| match item {
                    Item::Filter(filter) if filter.frames == Frames::EtherType(ethertype) => {
                        Some(filter.action)
                    }
                    _ => None,
                });
            let Some(Action::Relay(port, mac, onward)) = action else {
                panic!("{} has no filter for {ethertype:x}", ring.label(at));
            };
            let out = ring
                .fabric
                .ports_of(at.node)
                .find(|out| binding[out].name == port);
            at = ring.fabric.peer(out.unwrap()).unwrap();
            assert_eq!(binding[&at].mac, mac);
            ethertype = onward;
        }
        at
    }

    #[test]
    fn roce_reaches_both_addresses_of_every_port_behind_at_most_three_relays() {
        for layout in ["ring", "chain"] {
            for count in 2..=9 {
                let head = format!(
                    "layout: {layout}\ntransit: relay\nports: {{west: [w0, w1], east: [e0, e1]}}"
                );
                let ring = topology(count, &head);
                for path in ring.fabric.ports().flat_map(|port| ring.paths.facing(port)) {
                    let far = ring.port(path.to);
                    for to in far.short_way.into_iter().chain([far.address.addr()]) {
                        assert_eq!(arrival(&ring, path.from, to) == path.to, path.hops <= 4);
                    }
                }
            }
        }
    }
}
