//! A ring that is made to look as the first release left it. `tests/released` has that release itself.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::support::{findings, items};

const STATE: &str = "/var/lib/hopring/state.json";

/// Moves the node address to `lo`, on the node and in its record, which then has no roster.
fn put_address_on_loopback(ring: &Cluster, node: usize) {
    let mut state: Value = serde_json::from_str(&ring.sh(node, &format!("cat {STATE}"))).unwrap();
    let fabric = state["fabrics"][0].as_object_mut().unwrap();
    fabric.remove("roster");
    let entries = fabric["entries"].as_array_mut().unwrap();
    entries.retain(|entry| entry["setting"]["item"]["node-device"].is_null());
    let text = state.to_string().replace("hopring0", "lo");
    ring.sh(
        node,
        &format!("ip address add 10.77.255.{node}/32 dev lo; ip link del hopring0; echo '{text}' >{STATE}"),
    );
}

#[test]
fn validate_has_one_finding_and_all_else_is_refused_until_it_is_applied_again() {
    let ring = Cluster::applied_ring(3);
    let applied = ring.witness();
    for node in 1..=3 {
        put_address_on_loopback(&ring, node);
    }
    let run = ring
        .hopring("validate ring.yaml --no-latency --no-bandwidth --json")
        .exits(1)
        .says("Run hopring apply")
        .json();
    assert_eq!(findings(&run, "error"), ["address-on-loopback"]);
    assert_eq!(items(&run["findings"]).len(), 1, "{}", run["findings"]);
    for (command, exit) in [
        ("export openmpi-tcp ring.yaml", 1),
        ("run ring.yaml -- true", 3),
        ("heal ring.yaml --without n2 --yes", 1),
        ("watch ring.yaml --heal --listen 127.0.0.1:0", 1),
    ] {
        ring.hopring(command)
            .exits(exit)
            .says("n1: an earlier hopring applied this fabric. Run hopring apply.");
    }
    ring.hopring("apply ring.yaml --yes --no-latency --no-bandwidth")
        .exits(0);
    assert_eq!(ring.witness(), applied);
}
