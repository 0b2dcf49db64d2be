//! A cable that the patch panel limits to a tenth of what it carried.

use serde_json::Value;

use crate::rig::{Lab, Rig};
use crate::support::{findings, items};

fn validate(lab: &Rig, exit: i32) -> Value {
    lab.hopring("validate test.yaml --no-baseline --samples 3 --json")
        .exits(exit)
        .json()
}

fn stream(run: &Value, from: &str, to: &str) -> f64 {
    items(&run["streams"])
        .iter()
        .find(|one| one["from"] == from && one["to"] == to)
        .unwrap()["gbit_s"]
        .as_f64()
        .unwrap()
}

/// Limits the cable at the port `both` of n2, and then only what the port `one_way` of n3 sends to n2.
pub fn a_tenth_is_found(lab: &Rig, both: &str, one_way: &str) {
    let healthy = validate(lab, 0);
    assert_eq!(findings(&healthy, "warning"), [""; 0]);
    let tenth = stream(&healthy, "n2", "n3") * 100.0;
    for (option, place) in [("", both), (" --one-way", one_way)] {
        let plug = place.replace(' ', ":");
        lab.plug(&format!("{plug} rate {tenth}{option}"));
        let run = validate(lab, 1);
        assert_eq!(
            findings(&run, "error"),
            [format!("bandwidth-low {place}")],
            "{}",
            run["streams"]
        );
        let reached = stream(&run, "n3", "n2") * 1000.0;
        assert!(
            (0.5 * tenth..1.05 * tenth).contains(&reached),
            "{reached} of {tenth}"
        );
        lab.plug(&format!("{plug} mend"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_slow_cable_of_a_ring_fails_at_its_place_over_rdma_and_over_tcp() {
    let mut lab = Lab::with("tc", 3);
    a_tenth_is_found(&lab, "n2 east", "n3 west");
    // Soft-RoCE can take its time over the queue pairs of a stream that has stalled.
    let closed = "timeout 90 sh -c 'while rdma resource show ctx | grep -q .; do sleep 0.2; done'";
    lab.everywhere(|node| lab.sh(node, closed));
    lab.describe("roce: off");
    lab.disturb();
    lab.mend();
    a_tenth_is_found(&lab, "n2 east", "n3 west");
}
