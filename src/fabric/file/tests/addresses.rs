//! Derived addresses, and the checks on a file's own.

use super::{PORTS, read, refused, ring, ring_of};

const RAILS: &str = "ports: {west: [w0, w1], east: [e0, e1]}\n";

/// A node's address, then its ports'.
fn addresses(text: &str, node: usize) -> String {
    let node = &read(text).nodes[node];
    node.ports
        .iter()
        .fold(node.address.to_string(), |all, port| {
            format!("{all} {}", port.address)
        })
}

#[test]
fn a_bridged_rail_is_one_network_numbered_by_id() {
    let text = format!("transit: firmware\n{RAILS}nodes: [a, {{name: b, id: 7}}]");
    assert_eq!(
        addresses(&text, 1),
        "10.77.255.7 10.77.0.13/24 10.77.1.13/24 10.77.0.14/24 10.77.1.14/24"
    );
    assert_eq!(
        addresses(&ring_of("a, {name: b, id: 128}"), 1),
        "10.77.255.128 10.77.0.255/23 10.77.1.0/23"
    );
    assert_eq!(
        addresses(&ring("subnet: 10.1.1.0/24"), 1),
        "10.1.1.130 10.1.1.3/25 10.1.1.4/25"
    );
    assert_eq!(
        addresses("layout: switch\nports: {uplink: u}\nnodes: [a, b]", 1),
        "10.77.255.2 10.77.0.2/24"
    );
}

#[test]
fn a_routed_cable_is_numbered_by_the_node_whose_east_port_it_leaves() {
    let text = format!("transit: routed\n{RAILS}nodes: [a, b, c]\n");
    assert_eq!(
        addresses(&text, 0),
        "10.77.255.1 10.77.4.2/24 10.77.5.2/24 10.77.0.1/24 10.77.1.1/24"
    );
    let small = text + "subnet: 10.1.1.0/24";
    assert_eq!(
        addresses(&small, 0),
        "10.1.1.129 10.1.1.18/30 10.1.1.22/30 10.1.1.1/30 10.1.1.5/30"
    );
}

#[test]
fn a_chain_has_no_end_ports() {
    let text =
        "layout: chain\ntransit: tc\nnodes: [{name: a, east: e}, {name: b, west: w, east: e}]";
    assert_eq!(
        [addresses(text, 0), addresses(text, 1)],
        ["10.77.255.1 10.77.0.2/24", "10.77.255.2 10.77.0.3/24"]
    );
    refused(
        &text.replace("e}]", "{address: 10.0.0.1/24}}]"),
        "nodes[1].east.address: this end of the chain",
    );
}

#[test]
fn a_small_subnet_is_told_the_prefix_that_it_needs() {
    refused(
        &ring("subnet: 10.1.1.0/30"),
        "subnet: 10.1.1.0/30 is too small for ids up to 2 on 1 rail(s). Use a /28",
    );
    assert_eq!(
        addresses(&ring("subnet: 10.1.1.0/28"), 1),
        "10.1.1.10 10.1.1.3/29 10.1.1.4/29"
    );
}

#[test]
fn own_addresses_are_kept_and_must_make_a_fabric() {
    let text = format!(
        "transit: routed\n{PORTS}nodes:\n- {{name: a, address: 10.9.0.1, east: {{address: 10.5.0.1/24}}}}\n\
         - {{name: b, west: {{device: x, address: 10.5.0.2/24}}}}"
    );
    assert_eq!(addresses(&text, 0), "10.9.0.1 10.77.1.2/24 10.5.0.1/24");
    refused(&text.replace("10.5.0.2", "10.6.0.2"), "two ends must share");
    refused(
        &text.replace("10.5.0.2", "10.5.0.255"),
        "first or last address",
    );
    refused(&text.replace("10.5.0.", "10.77.1.1"), "networks overlap");
    refused(&text.replace("10.9.0.1", "10.5.0.255"), "broadcast address");
    refused(
        &text.replace("10.9.0.1", "10.77.255.2"),
        "nodes[0].address: b has 10.77.255.2/32 (derived) and a has",
    );

    let switch = "layout: switch\nports: {uplink: [u, v]}\nnodes: [{name: a, uplink: [u, {address: X/24}]}, b]";
    refused(&switch.replace('X', "10.5.0.1"), "uplinks must share");
    refused(&switch.replace('X', "10.77.0.9"), "two rails share");
    refused(
        "layout: switch\nports: {uplink: {address: 10.5.0.1/24}}\nnodes: [a, b]",
        "every node would get",
    );
}

#[test]
fn cables_may_share_a_network_that_the_file_gives_them_all_but_not_part_of_one() {
    let text = "nodes: [a, b]\ncables:\n- [{port: a:x, address: 10.5.0.1/24}, {port: b:x, address: 10.5.0.3/24}]\n\
                - [{port: a:y, address: 10.5.0.2/N}, {port: b:y, address: 10.5.0.4/N}]";
    assert_eq!(
        addresses(&text.replace('N', "24"), 0),
        "10.77.255.1 10.5.0.1/24 10.5.0.2/24"
    );
    refused(&text.replace('N', "25"), "networks overlap");
}
