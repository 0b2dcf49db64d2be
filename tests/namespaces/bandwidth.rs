//! Streams in the verdict. `tc` limits a port, and its rate is the witness.

use crate::cluster::Cluster;
use crate::support::{findings, items};

#[test]
fn a_port_that_is_limited_to_4_mbit_fails_unless_streams_are_left_out_which_is_said() {
    let ring = Cluster::applied_ring(3);
    ring.sh(
        2,
        "tc qdisc add dev east0 root tbf rate 4mbit burst 32k latency 400ms",
    );
    let run = ring
        .hopring("validate ring.yaml --samples 3 --out run.json --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["bandwidth-low n2 east"]);
    let slow = items(&run["streams"])
        .iter()
        .find(|one| one["from"] == "n2" && one["from_side"] == "east")
        .unwrap();
    assert!(
        (0.002..0.006).contains(&slow["gbit_s"].as_f64().unwrap()) && slow["to"] == "n3",
        "{slow}"
    );
    assert_eq!(
        (
            items(&run["streams"]).len(),
            &slow["transport"],
            &slow["rail"]
        ),
        (6, &"tcp".into(), &0.into())
    );
    assert_eq!(
        ring.hopring("report run.json --json").json()["streams"],
        run["streams"]
    );
    for option in ["--no-bandwidth --samples 3", "--no-latency"] {
        ring.hopring(&format!("validate ring.yaml {option}"))
            .exits(0)
            .says("bandwidth was not checked");
    }
}

#[test]
fn paths_over_a_silent_cable_fail_without_each_being_waited_for() {
    let ring = Cluster::applied_ring(6);
    ring.sh(2, "tc qdisc add dev east0 root pfifo limit 0");
    let run = ring
        .hopring("validate ring.yaml --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["cable-silent n2 east"]);
    for path in items(&run["paths"]) {
        let crosses = items(&path["cables"]).contains(&1.into());
        assert_eq!(
            path["reason"].as_str(),
            crosses.then_some("the cable at n2 east carries nothing"),
            "{path}"
        );
    }
}
