//! Faults from the field. Each must give one error, with its code and its place.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::rig::Lab;
use crate::support::{eventually, findings};

/// A test that runs `fault` on a node, expects this error, and runs `repair` and an apply.
macro_rules! node_faults {
    ($($name:ident: $layout:literal, $node:literal, $fault:expr, $repair:literal => $expected:literal;)*) => {$(
        #[test]
        #[ignore = "needs the lab"]
        fn $name() {
            let lab = Lab::with($layout, 3);
            // What an apply alone repairs, the service would have put back.
            lab.sh($node, &format!("{}{}", if $repair.is_empty() { "systemctl stop hopring; " } else { "" }, $fault));
            lab.finds($expected);
            lab.sh($node, $repair);
            lab.mend();
        }
    )*};
}

// `dcb` numbers its requests by the clock's second. If that ticks between its read and its write, it reports a
// protocol error although the write is done. So what it then shows is checked, and not its exit code.
node_faults! {
    routed_with_a_small_mtu_at_a_transit_node: "routed", "n3", "ip link set west0 mtu 1500; ip link set east0 mtu 1500", "" => "mtu-mismatch n3 west";
    tc_with_a_small_mtu_at_one_end: "tc", "n2", "ip link set east0 mtu 1500", "" => "mtu-mismatch n2 east";
    tc_with_a_filter_missing: "tc", "n2", "tc filter del dev west0 ingress prio 7704", "" => "filter-missing n2 west";
    tc_with_a_firewall_against_roce: "tc", "n3",
        "nft 'add table ip guard; add chain ip guard in { type filter hook input priority 0; }; add rule ip guard in udp dport 4791 drop'",
        "nft delete table ip guard" => "rdma-blocked n3";
    tc_with_a_strict_rp_filter: "tc", "n3", "sysctl net.ipv4.conf.east0.rp_filter=1", "" => "rp-filter n3 east";
    tc_with_an_address_gone: "tc", "n1", "ip address del 10.77.0.1/24 dev west0", "" => "address-missing n1 west";
    tc_with_no_rdma_device: "tc", "n2", "rdma link del rxe_east0", "" => "rdma-device-missing n2 east";
    tc_with_no_device_nodes: "tc", "n2", "mv /dev/infiniband /dev/hidden", "mv /dev/hidden /dev/infiniband" => "rdma-device-node-missing n2 west";
    tc_with_pfc_at_one_end: "tc", "n3",
        "dcb pfc set dev east0 prio-pfc 3:on || true; sleep 1; dcb pfc show dev east0 prio-pfc | grep 3:on",
        "" => "pfc-mismatch n3 east";
    tc_with_a_dscp_map_at_one_end: "tc", "n3",
        "dcb app add dev west0 dscp-prio 26:3 || true; dcb -N app show dev west0 dscp-prio | grep 26:3",
        "" => "dscp-mismatch n3 west";
    tc_with_an_overlapping_route: "tc", "n3", "ip route add 10.77.5.0/24 dev mgmt0", "ip route del 10.77.5.0/24" => "subnet-overlap n3";
}

