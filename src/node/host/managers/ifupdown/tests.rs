use crate::node::host::managers::tests::{claim_of, left_of, obstacles_in};
use crate::plan::state::Manager::Ifupdown;

/// What this text puts in the way of `enp1s0`, without the file's name.
fn in_the_way(text: &str) -> String {
    obstacles_in(Ifupdown, &[("/etc/a", text)])
        .join("; ")
        .replace("/etc/a ", "")
}

fn with_option(option: &str) -> String {
    in_the_way(&format!("auto up0\niface up0 inet manual\n\t{option}\n"))
}

#[test]
fn every_way_to_list_a_port_as_a_member_is_seen() {
    for option in [
        "bridge-ports eno1 enp1s0",
        "bridge_ports enp1s0\r",
        "Bridge_Ports fast0",
        "bridge-ports eno1 \\\n\t\tenp1s0",
        "bridge_ports all",
        "bridge-ports glob enp1s0-3",
        "bridge-ports eno1 glob enp[0-12]s[0-1]",
        "bridge-ports regex p1s[0-9]+",
        "bridge_ports regex eth.* (enp|ens).* noregex tap0",
        "mstpctl-ports enp1s0",
        "bond-slaves enp1s0 enp1s1",
        "bond-ports enp1s0",
        "slaves enp1s0",
        "ovs_ports enp1s0",
        "ovs_bonds enp1s1 enp1s0",
        "post-up /sbin/ip link set dev enp1s0 master $IFACE || true",
        "up true && brctl addif up0 \"enp1s0\"",
        "pre-up ovs-vsctl --may-exist add-port ${IFACE} enp1s0",
    ] {
        let said = with_option(option);
        assert!(
            said.starts_with("puts enp1s0 into up0 (") && said.ends_with("line 3)!"),
            "{option}: {said}"
        );
    }
    for option in ["bond-master up0", "ovs_bridge up0", "vrf up0"] {
        let said = in_the_way(&format!("auto up0\niface enp1s0 inet manual\n {option}"));
        assert!(
            said.starts_with("puts enp1s0 into up0 (") && said.ends_with('!'),
            "{option}: {said}"
        );
    }
}

#[test]
fn every_way_to_make_a_device_on_a_port_is_seen() {
    for (option, upper) in [
        ("vlan-raw-device enp1s0", "up0"),
        ("vlan_raw_device fast0", "up0"),
        ("vxlan-physdev enp1s0", "up0"),
        ("tunnel-dev enp1s0", "up0"),
        ("bridge-ports enp1s0.310", "enp1s0.310, for up0,"),
        ("bridge-ports glob enp1s0-1.7", "enp1s[0-1].7, for up0,"),
        (
            "pre-up ip link add link enp1s0 name up0 type macvlan",
            "a device, for up0,",
        ),
    ] {
        let said = with_option(option);
        assert!(
            said.starts_with(&format!("makes {upper} on enp1s0 (")) && !said.ends_with('!'),
            "{option}: {said}"
        );
    }
    for name in ["enp1s0.310", "fast0.7.8", "enp1s0.[2-4]", "enp1s[0-1].5"] {
        assert_eq!(
            in_the_way(&format!("\niface {name} inet manual")),
            format!("makes {name} on enp1s0 (`iface`, line 2)")
        );
    }
    assert_eq!(
        in_the_way("iface enp1s0\n address-virtual 00:00:5e:00:01:01 10.0.0.1/24"),
        "makes a macvlan on enp1s0 (`address-virtual`, line 2)"
    );
}

#[test]
fn stanzas_about_other_ports_are_not_in_the_way() {
    for option in [
        "bridge-ports none",
        "bridge-ports eno1 enp1s0f1 enp1s00 xenp1s0 enp1s0f1.7",
        "#bridge-ports enp1s0",
        "bridge-ports glob enp1s1-9 glob enp[2-9]s0",
        "bridge-ports regex eno.* p1s0",
        "bridge-ports regex eno.* noregex enp.*",
        "bridge-ports swp${number}",
        "bond-master bond0",
        "alias the old uplink was enp1s0",
        "up ip route add 10.0.0.0/24 dev enp1s0",
        "up ethtool -K enp1s0 gro on; ip link set eno1 master up0",
        "post-down ip link set enp1s0 master up0",
    ] {
        assert_eq!(with_option(option), "", "{option}");
    }
    for text in [
        "iface enp1s[0-1] inet manual",
        "auto enp1s0\niface enp1s0 inet dhcp\niface enp1s0:1 inet dhcp",
        "iface enp1s0.7\n vlan-raw-device eno1",
        "auto /eth*=home\nrename eth7=enp1s0 mac/b8:ce:f6:00:00:01=enp1s0",
    ] {
        assert_eq!(in_the_way(text), "", "{text}");
    }
}

#[test]
fn a_master_takes_the_port_only_if_a_boot_brings_it_up() {
    let bond = ("/etc/a", "iface bond0 inet manual\n bond-slaves enp1s0");
    for (elsewhere, is_started) in [
        ("auto lo", false),
        ("iface br0\n bridge-ports bond0 br0", false),
        ("allow-hotplug bond0", true),
        ("auto all", true),
        ("auto bond[0-3]", true),
        ("auto br0\niface br0\n bridge-ports bond0.7", true),
    ] {
        let said = obstacles_in(Ifupdown, &[bond, ("/etc/b", elsewhere)]).concat();
        assert!(said.starts_with("/etc/a puts enp1s0 into bond0"), "{said}");
        assert_eq!(said.ends_with('!'), is_started, "{elsewhere}");
    }
}

#[test]
fn what_cannot_be_commented_out_or_understood_is_in_the_way() {
    for (text, expected) in [
        (
            "iface enp1s[0-3]\n mtu 9000",
            "configures enp1s0 as one of enp1s[0-3]",
        ),
        ("auto /en*=home", "configures enp1s0 as one of /en*=home"),
        ("rename mac/B8:CE:F6:*=ring", "renames enp1s0"),
        ("auto enp1s0 \\\n eno1", "lists enp1s0 in a line that"),
        (
            "%for n in range(2):\niface enp1s${n}\n%endfor",
            "has enp1s${n}, which may stand for enp1s0",
        ),
        (
            "iface br0\n bridge-ports regex (en",
            "has (en, which may stand for enp1s0",
        ),
    ] {
        let said = in_the_way(text);
        assert!(said.starts_with(expected), "{text}: {said}");
    }
    assert_eq!(
        obstacles_in(Ifupdown, &[("/run/a", "auto enp1s0")]),
        ["/run/a applies to enp1s0, and hopring can neither edit nor override it"]
    );
}

#[test]
fn a_continued_line_goes_with_its_stanza_whatever_word_it_goes_on_with() {
    let ours = "auto enp1s0=home \\\n enp1s1\niface enp1s0 inet manual\n up bridge \\\n  vlan show\n mtu 9000\n";
    let theirs = "iface eno1 inet manual\n up echo \\\n  auto enp1s0\n";
    assert_eq!(left_of(Ifupdown, &format!("{ours}{theirs}")), theirs);
}

#[test]
fn a_bare_stanza_claims_its_port_under_auto_all_or_with_a_template() {
    let bare = ("/etc/a", "iface enp1s0 inet manual");
    assert!(claim_of(Ifupdown, &[bare, ("/etc/b", "auto all")]).is_some());
    let inheriting = ("/etc/a", "iface enp1s0 inet manual inherits jumbo");
    assert!(claim_of(Ifupdown, &[inheriting]).is_some());
}
