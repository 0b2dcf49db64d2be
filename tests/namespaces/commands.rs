use crate::cluster::Cluster;
use crate::support::{Background, eventually, findings, items};

#[test]
fn discover_adopts_a_ring_that_was_set_up_by_hand_and_down_leaves_its_addresses() {
    let ring = Cluster::ring(3);
    for node in 1..=3 {
        let west = (node + 1) % 3 + 1;
        ring.sh(
            node,
            &format!("ip address add 192.168.{node}.1/24 dev east0; ip address add 192.168.{west}.2/24 dev west0"),
        );
    }
    let before = ring.witness();
    let found = ring
        .hopring("discover n1 n3 n2")
        .exits(0)
        .says("transit: routed")
        .says("192.168.2.1/24")
        .stdout;
    assert_eq!(ring.witness(), before);
    ring.write(
        "found.yaml",
        &found.replace("roce: {soft: true}", "roce: off"),
    );
    ring.hopring("apply found.yaml --yes").exits(0);
    ring.hopring("down found.yaml --yes").exits(0);
    assert_eq!(ring.witness(), before);
}

#[test]
fn validate_writes_junit_and_keeps_the_last_good_run() {
    let ring = Cluster::ring(3);
    ring.hopring("apply ring.yaml --yes").exits(0);
    let kept = std::fs::read_dir(ring.dir.path().join("hopring/runs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("last-good.json");
    let good = std::fs::read_to_string(&kept).unwrap();
    ring.sh(2, "ip link set west0 mtu 1500");
    let run = ring
        .hopring("validate ring.yaml --junit out.xml --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["mtu-mismatch n2 west"]);
    assert!(
        std::fs::read_to_string(ring.dir.path().join("out.xml"))
            .unwrap()
            .contains("<failure")
    );
    assert_eq!(std::fs::read_to_string(&kept).unwrap(), good);
    ring.hopring("validate ring.yaml --out ring.yaml")
        .exits(2)
        .says("also an input");
}

#[test]
fn forwarding_that_is_off_or_a_route_that_is_missing_is_one_error_and_apply_repairs_it() {
    let ring = Cluster::ring(4);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    for (node, fault, expected) in [
        (
            2,
            "echo 0 >/proc/sys/net/ipv4/conf/west0/forwarding",
            "forwarding-off n2 west",
        ),
        (3, "ip route del 10.77.3.2", "route-missing n3 east"),
    ] {
        ring.sh(node, fault);
        let run = ring
            .hopring("validate ring.yaml --no-latency --json")
            .exits(1)
            .json();
        assert_eq!(findings(&run, "error"), [expected]);
        ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
    }
}

#[test]
fn a_slow_moment_is_no_regression_but_a_lasting_slowdown_is() {
    let ring = Cluster::ring(4);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    // Each node's first `slow` timings come back as 9 ms one way, and the others as 1 ms.
    let validate = |slow: u32, options: &str| {
        let hook = format!(
            r#"count=0; enter | while IFS= read -r line; do
                case $line in *'"nanoseconds":['[0-9]*)
                    count=$((count + 1))
                    line=${{line%%'"nanoseconds":['*}}'"nanoseconds":['$((count <= {slow} ? 18 : 2))000000']'${{line#*'"nanoseconds":['*']'}};;
                esac
                printf '%s\n' "$line"
            done; exit"#
        );
        (1..=4).for_each(|node| ring.write(&format!("n{node}.hook"), &hook));
        ring.hopring(&format!("validate ring.yaml --samples 1 --json {options}"))
    };
    validate(0, "--no-baseline --out before.json").exits(0);
    // A node leads six paths, four of them short. Only the fourth timing of those is fast.
    let run = validate(6 + 2 * 4, "--baseline before.json")
        .exits(0)
        .json();
    assert!(
        items(&run["paths"])
            .iter()
            .all(|path| path["latency_us"]["p50"] == 1000.0),
        "{}",
        run["paths"]
    );
    let run = validate(6 + 3 * 4, "--baseline before.json")
        .exits(1)
        .json();
    assert_eq!(
        findings(&run, "error"),
        [1, 2, 3, 4].map(|n| format!("latency-regressed n{n} east"))
    );
}

#[test]
fn an_interrupted_bench_keeps_what_it_measured() {
    let ring = Cluster::ring(2);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.write("job", "echo >>ran");
    let mut bench = Background::start(
        ring.command("bench ring.yaml --out run.json --rounds 1000 --max-size 1K --run")
            .arg("sh job"),
    );
    eventually("two rounds are done", || {
        std::fs::read(ring.dir.path().join("ran")).is_ok_and(|lines| lines.len() >= 3)
    });
    assert_eq!(bench.interrupt(), Some(0));
    let run = ring.hopring("report run.json --json").exits(0).json();
    assert_eq!(run["bench"]["interrupted"], true);
    assert!(
        items(&run["bench"]["measurements"])
            .iter()
            .all(|measurement| items(&measurement["rounds"]).len() >= 2)
    );
    assert!(!items(&run["bench"]["job"]["runs"]).is_empty());
}

#[test]
fn inspect_reads_nodes_without_leaving_an_agent_there() {
    let ring = Cluster::ring(2);
    ring.hopring("inspect ring.yaml").exits(0).says("n2");
    assert_eq!(ring.sh(1, "ls /var/cache"), "");
}

#[test]
fn a_baseline_is_never_overwritten_and_a_run_that_cannot_be_saved_is_still_shown() {
    let ring = Cluster::ring(2);
    ring.hopring("apply ring.yaml --yes --out good.json")
        .exits(0);
    ring.hopring("validate ring.yaml --baseline good.json --out good.json")
        .exits(2)
        .says("also an input");
    ring.hopring("validate ring.yaml --out nowhere/run.json")
        .exits(2)
        .says("its folder cannot be written to");
    for option in ["--out", "--junit"] {
        let ran = ring
            .hopring(&format!("validate ring.yaml {option} /dev/full --json"))
            .exits(3)
            .says("/dev/full");
        assert_eq!(ran.json()["verdict"], "pass");
    }
}

#[test]
fn rounds_of_a_faulty_fabric_never_end_up_under_a_pass() {
    let ring = Cluster::ring(2);
    let bench = |file: &str| {
        ring.hopring(&format!(
            "bench ring.yaml --out {file} --rounds 1 --max-size 1 --append --json"
        ))
    };
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    bench("good.json").exits(0);
    ring.sh(2, "echo 0 >/proc/sys/net/ipv4/conf/west0/rp_filter");
    bench("good.json").exits(1).says("nothing was added");
    bench("bad.json").exits(1);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    bench("bad.json").exits(2).says("it did not pass");
    bench("good.json --run false")
        .exits(1)
        .says("nothing was saved");
    assert_eq!(
        items(&bench("good.json").exits(0).json()["bench"]["measurements"][0]["rounds"]).len(),
        2
    );
}

#[test]
fn apply_keeps_node_addresses_off_a_cable_that_heal_went_round_and_off_no_other() {
    let ring = Cluster::ring(3);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.sh(2, "ip link set west0 down");
    ring.hopring("heal ring.yaml --yes")
        .exits(0)
        .says("round the cable at n1 east");
    ring.describe("mtu: 4200");
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(0)
        .says("stay routed round the cable at n1 east");
    assert!(ring.sh(1, "ip route get 10.77.255.2").contains("dev west0"));

    ring.write(
        "ring.yaml",
        "transit: routed\nroce: off\nports: {west: west0, east: east0}\nnodes: [n2, n3, n1]",
    );
    ring.hopring("apply ring.yaml --yes").exits(0);
    assert!(ring.sh(2, "ip route get 10.77.255.2").contains("dev east0"));
}

#[test]
fn a_ring_with_more_paths_than_are_kept_open_at_once_has_each_timed_and_in_order() {
    let ring = Cluster::ring(14);
    let run = ring
        .hopring("apply ring.yaml --yes --samples 3 --json")
        .exits(0)
        .json();
    let senders: Vec<&str> = items(&run["paths"])
        .iter()
        .filter_map(|path| path["from"].as_str())
        .collect();
    assert_eq!(
        senders,
        Vec::from_iter((1..=14).flat_map(|node| vec![format!("n{node}"); 26]))
    );
    assert!(
        items(&run["paths"])
            .iter()
            .all(|path| path["latency_us"]["samples"] == 3)
    );
}
