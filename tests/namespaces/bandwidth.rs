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

#[test]
fn each_load_runs_all_its_streams_and_times_one_path_beside_them() {
    let ring = Cluster::applied_ring(3);
    let run = ring
        .hopring("validate ring.yaml --no-latency --load --json")
        .json();
    let mut counts = Vec::new();
    for load in items(&run["loads"]) {
        let flows = items(&load["flows"]);
        counts.push(flows.len());
        for flow in flows {
            assert!(flow["failure"].is_null(), "{flow}");
            assert!(flow["bytes"].as_u64() > Some(0), "{flow}");
            assert!(flow["seconds"].as_f64() < Some(30.0), "{flow}");
        }
        let timed = flows.iter().filter(|flow| !flow["latency_us"].is_null());
        assert_eq!(timed.count(), 1, "{load}");
    }
    assert_eq!(counts, [6, 2, 2, 2]);
}
