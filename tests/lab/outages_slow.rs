//! A node is powered off, a job runs on the other three, and the ring is whole again once the node has booted.

use crate::rig::Lab;
use crate::support::{self, eventually, findings};

/// hopring's own all-to-all job, as a user would start it.
fn job(lab: &Lab, options: &str) -> support::Ran {
    let agent = lab.sh("n1", "ls /var/cache/hopring/agent-*");
    lab.hopring(&format!(
        "run admin.yaml --mpi{options} -- {} mpi-job",
        agent.trim()
    ))
}

fn is_healed_round_a_node_that_is_off(lab: &Lab) {
    lab.hopring("lab power . n2 off").exits(0);
    let run = lab.finds("node-unreachable n2");
    assert_eq!(
        [
            &run["cables"][0]["state"],
            &run["cables"][1]["state"],
            &run["verdict"]
        ],
        ["no-carrier", "no-carrier", "fail"]
    );
    lab.hopring("heal test.yaml --yes")
        .exits(0)
        .says("go round n2 (dead), and all answer");
    assert!(
        lab.sh("n1", "ping -c1 -W5 10.77.255.3; ip route get 10.77.255.3")
            .contains("dev west0")
    );
    assert_eq!(lab.finds("node-unreachable n2")["verdict"], "degraded");
    job(lab, "").exits(0).says("Starting 3 ranks on n1, n3, n4");

    lab.hopring("lab power . n2 on").exits(0);
    let run = lab
        .hopring("validate test.yaml --wait --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(
        (run["verdict"].as_str(), findings(&run, "warning")),
        (Some("degraded"), vec!["healed n2".into()])
    );
    lab.await_keeper("n2");
    lab.hopring("heal test.yaml --yes")
        .exits(0)
        .says("the short way");
    lab.hopring("validate test.yaml --wait --no-latency")
        .exits(0);
}

#[test]
#[ignore = "needs the lab"]
fn under_firmware_and_under_routed() {
    let mut lab = Lab::unconfigured("firmware", 4);
    lab.hopring("apply test.yaml --yes --reboot --no-validate")
        .exits(0);
    is_healed_round_a_node_that_is_off(&lab);
    lab.cable("routed", 4);
    lab.hopring("apply test.yaml --yes --reboot --no-validate")
        .exits(0);
    is_healed_round_a_node_that_is_off(&lab);
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn with_no_controller() {
    let lab = Lab::unconfigured("routed", 4);
    lab.describe("heal: nodes");
    let applied = lab
        .hopring("apply test.yaml --yes --no-latency")
        .exits(0)
        .stdout;
    let way = || lab.sh("n1", "ip route get 10.77.255.3");
    let daemon = "ip rule; ip route show table all proto bird; birdc -s /run/hopring/router-hopring0.ctl show protocols";
    assert!(
        way().contains("dev east0 table"),
        "{applied}{}{}",
        way(),
        lab.sh("n1", daemon)
    );
    lab.hopring("lab power . n2 off").exits(0);
    eventually("the nodes go round it", || {
        way().contains("dev west0 table")
    });
    job(&lab, " --nodes n1,n3,n4").exits(0);
    lab.hopring("lab power . n2 on").exits(0);
    lab.hopring("validate test.yaml --wait --no-latency")
        .exits(0);
    assert_eq!(
        lab.sh("n2", "systemctl is-active hopring-router-hopring0"),
        "active\n"
    );
    lab.hopring("down test.yaml --yes");
    assert_eq!(
        lab.everywhere(|node| lab.sh(
            node,
            "systemctl list-units --no-legend 'hopring-router*'; ip rule | grep 7700 || true"
        )),
        [""; 4]
    );
    lab.discard();
}
