//! What only `scripts/test --all` has time for.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::rig::Lab;
use crate::support::{self, Mpi, findings, items};
use crate::{line_rate, load, transports};

const TRIANGLE: &str = "
layout: mesh
nodes: [n1, n2, n3]
cables: [[n1:east0, n2:west0], [n2:east0, n3:west0], [n3:east0, n1:west0]]
";

#[test]
#[ignore = "needs the lab"]
fn a_lossy_cable_to_a_switch_is_placed() {
    load::a_loss_of_two_in_a_thousand_is_placed(&Lab::with("switch", 3), "n2 uplink");
}

#[test]
#[ignore = "needs the lab"]
fn a_ring_gives_no_warning_in_twenty_streamed_runs_while_a_core_is_busy() {
    let lab = Lab::with("tc", 4);
    let validate = |options| {
        support::run(&mut lab.command(&format!("validate test.yaml --samples 3 --json{options}")))
    };
    let is_over = AtomicBool::new(false);
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                std::hint::spin_loop()
            }
        });
        let runs = Vec::from_iter([" --no-baseline"].into_iter().chain([""; 19]).map(validate));
        is_over.store(true, Ordering::Relaxed);
        runs
    });
    for run in runs.into_iter().map(|ran| ran.exits(0).json()) {
        assert_eq!(findings(&run, "warning"), [""; 0], "{:#}", run["findings"]);
        assert_eq!(items(&run["streams"]).len(), 8);
    }
}

#[test]
#[ignore = "needs the lab"]
fn with_a_lab_of_its_own_a_slow_cable_of_a_mesh_fails_at_its_place() {
    let lab = Lab::of_file(TRIANGLE, &["n1", "n2", "n3"]);
    lab.mend();
    line_rate::a_tenth_is_found(&lab, "n2 east0", "n3 west0");
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn a_slow_cable_to_a_switch_fails_at_its_place() {
    line_rate::a_tenth_is_found(&Lab::with("switch", 3), "n2 uplink", "n3 uplink");
}

#[test]
#[ignore = "needs the lab"]
fn a_slow_cable_of_a_chain_fails_at_its_place() {
    // At its last node a chain shares no port with a switch, so either is refused there while the other is applied.
    // A ring has both ports, and takes over from either.
    let mut lab = Lab::with("tc", 3);
    lab.apply("chain", 3);
    line_rate::a_tenth_is_found(&lab, "n2 east", "n3 west");
    lab.disturb();
    lab.down(0);
}

#[test]
#[ignore = "needs the lab"]
fn run_on_a_tc_ring_uses_rdma_until_a_cable_is_dead() {
    let lab = Lab::with("tc", 4);
    transports::layer_2_ring(&lab, &Mpi::debians());
    transports::layer_2_ring_with_a_dead_cable(&lab, &Mpi::debians());
}

#[test]
#[ignore = "needs the lab"]
fn tcp_alone_has_its_loss_found_by_what_it_resends() {
    let mut lab = Lab::with("tc", 3);
    lab.describe("roce: off");
    lab.disturb();
    lab.mend();
    load::a_loss_of_two_in_a_thousand_is_placed(&lab, "n2 east");
}

#[test]
#[ignore = "needs the lab"]
fn with_a_lab_of_its_own_a_job_on_two_rails_uses_both() {
    let lab = Lab::of_file(transports::TWO_RAILS, &["n1", "n2"]);
    lab.mend();
    transports::own_cables(&lab, &Mpi::debians());
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn a_node_that_passes_rdma_on_slowly_is_named() {
    let lab = Lab::with("tc", 4);
    // Only what n2 passes on from n1's east port is slowed.
    let limit = "tc qdisc add dev east0 root handle 1: htb && \
        tc class add dev east0 parent 1: classid 1:3 htb rate 5mbit && \
        tc filter add dev east0 parent 1: protocol ip u32 match ip src 10.77.0.2 flowid 1:3";
    lab.sh("n2", limit);
    let ran = support::run(&mut lab.command("validate test.yaml --samples 3 --no-baseline --json"));
    lab.sh("n2", "tc qdisc del dev east0 root");
    assert_eq!(
        findings(&ran.exits(1).json(), "error"),
        ["bandwidth-low n2"]
    );
}
