//! The `cables` list.

use super::{read, refused};
use crate::fabric::{Medium, NodeId};

/// Three nodes, with these cables from line 4 on.
fn mesh(cables: &[&str]) -> String {
    format!(
        "layout: mesh\nnodes: [a, b, c]\ncables:\n- {}\n",
        cables.join("\n- ")
    )
}

fn ports(text: &str) -> Vec<String> {
    let topology = read(text);
    topology
        .ports()
        .map(|(at, port)| format!("{} {}", topology.label(at), port.address))
        .collect()
}

#[test]
fn each_cable_and_switch_gets_a_network_in_the_order_of_the_list() {
    let text = mesh(&["[a:x, b:x]", "[c:lan, a:lan, b:lan]"]);
    let usual = [
        "a x 10.77.0.1/24",
        "a lan 10.77.1.2/24",
        "b x 10.77.0.2/24",
        "b lan 10.77.1.3/24",
        "c lan 10.77.1.1/24",
    ];
    assert_eq!(ports(&text), usual);
    let small = [
        "a x 10.1.1.1/30",
        "a lan 10.1.1.10/29",
        "b x 10.1.1.2/30",
        "b lan 10.1.1.11/29",
        "c lan 10.1.1.9/29",
    ];
    assert_eq!(ports(&format!("{text}subnet: 10.1.1.0/24")), small);
    refused(
        &format!("{text}subnet: 10.1.1.0/28"),
        "ids up to 3 and 2 cable(s). Use a /27",
    );
}

#[test]
fn ordinary_spellings_of_a_mesh_give_one_topology() {
    let clean = mesh(&["[a:x, b:x]", "[b:y, c:y]"]);
    for text in [
        clean.replace("layout: mesh", "transit: routed"),
        clean.replace(":x", ": x"),
        clean.replace("[a:x, b:x]", "[\"A:x\", 'b : x']"),
        clean.replace("[a:x, b:x]", "- a:x\n  - b:x"),
        clean.replace(
            "[a:x, b:x]",
            "{ends: [{port: a:x}, {port: b:x, address: 10.77.0.2/24}]}",
        ),
    ] {
        assert_eq!(read(&text), read(&clean), "{text}");
    }
}

#[test]
fn a_port_keeps_the_name_that_the_file_gives_it_whatever_colons_that_has() {
    let topology =
        read("nodes: [a, 'fe80::1']\ncables: [[a:B8:CE:F6:00:00:02, 'fe80::1:3b:00.1']]");
    let ports: Vec<_> = topology
        .ports()
        .map(|(_, port)| [port.name.clone(), port.device.to_string()])
        .collect();
    assert_eq!(
        ports,
        [
            ["B8:CE:F6:00:00:02", "b8:ce:f6:00:00:02"],
            ["3b:00.1", "0000:3b:00.1"]
        ]
    );
}

#[test]
fn a_cable_can_have_its_own_mtu_no_roce_and_a_switch() {
    let topology = read(&mesh(&[
        "[a:x, b:x]",
        "{ends: [b:lan, c:lan], mtu: 1500, roce: off, switch: yes}",
    ]));
    assert_eq!(
        Vec::from_iter(
            topology
                .ports_of(NodeId(1))
                .map(|(_, port)| (port.mtu, port.rdma))
        ),
        [(9000, true), (1500, false)]
    );
    assert_eq!(topology.fabric.segments()[1].medium, Medium::Switch);
}

#[test]
fn a_mistake_in_the_cabling_names_its_line() {
    for (cable, expected) in [
        (
            "[b:x, c:x]",
            "t.yaml:5:4: cables[1][0]: the port \"b:x\" is used twice",
        ),
        (
            "[b:y, cc:x]",
            "t.yaml:5:9: cables[1][1]: unknown node \"cc\"",
        ),
        (
            "[b:y, d: x]",
            "t.yaml:5:9: cables[1][1]: unknown node \"d\"",
        ),
        ("[a:y, b:y]", "t.yaml:2:15: nodes[2]: no cable leads to c"),
        (
            "[c:y, c:z]",
            "t.yaml:5:9: cables[1][1]: c is on this cable twice",
        ),
        (
            "[b:y c:y]",
            "t.yaml:5:3: cables[1]: a cable needs a list of two ends",
        ),
        (
            "b:y, c:y",
            "t.yaml:5:3: cables[1]: a cable needs a list of two ends",
        ),
        ("[b, c]", "\"b\" is not NODE:PORT"),
        ("['b:', c:y]", "\"b:\" is not NODE:PORT"),
        ("{from: b:y, to: c:y}", "Write a cable as"),
        (
            "{ends: [b:y, c:y], roce: lossless}",
            "can only turn RoCE off",
        ),
        (
            "{ends: [a:y, b:y, c:y], switch: no}",
            "only a switch joins three",
        ),
        (
            "[{port: b:y, address: 10.77.0.7/24}, {port: c:y, address: 10.77.0.8/24}]",
            "networks overlap",
        ),
    ] {
        refused(&mesh(&["[a:x, b:x]", cable]), expected);
    }
    let halves = mesh(&["[a:x, b:x]", "[c:x, d:x]"]).replace("c]", "c, d]");
    refused(
        &halves,
        "t.yaml:5:4: cables[1][0]: the cabling is in more than one part: nothing leads from a to c",
    );
    refused(
        &mesh(&["[a:020000000001, b:x]", "[b:y, c:02:00:00:00:00:01]"]),
        "\"a:02:00:00:00:00:01\" is used twice",
    );
    let many = Vec::from_iter((0..17).map(|n| format!("[a:p{n}, b:p{n}]")));
    refused(
        &mesh(&[&many.join("\n- ")]),
        "t.yaml:20:4: cables[16][0]: a is past the limit of 16 ports",
    );
}

#[test]
fn keys_of_other_layouts_are_refused_in_a_mesh_and_cables_in_theirs() {
    let text = mesh(&["[a:x, b:x, c:x]"]);
    refused(
        &format!("{text}transit: tc"),
        "t.yaml:5:10: transit: `tc` passes frames between the two ports",
    );
    refused(
        &format!("{text}ports: {{west: w}}"),
        "a mesh layout has no west port. Use `cables`",
    );
    refused(
        &text.replace("mesh", "switch\nports: {uplink: u}"),
        "a switch implies its cables",
    );
    refused("layout: mesh\nnodes: [a, b]", "a mesh needs `cables`");
}
