//! `apply --take-over` on the files alone. The lab's tests have the managers themselves.

use crate::cluster::Cluster;
use crate::support::findings;

const NETPLAN: &str =
    "network:\n  version: 2\n  ethernets:\n    east0: {dhcp4: true}\n    eno1: {dhcp4: true}";
const FILES: &str = "cd /etc; find netplan sysconfig -type f | sort | xargs -I_ sh -c 'stat -c \"%n %i %a\" _; cat _'";

/// n1 has an /etc of its own, in which netplan claims one port and an ifcfg file the other.
fn claimed_ring() -> Cluster {
    let ring = Cluster::ring(2);
    let own_etc =
        "cp -a /etc/alternatives /run/; mount -t tmpfs etc /etc; mv /run/alternatives /etc/";
    ring.sh(
        1,
        &format!("{own_etc}; cd /etc; mkdir -p netplan sysconfig/network-scripts; echo '{NETPLAN}' >netplan/40.yaml"),
    );
    ring.sh(
        1,
        "echo DEVICE=west0 >/etc/sysconfig/network-scripts/ifcfg-ring",
    );
    ring
}

#[test]
fn files_are_edited_only_with_the_flag_stay_so_without_it_and_come_back_as_they_were() {
    let ring = claimed_ring();
    let before = ring.sh(1, FILES);
    let claims = |words: &str| {
        let run = ring
            .hopring(&format!(
                "apply ring.yaml --yes --no-latency --no-bandwidth --json{words}"
            ))
            .exits(0)
            .json();
        findings(&run, "warning")
            .into_iter()
            .filter(|found| found.starts_with("port-claimed"))
            .collect::<Vec<_>>()
    };
    assert_eq!(claims(""), ["port-claimed n1 west", "port-claimed n1 east"]);
    ring.hopring("plan ring.yaml --take-over")
        .exits(0)
        .says("|     east0: {dhcp4: true}")
        .says("ifcfg-ring: rename it");
    assert_eq!(ring.sh(1, FILES), before);

    let plan = ring.hopring("plan ring.yaml").exits(0);
    let run = ring.follow(&plan, "Run hopring apply --take-over");
    assert!(!run.exits(0).stdout.contains("port-claimed"));
    let taken = ring.sh(1, FILES);
    assert_eq!(
        ring.sh(
            1,
            "grep -v '^#' /etc/netplan/*; ls /etc/sysconfig/network-scripts"
        ),
        NETPLAN.replace("    east0: {dhcp4: true}\n", "") + "\n"
    );
    ring.describe("mtu: 4200");
    assert_eq!((claims(""), ring.sh(1, FILES)), (Vec::new(), taken));

    ring.hopring("down ring.yaml --yes")
        .exits(0)
        .says("40.yaml: put it back as it was")
        .says("as they were");
    assert_eq!(ring.sh(1, FILES), before);
}

#[test]
fn a_take_over_that_fails_on_another_node_is_undone_and_one_that_would_break_a_vlan_is_refused() {
    let ring = claimed_ring();
    let before = ring.sh(1, FILES);
    ring.sh(2, "mount --bind -o ro /proc/sys/net /proc/sys/net");
    ring.hopring("apply ring.yaml --yes --take-over")
        .exits(3)
        .says("Every node is as it was");
    assert_eq!(ring.sh(1, FILES), before);

    ring.sh(
        1,
        "echo 'network: {vlans: {storage: {id: 7, link: east0}}}' >/etc/netplan/50.yaml",
    );
    ring.hopring("apply ring.yaml --yes --take-over")
        .exits(2)
        .says("/etc/netplan/50.yaml makes storage on east0");
}