#[test]
#[ignore = "needs the lab"]
fn routed_with_dockers_forward_policy() {
    let lab = Lab::with("routed", 3);
    lab.sh(
        "n2",
        "nft 'add table ip filter; add chain ip filter FORWARD { type filter hook forward priority 0; policy drop; }'",
    );
    let ran = lab.hopring("validate test.yaml --no-latency --json");
    lab.sh("n2", "nft delete table ip filter");
    let warnings = findings(&ran.exits(0).json(), "warning");
    assert!(warnings.contains(&"forward-dropped n2".into()));
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_a_pulled_silent_or_lossy_cable() {
    let lab = Lab::with("tc", 3);
    lab.plug("n2:east cut");
    let run = lab
        .hopring("validate test.yaml --no-latency --out run.json")
        .exits(1)
        .says("DEGRADED")
        .says("cable-down");
    assert!(run.stdout.contains("still work"), "{}", run.stdout);
    for (change, expected, verdict) in [
        ("blackhole", "cable-silent n2 east", "degraded"),
        ("loss 3", "cable-lossy n2 east", "fail"),
    ] {
        lab.plug("n2:east mend");
        lab.plug(&format!("n2:east {change}"));
        let run = lab.finds(expected);
        assert_eq!(
            (&run["verdict"], &run["findings"][0]["peer"]),
            (&verdict.into(), &"n3".into())
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_a_gid_that_moved() {
    let lab = Lab::with("tc", 3);
    lab.hopring("validate test.yaml --no-latency --no-baseline --out before.json")
        .exits(0);
    lab.sh(
        "n3",
        "ip address del 198.19.3.2/32 dev east0; rdma link del rxe_east0",
    );
    lab.mend();
    let run = lab
        .hopring("validate test.yaml --no-latency --baseline before.json --json")
        .exits(0)
        .json();
    assert_eq!(
        findings(&run, "warning"),
        ["gid-moved n3 east", "latency-not-checked"]
    );
    lab.sh(
        "n3",
        "ip address add 198.19.3.2/32 scope link dev east0; rdma link del rxe_east0",
    );
    lab.mend();
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_little_locked_memory_for_the_ssh_user() {
    let lab = Lab::with("tc", 3);
    lab.sh("n2", "prlimit --pid $(cat /run/sshd.pid) --memlock=65536");
    let run = lab
        .hopring("validate admin.yaml --no-latency --no-baseline --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["memlock-low n2"]);
    lab.sh(
        "n2",
        "prlimit --pid $(cat /run/sshd.pid) --memlock=unlimited",
    );
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_speed_and_latency_outside_what_is_expected() {
    let lab = Lab::with("tc", 3);
    lab.describe("expect: {speed: 25G, neighbour_latency: 25ms}");
    lab.sh("n1", "ethtool -s east0 speed 10000");
    lab.plug("n3:east delay 30");
    let run = lab
        .hopring("validate test.yaml --samples 3 --no-bandwidth --no-baseline --json")
        .exits(1)
        .json();
    assert_eq!(
        findings(&run, "error"),
        ["speed-low n1 east", "latency-high n3 east"]
    );
    lab.sh("n1", "ethtool -s east0 speed 25000");
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_a_flapping_link() {
    let lab = Lab::with("tc", 3);
    let (rig, done) = (&*lab, AtomicBool::new(false));
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            for change in ["cut", "mend"]
                .iter()
                .cycle()
                .take_while(|_| !done.load(Ordering::Relaxed))
            {
                rig.plug(&format!("n3:east {change}"));
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        let ran = rig.hopring("validate test.yaml --no-latency --no-baseline --json");
        done.store(true, Ordering::Relaxed);
        ran
    });
    assert_eq!(
        findings(&ran.exits(1).json(), "error"),
        ["link-flapping n3 east"]
    );
    // An rdma_cm message that met the cut cable may have broken a Soft-RoCE device.
    lab.plug("n3:east mend");
    lab.mend();
}

#[test]
#[ignore = "needs the lab"]
fn tc_with_two_functions_of_one_cage() {
    let lab = Lab::with("tc", 3);
    let reload = |one_cage: u8| {
        lab.sh(
            "n1",
            &format!("echo {one_cage} >/sys/module/labnic/parameters/one_cage; devlink dev reload pci/0000:00:04.1"),
        );
        eventually("the keeper has restored the port", || {
            lab.sh(
                "n1",
                "tc filter show dev east0 ingress; tc filter show dev west0 ingress",
            )
            .matches("Egress Redirect to device")
            .count()
                == 8
        });
        lab.await_keeper("n1");
    };
    reload(1);
    lab.finds("one-cage n1 west");
    lab.hopring("apply test.yaml --yes")
        .exits(2)
        .says("two functions of one socket");
    reload(0);
    // With no apply: the node has repaired itself after the reload.
    lab.validate(0);
}
