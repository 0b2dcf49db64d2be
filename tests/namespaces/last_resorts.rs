//! `heal` uses a poor way sooner than cut a pair off, acts only on what was applied, and says what it takes back.

use crate::cluster::Cluster;
use crate::support::{Background, eventually};
use crate::traffic::{all_reach_each_other, black_hole, drop_at, echo, firewall, way_out};

#[test]
fn a_lossy_cable_is_used_where_it_is_the_only_way() {
    let ring = Cluster::applied_ring(4);
    let _servers = [1, 2, 3, 4].map(|node| echo(&ring, node));
    drop_at(&ring, 1, "east0", Some("numgen inc mod 40 == 39"));
    ring.hopring("heal ring.yaml --yes").exits(0);
    assert_eq!(way_out(&ring, 1, 2), "west0");

    black_hole(&ring, 3, "east0", "add");
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("The cable at n1 east loses frames, but stays in use");
    assert_eq!(way_out(&ring, 1, 2), "east0");
    eventually("all talk", || all_reach_each_other(&ring, &[1, 2, 3, 4]));
}

#[test]
fn another_rail_is_used_where_the_first_has_no_way() {
    let ring = Cluster::ring(3);
    ring.cable("east1", "west1");
    ring.write("ring.yaml", "transit: routed\nroce: off\nports: {west: [west0, west1], east: [east0, east1]}\nnodes: [n1, n2, n3]");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let _servers = [1, 2, 3].map(|node| echo(&ring, node));
    ring.sh(2, "ip link set west0 down; ip link set east0 down");
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("another rail");
    assert!(all_reach_each_other(&ring, &[1, 2, 3]));
}

#[test]
fn watch_goes_round_a_cable_that_drops_only_large_frames() {
    let ring = Cluster::applied_ring(3);
    let mut watch =
        Background::start(&mut ring.command("watch ring.yaml --heal --listen 127.0.0.1:0"));
    watch.until("cable n3 east - n1 west: up");
    drop_at(&ring, 2, "west0", Some("meta length > 1000"));
    watch.until("routes n1 east - n2 west: avoided");
    assert_eq!(way_out(&ring, 1, 2), "west0");
}

#[test]
fn a_file_that_was_edited_since_the_apply_changes_nothing() {
    for (applied, edited) in [("", "heal: nodes"), ("heal: nodes", ""), ("", "mtu: 1500")] {
        let ring = Cluster::ring(4);
        ring.describe(applied);
        ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
        let before = ring.witness();
        ring.describe(edited);
        ring.hopring("heal ring.yaml --yes --without n2")
            .exits(2)
            .says("hopring apply");
        assert_eq!(ring.witness(), before);
    }
}

#[test]
fn a_node_stays_aside_while_another_fault_is_healed() {
    let ring = Cluster::applied_ring(5);
    let heal = |options: &str| ring.hopring(&format!("heal ring.yaml --yes{options}"));
    heal(" --without n3")
        .exits(0)
        .says("n3 can be switched off");
    drop_at(&ring, 5, "east0", Some("numgen inc mod 40 == 39"));
    heal("").exits(0).says("n3 (set aside)");
    drop_at(&ring, 5, "east0", None);
    black_hole(&ring, 5, "east0", "add");
    assert_eq!(heal(" --json").json()["set_aside"][0], "n3");
    black_hole(&ring, 5, "east0", "del");
    heal("").exits(0).says("n3 (set aside)");
    assert_eq!(way_out(&ring, 2, 4), "west0");
    heal("").exits(0).says("This has taken n3 back");
    assert_eq!(way_out(&ring, 2, 4), "east0");
}

#[test]
fn a_node_is_not_said_to_be_free_while_someone_elses_route_crosses_it() {
    let ring = Cluster::applied_ring(4);
    ring.sh(
        1,
        "ip route add 10.77.255.3 via 10.77.0.2 table 9; ip rule add pref 9 table 9",
    );
    let said = ring
        .hopring("heal ring.yaml --yes --without n2")
        .exits(1)
        .says("Traffic still crosses n2");
    assert!(!said.stdout.contains("can be switched off"));
    ring.sh(1, "ip rule del pref 9; ip route flush table 9");
    ring.hopring("heal ring.yaml --yes --without n2")
        .exits(0)
        .says("n2 can be switched off");
}

#[test]
fn a_lossy_cable_is_kept_where_the_way_round_stops_node_addresses_or_one_direction() {
    for rule in [
        "ip saddr 10.77.255.0/24 drop",
        "iifname east0 ct state new drop",
    ] {
        let ring = Cluster::applied_ring(3);
        let _servers = [1, 2, 3].map(|node| echo(&ring, node));
        drop_at(&ring, 1, "east0", Some("numgen inc mod 40 == 39"));
        firewall(&ring, 3, "forward", rule);
        ring.hopring("heal ring.yaml --yes")
            .exits(0)
            .says("does not get through n3");
        assert_eq!(way_out(&ring, 1, 2), "east0");
        eventually("all talk", || all_reach_each_other(&ring, &[1, 2, 3]));
    }
}

#[test]
fn routes_are_put_back_if_they_part_a_pair_for_no_cause_that_is_found() {
    let ring = Cluster::applied_ring(4);
    let _servers = [1, 2, 3, 4].map(|node| echo(&ring, node));
    drop_at(&ring, 1, "east0", Some("numgen inc mod 40 == 39"));
    firewall(
        &ring,
        4,
        "forward",
        "ip saddr 10.77.255.1 ip daddr 10.77.255.2 drop",
    );
    ring.hopring("heal ring.yaml --yes")
        .exits(1)
        .says("put back, as n1 no longer reached n2");
    eventually("all talk", || all_reach_each_other(&ring, &[1, 2, 3, 4]));
}

#[test]
fn watch_goes_round_a_node_that_stops_node_addresses_and_follows_a_file_that_is_applied_anew() {
    let ring = Cluster::applied_ring(4);
    let mut watch =
        Background::start(&mut ring.command("watch ring.yaml --heal --listen 127.0.0.1:0"));
    watch.until("cable n4 east - n1 west: up");
    ring.describe("mtu: 1500");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    firewall(&ring, 2, "forward", "ip saddr 10.77.255.0/24 drop");
    watch.until("watching starts again");
    watch.until("routes n2: avoided");
    assert_eq!(way_out(&ring, 1, 3), "west0");
}
