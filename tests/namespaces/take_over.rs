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

    assert_eq!(claims(" --take-over"), [""; 0]);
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
        .says("east0 cannot be taken out of /etc/netplan/40.yaml: netplan also makes storage");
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
