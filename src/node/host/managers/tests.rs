use std::fs;

use proptest::prelude::*;

use super::*;
use crate::fabric::Mac;

fn port(name: &str, last: u8) -> Port {
    Port {
        names: vec![name.into()],
        mac: Some(Mac([0xb8, 0xce, 0xf6, 0, 0, last])),
        driver: Some("mlx5_core".into()),
    }
}

/// How the first of these files claims `enp1s0` and `enp1s1`, on a node that also has `eno1`.
fn claim_of(manager: Manager, files: &[(&str, &str)]) -> Option<Claim> {
    let file = |(path, text): &(&str, &str)| File {
        manager,
        path: path.into(),
        text: text.as_bytes().into(),
    };
    let files: Vec<File> = files.iter().map(file).collect();
    let management = Port {
        driver: Some("igb".into()),
        ..port("eno1", 9)
    };
    claim(
        &files[0],
        &files,
        &[port("enp1s0", 1), port("enp1s1", 2)],
        &[management],
    )
}

/// What a manager still reads of the file once the ports are out, having checked that this can be undone.
#[track_caller]
fn left_of(manager: Manager, text: &str) -> String {
    let Some(Claim::Parts(parts)) = claim_of(manager, &[("/etc/a", text)]) else {
        panic!("no parts in {text}")
    };
    let edited = marks::comment_out(text.as_bytes(), &parts);
    assert_eq!(marks::restore(&edited), text.as_bytes());
    let edited = String::from_utf8(edited).unwrap();
    assert_eq!(claim_of(manager, &[("/etc/a", &edited)]), None, "{edited}");
    edited
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("#hopring"))
        .collect()
}

#[test]
fn a_netplan_file_keeps_all_but_the_ports_in_any_style_and_no_key_is_left_empty() {
    let ports = "    enp1s0:\n      addresses:\n      - 192.168.100.10/24 # ours\n\n    \"enp1s1\": {mtu: 9000}\n";
    let management = "    # The office.\n    eno1:\n      dhcp4: yes\n";
    for (text, left) in [
        (
            format!("network:\n  ethernets:\n{ports}{management}"),
            format!("network:\n  ethernets:\n\n{management}"),
        ),
        (
            format!("network:\n  ethernets:\n{ports}  version: 2"),
            "network:\n\n  version: 2".into(),
        ),
        (
            format!(
                "# Gr\u{fc}\u{df}e\r\nnetwork:\r\n  ethernets:\r\n{}",
                ports.trim_end()
            ),
            "# Gr\u{fc}\u{df}e\r\n\n".into(),
        ),
        (
            "network: {ethernets: {enp1s0: {addresses: [a, b]}, eno1: {dhcp4: true}, enp1s1: {}}}"
                .into(),
            "network: {ethernets: { eno1: {dhcp4: true}, }}".into(),
        ),
    ] {
        assert_eq!(left_of(Manager::Netplan, &text), left);
    }
}

#[test]
fn a_port_that_netplan_renames_keeps_its_name() {
    let naming = "network:\n  ethernets:\n    id0:\n      match: {macaddress: \"B8:CE:F6:00:00:01\"}\n      set-name: enp1s0\n";
    assert_eq!(
        left_of(
            Manager::Netplan,
            &format!("{naming}      addresses:\n      - 10.0.0.1/24\n      mtu: 9000\n")
        ),
        naming
    );
}

#[test]
fn netplan_selects_ports_across_files_and_what_others_need_is_never_cut() {
    let netplan = |first: &str, second: &str| {
        let [first, second] = [first, second].map(|text| format!("network:\n  {text}\n"));
        claim_of(
            Manager::Netplan,
            &[("/etc/1.yaml", &first), ("/etc/2.yaml", &second)],
        )
    };
    let fast = "ethernets: {fast: {mtu: 9000}}";
    assert_eq!(netplan(fast, "version: 2"), None);
    assert!(matches!(
        netplan(fast, "ethernets: {fast: {match: {driver: mlx5*}}}"),
        Some(Claim::Parts(_))
    ));
    assert_eq!(
        netplan(fast, "ethernets: {fast: {match: {name: \"en*\"}}}"),
        Some(Claim::Shared)
    );
    assert_eq!(
        netplan("ethernets: {enp1s0f1: {}} # enp1s0", "version: 2"),
        None
    );
    for (first, second, cause) in [
        (
            "ethernets: {enp1s0: {}}",
            "vlans: {storage: {id: 7, link: enp1s0}}",
            "makes storage",
        ),
        (
            "ethernets: {enp1s0: &all {mtu: 9000}, eno1: *all}",
            "version: 2",
            "cannot be taken out",
        ),
        ("ethernets: {enp1s0: {", "version: 2", "cannot be read"),
    ] {
        assert!(
            matches!(netplan(first, second), Some(Claim::Entangled(why)) if why.contains(cause)),
            "{cause}"
        );
    }
}

