//! `validate --load`. The patch panel loses the frames, and its count of them is the witness.

use crate::rig::{Lab, Rig};
use crate::support::{findings, items};

const VALIDATE: &str = "validate test.yaml --no-baseline --no-latency --load --json";

pub fn a_loss_of_two_in_a_thousand_is_placed(lab: &Rig, place: &str) {
    lab.plug("n2:east loss 0.2");
    lab.hopring("lab counters . --reset").exits(0);
    let run = lab.hopring(VALIDATE).exits(1).json();
    let counters = lab.hopring("lab counters . --json").json();
    lab.plug("n2:east mend");
    assert!(
        items(&counters["cables"])
            .iter()
            .any(|cable| cable["lost"].as_u64() > Some(3)),
        "{counters}"
    );
    // Now and then the beacons happen to show it first.
    let errors = findings(&run, "error");
    assert!(
        errors == [format!("loss-under-load {place}")]
            || errors == [format!("cable-lossy {place}")],
        "{errors:?}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_sound_ring_bears_the_load_and_a_slightly_lossy_cable_does_not() {
    let lab = Lab::with("tc", 3);
    let run = lab
        .hopring(&format!("{VALIDATE} --out loaded.json"))
        .exits(0)
        .json();
    assert_eq!(findings(&run, "warning"), [""; 0], "{}", run["loads"]);
    let shape =
        |load: &serde_json::Value| (load["target"].to_string(), items(&load["flows"]).len());
    let expected = [("null", 6), ("\"n1\"", 2), ("\"n2\"", 2), ("\"n3\"", 2)]
        .map(|(to, flows)| (to.to_owned(), flows));
    assert_eq!(
        Vec::from_iter(items(&run["loads"]).iter().map(shape)),
        expected
    );
    lab.hopring("report loaded.json")
        .exits(0)
        .says("many to n2");
    a_loss_of_two_in_a_thousand_is_placed(&lab, "n2 east");
}
