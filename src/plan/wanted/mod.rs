//! Everything that one node should hold, as the requests that a controller sends it.

pub mod cards;
mod filters;
pub mod for_ucx;
mod kernel;
mod relay;
pub mod router;
pub mod routes;

use std::collections::BTreeSet;

pub use kernel::{node_device, subnet_of};

use super::port_id::{Binding, PortId};
use super::request::{Configure, Release, Reroute};
use super::roster;
use super::setting::Setting;
use crate::fabric::{Mac, NodeId, Outage, Selector, Topology};

/// All that is asked of `node`. `binding` must hold the node's own ports. Other nodes' ports may
/// be absent from it; what needs their MAC addresses is then left out.
pub fn wanted(topology: &Topology, binding: &Binding, node: NodeId, outage: &Outage) -> Configure {
    let mut settings = Vec::new();
    let mut defaults = BTreeSet::new();
    for (setting, is_asked_for) in cards::of_node(topology, binding, node) {
        if !is_asked_for {
            defaults.insert(setting.slot());
        }
        settings.push(setting);
    }
    let kernel = kernel::of_node(topology, binding, node, outage);
    let copies = filters::offload_copies(topology, &kernel);
    let for_ucx = for_ucx::of_node(topology, binding, node, outage);
    let relay_filters = kernel.iter().filter(|setting| setting.is_relay_filter());
    for setting in relay_filters.chain(&copies).chain(&for_ucx) {
        defaults.insert(setting.slot());
    }
    settings.extend(kernel);
    settings.extend(copies);
    settings.extend(for_ucx);
    Configure {
        ports: bound_ports(binding, node),
        settings,
        defaults,
        roster: roster::of(topology, binding),
        open_firewall: topology.open_firewall,
        ..Configure::default()
    }
}

/// Gives the node's ports back. One that is gone is still named, so that its record goes too.
pub fn released(topology: &Topology, binding: &Binding, node: NodeId) -> Release {
    let mut ports = bound_ports(binding, node);
    let mut is_whole = true;
    for (at, port) in topology.ports_of(node) {
        if !binding.contains_key(&at) {
            ports.push(absent_port(&port.device));
            is_whole = false;
        }
    }
    let mut recognised = Vec::new();
    if is_whole {
        let none = Outage::default();
        recognised.extend(kernel::of_node(topology, binding, node, &none));
        recognised.extend(for_ucx::of_node(topology, binding, node, &none));
    }
    Release { ports, recognised }
}

/// Moves the routes to node addresses off what is out of use, or back.
pub fn rerouted(topology: &Topology, binding: &Binding, node: NodeId, outage: &Outage) -> Reroute {
    let mut settings = Vec::new();
    for (port, route) in routes::to_nodes(topology, node, outage) {
        settings.push(kernel::route_setting(binding, port, route));
    }
    settings.extend(router::of_node(
        topology,
        node,
        &node_device(topology),
        outage,
    ));
    Reroute {
        ports: bound_ports(binding, node),
        settings,
        file: Some(Box::new(wanted(
            topology,
            binding,
            node,
            &Outage::default(),
        ))),
        ..Reroute::default()
    }
}

/// The routes to ports that are to be withdrawn under `outage`, and those to be put back that were `before`.
pub fn withdrawals(
    topology: &Topology,
    binding: &Binding,
    node: NodeId,
    before: &Outage,
    outage: &Outage,
) -> Vec<Setting> {
    let new_routes = routes::to_ports(topology, node, outage);
    let old_routes = routes::to_ports(topology, node, before);
    let mut settings = Vec::new();
    for ((port, new), (_, old)) in new_routes.into_iter().zip(old_routes) {
        if new.unreachable || old.unreachable {
            settings.push(kernel::route_setting(binding, port, new));
        }
    }
    settings
}

fn bound_ports(binding: &Binding, node: NodeId) -> Vec<PortId> {
    binding
        .iter()
        .filter(|(at, _)| at.node == node)
        .map(|(_, port)| port.clone())
        .collect()
}

/// All that the file says of a port that the node does not have.
fn absent_port(device: &Selector) -> PortId {
    let mut port = PortId {
        name: String::new(),
        mac: Mac::NONE,
        pci: None,
    };
    match device {
        Selector::Mac(mac) => port.mac = *mac,
        Selector::Pci(address) => port.pci = Some(address.clone()),
        Selector::Name(name) => port.name.clone_from(name),
    }
    port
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
    use crate::plan::request::Wanted;
    use crate::plan::setting::{LOOPBACK, Stage};
    use crate::plan::state::NodeState;
    use crate::plan::testing::binding;

    fn listed(head: &str, node: usize) -> String {
        let topology = topology(3, head);
        kernel::of_node(
            &topology,
            &binding(&topology),
            NodeId(node),
            &Outage::default(),
        )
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
        let new = wanted(&ring, &binding(&ring), NodeId(0), &Outage::default());
        let mut old = new.clone();
        old.settings
            .retain(|setting| setting.stage() != Stage::NodeDevice);
        for setting in &mut old.settings {
            if setting.host_address().is_some() {
                setting.port = LOOPBACK.into();
            }
        }
        let [old, new] = [old, new].map(Wanted::Configure);
        let live = |wanted: &Wanted| -> Live {
            wanted
                .settings()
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
            has(NodeId(0), "lan mtu 1500")
                && has(NodeId(0), "e mtu 9000")
                && has(NodeId(0), "lan forwarding 1")
                && has(NodeId(0), "e PFC")
        );
        assert!(
            !has(NodeId(0), "lan PFC")
                && !has(NodeId(0), "lan devlink")
                && !has(NodeId(4), "eno1 forwarding")
        );
    }

    #[test]
    fn only_a_node_that_routes_needs_its_firewall_to_forward_and_only_between_its_fabric_ports() {
        let shown = |head, node| {
            let topology = topology(3, head);
            let wanted = wanted(&topology, &binding(&topology), node, &Outage::default());
            Vec::from_iter(
                Wanted::Configure(wanted)
                    .flows()
                    .iter()
                    .map(|flow| format!("{} {}", flow.port, flow.traffic)),
            )
        };
        let ends = ["west0 input", "west0 output", "east0 input", "east0 output"];
        assert_eq!(shown("transit: tc", NodeId(1)), ends);
        assert_eq!(
            shown("layout: chain\ntransit: routed", NodeId(0)),
            ends[2..]
        );
        let mut forwarded = shown("transit: routed", NodeId(1));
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
                let settings = wanted(
                    &topology,
                    &binding(&topology),
                    NodeId(1),
                    &Outage::default(),
                )
                .settings;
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
