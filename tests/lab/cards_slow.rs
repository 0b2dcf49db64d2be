//! Cards as people have them. Each test boots a lab of its own, since lockdown and the card's kind last for a boot.

use serde_json::Value;

use crate::rig::Lab;
use crate::support::{findings, items};
use crate::witnesses::{perftest_agrees, proven};

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const FIRMWARE: &str = "/var/lib/lab-firmware";
const LOCKDOWN: &str = "/sys/kernel/security/lockdown";

fn ring(nodes: &'static [&'static str]) -> Lab {
    let file = format!(
        "transit: tc\nports: {{west: west0, east: east0}}\nnodes: [{}]\n",
        nodes.join(", ")
    );
    Lab::of_file(&file, nodes)
}

fn reboot(lab: &Lab) {
    lab.everywhere(|node| lab.hopring(&format!("lab reboot . {node}")).exits(0));
}

/// Makes what `discover` prints the test's file.
fn discover(lab: &Lab) -> String {
    let file = lab
        .hopring("discover n1 n2 n3 --ssh-config shared_config")
        .exits(0)
        .stdout;
    lab.write("test.yaml", &file);
    file
}

/// The causes of the findings with this code.
fn causes(run: &Value, code: &str) -> Vec<String> {
    let with_it = items(&run["findings"])
        .iter()
        .filter(|finding| finding["code"] == code);
    with_it
        .map(|finding| finding["cause"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs the lab"]
fn under_lockdown_a_ring_chained_by_hand_is_proven_by_probes_and_mlxconfig_sets_a_card_that_is_not()
{
    let lab = ring(&NODES);
    let firmware = || {
        lab.everywhere(|node| {
            lab.sh(
                node,
                &format!("cd {FIRMWARE}; grep CHAINING_MODE current next"),
            )
        })
    };
    let chain = "mstconfig -d $(basename $(readlink /sys/class/net/west0/device)) -y set HOST_CHAINING_MODE=1";
    lab.everywhere(|node| lab.sh(node, &format!("{chain}; touch {FIRMWARE}/lockdown; sync")));
    reboot(&lab);
    let shut_out = lab.sh(
        "n1",
        &format!("cat {LOCKDOWN}; mstconfig -d 0000:00:04.0 query || dmesg | grep Lockdown"),
    );
    for seen in [
        "[integrity]",
        "-E- Failed to open the device",
        "direct PCI access is restricted",
    ] {
        assert!(shut_out.contains(seen), "{shut_out}");
    }
    let before = (lab.witness(), firmware());

    let file = discover(&lab);
    assert!(file.contains("transit: firmware"), "{file}");
    lab.hopring("plan test.yaml")
        .exits(0)
        .says("the kernel is in lockdown")
        .says("only if chaining is on already");
    lab.mend();
    let run = proven(&lab);
    assert_eq!(findings(&run, "warning"), [""; 0]);
    let unread = causes(&run, "chaining-unread");
    assert!(
        unread.len() == 3
            && unread
                .iter()
                .all(|cause| cause.contains("next boot was not checked")),
        "{unread:?}"
    );
    assert!(
        causes(&run, "not-applied")
            .concat()
            .contains("which lockdown closes, were not applied: CNP DSCP")
    );

    lab.sh(
        "n3",
        &format!("sed -i 's/BASIC(1)/DISABLED(0)/' {FIRMWARE}/next; sync"),
    );
    reboot(&lab);
    lab.everywhere(|node| lab.await_keeper(node));
    let run = lab.finds("transit-failed n3");
    assert!(causes(&run, "transit-failed")[0].contains("Most likely chaining is off"));
    assert_eq!(findings(&run, "warning"), ["chaining-unread n3"]);

    lab.sh("n3", "ln -s mstconfig /usr/local/bin/mlxconfig");
    lab.hopring("apply test.yaml --yes --reboot --no-latency")
        .exits(0)
        .says("HOST_CHAINING_MODE: 0 -> 1");
    assert_eq!(firmware(), before.1);
    lab.hopring("down test.yaml --yes").exits(4);
    assert_eq!(
        (lab.witness(), &firmware()[..2]),
        (before.0, &before.1[..2])
    );
    assert!(firmware()[2].contains("next:HOST_CHAINING_MODE DISABLED(0)"));
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn a_connectx_3_with_two_ports_on_one_function_goes_from_discover_to_pass_and_back() {
    let lab = ring(&NODES);
    lab.everywhere(|node| lab.sh(node, &format!("touch {FIRMWARE}/connectx3; sync")));
    reboot(&lab);
    let card = lab.sh(
        "n1",
        "ls /sys/bus/pci/devices/0000:00:04.0/net; devlink port | cut -d' ' -f1",
    );
    assert_eq!(
        card,
        "east0\nwest0\npci/0000:00:04.0/1:\npci/0000:00:04.0/2:\n"
    );
    let before = lab.witness();

    let file = discover(&lab);
    lab.mend();
    perftest_agrees(&lab, &proven(&lab));
    reboot(&lab);
    let run = lab
        .hopring("validate test.yaml --wait --no-latency --no-baseline --json")
        .exits(0)
        .json();
    assert_eq!(findings(&run, "warning"), [""; 0]);

    let applied = lab.witness();
    let with = |change: &dyn Fn(&str) -> String| lab.write("other.yaml", &change(&file));
    with(&|file| format!("{file}fec: rs\n"));
    lab.hopring("apply other.yaml --yes")
        .exits(2)
        .says("FEC cannot be read or set");
    with(&|file| file.replace("soft: true", "soft: true, dcbx: firmware"));
    lab.hopring("apply other.yaml --yes")
        .exits(3)
        .says("DCBX")
        .says("Every node is as it was before");
    with(&|file| file.replace("transit: ", "transit: firmware # "));
    lab.hopring("apply other.yaml --yes")
        .exits(2)
        .says("does not list HOST_CHAINING_MODE");
    assert_eq!(lab.witness(), applied);

    lab.hopring("down test.yaml --yes").exits(0);
    assert_eq!(lab.witness(), before);
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn a_card_is_reloaded_only_for_a_change_and_gets_filters_at_priority_1_unless_the_users_come_first()
{
    let lab = ring(&NODES[..2]);
    let reloads = || {
        lab.sh(
            "n1",
            "devlink -s dev show pci/0000:00:04.0 | grep -o 'unspecified [0-9]*' | head -1",
        )
    };
    let hairpin = |queues| {
        let set =
            "devlink dev param set pci/0000:00:04.0 name hairpin_num_queues cmode driverinit value";
        lab.sh("n1", &format!("{set} {queues}"));
        lab.describe(&format!(
            "transit: routed\ndevlink: {{hairpin_num_queues: {queues}}}"
        ));
        lab.mend();
    };
    hairpin(1);
    assert_eq!(reloads(), "unspecified 0\n");
    hairpin(2);
    assert_eq!(reloads(), "unspecified 1\n");
    lab.hopring("down test.yaml --yes").exits(0);

    let offload = "echo Y >/sys/module/labnic/parameters/offload
        for card in $(devlink dev | grep -o '^pci[^ ]*[0-9]'); do devlink dev reload $card; done";
    lab.everywhere(|node| lab.sh(node, offload));
    // A queue size counts as in effect only once hopring itself has reloaded the driver with it.
    let as_started = "devlink: {hairpin_num_queues: 1, hairpin_queue_size: 1024}";
    lab.describe(as_started);
    lab.mend();
    lab.hopring("down test.yaml --yes").exits(0);
    let before = lab.unordered_witness();
    let own = "tc qdisc add dev west0 clsact; tc filter add dev west0 ingress prio 1 protocol ip flower src_ip 192.0.2.1 action drop";
    lab.sh("n1", own);
    lab.sh("n2", "echo 0 >/sys/module/labnic/parameters/last_priority");
    let in_card = |node, port| {
        let filters = lab.sh(node, &format!("tc -j filter show dev {port} ingress"));
        let filters: Value = serde_json::from_str(&filters).unwrap();
        let copies = items(&filters)
            .iter()
            .filter(|filter| filter["options"]["skip_sw"] == true);
        copies
            .filter(|filter| filter["pref"] == 1 && filter["options"]["in_hw"] == true)
            .count()
    };
    let all_in_card = || {
        [
            in_card("n1", "west0"),
            in_card("n1", "east0"),
            in_card("n2", "west0"),
        ]
    };
    lab.describe("");
    let lost = "the tc filter of priority 1 on west0 is not hopring's, and would be lost when the driver of west0 is reloaded";
    lab.hopring("apply test.yaml --yes").exits(2).says(lost);
    lab.describe(as_started);
    lab.mend();
    assert_eq!(all_in_card(), [0, 2, 0]);
    assert!(causes(&lab.validate(0), "tc-software")[0].starts_with("On 3 of 4 ports"));
    lab.hopring("apply test.yaml --yes --no-validate")
        .exits(0)
        .says("Nothing to change");
    lab.hopring("down test.yaml --yes").exits(0);
    let left = lab.sh("n1", "tc filter show dev west0 ingress");
    assert!(
        left.contains("192.0.2.1") && !left.contains("mirred"),
        "{left}"
    );

    lab.sh("n2", "echo 1 >/sys/module/labnic/parameters/last_priority");
    lab.mend();
    lab.sh("n1", "tc filter del dev west0 ingress prio 1");
    // That port now holds just what an earlier hopring gave it, which is no fault.
    lab.validate(0);
    lab.mend();
    assert_eq!(
        (
            all_in_card(),
            causes(&lab.validate(0), "tc-offloaded").len()
        ),
        ([2, 2, 2], 1)
    );
    lab.hopring("down test.yaml --yes").exits(0);
    lab.sh("n1", "tc qdisc del dev west0 clsact 2>/dev/null || true");
    assert_eq!(lab.unordered_witness(), before);
    lab.discard();
}