#[test]
fn an_interfaces_file_loses_the_ports_stanzas_and_their_names_in_lists() {
    let bridge = "auto vmbr0\niface vmbr0 inet static\n\tbridge-ports eno1\n";
    let ports = "iface enp1s0 inet static\n\taddress 10.15.15.50/24\n#To n2\n\tup ip route add 10.15.15.51/32 dev enp1s0\n\
        allow-hotplug enp1s1\niface enp1s1:1 inet dhcp\n";
    assert_eq!(
        left_of(
            Manager::Ifupdown,
            &format!("auto lo enp1s0 enp1s0f1\n{ports}{bridge}auto eno1 enp1s1")
        ),
        format!("auto lo  enp1s0f1\n#To n2\n{bridge}auto eno1 ")
    );
    let claims = |text| claim_of(Manager::Ifupdown, &[("/etc/a", text)]).is_some();
    assert!(!claims(
        "iface enp1s0 inet manual\n# auto enp1s0\niface bond0 inet manual\n bond-slaves enp1s1"
    ));
    assert!(
        claims("auto enp1s0\niface enp1s0 inet manual")
            && claims("iface enp1s0\n address 10.0.0.1/24")
    );
}

#[test]
fn a_profile_claims_a_port_by_name_pattern_or_mac() {
    use Manager::{Ifcfg, NetworkManager, Networkd};
    let whole = Some(Claim::Whole);
    for (manager, name, text, expected) in [
        (
            Ifcfg,
            "/etc/ifcfg-ring",
            "DEVICE=\"enp1s0\" # east\nONBOOT=yes",
            &whole,
        ),
        (Ifcfg, "/etc/ifcfg-ring", "HWADDR=B8:CE:F6:00:00:02", &whole),
        (Ifcfg, "/etc/ifcfg-enp1s0", "BOOTPROTO=static", &whole),
        (
            Ifcfg,
            "/etc/ifcfg-enp1s0",
            "DEVICE=enp1s0.7\n#DEVICE=enp1s0\nHWADDR=B8:CE:F6:00:00:01",
            &None,
        ),
        (
            NetworkManager,
            "/etc/a",
            "[connection]\ntype=ethernet\ninterface-name=enp1s1",
            &whole,
        ),
        (
            NetworkManager,
            "/etc/a",
            "[connection]\ntype=vlan\n[ethernet]\nmac-address=B8:CE:F6:00:00:01",
            &None,
        ),
        (
            Networkd,
            "/etc/a",
            "[Match]\nName=enp1s[01]\n[Network]\nDHCP=yes",
            &whole,
        ),
        (
            Networkd,
            "/etc/a",
            "[Match]\nName=en*",
            &Some(Claim::Shared),
        ),
        (
            Networkd,
            "/run/a",
            "[Match]\nName=enp1s0",
            &Some(Claim::Shared),
        ),
        (
            Networkd,
            "/etc/a",
            "[Match]\nName=eno1\n[Link]\nMACAddress=b8:ce:f6:00:00:01",
            &None,
        ),
    ] {
        assert_eq!(&claim_of(manager, &[(name, text)]), expected, "{text}");
    }
}

#[test]
fn sourced_files_are_followed_once_and_hidden_files_and_copies_are_not_read() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path().canonicalize().unwrap();
    let read = [
        "netplan/40.yaml",
        "network/interfaces",
        "network/more/ring",
        "sysconfig/network-scripts/ifcfg-a",
    ];
    let unread = [
        "netplan/.40.yaml",
        "netplan/41.yml",
        "network/more/.ring",
        "network/other",
        "sysconfig/network-scripts/ifcfg-a.bak",
    ];
    for path in read
        .iter()
        .chain(&unread)
        .map(|name| root.join("etc").join(name))
    {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "source /etc/network/more/*\nsource ../interfaces\n").unwrap();
    }
    assert_eq!(
        Vec::from_iter(files(&root).into_iter().map(|file| file.path)),
        read.map(|name| root.join("etc").join(name))
    );
}

proptest! {
    #[test]
    fn whatever_is_commented_out_comes_back_byte_for_byte(
        text in prop::collection::vec(prop::sample::select(&b"ab #\r\n\n\xfc"[..]), 0..40),
        parts in prop::collection::vec((0..40usize, 0..12usize), 0..4),
    ) {
        let parts: Vec<_> = parts.into_iter().map(|(start, length)| start..start + length).collect();
        prop_assert_eq!(marks::restore(&marks::comment_out(&text, &parts)), text);
    }
}
