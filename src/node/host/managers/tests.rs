use std::fs;
use std::os::unix::fs::symlink;

use proptest::prelude::*;

use super::*;
use crate::fabric::Mac;

pub fn port(name: &str, last: u8) -> Port {
    Port {
        names: vec![name.into()],
        mac: Some(Mac([0xb8, 0xce, 0xf6, 0, 0, last])),
        driver: Some("mlx5_core".into()),
    }
}

fn as_files(manager: Manager, files: &[(&str, &str)]) -> Vec<File> {
    let mut all = Vec::new();
    for (path, text) in files {
        all.push(File {
            manager,
            path: path.into(),
            text: text.as_bytes().into(),
        });
    }
    all
}

fn management() -> Port {
    Port {
        driver: Some("igb".into()),
        ..port("eno1", 9)
    }
}

/// How the first of these files claims `enp1s0` and `enp1s1`, on a node that also has `eno1`.
pub fn claim_of(manager: Manager, files: &[(&str, &str)]) -> Option<Claim> {
    let files = as_files(manager, files);
    claim(
        &files[0],
        &files,
        &[port("enp1s0", 1), port("enp1s1", 2)],
        &[management()],
    )
}

/// What these files put in the way of `enp1s0`, which is also called `fast0`. A `!` marks what takes it at a boot.
pub fn obstacles_in(manager: Manager, files: &[(&str, &str)]) -> Vec<String> {
    let found = Found {
        files: as_files(manager, files),
        unread: Vec::new(),
    };
    let mut ours = port("enp1s0", 1);
    ours.names.push("fast0".into());
    let mut causes = Vec::new();
    for obstacle in obstacles(&found, &ours, &[management()]) {
        let mark = if obstacle.takes_the_port { "!" } else { "" };
        causes.push(obstacle.cause + mark);
    }
    causes
}

/// What a manager still reads of the file once the ports are out, having checked that this can be undone.
#[track_caller]
pub fn left_of(manager: Manager, text: &str) -> String {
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
}

#[test]
fn what_netplan_builds_on_a_port_is_named_in_whichever_file_it_is() {
    let by_mac = "ethernets: {fast: {match: {macaddress: \"b8:ce:f6:00:00:01\"}}}";
    for (first, second, expected) in [
        (
            "ethernets: {enp1s0: {}}",
            "vlans: {storage: {id: 7, link: enp1s0}}",
            "/etc/2.yaml makes storage on enp1s0",
        ),
        (
            by_mac,
            "bonds: {bond0: {interfaces: [eno1, fast]}}",
            "/etc/2.yaml puts enp1s0 into bond0",
        ),
        (
            "ethernets: {all: {match: {name: \"en*\"}}}",
            "bridges: {br0: {interfaces: [all]}}",
            "/etc/2.yaml puts enp1s0 into br0",
        ),
        (
            "bridges: {br0: {interfaces: [fast0]}}",
            "bridges: {br0: {openvswitch: {}}}",
            "/etc/1.yaml puts enp1s0 into br0!",
        ),
        (
            "ethernets: {enp1s0: &all {mtu: 9000}, eno1: *all}",
            "version: 2",
            "/etc/1.yaml has a part for enp1s0 that cannot be taken out without changing the rest",
        ),
        (
            "ethernets: {fast: {match: {",
            "ethernets: {eno1: {",
            "/etc/1.yaml cannot be read as YAML, so it may claim enp1s0",
        ),
        (by_mac, "bridges: {br0: {interfaces: [eno1]}}", ""),
    ] {
        let [first, second] = [first, second].map(|text| format!("network:\n  {text}\n"));
        let files = [("/etc/1.yaml", &*first), ("/etc/2.yaml", &*second)];
        assert_eq!(obstacles_in(Manager::Netplan, &files).concat(), expected);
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
        "network/parts/sdn",
        "network/interfaces.new",
        "systemd/network/10.network.d/vlan.conf",
        "sysconfig/network-scripts/ifcfg-a",
    ];
    let unread = [
        "netplan/.40.yaml",
        "netplan/41.yml",
        "network/more/.ring",
        "network/more/old/ring",
        "network/other",
        "network/parts/sdn~",
        "sysconfig/network-scripts/ifcfg-a.bak",
    ];
    for path in read
        .iter()
        .chain(&unread)
        .map(|name| root.join("etc").join(name))
    {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let sources =
            "source none \\\n /etc/network/more/*\nsource ../interfaces\nsource-directory parts\n";
        fs::write(path, sources).unwrap();
    }
    let found = find(&root);
    let paths: Vec<_> = found.files.into_iter().map(|file| file.path).collect();
    assert_eq!(paths, read.map(|name| root.join("etc").join(name)));
    assert!(found.unread.is_empty(), "{:?}", found.unread);
}

#[test]
fn a_file_or_folder_that_cannot_be_read_is_in_the_way_and_one_that_is_gone_is_not() {
    for name in [
        "netplan",
        "netplan/40.yaml",
        "network/interfaces",
        "NetworkManager/system-connections/ring",
        "systemd/network/40.network",
        "sysconfig/network-scripts/ifcfg-ring",
    ] {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("etc").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let target = root.path().join("target");
        symlink(&target, &path).unwrap();
        assert_eq!(obstacles(&find(root.path()), &port("enp1s0", 1), &[]), []);

        // Not even root can read a link that leads to itself.
        symlink(&target, &target).unwrap();
        let found = obstacles(&find(root.path()), &port("enp1s0", 1), &[]);
        assert_eq!(found.len(), 1, "{name}");
        assert!(found[0].cause.contains(&format!("{name} cannot be read")));
    }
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
