//! The addresses and routes by which UCX chooses a way to each peer. The fabric works without them, as one does that an
//! earlier release applied.

use super::kernel::{node_device, route_setting};
use super::routes;
use crate::fabric::{NodeId, Outage, Topology, Transport, short_way};
use crate::plan::port_id::Binding;
use crate::plan::setting::{Item, Route, Setting};

/// Whether a job on this fabric may need different ways, or transports, to different peers.
pub fn is_wanted(topology: &Topology) -> bool {
    (topology.is_routed() || short_way::exist(topology))
        && topology.nodes.len() > 2
        && topology.transport() == Transport::Rdma
}

pub fn of_node(
    topology: &Topology,
    binding: &Binding,
    node: NodeId,
    outage: &Outage,
) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (at, port) in topology.ports_of(node) {
        if let Some(address) = port.short_way {
            let address = Item::Address {
                address: address.into(),
                prefix_route: false,
            };
            settings.push(Setting::new(&binding[&at].name, address));
        }
    }
    settings.extend(short_way_routes(topology, binding, node, outage));
    settings.extend(node_device_routes(topology, node));
    settings
}

pub fn short_way_routes(
    topology: &Topology,
    binding: &Binding,
    node: NodeId,
    outage: &Outage,
) -> Vec<Setting> {
    routes::to_short_ways(topology, node, outage)
        .into_iter()
        .map(|(port, route)| route_setting(binding, port, route))
        .collect()
}

/// From 1.19, UCX uses a device for TCP only if a route to the peer leaves by it, and no other is longer. It reads every
/// table. No rule leads to this one, so packets take the ports as before.
fn node_device_routes(topology: &Topology, node: NodeId) -> Vec<Setting> {
    let mut settings = Vec::new();
    if !is_wanted(topology) {
        return settings;
    }
    let device = node_device(topology);
    for peer in topology.node_ids().filter(|peer| *peer != node) {
        let route = Route {
            table: routes::table_of(topology.subnet.network()),
            to: topology.nodes[peer].address.into(),
            via: None,
            source: None,
            unreachable: false,
        };
        settings.push(Setting::new(&device, Item::Route(route)));
    }
    settings
}
