//! The advice that only a lab can bring about, typed as it was printed.

use crate::rig::{Lab, Rig};
use crate::support::{self, Ran, findings};

const PAIR: &str = "transit: routed\nports: {west: west0, east: east0}\nnodes: [n1, n2]";

/// Types a `lab` command from a message, with this lab's folder and then `more`.
fn in_lab(lab: &Rig, advice: &str, more: &str) -> Ran {
    let mut words: Vec<&str> = advice.split(' ').filter(|word| *word != "DIR").collect();
    words.insert(2, "other");
    lab.hopring(format!("{} {more}", words.join(" ")).trim_end())
}

#[test]
#[ignore = "needs the lab"]
fn a_lab_is_started_mended_and_ended_as_its_refusals_say() {
    let lab = Lab::of_file(PAIR, &["n1", "n2"]);
    let owned = format!("--nodes 2 --owner {}", std::process::id());
    let refused = lab.hopring("lab recable . --layout ring").exits(2);
    let cable = refused.advice("with hopring lab cable", "");

    let absent = lab.hopring("lab counters other").exits(2);
    let up = absent.advice("with hopring lab up", "");
    in_lab(&lab, &up, &format!("{owned} --layout chain")).exits(0);
    let unplugged = in_lab(&lab, &cable, "n1:west cut").exits(2);
    in_lab(&lab, &unplugged.advice("hopring lab counters", ""), "")
        .exits(0)
        .says("n1:east - n2:west");
    in_lab(&lab, &cable, "n1:east cut").exits(0);

    lab.hopring("lab power other n2 off").exits(0);
    let off = lab.hopring("lab exec other n2 -- true").exits(3);
    in_lab(&lab, &off.advice("with hopring lab power", ""), "").exits(0);
    lab.hopring("lab exec other n2 -- true").exits(0);

    let other_card = lab
        .hopring("lab recable other --layout ring --card connectx3")
        .exits(2);
    let taken = in_lab(&lab, &up, &owned).exits(2);
    in_lab(&lab, &taken.advice("with hopring lab down", ""), "").exits(0);
    let started = in_lab(
        &lab,
        &other_card.advice("with hopring lab up DIR --card", ""),
        &owned,
    )
    .exits(0);
    // Without the lab's ssh config, these names would be looked up on the user's network.
    let discover = started.advice("with hopring discover n1 n2 --ssh-config", "");
    lab.hopring(&discover).exits(0).says("east0");
    lab.hopring(&started.advice("run hopring apply", ""))
        .exits(0)
        .says("PASS");
    lab.hopring("lab exec other n1 -- cat /sys/class/net/east0/device/device")
        .says("0x1003");
    lab.hopring("lab down other").exits(0);
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn a_port_that_discards_in_a_bench_is_found_under_load_and_a_failed_mpi_job_is_tried_alone() {
    let lab = Lab::with("routed", 2);
    let discards = |count| {
        format!(
            "for file in /sys/kernel/debug/labnic/*/per_frame/rx_discards_phy; do echo {count} >$file; done"
        )
    };
    lab.sh("n1", &discards(1));
    let benched = lab.hopring("bench test.yaml --rounds 3 --max-size 64 --out bench.json");
    let loaded = lab.hopring(&(benched.advice("hopring validate --load", "test.yaml") + " --json"));
    lab.sh("n1", &discards(0));
    assert!(
        loaded.json()["findings"]
            .to_string()
            .contains("rx_discards_phy"),
        "{:?}",
        findings(&loaded.json(), "error")
    );

    let failed = lab.hopring("run admin.yaml --mpi -- false").exits(1);
    lab.hopring(&failed.advice("run hopring validate FILE --mpi", "admin.yaml"))
        .exits(0)
        .says("mpi-rdma");
}

#[test]
#[ignore = "needs the lab"]
fn the_least_locked_memory_that_is_accepted_is_enough_and_a_container_has_its_own() {
    let lab = Lab::with("chain", 2);
    let limit = |bytes: &str| {
        lab.sh(
            "n2",
            &format!("prlimit --pid $(cat /run/sshd.pid) --memlock={bytes}"),
        )
    };
    let run = |options: &str, script: &str| {
        support::run_within(
            120,
            lab.command(&format!("run admin.yaml{options} -- sh -c"))
                .arg(script),
        )
    };
    let all_to_all = "exec /var/cache/hopring/agent-* mpi-job";
    limit(&(96 << 20).to_string());
    let enough = run(" --mpi", all_to_all);
    limit(&(95 << 20).to_string());
    let too_little = run(" --mpi", all_to_all);
    let container = run("", "echo docker $NCCL_NET");
    limit("unlimited");
    enough.exits(0).says("The job ran over RDMA");
    too_little
        .exits(0)
        .says("may lock 95 MiB")
        .says("The job ran over TCP");
    container.exits(0).says("n2: docker IB");
}
