//! The routing daemon of `heal: nodes`, beside the node's own and from `apply` to `down`.

use crate::cluster::Cluster;
use crate::service::service;
use crate::support::{Background, eventually, findings};
use crate::traffic::{all_reach_each_other, black_hole, echo, way_out};

fn ring(count: usize) -> Cluster {
    let ring = Cluster::ring(count);
    ring.describe("heal: nodes");
    ring
}

#[test]
fn it_listens_on_the_fabric_alone_is_checked_and_kept_running_and_goes_with_down() {
    let ring = ring(4);
    ring.sh(1, "ip link add mgmt up type veth peer name lan; ip link set lan up; ip address add 192.0.2.1/24 dev mgmt");
    let before = ring.witness();
    let run = ring
        .hopring("apply ring.yaml --yes --no-latency --json")
        .exits(0)
        .json();
    assert!(
        !run["findings"].to_string().contains("router"),
        "{}",
        run["findings"]
    );
    let sockets = ring.sh(1, "ss -Hanutw | awk '{ print $5 }'");
    assert!(
        sockets.contains(":3784") && sockets.lines().all(|local| local.starts_with("10.77.")),
        "{sockets}"
    );
    let learnt = ring.sh(
        1,
        "ip route show table all proto bird | cut -d' ' -f1,3 | sort",
    );
    assert_eq!(
        learnt,
        ring.sh(
            1,
            "ip route show root 10.77.255.0/24 | cut -d' ' -f1,3 | sort"
        )
    );
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("Nothing to change");

    let errors = || {
        findings(
            &ring
                .hopring("validate ring.yaml --no-latency --json")
                .json(),
            "error",
        )
    };
    ring.end_processes(1);
    assert_eq!(errors(), ["router-down n1"]);
    let service = service(&ring);
    ring.hopring("heal ring.yaml --yes").exits(0);
    ring.hopring("validate ring.yaml --wait --no-latency")
        .exits(0);
    drop(service);
    ring.sh(
        2,
        "birdc -s /run/hopring/router-hopring0.ctl disable to_10_77_1_2",
    );
    assert_eq!(errors(), ["router-session-down n2 east"]);

    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), before);
    ring.assert_idle();
}

#[test]
fn the_nodes_own_daemon_keeps_its_routes_and_its_bfd_port() {
    let ring = ring(3);
    let own = "router id 192.0.2.1; protocol device {} protocol bfd {} protocol static { ipv4; route 198.51.100.0/24 blackhole; } \
               protocol kernel { scan time 1; ipv4 { export all; }; }";
    ring.sh(
        2,
        &format!("echo '{own}' >/run/own.conf; bird -c /run/own.conf -s /run/own.ctl"),
    );
    let its_own = || {
        ring.sh(2, "ip route show proto bird; birdc -s /run/own.ctl show protocols; ss -Hlun src 0.0.0.0:3784")
    };
    eventually("it has its route", || {
        its_own().contains("blackhole 198.51.100.0/24")
    });
    let before = its_own();
    let run = ring
        .hopring("apply ring.yaml --yes --no-latency --json")
        .exits(0)
        .says("another program has its UDP port")
        .json();
    assert_eq!(
        Vec::from_iter(
            findings(&run, "warning")
                .iter()
                .filter(|one| one.starts_with("router"))
        ),
        ["router-slow n2"]
    );
    assert_eq!(ring.sh(2, "ss -Hlun4 sport 3784").lines().count(), 1);
    black_hole(&ring, 2, "east0", "add");
    eventually("the nodes go round it", || {
        way_out(&ring, 2, 3) == "west0" && way_out(&ring, 3, 2) == "east0"
    });
    assert_eq!(its_own(), before);
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(its_own(), before);
}

#[test]
fn a_cable_that_flaps_moves_the_routes_once_and_heal_takes_it_back() {
    let ring = ring(4);
    ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
    let mut monitor = Background::start(&mut ring.shell(1, "exec ip monitor route"));
    let flap = "tc qdisc add dev east0 root pfifo limit 0; sleep 1.5; tc qdisc del dev east0 root; sleep 2";
    ring.sh(
        1,
        &format!("for _ in 1 2 3; do {flap}; done; ip route add unreachable 192.0.2.0/24"),
    );
    monitor.until("192.0.2.0/24");
    let ways = Vec::from_iter(
        monitor
            .seen
            .iter()
            .filter(|line| line.starts_with("10.77.255.2 ")),
    );
    assert!(ways.len() == 1 && ways[0].contains("dev west0"), "{ways:?}");
    let run = ring
        .hopring("validate ring.yaml --no-latency --json")
        .exits(0)
        .json();
    assert!(
        findings(&run, "warning").contains(&"router-session-down n1 east".into()),
        "{}",
        run["findings"]
    );
    ring.hopring("heal ring.yaml --yes").exits(0);
    eventually("the cable is used again", || {
        way_out(&ring, 1, 2) == "east0"
    });
}

#[test]
fn it_is_refused_where_it_could_not_work() {
    let ring = Cluster::uncabled(2);
    for (head, reason) in [
        ("transit: tc", "without being routed"),
        ("transit: routed\nlayout: chain", "no loop"),
    ] {
        ring.write(
            "ring.yaml",
            &format!("{head}\nheal: nodes\nports: {{west: west0, east: east0}}\nnodes: [n1, n2]"),
        );
        ring.hopring("plan ring.yaml").exits(2).says(reason);
    }
}

#[test]
fn a_cable_that_is_held_down_is_used_where_there_is_no_other_way() {
    let ring = ring(4);
    ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
    let _servers = [1, 2, 3, 4].map(|node| echo(&ring, node));
    black_hole(&ring, 1, "east0", "add");
    eventually("the nodes go round it", || way_out(&ring, 1, 2) == "west0");
    black_hole(&ring, 1, "east0", "del");
    black_hole(&ring, 3, "east0", "add");
    eventually("all talk", || {
        way_out(&ring, 4, 3) == "east0" && all_reach_each_other(&ring, &[1, 2, 3, 4])
    });
    let sessions = ring.sh(
        1,
        "birdc -s /run/hopring/router-hopring0.ctl show protocols to_10_77_0_2",
    );
    assert!(
        sessions.contains("to_10_77_0_2") && !sessions.contains("Established"),
        "{sessions}"
    );
}
