use crate::node::host::managers::Claim;
use crate::node::host::managers::tests::{claim_of, obstacles_in};
use crate::plan::state::Manager::{Ifcfg, NetworkManager, Networkd};

#[test]
fn a_keyfile_that_uses_the_port_is_found_by_name_uuid_or_mac() {
    let port = ("/etc/port", "[connection]\nuuid=11\ninterface-name=enp1s0");
    let bridge = ("/etc/br", "[connection]\nuuid=22\ninterface-name=br0");
    for (text, expected) in [
        (
            "interface-name=fast0\nmaster=bond0",
            "/etc/a puts enp1s0 into bond0",
        ),
        (
            "interface-name=enp1s0\ncontroller=22",
            "/etc/a puts enp1s0 into br0",
        ),
        (
            "id=storage\ntype=vlan\n[vlan]\nparent=enp1s0",
            "/etc/a makes storage on enp1s0",
        ),
        (
            "interface-name=mv0\ntype=macvlan\n[macvlan]\nparent=11",
            "/etc/a makes mv0 on enp1s0",
        ),
        (
            "id=v7\ntype=vlan\n[ethernet]\nmac-address=B8:CE:F6:00:00:01",
            "/etc/a makes v7 on enp1s0",
        ),
        ("id=v7\ntype=vlan\n[vlan]\nparent=22", ""),
        ("interface-name=eno1\nmaster=22", ""),
    ] {
        let text = format!("[connection]\n{text}");
        let files = [("/etc/a", &*text), port, bridge];
        assert_eq!(obstacles_in(NetworkManager, &files).concat(), expected);
    }
}

#[test]
fn a_network_file_takes_the_port_only_if_it_comes_before_hoprings_own() {
    let bridged = "[Match]\nName=eno9 \\\n enp1s0\n[Network]\nBridge=br0";
    assert_eq!(
        obstacles_in(Networkd, &[("/etc/10.network", bridged)]),
        ["/etc/10.network puts enp1s0 into br0"]
    );
    assert_eq!(
        obstacles_in(Networkd, &[("/etc/00.network", bridged)]),
        ["/etc/00.network puts enp1s0 into br0!"]
    );
    let earlier = ("/etc/05.network", "[Match]\nName=enp1s0");
    let shadowed = obstacles_in(Networkd, &[earlier, ("/etc/10.network", bridged)]);
    assert_eq!(shadowed, [""; 0]);
    let all = "[Match]\nType=ether\n[Network]\nDHCP=yes";
    assert_eq!(obstacles_in(Networkd, &[("/etc/10.network", all)]), [""; 0]);
    assert_eq!(
        obstacles_in(Networkd, &[("/etc/00.network", all)]),
        ["/etc/00.network applies to enp1s0, and hopring can neither edit nor override it"]
    );
}

#[test]
fn a_drop_in_is_about_the_ports_of_its_network_file() {
    let drop_in = ("/etc/10.network.d/a.conf", "[Network]\nVLAN=storage");
    for (selector, expected) in [
        (
            "Driver=mlx5*",
            "/etc/10.network.d/a.conf makes storage on enp1s0",
        ),
        ("Name=eno1", ""),
    ] {
        let main = format!("[Match]\n{selector}");
        let files = [("/etc/10.network", &*main), drop_in];
        assert_eq!(obstacles_in(Networkd, &files).concat(), expected);
    }
}

#[test]
fn a_profile_selects_by_driver_and_by_exclusion_and_not_if_it_is_masked_or_unmanaged() {
    for (manager, text, is_claimed) in [
        (Networkd, "[Match]\nName=!eno1 lo", true),
        (Networkd, "[Match]\nName=!eno1 enp*", false),
        (Networkd, "[Match]\nName=en*\nDriver=igb", false),
        (Networkd, "[Match]\nName=enp*\n[Link]\nUnmanaged=yes", false),
        (Networkd, "[Match]\nName=*\nType=wlan", false),
        (Networkd, "", false),
        (NetworkManager, "[match]\ninterface-name=!eno1;en*;", true),
        (NetworkManager, "[match]\ndriver=mlx5_core;", true),
    ] {
        let expected = if is_claimed { Some(Claim::Whole) } else { None };
        assert_eq!(claim_of(manager, &[("/etc/a", text)]), expected, "{text}");
    }
}

#[test]
fn ifcfg_files_are_read_as_red_hat_and_suse_write_them() {
    for (device, text, expected) in [
        (
            "enp1s0",
            "MASTER=bond0\nSLAVE=yes",
            "puts enp1s0 into bond0!",
        ),
        ("enp1s0", "BRIDGE=br0\nONBOOT=no", "puts enp1s0 into br0"),
        ("br0", "BRIDGE_PORTS='eno1 enp1s0'", "puts enp1s0 into br0!"),
        ("bond0", "BONDING_SLAVE_1=enp1s0", "puts enp1s0 into bond0!"),
        (
            "ovs",
            "DEVICE=b0\nBOND_IFACES=\"enp1s0\"",
            "puts enp1s0 into b0!",
        ),
        ("enp1s0.7", "VLAN=yes", "makes enp1s0.7 on enp1s0"),
        ("vlan7", "PHYSDEV=enp1s0", "makes vlan7 on enp1s0"),
        ("vlan7", "ETHERDEVICE='fast0'", "makes vlan7 on enp1s0"),
        ("eno1.7", "VLAN=yes\nBRIDGE=br0", ""),
        ("br0", "BRIDGE=yes\n#BRIDGE_PORTS=enp1s0", ""),
    ] {
        let path = format!("/etc/ifcfg-{device}");
        let said = obstacles_in(Ifcfg, &[(&path, text)]).concat();
        assert_eq!(said.trim_start_matches(&format!("{path} ")), expected);
    }
}
