//! Everything that one node should hold.

pub mod cards;
mod filters;
pub mod router;
pub mod routes;

use ipnet::Ipv4Net;

use super::port_id::{Binding, PortId};
use super::roster;
use super::setting::{Item, LOOPBACK, MAIN_TABLE, Route, Setting, Stage, Sysctl};
use super::state::Wanted;
use crate::fabric::{DEFAULT_SUBNET, Mac, Outage, PortRef, Selector, Topology, Transit, ring};

/// All that is asked of `node`. `binding` must hold the node's own ports. Other nodes' ports may
/// be absent from it; what needs their MAC addresses is then left out.
pub fn wanted(topology: &Topology, binding: &Binding, node: usize, outage: &Outage) -> Wanted {
    let cards = cards::of_node(topology, binding, node);
    let kernel = of_node(topology, binding, node, outage);
    let copies = filters::offload_copies(topology, &kernel);
    let defaults = cards
        .iter()
        .filter(|(_, asked)| !asked)
        .map(|(setting, _)| setting)
        .chain(&copies);
    let defaults = defaults.map(Setting::slot).collect();
    let settings = cards
        .into_iter()
        .map(|(setting, _)| setting)
        .chain(kernel)
        .chain(copies);
    let open_firewall = topology.open_firewall;
    let roster = roster::of(topology, binding);
    Wanted {
        settings: settings.collect(),
        defaults,
        open_firewall,
        roster,
        ..nothing(binding, node)
    }
}

fn route_setting(binding: &Binding, (port, route): (PortRef, Route)) -> Setting {
    Setting::new(
        if route.unreachable {
            LOOPBACK
        } else {
            &binding[&port].name
        },
        Item::Route(route),
    )
}

/// The name of the device that holds the node address. It is the same on all nodes, and no two fabrics on
/// one node have the same, since they cannot share a subnet.
pub fn node_device(topology: &Topology) -> String {
    match topology.subnet {
        DEFAULT_SUBNET => "hopring0".into(),
        subnet => format!(
            "hop{:08x}p{}",
            subnet.network().to_bits(),
            subnet.prefix_len()
        ),
    }
}

/// The subnet after which [`node_device`] gave this name.
pub fn subnet_of(node_device: &str) -> Option<Ipv4Net> {
    if node_device == "hopring0" {
        return Some(DEFAULT_SUBNET);
    }
    let (network, length) = node_device.strip_prefix("hop")?.split_once('p')?;
    Ipv4Net::new(
        u32::from_str_radix(network, 16).ok()?.into(),
        length.parse().ok()?,
    )
    .ok()
}

/// Gives the node's ports back. One that is gone is still named, so that its record goes too.
pub fn released(topology: &Topology, binding: &Binding, node: usize) -> Wanted {
    let gone = topology
        .ports_of(node)
        .filter(|(at, _)| !binding.contains_key(at))
        .map(|(_, port)| match &port.device {
            Selector::Mac(mac) => PortId {
                name: String::new(),
                mac: *mac,
                pci: None,
            },
            Selector::Pci(address) => PortId {
                name: String::new(),
                mac: Mac::NONE,
                pci: Some(address.clone()),
            },
            Selector::Name(name) => PortId {
                name: name.clone(),
                mac: Mac::NONE,
                pci: None,
            },
        });
    let is_whole = topology
        .fabric
        .ports_of(node)
        .all(|at| binding.contains_key(&at));
    let recognised = if is_whole {
        of_node(topology, binding, node, &Outage::default())
    } else {
        Vec::new()
    };
    Wanted {
        ports: nothing(binding, node)
            .ports
            .into_iter()
            .chain(gone)
            .collect(),
        recognised,
        ..Wanted::default()
    }
}

fn nothing(binding: &Binding, node: usize) -> Wanted {
    let ports = binding
        .iter()
        .filter(|(at, _)| at.node == node)
        .map(|(_, port)| port.clone());
    Wanted {
        ports: ports.collect(),
        ..Wanted::default()
    }
}

