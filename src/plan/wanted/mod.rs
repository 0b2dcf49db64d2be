//! Everything that one node should hold.

pub mod cards;
mod filters;
pub mod routes;

use ipnet::Ipv4Net;

use super::binding::Binding;
use super::geometry;
use super::setting::{Item, LOOPBACK, MAIN_TABLE, Route, Setting, Sysctl};
use super::state::{PortId, Wanted};
use crate::fabric::topology::{RoceMode, Selector, Topology, Transit};
use crate::fabric::{Mac, PortRef};

/// All that is asked of `node`. `binding` must hold the node's own ports. Other nodes' ports may
/// be absent from it; what needs their MAC addresses is then left out.
pub fn wanted(topology: &Topology, binding: &Binding, node: usize, avoid: Option<usize>) -> Wanted {
    let cards = cards::of_node(topology, binding, node);
    let defaults = cards.iter().filter(|(_, asked)| !asked).map(|(setting, _)| setting.slot()).collect();
    let settings = cards.into_iter().map(|(setting, _)| setting).chain(of_node(topology, binding, node, avoid));
    Wanted { settings: settings.collect(), defaults, ..avoiding(topology, binding, node, avoid) }
}

/// Gives the node's ports back. One that is gone is still named, so that its record goes too.
pub fn released(topology: &Topology, binding: &Binding, node: usize) -> Wanted {
    let gone =
        topology.ports_of(node).filter(|(place, _)| !binding.contains_key(place)).map(|(_, port)| match &port.device {
            Selector::Mac(mac) => PortId { name: String::new(), mac: *mac, pci: None },
            Selector::Pci(address) => PortId { name: String::new(), mac: Mac::NONE, pci: Some(address.clone()) },
            Selector::Name(name) => PortId { name: name.clone(), mac: Mac::NONE, pci: None },
        });
    Wanted { ports: nothing(binding, node).ports.into_iter().chain(gone).collect(), ..Wanted::default() }
}

fn nothing(binding: &Binding, node: usize) -> Wanted {
    let ports = binding.iter().filter(|(place, _)| place.node == node).map(|(_, port)| port.clone());
    Wanted { ports: ports.collect(), ..Wanted::default() }
}

fn avoiding(topology: &Topology, binding: &Binding, node: usize, avoid: Option<usize>) -> Wanted {
    Wanted { avoid, avoid_at: avoid.and_then(|cable| east_end(topology, binding, cable)), ..nothing(binding, node) }
}

/// The MAC address of the port that a cable is named by.
pub fn east_end(topology: &Topology, binding: &Binding, cable: usize) -> Option<Mac> {
    Some(binding.get(geometry::cables(topology).get(cable)?)?.mac)
}

/// Moves the routes to node addresses off the cable `avoid`, or back, and changes nothing else.
pub fn rerouted(topology: &Topology, binding: &Binding, node: usize, avoid: Option<usize>) -> Wanted {
    let to_a_node = |route: &Route| topology.nodes.iter().any(|node| route.to == node.address.into());
    let routes = routes::of_node(topology, node, avoid).into_iter().filter(|(_, route)| to_a_node(route));
    let settings = routes.map(|(place, route)| Setting::new(&binding[&place].name, Item::Route(route)));
    Wanted { settings: settings.collect(), amend: true, ..avoiding(topology, binding, node, avoid) }
}

/// The kernel's part, in the order of its stages.
fn of_node(topology: &Topology, binding: &Binding, node: usize, avoid: Option<usize>) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (place, port) in topology.ports_of(node) {
        let items = of_port(topology, binding, place, port.address);
        settings.extend(items.into_iter().map(|item| Setting::new(&binding[&place].name, item)));
    }
    let routes = routes::of_node(topology, node, avoid).into_iter();
    settings.extend(routes.map(|(place, route)| Setting::new(&binding[&place].name, Item::Route(route))));
    settings.extend(of_loopback(topology, node).into_iter().map(|item| Setting::new(LOOPBACK, item)));
    settings.sort_by_key(Setting::stage);
    settings
}

fn of_port(topology: &Topology, binding: &Binding, place: PortRef, address: Ipv4Net) -> Vec<Item> {
    let mut items = vec![
        Item::Mtu(topology.mtu),
        // Loose: the kernel takes the larger of this and `all`, so a strict `all` is overridden.
        Item::Sysctl(Sysctl::RpFilter, 2),
        // A port answers and asks only with its own address, or frames would come to the wrong one.
        Item::Sysctl(Sysctl::ArpIgnore, 1),
        Item::Sysctl(Sysctl::ArpAnnounce, 2),
        // Otherwise removing our address would take later ones in its network with it.
        Item::Sysctl(Sysctl::PromoteSecondaries, 1),
        Item::Up(true),
        Item::Address { address, prefix_route: !topology.is_bridged() },
    ];
    if topology.roce.soft && topology.roce.mode != RoceMode::Off {
        items.push(Item::SoftRoce);
    }
    if topology.is_bridged() {
        let ways = geometry::facing_ways(topology, place).chain(geometry::same_port_ways(topology, place));
        items.extend(ways.filter_map(|way| {
            Some(Item::Neighbour { address: routes::address(topology, way.to), mac: binding.get(&way.to)?.mac })
        }));
    }
    match topology.transit.filter(|_| topology.passes_on(place)) {
        // Per port: the global `ip_forward` would open the management port as well.
        Some(Transit::Routed) => items.push(Item::Sysctl(Sysctl::Forwarding, 1)),
        Some(Transit::Tc) => {
            items.extend([Item::Promiscuous(true), Item::Ingress]);
            items.extend(filters::of_port(topology, binding, place));
        }
        Some(Transit::Firmware) | None => {}
    }
    items
}

fn of_loopback(topology: &Topology, node: usize) -> Vec<Item> {
    let mut items = vec![
        Item::Address { address: topology.nodes[node].address.into(), prefix_route: false },
        // Without this, a lost route would send fabric traffic to the management gateway.
        Item::Route(Route { table: MAIN_TABLE, to: topology.subnet, via: None, source: None, unreachable: true }),
    ];
    for (place, port) in topology.ports_of(node) {
        if geometry::same_port_ways(topology, place).next().is_some() {
            let from = port.address.addr();
            items.push(Item::Rule { from, table: routes::table_of(from) });
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::plan::testing::{binding, topology};

    fn listed(head: &str, node: usize) -> String {
        let topology = topology(3, head);
        of_node(&topology, &binding(&topology), node, None).iter().map(|setting| format!("{setting}\n")).collect()
    }

    #[test]
    fn a_tc_node_has_its_drops_before_its_redirects() {
        insta::assert_snapshot!(listed("transit: tc\nroce: {mode: off}", 1));
    }

    #[test]
    fn the_end_of_a_chain_forwards_nothing() {
        assert!(listed("layout: chain\ntransit: routed", 1).contains("forwarding 1"));
        assert!(!listed("layout: chain\ntransit: routed", 0).contains("forwarding"));
        assert!(!listed("layout: chain\ntransit: tc", 2).contains("filter 77"));
    }

    #[test]
    fn no_two_settings_of_a_node_share_a_slot() {
        let rails = "ports: {west: [w0, w1], east: [e0, e1]}";
        for head in ["transit: tc", "transit: routed", "layout: switch", &format!("transit: tc\n{rails}")] {
            for count in [2, 3, 8] {
                let topology = topology(count, head);
                let settings = wanted(&topology, &binding(&topology), 1, None).settings;
                assert_eq!(settings.iter().map(Setting::slot).collect::<HashSet<_>>().len(), settings.len(), "{head}");
            }
        }
    }
}
