//! Ordinary spellings give the clean file's result.

use std::path::Path;

use super::{read, ring, ring_of};
use crate::fabric::{Dscp, Mac, Roce, RoceMode, RoceVersion, Selector, Trust};

#[test]
fn fec_is_read_as_other_tools_print_it() {
    for (usual, others) in [
        ("rs", ["RS-FEC", "RS"]),
        ("baser", ["Base-R", "FC-FEC"]),
        ("off", ["None", "no-fec"]),
    ] {
        let fec = |word| read(&ring(&format!("fec: {word}"))).fec;
        assert_eq!(others.map(fec), [fec(usual); 2]);
    }
}

#[test]
fn editors_and_yaml_styles_change_nothing() {
    let clean = ring("");
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("# Büro\n---\n{clean}...\n"),
        format!("{clean}---\n"),
        clean.replace("tc", "TC"),
        clean.replace("[a, b]", "[\na,\nb]#both"),
        clean.replace("transit: tc\n", "") + "mtu: !!int 9000\ntransit: |\n  tc",
        ring(
            "version: '1'\nlayout: Ring\nmtu: \"9000\"\nsubnet: 10.77.0.0/255.255.0.0\nroce:\nssh: {}",
        ),
        "transit: tc\nnodes:\n- &n {name: a, west: w, east: e}\n- {<<: [*n, {west: x}], name: b}"
            .into(),
    ] {
        assert_eq!(read(&text), read(&clean), "{text}");
    }
}

#[test]
fn names_that_look_like_numbers_or_booleans_keep_their_spelling() {
    let nodes = read(&ring_of("007, 1e3, no, True, 0x10, {name: 1.10}")).nodes;
    assert_eq!(
        nodes.iter().map(|n| &n.name).collect::<Vec<_>>(),
        ["007", "1e3", "no", "True", "0x10", "1.10"]
    );
}

#[test]
fn a_host_may_have_a_user_or_be_an_ipv6_address() {
    let nodes = read(&ring_of(
        "root@a, {name: b, host: 'me@[2001:db8::1]'}, 'fe80::1%eno1'",
    ))
    .nodes;
    let pairs: Vec<_> = nodes
        .iter()
        .map(|n| (n.name.as_str(), n.host.as_str()))
        .collect();
    assert_eq!(
        pairs,
        [
            ("a", "root@a"),
            ("b", "me@2001:db8::1"),
            ("fe80::1%eno1", "fe80::1%eno1")
        ]
    );
}

#[test]
fn a_device_is_a_name_a_mac_or_a_pci_address() {
    let device = |text| {
        read(&ring_of(&format!("{{name: a, west: {text}}}, b"))).nodes[0].ports[0]
            .device
            .clone()
    };
    for text in [
        "10:20:30:40:50:00",
        "102030405000",
        "1020.3040.5000",
        "10-20-30-40-50-00",
    ] {
        assert_eq!(
            device(text),
            Selector::Mac(Mac([0x10, 0x20, 0x30, 0x40, 0x50, 0]))
        );
    }
    for text in [
        "3b:00.1",
        "0000:3B:00.1",
        "00000000:3B:00.1",
        "pci/0000:3b:00.1",
    ] {
        assert_eq!(device(text), Selector::Pci("0000:3b:00.1".into()));
    }
    assert_eq!(
        device("enP2p1s0f0np0.100"),
        Selector::Name("enP2p1s0f0np0.100".into())
    );
}

#[test]
fn units_are_converted() {
    for text in ["25G", "25GbE", "25 Gb/s", "25gbps", "25000", "25000Mb/s"] {
        assert_eq!(
            read(&ring(&format!("expect: {{speed: {text}}}")))
                .expect
                .speed_mbps,
            Some(25_000),
            "{text}"
        );
    }
    for text in [
        "3us",
        "3 \u{b5}s",
        "3\u{3bc}s",
        "0.003ms",
        "3000 ns",
        "3e-6s",
    ] {
        let expect = read(&ring(&format!("expect: {{neighbor_latency: {text}}}"))).expect;
        assert_eq!(expect.neighbour_latency_us, Some(3.0), "{text}");
    }
}

#[test]
fn every_roce_key_is_read() {
    for text in ["roce: off", "roce: false", "roce: {mode: OFF}"] {
        assert_eq!(read(&ring(text)).roce.mode, RoceMode::Off);
    }
    let roce = read(&ring(
        "roce: {mode: pause, version: 2, priority: 3, dscp: '26', trust: DSCP, ecn: no, soft: on}",
    ));
    let expected = Roce {
        mode: RoceMode::Pause,
        version: Some(RoceVersion::V2),
        priority: Some(3),
        dscp: Some(Dscp(26)),
        trust: Some(Trust::Dscp),
        ecn: Some(false),
        soft: true,
        ..Roce::default()
    };
    assert_eq!(roce.roce, expected);
}

#[test]
fn the_ssh_config_is_found_from_the_file_or_from_home() {
    let config = |text| {
        read(&ring(&format!("ssh: {{config: {text}}}")))
            .ssh
            .config
            .unwrap()
    };
    assert_eq!(config("./ssh_config"), Path::new("site/ssh_config"));
    assert_eq!(config("/etc/x"), Path::new("/etc/x"));
    assert_eq!(config("~/x"), std::env::home_dir().unwrap().join("x"));
}

#[test]
fn a_setting_may_be_appended_to_a_file_that_has_it_but_not_with_another_value() {
    let twice = ring("firewall: open  # for ufw\nfirewall: Open");
    assert!(read(&twice).open_firewall);
    assert_eq!(crate::fabric::keys_as_json(&twice)["firewall"], "open");
    super::refused(
        &ring("firewall: open\nfirewall: leave"),
        "t.yaml:5:1: the key \"firewall\" appears twice, first on line 4",
    );
    super::refused(
        &ring_of("a, {name: b, west: x, west: x}"),
        "the key \"west\" appears twice",
    );
}
