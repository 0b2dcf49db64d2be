use crate::rig::Lab;
use crate::support::{eventually, findings, items};

const TUNED: &str = "roce: {soft: true, mode: lossless, dscp: 40, priority: 4, share: 70, cnp_dscp: 50}\nfec: rs\n\
    devlink: {flow_steering_mode: smfs, hairpin_queue_size: 2048, hairpin_num_queues: 2}";
const RELOADS: &str =
    "devlink -s dev show pci/0000:00:04.1 | grep -o 'unspecified [0-9]*' | head -1 | cut -d' ' -f2";

#[test]
#[ignore = "needs the lab"]
fn every_card_setting_is_seen_by_its_own_tool_and_restored_by_down() {
    let lab = Lab::unconfigured("switch", 2);
    let (before, reloads) = (lab.witness(), || {
        lab.sh("n1", RELOADS).trim().parse::<u32>().unwrap()
    });
    let earlier = reloads();
    lab.describe(TUNED);
    lab.sh("n1", "timeout 120 tcpdump --immediate-mode -i any -c 1 -nv 'udp port 4791' >/tmp/capture 2>&1 & until grep -qs listening /tmp/capture; do sleep 0.2; done");
    let run = lab
        .hopring("apply test.yaml --yes --no-latency --json")
        .exits(0)
        .json();
    assert_eq!(
        run["environment"][1]["ports"][0]["devlink"],
        serde_json::json!({
            "instance": "pci/0000:83:00.1", "driver": "virtio-pci", "eswitch": "legacy",
            "versions": {"fw.psid": "LAB_MODEL", "fw.version": "0.0.1"}, "health": {"fw": true, "tx": true},
        })
    );
    for (witness, shows) in [
        ("dcb pfc show dev east0 prio-pfc", "3:off 4:on 5:off"),
        ("dcb -N app show dev east0 dscp-prio", "40:4"),
        ("dcb ets show dev east0 tc-bw", "0:30 1:70"),
        ("dcb dcbx show dev east0", "host"),
        ("ethtool -a east0 | tr -d '\t\n'", "RX:offTX:off"),
        ("ethtool --show-fec east0", "encodings: RS"),
        (
            "devlink dev param show pci/0000:00:04.1 name flow_steering_mode",
            "value smfs",
        ),
        (
            "devlink dev param show pci/0000:00:04.1 name hairpin_queue_size",
            "value 2048",
        ),
        (
            "cat /sys/kernel/debug/mlx5/0000:00:04.1/cc_params/np_cnp_dscp",
            "50",
        ),
        (
            "cd /sys/kernel/config/rdma_cm; mkdir rxe_east0; cat rxe_east0/ports/1/default_roce_tos; rmdir rxe_east0",
            "162",
        ),
    ] {
        let seen = lab.sh("n1", witness);
        assert!(seen.contains(shows), "{witness}: {seen}");
    }
    eventually("tcpdump has seen RoCE with its marking", || {
        lab.sh("n1", "cat /tmp/capture").contains("tos 0xa2")
    });
    lab.mend();
    assert_eq!(
        reloads(),
        earlier + 1,
        "two parameters and two applies need one reload"
    );

    lab.describe("roce: {soft: true, mode: pause}");
    lab.mend();
    assert!(
        lab.sh(
            "n1",
            "ethtool -a east0 | tr -d '\t\n'; dcb pfc show dev east0 prio-pfc"
        )
        .contains("RX:onTX:onprio-pfc 0:off 1:off 2:off 3:off 4:off")
    );
    lab.down(0);
    assert_eq!(lab.witness(), before);
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_value_that_the_card_lacks_or_refuses_changes_nothing() {
    let lab = Lab::with("tc", 2);
    let before = lab.unordered_witness();
    lab.describe("roce: {soft: true, ecn: true}");
    lab.hopring("apply test.yaml --yes")
        .exits(2)
        .says("ECN notification at priority 0 cannot be read or set");
    lab.describe("devlink: {hairpin_queue_size: 1000}\nmtu: 4200");
    lab.hopring("apply test.yaml --yes")
        .exits(3)
        .says("must be a power of two")
        .says("Every node is as it was before");
    assert_eq!(lab.unordered_witness(), before);
}

#[test]
#[ignore = "needs the lab"]
fn a_cards_own_rdma_device_is_found_again_and_a_pending_enable_roce_is_not_active() {
    let lab = Lab::unconfigured("chain", 2);
    let set = |value: bool| {
        format!(
            "for card in $(devlink dev | grep -o '^pci[^ ]*[0-9]'); do devlink dev param set $card name enable_roce value {value} cmode driverinit"
        )
    };
    lab.everywhere(|node| {
        lab.sh(
            node,
            &format!(
                "touch /run/lab-card-makes-rdma; {}; done",
                set(node == "n2")
            ),
        )
    });
    lab.describe("roce: lossy");
    let plan = lab.hopring("plan test.yaml --json").exits(0).json();
    let about_roce: Vec<_> = items(&plan["changes"])
        .iter()
        .filter(|c| c["text"].as_str().unwrap().contains("enable_roce"))
        .map(|c| &c["action"])
        .collect();
    assert_eq!(about_roce, ["alter", "pending-reload"]);
    let run = lab
        .hopring("apply test.yaml --yes --completion poll --samples 3 --json")
        .exits(0)
        .json();
    assert_eq!(
        (
            &run["environment"][0]["ports"][0]["rdma"]["device"],
            findings(&run, "warning").len()
        ),
        (&"card_east0".into(), 0)
    );
    lab.hopring("bench test.yaml --out polled.json --rounds 1 --max-size 64K --completion poll")
        .exits(0);

    lab.down(0);
    eventually("RoCE is off again on n1", || {
        lab.sh("n1", "rdma link").is_empty()
    });
    lab.everywhere(|node| {
        lab.sh(
            node,
            &format!(
                "rm /run/lab-card-makes-rdma; {}; done; rdma link del card_west0 || true",
                set(true)
            ),
        )
    });
}
