//! The settings of a node's kernel: links, addresses, neighbours, routes, rules and filters.

use ipnet::Ipv4Net;

use super::{filters, relay, router, routes};
use crate::fabric::{DEFAULT_SUBNET, NodeId, Outage, PortRef, Topology, Transit, ring};
use crate::plan::port_id::Binding;
use crate::plan::setting::{Item, LOOPBACK, MAIN_TABLE, Route, Setting, Sysctl};

const DEFAULT_NODE_DEVICE: &str = "hopring0";

/// The name of the device that holds the node address. It is the same on all nodes, and no two fabrics on
/// one node have the same, since they cannot share a subnet.
pub fn node_device(topology: &Topology) -> String {
    let subnet = topology.subnet;
    if subnet == DEFAULT_SUBNET {
        return DEFAULT_NODE_DEVICE.into();
    }
    format!(
        "hop{:08x}p{}",
        subnet.network().to_bits(),
        subnet.prefix_len()
    )
}

/// The subnet after which [`node_device`] gave this name.
pub fn subnet_of(node_device: &str) -> Option<Ipv4Net> {
    if node_device == DEFAULT_NODE_DEVICE {
        return Some(DEFAULT_SUBNET);
    }
    let (network, length) = node_device.strip_prefix("hop")?.split_once('p')?;
    let network = u32::from_str_radix(network, 16).ok()?;
    Ipv4Net::new(network.into(), length.parse().ok()?).ok()
}

/// The node's settings, in the order of their stages.
pub fn of_node(
    topology: &Topology,
    binding: &Binding,
    node: NodeId,
    outage: &Outage,
) -> Vec<Setting> {
    let mut settings = Vec::new();
    for port in topology.fabric.ports_of(node) {
        for item in of_port(topology, binding, port) {
            settings.push(Setting::new(&binding[&port].name, item));
        }
    }
    for (port, route) in routes::of_node(topology, node, outage) {
        settings.push(route_setting(binding, port, route));
    }
    let device = node_device(topology);
    let node_address = Item::Address {
        address: topology.nodes[node].address.into(),
        prefix_route: false,
    };
    settings.push(Setting::new(&device, Item::NodeDevice { up: true }));
    settings.push(Setting::new(&device, node_address));
    for item in of_loopback(topology, node) {
        settings.push(Setting::new(LOOPBACK, item));
    }
    settings.extend(router::of_node(topology, node, &device, outage));
    settings.sort_by_key(Setting::stage);
    settings
}

/// A route that is unreachable leaves by no port, and so belongs to the node as a whole.
pub fn route_setting(binding: &Binding, port: PortRef, route: Route) -> Setting {
    let device = if route.unreachable {
        LOOPBACK
    } else {
        &binding[&port].name
    };
    Setting::new(device, Item::Route(route))
}

fn of_port(topology: &Topology, binding: &Binding, at: PortRef) -> Vec<Item> {
    let port = topology.port(at);
    let mut items = vec![
        Item::Mtu(port.mtu),
        // Loose: the kernel takes the larger of this and `all`, so a strict `all` is overridden.
        Item::Sysctl(Sysctl::RpFilter, 2),
        // A port answers and asks only with its own address, or frames would come to the wrong one.
        Item::Sysctl(Sysctl::ArpIgnore, 1),
        Item::Sysctl(Sysctl::ArpAnnounce, 2),
        // Otherwise removing our address would take later ones in its network with it.
        Item::Sysctl(Sysctl::PromoteSecondaries, 1),
        Item::Up(true),
        Item::Address {
            address: port.address,
            prefix_route: !topology.is_bridged(),
        },
    ];
    if topology.roce.soft && port.rdma {
        items.push(Item::SoftRoce);
    }
    if topology.is_bridged() {
        items.extend(neighbours(topology, binding, at));
    }
    if topology.has_relays() {
        items.extend(relay::of_port(topology, binding, at));
    }
    if !topology.passes_on(at) {
        return items;
    }
    match topology.transit {
        // Per port: the global `ip_forward` would open the management port as well.
        Some(Transit::Routed | Transit::Relay) => {
            items.extend([Item::Lro(false), Item::Sysctl(Sysctl::Forwarding, 1)])
        }
        Some(Transit::Tc) => {
            items.extend([Item::Promiscuous(true), Item::Ingress]);
            items.extend(filters::of_port(topology, binding, at));
        }
        Some(Transit::Firmware) | None => {}
    }
    items
}

/// A permanent neighbour for each port that this one reaches, and whose MAC address is known.
fn neighbours(topology: &Topology, binding: &Binding, at: PortRef) -> Vec<Item> {
    let facing = topology.paths.facing(at);
    let mut neighbours = Vec::new();
    for path in facing.chain(ring::same_port_paths(topology, at)) {
        if let Some(far) = binding.get(&path.to) {
            neighbours.push(Item::Neighbour {
                address: topology.port(path.to).address.addr(),
                mac: far.mac,
            });
        }
    }
    neighbours
}

fn of_loopback(topology: &Topology, node: NodeId) -> Vec<Item> {
    let mut items = vec![
        // Without this, a lost route would send fabric traffic to the management gateway.
        Item::Route(Route {
            table: MAIN_TABLE,
            to: topology.subnet,
            via: None,
            source: None,
            unreachable: true,
        }),
    ];
    for (at, port) in topology.ports_of(node) {
        if ring::same_port_paths(topology, at).next().is_some() {
            let from = port.address.addr();
            items.push(Item::Rule {
                from,
                table: routes::table_of(from),
            });
        }
    }
    items
}
