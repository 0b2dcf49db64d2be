//! Faults that every proof gets past. `tc` and nftables bring them about, and their figures are the witness.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::support::{findings, items};
use crate::traffic::{drop_at, firewall, python};

/// Answers ARP for an address, well after its rightful owner has.
const LATE_ANSWER: &str = "
import socket, sys, time
address, mac = socket.inet_aton(sys.argv[1]), bytes.fromhex('020000000033')
port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
port.bind(('up0', 0x806))
print('ready', flush=True)
while frame := port.recv(99):
    if frame[21] == 1 and frame[38:42] == address:
        time.sleep(0.03)
        port.send(frame[6:12] + mac + frame[12:21] + bytes([2]) + mac + address + frame[22:32])";

fn validate(ring: &Cluster, options: &str, exit: i32) -> Value {
    ring.hopring(&format!("validate ring.yaml --json {options}"))
        .exits(exit)
        .json()
}

fn limit_all(ring: &Cluster, count: usize, rate: &str) {
    for node in 1..=count {
        let limit =
            format!("tc qdisc replace dev $port root tbf rate {rate} burst 128k latency 50ms");
        ring.sh(node, &format!("for port in west0 east0; do {limit}; done"));
    }
}

/// A veth pair otherwise passes many frames as one.
fn send_single_frames(ring: &Cluster, count: usize) {
    for node in 1..=count {
        ring.sh(
            node,
            "ip link set west0 gso_max_segs 1; ip link set east0 gso_max_segs 1",
        );
    }
}

#[test]
fn cables_that_are_all_at_a_thousandth_of_their_speed_fail() {
    let ring = Cluster::applied_ring(2);
    limit_all(&ring, 2, "10mbit");
    let run = validate(&ring, "--samples 3", 1);
    assert_eq!(
        findings(&run, "error"),
        ["bandwidth-low n1 east", "bandwidth-low n2 east"]
    );
    assert!(
        run["findings"][0]["cause"]
            .to_string()
            .contains("Its links allow 10.0 Gb/s"),
        "{run}"
    );
}

#[test]
fn a_large_fall_is_an_error_until_it_is_accepted_which_an_idle_apply_does_not_do() {
    let ring = Cluster::ring(2);
    ring.describe("expect: {bandwidth: 10M}");
    let apply = || ring.hopring("apply ring.yaml --yes --samples 3");
    apply().exits(0);
    // The accepted run is then of another file than the one that was applied.
    ring.describe("expect: {bandwidth: 10M}\nmtu: 4200");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    limit_all(&ring, 2, "40mbit");
    apply()
        .exits(1)
        .says("Nothing to change")
        .says("In the baseline");
    let failed = ring.hopring("validate ring.yaml --samples 3").exits(1);
    failed.says("In the baseline").says("--no-baseline");
    validate(&ring, "--samples 3 --no-baseline", 0);
    apply().exits(0);
}

#[test]
fn a_node_that_forwards_slowly_or_loses_frames_is_named() {
    for healing in ["", "heal: nodes"] {
        let ring = Cluster::ring(4);
        ring.describe(healing);
        send_single_frames(&ring, 4);
        let sound = ring
            .hopring("apply ring.yaml --yes --samples 3 --json --out run.json")
            .exits(0)
            .json();
        let streams = items(&sound["path_streams"]);
        assert!(
            streams
                .iter()
                .any(|stream| stream["through"] == "n2" && stream["node_addresses"] == true)
        );
        assert_eq!(
            ring.hopring("report run.json --json").json()["path_streams"],
            sound["path_streams"]
        );

        // Only what n2 passes on from n1 to n3 is slowed.
        let slow = "tc qdisc add dev east0 root handle 1: htb; \
            tc class add dev east0 parent 1: classid 1:3 htb rate 8mbit; \
            tc filter add dev east0 parent 1: protocol ip u32 match ip src 10.77.255.1 flowid 1:3";
        ring.sh(2, slow);
        let run = validate(&ring, "--samples 3 --no-baseline", 1);
        assert_eq!(findings(&run, "error"), ["bandwidth-low n2"]);
        ring.sh(2, "tc qdisc del dev east0 root");

        drop_at(
            &ring,
            3,
            "west0",
            Some("ip saddr 10.77.255.1 meta length > 1000 numgen inc mod 50 == 49"),
        );
        let run = validate(&ring, "--samples 3 --no-baseline", 1);
        assert_eq!(findings(&run, "error"), ["transit-lossy n2"]);
    }
}

#[test]
fn a_cable_that_loses_only_full_size_frames_is_lossy_and_heal_goes_round_it() {
    let ring = Cluster::applied_ring(3);
    send_single_frames(&ring, 3);
    drop_at(
        &ring,
        1,
        "east0",
        Some("meta length > 1000 numgen inc mod 50 == 49"),
    );
    let run = validate(&ring, "--samples 3", 1);
    assert_eq!(findings(&run, "error"), ["cable-lossy n1 east"]);
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("go round the cable at n1 east");
}

#[test]
fn node_addresses_are_dialled_both_ways_and_at_the_ports_of_jobs() {
    let ring = Cluster::applied_ring(3);
    for blocked in ["", "tcp dport 20000-29999", "tcp dport 1024-2000"] {
        firewall(
            &ring,
            1,
            "input",
            &format!("ip daddr 10.77.255.1 {blocked} ct state new drop"),
        );
        let run = validate(&ring, "--no-latency", 1);
        assert_eq!(findings(&run, "error"), ["node-address-failed n1"]);
    }
}

#[test]
fn run_hands_out_a_port_that_the_other_nodes_reach() {
    let ring = Cluster::applied_ring(2);
    firewall(&ring, 1, "input", "tcp dport 1024-32767 ct state new drop");
    let meet = "if [ $RANK = 0 ]; then echo met | timeout 20 socat - TCP4-LISTEN:$MASTER_PORT; \
        else timeout 20 socat -u TCP4:$MASTER_ADDR:$MASTER_PORT,retry=50,interval=0.1 -; fi";
    crate::support::run(&mut ring.job("", meet))
        .exits(0)
        .says("met");
}

#[test]
fn nat_on_a_transit_node_is_named_at_once() {
    let ring = Cluster::applied_ring(4);
    for rule in ["masquerade", "masquerade fully-random"] {
        firewall(&ring, 2, "postrouting", rule);
        let command = ring.command("validate ring.yaml --no-latency --json");
        let run = crate::support::run_within(40, &command).exits(1).json();
        assert_eq!(findings(&run, "error"), ["address-translated n2"]);
    }
}

#[test]
fn an_address_that_a_stranger_holds_too_is_found_with_its_mac() {
    let lan = Cluster::uncabled(4);
    lan.sh(4, "ip link add switch up type bridge");
    for node in 1..=3 {
        lan.join((node, "up0"), (4, &format!("to{node}")));
        lan.sh(
            4,
            &format!("ip link set to{node} mtu 9000 master switch up"),
        );
    }
    lan.write(
        "ring.yaml",
        "layout: switch\nroce: off\nports: {uplink: up0}\nnodes: [n1, n2]",
    );
    lan.hopring("apply ring.yaml --yes --no-latency").exits(0);
    lan.sh(3, "ip link set up0 up");
    let mut stranger = python(&lan, 3, LATE_ANSWER, "10.77.0.2");
    stranger.until("ready");
    let run = validate(&lan, "--samples 3", 1);
    assert_eq!(findings(&run, "error"), ["arp-wrong-port n2 uplink"]);
    assert!(
        run["findings"][0]["cause"]
            .to_string()
            .contains("02:00:00:00:00:33")
    );
}