#[test]
fn down_says_so_when_a_file_has_been_replaced_since() {
    let ring = claimed_ring();
    ring.hopring("apply ring.yaml --yes --take-over --no-validate")
        .exits(0);
    ring.sh(1, "echo 'network: {version: 2}' >/etc/netplan/40.yaml");
    let ran = ring
        .hopring("down ring.yaml --yes")
        .exits(0)
        .says("The original is /etc/netplan/.40.yaml.before-hopring");
    assert!(!ran.stdout.contains("as they were"));
    assert_eq!(
        ring.sh(1, "cat /etc/netplan/40.yaml /etc/netplan/.40*"),
        format!("network: {{version: 2}}\n{NETPLAN}\n")
    );
}

/// Gives n1 a file of ifupdown's, which the main one sources as Proxmox's does.
fn write_stanzas(ring: &Cluster, text: &str) {
    ring.sh(
        1,
        &format!(
            "mkdir -p /etc/network/interfaces.d; cd /etc/network
            echo 'source /etc/network/interfaces.d/*' >interfaces; printf '{text}' >interfaces.d/sdn"
        ),
    );
}

#[test]
fn a_bridge_that_a_reload_would_give_the_port_stops_apply_and_fails_validate_until_it_is_out() {
    let ring = claimed_ring();
    let before = (ring.witness(), ring.sh(1, FILES));
    let bridge = "auto vmbr1\niface vmbr1 inet manual\n\tbridge-ports eno1";
    let named = "/etc/network/interfaces.d/sdn puts east0 into vmbr1 (`bridge-ports`, line 3)";
    write_stanzas(&ring, &format!("{bridge} east0"));
    for flag in ["", " --take-over"] {
        ring.hopring(&format!("apply ring.yaml --yes{flag}"))
            .exits(2)
            .says(named);
    }
    assert_eq!((ring.witness(), ring.sh(1, FILES)), before);

    write_stanzas(&ring, bridge);
    ring.hopring("apply ring.yaml --yes --take-over --no-validate")
        .exits(0);
    write_stanzas(&ring, &format!("{bridge} regex .ast[0-9]"));
    let run = ring
        .hopring("validate ring.yaml --no-latency --no-bandwidth --json")
        .exits(1)
        .says(named);
    assert_eq!(findings(&run.json(), "error"), ["port-claimed n1 east"]);
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!((ring.witness(), ring.sh(1, FILES)), before);
}

#[test]
fn a_vlan_or_a_file_that_cannot_be_read_is_a_warning_and_stops_a_take_over() {
    let ring = claimed_ring();
    write_stanzas(&ring, "auto east0.310\niface east0.310 inet dhcp");
    ring.sh(1, "ln -s loop /etc/network/interfaces.d/loop");
    for (words, status) in [
        ("apply ring.yaml --yes --take-over", 2),
        ("apply ring.yaml --yes --no-latency --no-bandwidth", 0),
    ] {
        ring.hopring(words)
            .exits(status)
            .says("sdn makes east0.310 on east0 (`iface`, line 2)")
            .says("/etc/network/interfaces.d/loop cannot be read");
    }
}

#[test]
fn a_bridge_that_only_hoprings_own_files_keep_off_the_port_stops_an_apply_that_writes_none() {
    let ring = claimed_ring();
    ring.sh(1, "mkdir -p /etc/systemd/network; printf '[Match]\\nName=east0\\n[Network]\\nBridge=br0\\n' >/etc/systemd/network/20-e.network");
    let named = "20-e.network puts east0 into br0";
    ring.hopring("apply ring.yaml --yes --no-persist")
        .exits(2)
        .says(named);
    ring.hopring("plan ring.yaml").exits(0).says(named);
}

#[test]
fn down_gives_back_or_names_the_files_of_a_node_whose_record_is_lost() {
    let ring = claimed_ring();
    ring.hopring("apply ring.yaml --yes --take-over --no-validate")
        .exits(0);
    ring.sh(1, ": >/var/lib/hopring/state.json");
    ring.hopring("down ring.yaml --yes")
        .says("40.yaml")
        .says("ifcfg-ring");
}
