//! Nodes that leave a file, or get another name in it.

use crate::cluster::Cluster;
use crate::support::findings;
use crate::traffic::lose_ssh;

fn describe(ring: &Cluster, layout: &str, nodes: &str) {
    let head = "transit: routed\nroce: off\nports: {west: west0, east: east0}";
    ring.write(
        "ring.yaml",
        &format!("{head}\nlayout: {layout}\nnodes: [{nodes}]"),
    );
}

#[test]
fn a_node_that_has_left_the_file_is_cleaned_at_once_or_by_the_command_that_apply_names() {
    let ring = Cluster::ring(4);
    let before = ring.witness();
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let applied = ring.witness();
    describe(&ring, "chain", "n1, n2");
    lose_ssh(&ring, 4);
    let plan = ring.hopring("plan ring.yaml --json").exits(0).json();
    assert_eq!(
        [findings(&plan, "info"), findings(&plan, "warning")],
        [["node-left n3"], ["node-left n4"]]
    );
    assert_eq!(ring.witness(), applied);

    ring.hopring("apply ring.yaml --yes --no-latency")
        .exits(0)
        .says("--former n4");
    assert_eq!(
        (&ring.witness()[2..], ring.sh(3, "ls /var/cache")),
        (&[before[2].clone(), applied[3].clone()][..], String::new())
    );
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("Nothing to change");
    ring.hopring("down ring.yaml --former n2 --yes")
        .exits(2)
        .says("still in the file");
    ring.hopring("down ring.yaml --former n4 --yes")
        .exits(3)
        .says("n4: ");
    ring.write("n4.hook", "");
    ring.hopring("down ring.yaml --former n4 --yes").exits(0);
    assert_eq!(ring.witness()[3], before[3]);
    ring.hopring("validate ring.yaml --no-latency").exits(0);
}

#[test]
fn nodes_that_have_joined_another_fabric_since_are_left_alone() {
    let ring = Cluster::applied_ring(4);
    (1..=2).for_each(|node| lose_ssh(&ring, node));
    describe(&ring, "chain", "n3, n4");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let theirs = ring.witness().split_off(2);
    (1..=2).for_each(|node| ring.write(&format!("n{node}.hook"), ""));
    describe(&ring, "chain", "n1, n2");
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("holds nothing of this fabric");
    assert_eq!(ring.witness()[2..], theirs);
}

#[test]
fn a_renamed_node_keeps_its_addresses_and_its_history() {
    let ring = Cluster::ring(3);
    ring.hopring("apply ring.yaml --yes --samples 3 --no-bandwidth")
        .exits(0);
    let before = ring.witness();
    let runs = ring.dir.path().join("hopring/runs");
    let last_good = runs
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("last-good.json");
    let mut run: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&last_good).unwrap()).unwrap();
    run["environment"][1]["facts"]["kernel"] = "2.6.32".into();
    std::fs::write(&last_good, run.to_string()).unwrap();

    std::fs::rename(
        ring.dir.path().join("n2.pid"),
        ring.dir.path().join("gpu.pid"),
    )
    .unwrap();
    describe(&ring, "ring", "n1, gpu, n3");
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("It was called n2");
    assert_eq!(ring.witness(), before);
    ring.hopring("validate ring.yaml --samples 3 --no-bandwidth --full")
        .exits(0)
        .says("kernel-changed at gpu");
    assert_eq!(runs.read_dir().unwrap().count(), 1);
}

#[test]
fn a_node_that_leaves_one_fabric_keeps_its_other_one_and_down_names_a_node_that_it_leaves() {
    let ring = Cluster::applied_ring(4);
    ring.cable("east1", "west1");
    let second =
        "transit: routed\nroce: off\nsubnet: 10.99.0.0/16\nports: {west: west1, east: east1}";
    ring.write("second.yaml", &format!("{second}\nnodes: [n1, n2, n3, n4]"));
    ring.hopring("apply second.yaml --yes --no-validate")
        .exits(0);
    describe(&ring, "chain", "n1, n2, n3");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    assert!(!ring.sh(4, "ip address").contains("10.77."));
    ring.hopring("validate second.yaml --no-latency").exits(0);

    describe(&ring, "chain", "n1, n2");
    ring.hopring("down ring.yaml --yes")
        .exits(0)
        .says("--former n3");
    assert!(ring.sh(3, "ip address").contains("10.77."));
    ring.hopring("down ring.yaml --former n3 --yes").exits(0);
    assert!(!ring.sh(3, "ip address").contains("10.77."));
}

#[test]
fn each_node_that_has_left_and_fails_while_it_is_cleaned_is_named_with_its_remedy() {
    let ring = Cluster::applied_ring(4);
    describe(&ring, "chain", "n1, n2");
    let hang_up = r#"while IFS= read -r line; do case $line in *Redirect*) exit;; esac; printf '%s\n' "$line"; done | enter; exit"#;
    ring.write("n3.hook", hang_up);
    ring.write("n4.hook", hang_up);
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("--former n3")
        .says("--former n4");
    assert!(ring.sh(4, "ip address").contains("10.77."));
}
