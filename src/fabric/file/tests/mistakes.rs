//! A mistake is refused with its place, its cause and a fix.

use super::{PORTS, refused, ring, ring_of};

#[test]
fn a_mistake_names_its_line_column_and_key() {
    refused(
        "layout: ring\ntranist: tc",
        "t.yaml:2:1: unknown key \"tranist\". Did you mean `transit`?",
    );
    refused(
        &ring("roce:\n  mode: losless"),
        "t.yaml:5:9: roce.mode: \"losless\" is not one of",
    );
    refused(&ring("roce: losless"), "Did you mean `lossless`?");
    refused(
        &ring_of("7, {name: b, est: x}"),
        "t.yaml:3:22: nodes[1]: unknown key \"est\". Did you mean `east`?",
    );
    refused(
        &ring("mtu: 1500\nmtu: 9000"),
        "t.yaml:5:1: the key \"mtu\" appears twice",
    );
    refused("ports:\n\twest: a", "t.yaml:2:1: a tab");
    refused("name:\u{a0}x\nmtu: 9000", "line 1 has a non-breaking");
    refused(
        "```yaml\nmtu: 9000\n```",
        "t.yaml:1:1: a Markdown code fence",
    );
    refused(
        &ring("---\nmtu: 1500"),
        "t.yaml:5:1: a second YAML document",
    );
    refused(&ring("name: \x1b"), "t.yaml:4:7: the control character");
    refused("", "t.yaml:1:1: `nodes` is missing");
}

#[test]
fn a_slip_is_named_for_what_it_is() {
    for (extra, expected) in [
        ("ssh.user: admin", "Nest it, as in `ssh: {user: ...}`"),
        ("speed: 25G", "It belongs under `expect`"),
        ("roce: {mtu: 1500}", "It belongs at the top level"),
        ("ssh: {port: 2222}", "in an ssh config file"),
        ("mtu:9000", "t.yaml:4:4: write `mtu: value`"),
        ("mtu = 9000\n\nname: x", "t.yaml:4:4: write `mtu: value`"),
        ("ssh:\n\u{a0}\u{a0}user: admin", "non-breaking"),
        ("fec: R-X", "\"R-X\" is not one of"),
    ] {
        refused(&ring(extra), expected);
    }
    for (nodes, expected) in [
        ("a b c", "put commas between them"),
        ("a, {name: b, ip: 192.0.2.1}", "Write `host` for"),
        ("a, {n2: {west: x}}", "write it after `name: `"),
        (
            "a, {name: b, west: \u{201c}eth0\u{201d}}",
            "has '\u{201c}' in it",
        ),
        ("a, {name: b, west: eth0\u{200b}}", "has '\\u{200b}' in it"),
        ("a, {name: b, west: eth0@if3}", "has '@' in it"),
        (
            "a, {name: b, west: 192.0.2.1/24}",
            "is an address, not a device",
        ),
    ] {
        refused(&ring_of(nodes), expected);
    }
    refused(
        "transit:tc\nnodes: [a, b]",
        "t.yaml:1:8: write `transit: value`",
    );
    refused("transit: host-chaining", "write `firmware`");
}