/// Moves the routes to node addresses off what is out of use, or back.
pub fn rerouted(topology: &Topology, binding: &Binding, node: usize, outage: &Outage) -> Wanted {
    let routes = routes::to_nodes(topology, node, outage)
        .into_iter()
        .map(|route| route_setting(binding, route));
    let settings = routes
        .chain(router::of_node(
            topology,
            node,
            &node_device(topology),
            outage,
        ))
        .collect();
    Wanted {
        settings,
        amend: true,
        ..nothing(binding, node)
    }
}

/// The routes to ports that are to be withdrawn under `outage`, and those to be put back that were `before`.
pub fn withdrawals(
    topology: &Topology,
    binding: &Binding,
    node: usize,
    before: &Outage,
    outage: &Outage,
) -> Vec<Setting> {
    let routes = routes::to_ports(topology, node, outage)
        .into_iter()
        .zip(routes::to_ports(topology, node, before));
    let concerned = routes.filter(|((_, now), (_, then))| now.unreachable || then.unreachable);
    concerned
        .map(|(route, _)| route_setting(binding, route))
        .collect()
}

/// The kernel's part, in the order of its stages.
fn of_node(topology: &Topology, binding: &Binding, node: usize, outage: &Outage) -> Vec<Setting> {
    let mut settings = Vec::new();
    for port in topology.fabric.ports_of(node) {
        let items = of_port(topology, binding, port);
        settings.extend(
            items
                .into_iter()
                .map(|item| Setting::new(&binding[&port].name, item)),
        );
    }
    let routes = routes::of_node(topology, node, outage).into_iter();
    settings.extend(routes.map(|route| route_setting(binding, route)));
    let address = Item::Address {
        address: topology.nodes[node].address.into(),
        prefix_route: false,
    };
    settings.extend(
        [Item::NodeDevice { up: true }, address]
            .map(|item| Setting::new(&node_device(topology), item)),
    );
    settings.extend(
        of_loopback(topology, node)
            .into_iter()
            .map(|item| Setting::new(LOOPBACK, item)),
    );
    settings.extend(router::of_node(
        topology,
        node,
        &node_device(topology),
        outage,
    ));
    settings.sort_by_key(Setting::stage);
    settings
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
        let paths = topology
            .paths
            .facing(at)
            .chain(ring::same_port_paths(topology, at));
        items.extend(paths.filter_map(|path| {
            Some(Item::Neighbour {
                address: topology.port(path.to).address.addr(),
                mac: binding.get(&path.to)?.mac,
            })
        }));
    }
    match topology.transit.filter(|_| topology.passes_on(at)) {
        // Per port: the global `ip_forward` would open the management port as well.
        Some(Transit::Routed) => {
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

fn of_loopback(topology: &Topology, node: usize) -> Vec<Item> {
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fabric::Outage;
    use crate::fabric::testing::topology;
    use crate::plan::change::{Found, Goal, Live};
    use crate::plan::diff::transition;
    use crate::plan::goals;
    use crate::plan::state::NodeState;
    use crate::plan::testing::binding;

    fn listed(head: &str, node: usize) -> String {
        let topology = topology(3, head);
        of_node(&topology, &binding(&topology), node, &Outage::default())
            .iter()
            .map(|setting| format!("{setting}\n"))
            .collect()
    }

    #[test]
    fn a_tc_node_has_its_drops_before_its_redirects() {
        insta::assert_snapshot!(listed("transit: tc\nroce: {mode: off}", 1));
    }

    #[test]
    fn each_subnet_has_a_device_of_its_own_with_a_name_that_the_kernel_takes() {
        let name = |subnet| node_device(&topology(2, &format!("transit: tc\nsubnet: {subnet}")));
        assert_eq!(
            ["10.77.0.0/16", "10.77.0.0/24", "192.168.0.0/16"].map(name),
            ["hopring0", "hop0a4d0000p24", "hopc0a80000p16"]
        );
    }

    #[test]
    fn a_node_address_is_in_its_new_place_before_it_leaves_the_old_one_and_so_it_is_on_the_way_back()
     {
        let ring = topology(3, "transit: routed\nroce: off");
        let new = wanted(&ring, &binding(&ring), 0, &Outage::default());
        let mut old = new.clone();
        old.settings
            .retain(|setting| setting.stage() != Stage::NodeDevice);
        for setting in &mut old.settings {
            if setting.node_address().is_some() {
                setting.port = LOOPBACK.into();
            }
        }
        let live = |wanted: &Wanted| -> Live {
            wanted
                .settings
                .iter()
                .map(|one| (one.slot(), Found::new(one.clone(), !one.is_value())))
                .collect()
        };
        let shown = |goals: &[Goal], live| {
            Vec::from_iter(goals::changes(goals, live).iter().map(ToString::to_string))
        };
        let (before, after) = (live(&old), live(&new));
        let moved = transition(
            &transition(&NodeState::default(), &old, &before).state,
            &new,
            &before,
        )
        .goals;
        let address = "address 10.77.255.1/32";
        assert_eq!(
            shown(&moved, &before),
            [
                "+ hopring0 device up".into(),
                format!("+ hopring0 {address}"),
                format!("- lo {address}")
            ]
        );
        assert_eq!(
            shown(&goals::undo(&moved, &before), &after),
            [
                format!("+ lo {address}"),
                format!("- hopring0 {address}"),
                "- hopring0 device up".into()
            ]
        );
    }

    #[test]
    fn the_end_of_a_chain_forwards_nothing() {
        assert!(listed("layout: chain\ntransit: routed", 1).contains("forwarding 1"));
        assert!(!listed("layout: chain\ntransit: routed", 0).contains("forwarding"));
        assert!(!listed("layout: chain\ntransit: tc", 2).contains("filter 77"));
    }

    #[test]
    fn a_cable_without_roce_gets_its_own_mtu_and_no_card_setting_and_only_a_node_with_two_forwards()
    {
        let topology = crate::fabric::testing::with_workstations();
        let listed = |node| {
            Vec::from_iter(
                wanted(&topology, &binding(&topology), node, &Outage::default())
                    .settings
                    .iter()
                    .map(Setting::to_string),
            )
        };
        let has = |node, text: &str| listed(node).iter().any(|line| line.starts_with(text));
        assert!(
            has(0, "lan mtu 1500")
                && has(0, "e mtu 9000")
                && has(0, "lan forwarding 1")
                && has(0, "e PFC")
        );
        assert!(!has(0, "lan PFC") && !has(0, "lan devlink") && !has(4, "eno1 forwarding"));
    }

    #[test]
    fn only_a_node_that_routes_needs_its_firewall_to_forward_and_only_between_its_fabric_ports() {
        let shown = |head, node| {
            let topology = topology(3, head);
            let wanted = wanted(&topology, &binding(&topology), node, &Outage::default());
            Vec::from_iter(
                wanted
                    .flows()
                    .iter()
                    .map(|flow| format!("{} {}", flow.port, flow.traffic)),
            )
        };
        let ends = ["west0 input", "west0 output", "east0 input", "east0 output"];
        assert_eq!(shown("transit: tc", 1), ends);
        assert_eq!(shown("layout: chain\ntransit: routed", 0), ends[2..]);
        let mut forwarded = shown("transit: routed", 1);
        forwarded.retain(|flow| !ends.contains(&flow.as_str()));
        assert_eq!(
            forwarded,
            ["west0 forwarding to east0", "east0 forwarding to west0"]
        );
    }

    #[test]
    fn no_two_settings_of_a_node_share_a_slot() {
        let rails = "ports: {west: [w0, w1], east: [e0, e1]}";
        for head in [
            "transit: tc",
            "transit: routed",
            "layout: switch",
            &format!("transit: tc\n{rails}"),
        ] {
            for count in [2, 3, 8] {
                let topology = topology(count, head);
                let settings =
                    wanted(&topology, &binding(&topology), 1, &Outage::default()).settings;
                assert_eq!(
                    settings
                        .iter()
                        .map(Setting::slot)
                        .collect::<HashSet<_>>()
                        .len(),
                    settings.len(),
                    "{head}"
                );
            }
        }
    }
}
