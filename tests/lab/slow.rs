//! What only `scripts/test --all` has time for.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::rig::Lab;
use crate::support::{self, findings, items};
use crate::{line_rate, load};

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
    let validate = |options| support::run(&mut lab.command(&format!("validate test.yaml --samples 3 --json{options}")));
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
fn a_slow_cable_of_a_mesh_fails_at_its_place() {
    let lab = Lab::of_file(TRIANGLE, &["n1", "n2", "n3"]);
    lab.mend();
    line_rate::a_tenth_is_found(&lab, "n2 east0", "n3 west0");
    lab.discard();
}
