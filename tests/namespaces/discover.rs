//! `discover`, on hosts and cables as owners have them.

use crate::cluster::Cluster;

#[test]
fn hosts_with_commas_or_from_a_file_give_the_same_topology() {
    let ring = Cluster::ring(3);
    ring.write(
        "inventory",
        "[ring]\nn3\nfirst ansible_host=n1\nn2\n\n[ring:vars]\na=b\n",
    );
    let expected = ring.hopring("discover n1 n2 n3").exits(0).stdout;
    assert!(expected.contains("layout: ring"));
    for hosts in [
        "n1,n2,n3",
        "n2, n1, n3",
        "inventory",
        "--hostfile inventory",
    ] {
        assert_eq!(
            ring.hopring(&format!("discover {hosts}")).exits(0).stdout,
            expected
        );
    }
    ring.hopring("discover n1")
        .exits(2)
        .says("two hosts or more");
    ring.write("alias.hook", "node=$(dirname \"$0\")/n1");
    ring.hopring("discover n1 n2 alias")
        .exits(2)
        .says("alias and n1 are one machine");
}

#[test]
fn hosts_that_are_named_by_the_cable_are_sent_to_their_management_addresses() {
    let pair = Cluster::uncabled(2);
    pair.join((1, "qsfp"), (2, "qsfp"));
    pair.join((1, "mgmt"), (2, "mgmt"));
    for node in 1..=2 {
        pair.sh(
            node,
            &format!(
            "ip address add 172.23.0.{node}/24 dev qsfp; ip address add 192.0.2.{node}/24 dev mgmt
             ip link set qsfp up; ip link set mgmt up; ip route add default via 192.0.2.9"
        ),
        );
        for network in ["172.23.0", "192.0.2"] {
            let hook = format!(
                "node=$(dirname \"$0\")/n{node}; export SSH_CONNECTION='{network}.7 40000 {network}.{node} 22'"
            );
            pair.write(&format!("{network}.{node}.hook"), &hook);
        }
    }
    let refused = pair.hopring("discover 172.23.0.1 172.23.0.2").exits(1);
    assert!(!refused.stderr.contains("no cable"), "{}", refused.stderr);
    let found = pair
        .follow(&refused, "addresses: hopring discover")
        .exits(0);
    assert!(found.stdout.contains("address: 172.23.0.2/24"));
}

#[test]
fn a_cable_that_leads_back_to_its_node_is_named_by_discover_and_by_validate() {
    // n3 stands for the two cables.
    let pair = Cluster::uncabled(3);
    for node in 1..=2 {
        pair.sh(
            3,
            &format!("ip link add cable{node} up type bridge group_fwd_mask 0x4000"),
        );
        for port in ["west0", "east0"] {
            pair.join((node, port), (3, &format!("{port}-{node}")));
            pair.sh(
                3,
                &format!("ip link set {port}-{node} master cable{node} up"),
            );
        }
    }
    pair.hopring("discover n1 n2")
        .exits(1)
        .says("n2 east0: its cable leads back to west0 on the same node");
    pair.write(
        "ring.yaml",
        "transit: routed\nroce: off\nmtu: 1500\nports: {west: west0, east: east0}\nnodes: [n1, n2]",
    );
    pair.hopring("apply ring.yaml --yes --no-latency")
        .exits(1)
        .says("error: miscabled")
        .says("Move the plug in n1 west to n2 west, and the plug in n2 west to n1 west.");
}

#[test]
fn addresses_on_lo_that_a_daemon_routes_are_kept_and_others_are_named() {
    let ring = Cluster::ring(3);
    for node in 1..=3 {
        ring.sh(
            node,
            &format!(
                "ip link set west0 up; ip link set east0 up; ip address add 172.19.8.{node} dev lo
             ip address add 172.19.7.{node} dev lo; ip address add 172.19.6.{node} dev west0"
            ),
        );
    }
    for node in 1..=3 {
        for (port, peer) in [("east0", node % 3 + 1), ("west0", (node + 1) % 3 + 1)] {
            ring.sh(node, &format!("ip route add 172.19.8.{peer} via 172.19.8.{peer} dev {port} onlink proto 197 metric 20"));
        }
    }
    // One peer has a route to a service's own address, which is lower.
    ring.sh(1, "ip address add 172.19.1.1 dev lo");
    ring.sh(2, "ip route add 172.19.1.1 dev west0");
    let found = ring
        .hopring("discover n1 n2 n3")
        .exits(0)
        .says("    address: 172.19.8.3\n")
        .says("    address: 172.19.8.1\n")
        .says("172.19.1.1/32. Other nodes reach it")
        .says("heal: nodes  # a routing daemon")
        .says("n3 lo: the address 172.19.7.3/32. No other node has a route to it")
        .says("does not restore them at boot:\n#     n1 west0: 172.19.6.1/32\n")
        .says("n3 west0: 172.19.6.3/32");
    ring.write(
        "ring.yaml",
        &found.stdout.replace("heal: nodes", "heal: manual"),
    );
    ring.hopring("plan ring.yaml")
        .exits(0)
        .says("warning: daemon-overridden");
    ring.write("ring.yaml", &found.stdout);
    ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
    ring.sh(
        1,
        "ip route flush proto 197; ip route get 172.19.8.3 | grep 'dev west0.* src 172.19.8.1'",
    );
    ring.hopring("discover n1 n2 n3")
        .exits(0)
        .says("heal: nodes");
    ring.hopring("down ring.yaml --yes").exits(0);
}
