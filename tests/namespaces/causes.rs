//! Faults whose errors must name what is wrong, and nothing that is not.

use crate::cluster::Cluster;
use crate::support::{self, findings};

fn errors(ring: &Cluster) -> Vec<String> {
    let ran = ring
        .hopring("validate ring.yaml --no-latency --json")
        .exits(1);
    assert!(
        !ran.json()["findings"].to_string().contains("irewall"),
        "{}",
        ran.json()["findings"]
    );
    findings(&ran.json(), "error")
}

#[test]
fn controllers_that_start_together_on_fresh_nodes_all_get_their_agents() {
    let ring = Cluster::ring(2);
    for _ in 0..6 {
        (1..=2).for_each(|node| drop(ring.sh(node, "rm -rf /var/cache/hopring")));
        std::thread::scope(|scope| {
            drop([(); 3].map(|()| scope.spawn(|| ring.hopring("plan ring.yaml").exits(0))))
        });
    }
}

#[test]
fn a_full_disk_is_called_that_with_its_path() {
    let ring = Cluster::ring(2);
    ring.sh(
        2,
        "for folder in /var/cache /dev/shm /tmp; do mount -t tmpfs -o size=64k tmp $folder; done",
    );
    ring.write("n2.hook", "export PATH=/usr/bin:/bin HOME=/var/lib");
    let refusal = ring
        .hopring("plan ring.yaml")
        .exits(3)
        .says("No space left on device")
        .says("Make room in /var/cache/hopring");
    assert!(!refusal.stderr.contains("C library"));
    ring.sh(
        2,
        "umount /var/cache; mount -t tmpfs -o nr_inodes=1 tmp /run",
    );
    ring.hopring("apply ring.yaml --yes")
        .exits(3)
        .says("n2: opening /run/hopring/lock: No space left");
}

#[test]
fn a_port_in_a_bridge_another_file_and_lo_being_down_are_each_called_what_they_are() {
    let ring = Cluster::applied_ring(3);
    ring.sh(
        2,
        "ip link add br0 up type bridge; ip link set east0 master br0",
    );
    assert_eq!(errors(&ring), ["port-unusable n2 east"]);
    ring.sh(2, "ip link del br0; ip link set lo down");
    assert_eq!(errors(&ring), ["loopback-down n2"]);
    ring.sh(2, "ip link set lo up");

    let before = ring.witness();
    ring.describe("subnet: 10.88.0.0/16");
    assert_eq!(errors(&ring), ["not-configured"]);
    ring.hopring("heal ring.yaml --yes")
        .exits(1)
        .says("n1: the file has other addresses or nodes than were applied");
    assert_eq!(ring.witness(), before);
}

#[test]
fn a_fabric_that_was_made_by_hand_is_first_said_not_to_be_applied() {
    let ring = Cluster::ring(2);
    for (node, west, east) in [(1, 1, 0), (2, 0, 1)] {
        ring.sh(
            node,
            &format!("ip address add 10.77.{west}.2/24 dev west0; ip address add 10.77.{east}.1/24 dev east0"),
        );
        ring.sh(
            node,
            "ip link set west0 up mtu 9000; ip link set east0 up mtu 9000",
        );
    }
    assert_eq!(errors(&ring), ["not-configured"]);
    let report = ring
        .hopring("validate ring.yaml --no-latency")
        .exits(1)
        .says("1 of 1 pairs of node addresses failed")
        .stdout;
    assert!(
        !report[report.find("FAIL:").unwrap()..].contains("passed"),
        "{report}"
    );
}

#[test]
fn an_address_from_the_other_cables_network_is_refused() {
    let ring = Cluster::ring(3);
    ring.sh(2, "ip address add 10.77.1.9/24 dev west0");
    for state in ["down", "up"] {
        ring.sh(2, &format!("ip link set west0 {state}"));
        let before = ring.witness();
        ring.hopring("apply ring.yaml --yes")
            .exits(2)
            .says("n2 west: west0 has an address or a route in 10.77.1.0/24");
        assert_eq!(ring.witness(), before);
    }
}

#[test]
fn heal_goes_round_a_cable_that_drops_only_large_frames() {
    let ring = Cluster::applied_ring(4);
    ring.sh(2, "tc qdisc add dev east0 root bfifo limit 2000");
    let ran = ring
        .hopring("validate ring.yaml --no-latency --json")
        .exits(1);
    assert_eq!(findings(&ran.json(), "error"), ["mtu-mismatch n2 east"]);
    assert!(!ran.json()["findings"].to_string().contains("switch"));
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("go round the cable at n2 east, and all answer");
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("No route had to move");
    assert!(ring.sh(2, "ip route get 10.77.255.3").contains("dev west0"));
}

#[test]
fn the_plan_for_a_fresh_ring_fits_on_a_screen_and_ends_with_the_next_command() {
    let ring = Cluster::ring(17);
    let plan = ring
        .hopring("plan ring.yaml")
        .exits(0)
        .says("On all 17 nodes:")
        .stdout;
    assert!(
        plan.lines().count() <= 24 && plan.ends_with("run hopring apply ring.yaml.\n"),
        "{plan}"
    );
    let full = ring.hopring("plan ring.yaml --full").exits(0).stdout;
    let changes = ring.hopring("plan ring.yaml --json").exits(0).json();
    assert!(
        support::items(&changes["changes"])
            .iter()
            .all(|change| full.contains(change["text"].as_str().unwrap()))
    );
}