#[test]
fn a_wrong_or_ambiguous_value_is_refused() {
    for (extra, expected) in [
        ("version: 2", "format version 1"),
        ("mtu: 90000", "576 to 65520"),
        ("mtu:", "mtu: has no value"),
        ("mtu: !big 9000", "YAML tag"),
        ("devlink: [a, !b, c]", "t.yaml:4:14: `!` starts a YAML tag"),
        ("subnet: 10.77.3.0/16", "Did you mean 10.77.0.0/16?"),
        ("subnet: 10.77.0.0", "prefix length"),
        ("subnet: 224.0.0.0/16", "not unicast"),
        ("subnet: 64.0.0.0/2", "not unicast"),
        ("expect: {speed: 100}", "Mb/s or Gb/s"),
        ("expect: {speed: 25GB/s}", "bytes or bits"),
        ("expect: {neighbour_latency: 3}", "no unit"),
        ("expect: {neighbour_latency: '1,500us'}", "not a time"),
        (
            "expect: {neighbour_latency: 3us, neighbor_latency: 4us}",
            "twice",
        ),
        ("roce: {mode: off, soft: yes}", "mode is off"),
        ("ssh: {user: -l}", "not a user name"),
        ("layout: switch", "Remove `transit`"),
    ] {
        refused(&ring(extra), expected);
    }
    refused(&format!("{PORTS}nodes: [a, b]"), "needs `transit`");
    refused("transit: tc\nnodes: [a, b]", "no west port");
}

#[test]
fn a_host_cannot_be_an_option_or_hold_shell_syntax() {
    for host in [
        "-v",
        "me@-v",
        "a b",
        "a;b",
        "$HOME",
        "a\\nb",
        "../a",
        "fe80::1%$x",
    ] {
        refused(
            &ring_of(&format!("a, {{name: b, host: \"{host}\"}}")),
            "nodes[1].host: ",
        );
        refused(
            &ring_of(&format!("a, {{name: \"{host}\"}}")),
            "nodes[1].name: ",
        );
    }
    refused(&ring_of("a, 'b:2222'"), "Set the port");
}

#[test]
fn nodes_and_ports_must_be_distinct_and_fit_the_layout() {
    for (nodes, expected) in [
        ("a, b, A", "nodes[2]: A is listed twice"),
        ("a, {name: b, host: root@a}", "host a is already a's"),
        ("{name: a, id: 2}, b", "id 2 is already a's"),
        ("a, {name: b, east: w}", "both b west and b east"),
        (
            "{name: a, west: 020000000001}, {name: b, east: '02:00:00:00:00:01'}",
            "both a west and b east",
        ),
        ("a, {name: b, west: [x, y]}", "2 on b west but 1 on a west"),
        ("a, {name: b, uplink: x}", "no uplink port"),
        (
            "a, {name: b, west: 'b8:ce:f6:00:00'}",
            "not an interface name",
        ),
        ("a, {name: b, west: 'ff:ff:ff:ff:ff:ff'}", "multicast"),
        ("a, {id: 4}", "no name"),
    ] {
        refused(&ring_of(nodes), expected);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    refused(&ring_of("a"), "at least 2");
    refused(&ring_of(&"a,".repeat(129)), "at most 128");
    refused(
        &ring_of("a, {name: b, west: [a, b, c, d, e, f, g, h, i]}"),
        "limit of 8 rails",
    );
    refused(&"[".repeat(200_000), "limit of 16 levels");
    refused(&"- ".repeat(100_000), "limit of 16 levels");
    refused("&a [*a]", "limit of 16 levels");
    let levels = (1..10).map(|level| {
        format!(
            "k{level}: &k{level} [{}]\n",
            format!("*k{},", level - 1).repeat(9)
        )
    });
    refused(
        &format!("k0: &k0 x\n{}", levels.collect::<String>()),
        "aliases expanded",
    );
    refused(
        &format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(20)),
        "aliases expanded",
    );
    refused(
        &format!(
            "- &a 0.{}\n{}",
            "1".repeat(100_000),
            "- *a\n".repeat(20_000)
        ),
        "1000 digits",
    );
}

#[test]
fn an_anchor_that_is_defined_twice_is_refused_and_not_misread() {
    let text = "transit: tc\nnodes:\n- {name: a, west: &p w0, east: &p e0}\n- {name: b, west: *p, east: &q e1}\n";
    let refusal = crate::fabric::file::parse(text, std::path::Path::new("t")).unwrap_err();
    assert!(
        refusal
            .message
            .contains("t:3:32: the anchor &p is defined twice"),
        "{refusal}"
    );
}
