use crate::cluster::Cluster;
use crate::support::{findings, items};

#[test]
fn apply_configures_once_and_down_restores_what_was_there() {
    let ring = Cluster::ring(4);
    ring.sh(2, "ip link set east0 up mtu 2000; ip address add 192.0.2.1/24 dev east0; ip route add 198.51.100.0/24 via 192.0.2.9");
    let before = ring.witness();
    ring.hopring("plan ring.yaml")
        .exits(0)
        .says("east0 mtu: 2000 -> 9000");
    ring.hopring("apply ring.yaml").exits(2).says("--yes");
    assert_eq!(
        findings(
            &ring.hopring("validate ring.yaml --json").exits(1).json(),
            "error"
        ),
        ["not-configured"]
    );
    assert_eq!(ring.witness(), before);

    let run = ring.hopring("apply ring.yaml --yes --json").exits(0).json();
    assert_eq!(
        items(&run["paths"])
            .iter()
            .filter(|path| path["status"] == "pass")
            .count(),
        24
    );
    assert!(
        ring.sh(1, "ip route get 10.77.255.3")
            .contains("via 10.77.0.2 dev east0 src 10.77.255.1")
    );
    assert!(
        ring.sh(2, "ip route")
            .contains("198.51.100.0/24 via 192.0.2.9")
    );
    assert_eq!(
        ring.sh(1, "cat /proc/sys/net/ipv4/ip_forward"),
        before[0].lines().rev().nth(1).unwrap().to_owned() + "\n"
    );

    let applied = ring.witness();
    assert_eq!(
        items(&ring.hopring("apply ring.yaml --json").exits(0).json()["changes"]).len(),
        0
    );
    assert_eq!(ring.witness(), applied);
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), before);
    assert_eq!(ring.sh(1, "ls /var/cache"), "");
}

#[test]
fn another_file_on_the_same_ports_leaves_nothing_of_the_first() {
    let ring = Cluster::ring(3);
    ring.hopring("apply ring.yaml --yes").exits(0);
    let first = ring.witness();
    ring.describe("subnet: 10.88.0.0/16\nmtu: 4200");
    ring.hopring("apply ring.yaml --yes").exits(0);
    assert!(!ring.witness().concat().contains("10.77."));
    ring.describe("");
    ring.hopring("apply ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), first);
}

#[test]
fn a_port_that_was_renamed_is_still_given_back() {
    let ring = Cluster::ring(2);
    let before = ring.witness();
    ring.hopring("apply ring.yaml --yes").exits(0);
    let mac = ring.sh(
        1,
        "ip link set east0 down; ip link set east0 name moved; cat /sys/class/net/moved/address",
    );
    ring.write(
        "ring.yaml",
        &format!(
            "transit: routed\nroce: off\nports: {{west: west0, east: east0}}\nnodes: [{{name: n1, east: \"{}\"}}, n2]",
            mac.trim()
        ),
    );
    ring.hopring("down ring.yaml --yes").exits(0);
    ring.sh(1, "ip link set moved name east0");
    assert_eq!(ring.witness(), before);
}

#[test]
fn past_sixteen_nodes_every_cable_is_probed_and_longer_paths_are_sampled() {
    let ring = Cluster::ring(17);
    let run = ring
        .hopring("apply ring.yaml --yes --samples 3 --out run.json --json")
        .exits(0)
        .json();
    let paths = items(&run["paths"]);
    assert_eq!(
        (
            paths.iter().filter(|path| path["hops"] == 1).count(),
            &run["sampled"]
        ),
        (34, &true.into())
    );
    assert!(paths.len() < 17 * 16 && paths.iter().any(|path| path["hops"] == 16));
    ring.hopring("report run.json").exits(0).says("sample");
}

#[test]
fn each_rail_is_a_network_of_its_own_and_a_fault_names_its_rail() {
    let ring = Cluster::ring(3);
    ring.cable("east1", "west1");
    ring.write(
        "ring.yaml",
        "transit: routed\nroce: off\nports: {west: [west0, west1], east: [east0, east1]}\nnodes: [n1, n2, n3]",
    );
    let run = ring.hopring("apply ring.yaml --yes --json").exits(0).json();
    assert_eq!(
        (items(&run["paths"]).len(), items(&run["chain"]).len()),
        (24, 2)
    );
    ring.sh(2, "ip link set east1 mtu 1500");
    let run = ring.hopring("validate ring.yaml --json").exits(1).json();
    assert_eq!(
        (findings(&run, "error"), &run["findings"][0]["rail"]),
        (vec!["mtu-mismatch n2 east".into()], &1.into())
    );
}

#[test]
fn down_leaves_a_port_that_has_since_become_the_way_out() {
    let ring = Cluster::ring(2);
    let mut before = ring.witness();
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.sh(2, "ip route add default dev east0");
    before[1] = ring.witness().remove(1);
    ring.hopring("down ring.yaml --yes")
        .exits(2)
        .says("n2: east0 carries the node's default route");
    assert_eq!(ring.witness(), before);
}

#[test]
fn a_learnt_path_mtu_stands_in_the_way_of_neither_apply_nor_heal() {
    let ring = Cluster::applied_ring(4);
    ring.sh(2, "ip link set east0 mtu 1500");
    ring.hopring("validate ring.yaml --no-latency").exits(1);
    assert!(ring.sh(1, "ip route show cache").contains("mtu 1500"));

    ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
    assert!(ring.sh(2, "ip link show east0").contains("mtu 9000"));
    ring.hopring("heal ring.yaml --yes").exits(0);
}
