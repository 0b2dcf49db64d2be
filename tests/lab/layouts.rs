use std::collections::BTreeSet;

use crate::rig::{Lab, Rig};
use crate::support::{findings, items};
use crate::witnesses::{perftest_agrees, proven, rdma};

#[test]
#[ignore = "needs the lab"]
fn a_tc_ring_is_applied_through_sudo_proven_and_taken_down_again() {
    let lab = Lab::unconfigured("tc", 4);
    // So n1 is refused, and then sent the agent, as on a first login.
    lab.sh("n1", "rm -r /var/cache/hopring");
    let before = lab.witness();
    for (user, cause) in [
        ("nosudo", "n1: sudo wants a password"),
        ("stranger", "n1: ssh refused the key"),
    ] {
        lab.describe_for(user);
        lab.hopring("apply other.yaml --yes").exits(3).says(cause);
    }
    let applied = lab
        .hopring("apply topology.yaml --yes --samples 3 --json")
        .exits(0)
        .json();
    assert!(
        items(&applied["paths"])
            .iter()
            .all(|path| path["latency_us"]["p50"].as_f64() > Some(0.0))
    );
    assert!(findings(&applied, "info").contains(&"tc-software".into()));
    assert!(
        lab.sh("n2", "tc filter show dev west0 ingress")
            .contains("Egress Redirect to device east0")
    );
    assert!(
        lab.sh("n1", "ip route get 10.77.0.5")
            .contains("dev east0 src 10.77.0.2")
    );

    let run = proven(&lab);
    assert_eq!(
        (
            rdma(&run, "pass").count(),
            rdma(&run, "pass")
                .filter(|path| path["rdma_cm"]["status"] == "pass")
                .count()
        ),
        (48, 4)
    );
    let indexes = items(&run["environment"])
        .iter()
        .map(|node| node["ports"][0]["rdma"]["gid_index"].as_u64());
    assert_eq!(
        indexes.collect::<BTreeSet<_>>().len(),
        4,
        "each node's GID has an index of its own"
    );
    perftest_agrees(&lab, &run);
    assert_eq!(
        items(&lab.hopring("plan test.yaml --json").exits(0).json()["changes"]).len(),
        0
    );
    lab.down(0);
    assert_eq!(lab.witness(), before);
}

#[test]
#[ignore = "needs the lab"]
fn a_routed_ring_passes_with_tcp_only_past_a_neighbour() {
    let lab = Lab::with("routed", 4);
    let run = proven(&lab);
    assert!(rdma(&run, "pass").all(|path| path["hops"] == 1));
    assert_eq!(
        rdma(&run, "fail")
            .filter(|path| path["required"] == false && path["reason"].is_string())
            .count(),
        16
    );
    assert_eq!(
        items(&run["paths"])
            .iter()
            .filter(|path| path["transport"] == "tcp" && path["status"] == "pass")
            .count(),
        24
    );
    perftest_agrees(&lab, &run);
}

#[test]
#[ignore = "needs the lab"]
fn a_tc_ring_of_cards_is_warned_of_and_carries_only_tcp_past_a_neighbour() {
    let mut lab = Lab::with("tc", 3);
    lab.hopring("lab recable . --layout ring --transit tc --card connectx5")
        .exits(0);
    lab.plug("n1:west swap n4:west");
    lab.disturb();
    lab.hopring("plan test.yaml")
        .exits(0)
        .says("warning: tc-on-card");
    let run = lab.finds("transit-failed");
    assert!(rdma(&run, "pass").all(|path| path["hops"] == 1));
    assert_eq!(
        rdma(&run, "pass")
            .filter(|path| path["required"] == true)
            .count(),
        6
    );
    let mut tcp = items(&run["paths"])
        .iter()
        .filter(|path| path["transport"] == "tcp");
    assert!(tcp.all(|path| path["status"] == "pass"));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_ring_with_swapped_plugs_or_nodes_in_another_order_is_told_so_and_discovered() {
        let mut lab = Lab::with("tc", 4);
        lab.plug("n3:west swap n3:east");
        let run = lab.finds("miscabled n3 west");
        assert!(
            run["findings"][0]["fix"]
                .as_str()
                .unwrap()
                .contains("the plug in n3 west to n3 east")
        );
        for swap in [
            "n3:west swap n3:east",
            "n2:west swap n3:west",
            "n2:west swap n4:west",
        ] {
            lab.plug(swap);
        }
        let run = lab.finds("miscabled n2 west");
        assert!(
            run["findings"][0]["fix"]
                .as_str()
                .unwrap()
                .contains("the plug in n3 west to n2 west"),
            "{}",
            run["findings"][0]
        );
        assert!(run["hops_verified"] == false && items(&run["chain"]).is_empty());

        let found = lab
            .hopring("discover n1 n2 n3 n4 --ssh-config shared_config")
            .exits(0)
            .stdout;
        lab.write("found.yaml", &found);
        let run = lab
            .hopring("apply found.yaml --yes --no-latency --json")
            .exits(0)
            .json();
        assert_eq!(
            items(&run["environment"])
                .iter()
                .map(|node| &node["name"])
                .collect::<Vec<_>>(),
            ["n1", "n3", "n2", "n4"]
        );
        lab.disturb();
    }

    #[test]
    #[ignore = "needs the lab"]
    fn a_chain_and_a_switch_are_proven_discovered_and_leave_nothing_in_the_ring_after_them() {
        let mut lab = Lab::with("tc", 3);
        let ring = lab.unordered_witness();
        for layout in ["chain", "switch"] {
            if layout == "switch" {
                // The chain's last node has another port in it, so both fabrics would stand there.
                lab.down(0);
            }
            lab.apply(layout, 3);
            let run = proven(&lab);
            assert_eq!(rdma(&run, "pass").count(), 6);
            perftest_agrees(&lab, &run);
            lab.hopring("discover n3 n1 n2 --ssh-config shared_config")
                .exits(0)
                .says(&format!("layout: {layout}"));
        }
        lab.plug("n2:uplink blackhole");
        lab.finds("cable-silent n2 uplink");
        lab.apply("tc", 3);
        assert_eq!(lab.unordered_witness(), ring);
    }
}

#[test]
#[ignore = "needs the lab"]
fn an_rdma_device_goes_only_once_its_program_has_ended_and_that_is_given_a_moment() {
    let mut lab = Lab::with("tc", 3);
    lab.describe("roce: off");
    lab.disturb();
    lab.sh(
        "n2",
        "systemd-run --unit holder --collect ibv_rc_pingpong -d rxe_east0 -g 1
        until rdma resource show ctx | grep -q pingpong; do sleep 0.1; done",
    );
    lab.hopring("apply test.yaml --yes --no-validate")
        .exits(2)
        .says("n2: rxe_east0 is in use");
    assert!(lab.sh("n1", "rdma link").contains("rxe_east0"));
    let rig: &Rig = &lab;
    std::thread::scope(|scope| {
        scope.spawn(|| rig.sh("n2", "sleep 2; systemctl stop holder"));
        lab.mend();
    });
    assert_eq!(lab.sh("n2", "rdma link"), "");
}
