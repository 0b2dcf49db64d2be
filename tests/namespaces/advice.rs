//! Advice that names a hopring command is typed as it was printed, and does what it says.

use crate::cluster::Cluster;
use crate::support::{Background, Ran};

const QUICK: &str = "validate ring.yaml --no-latency --no-baseline";

fn passes(ring: &Cluster) -> Ran {
    ring.hopring(QUICK).exits(0)
}

#[test]
fn each_step_from_a_hostfile_to_a_job_and_back_names_the_next() {
    let ring = Cluster::ring(3);
    ring.write(
        "hosts",
        "n1 slots=4\r\nn2 slots=4\r\n# spare\r\nn3 slots=4\r\n",
    );
    let refused = ring.hopring("plan hosts").exits(2);
    let found = ring
        .hopring(&refused.advice("hopring discover --hostfile", ""))
        .exits(0);
    ring.write("ring.yaml", &found.stdout);

    let offline = ring.hopring("plan ring.yaml --offline").exits(0);
    ring.follow(&offline, "run hopring plan").exits(0);
    let planned = ring.follow(&found, "run hopring plan FILE").exits(0);
    ring.follow(&planned, "run hopring apply").exits(0);
    let unchanged = ring.hopring("plan ring.yaml").exits(0);
    let passed = ring.follow(&unchanged, "run hopring validate").exits(0);
    let job = passed.advice("hopring run ring.yaml --mpi", "ring.yaml");
    ring.hopring(&job.replace("PROGRAM", "hostname"))
        .exits(0)
        .says("n3: n3");

    let inspected = ring.hopring("inspect ring.yaml").exits(0);
    ring.follow(&inspected, "hopring validate ring.yaml")
        .exits(0);
    let no_switch = ring.hopring("export switch ring.yaml").exits(2);
    let cabling = ring.follow(&no_switch, "hopring export cabling").exits(0);
    ring.follow(&cabling, "hopring validate").exits(0);

    let down = ring.hopring("down ring.yaml --yes").exits(0);
    let refused = ring.hopring("run ring.yaml -- true").exits(3);
    let unapplied = ring.hopring(QUICK).exits(1);
    for said in [&refused, &unapplied] {
        assert_eq!(
            said.advice("Run hopring apply", "ring.yaml"),
            down.advice("run hopring apply", "ring.yaml")
        );
    }
    ring.follow(&down, "run hopring apply").exits(0);
}

#[test]
fn apply_mends_whatever_is_said_to_need_it() {
    let ring = Cluster::applied_ring(3);
    for (fault, code) in [
        ("ip link set east0 mtu 1400", "mtu-mismatch"),
        ("ip link set east0 down", "port-down"),
        ("ip -4 address flush west0", "address-missing"),
        ("ip route del 10.77.255.1", "route-missing"),
        (
            "echo 0 >/proc/sys/net/ipv4/conf/west0/forwarding",
            "forwarding-off",
        ),
        (
            "ip link del hopring0; ip -4 address flush west0; ip -4 address flush east0",
            "config-lost",
        ),
        ("echo { >/var/lib/hopring/state.json", "state-damaged"),
    ] {
        ring.sh(2, fault);
        let failed = ring.hopring(QUICK).exits(1).says(code);
        let advice = failed.advice("hopring apply", "ring.yaml");
        ring.hopring(&format!("{advice} --no-validate")).exits(0);
        passes(&ring);
    }

    ring.sh(2, "ip link set east0 mtu 1400; ip -4 address flush east0; ip -4 address flush west0; ip link del hopring0");
    let drifted = ring.hopring(QUICK).exits(1);
    ring.follow(&drifted, "hopring plan --full")
        .exits(0)
        .says("10.77.255.2");
    ring.describe("subnet: 10.99.0.0/16");
    let other = ring.hopring(QUICK).exits(1).says("or validate that file");
    let refused = ring.hopring("heal ring.yaml --yes");
    assert_ne!(refused.code, 0);
    assert_eq!(
        refused.advice("Run hopring apply", "ring.yaml"),
        drifted.advice("Run hopring apply", "ring.yaml")
    );
    ring.follow(&other, "Run hopring apply").exits(0);
}

#[test]
fn heal_goes_round_a_cable_and_takes_back_a_cable_and_a_node() {
    let ring = Cluster::applied_ring(3);
    ring.sh(
        1,
        "tc qdisc add dev east0 root tbf rate 1kbit burst 1 limit 1",
    );
    let refused = ring.hopring("run ring.yaml -- true");
    let degraded = ring.hopring(QUICK).exits(1);
    assert_eq!(
        refused.advice("Run hopring heal", "ring.yaml"),
        degraded.advice("Run hopring heal ring.yaml", "ring.yaml")
    );
    let healed = ring
        .follow(&degraded, "Run hopring heal ring.yaml")
        .exits(0);
    let detoured = ring.hopring(QUICK).exits(1);
    let run = detoured.advice("on TCP. hopring run", "ring.yaml");
    ring.hopring(&format!("{run} -- python3 -V"))
        .exits(0)
        .says("set up for TCP");

    ring.sh(1, "tc qdisc del dev east0 root");
    let works = ring.hopring(QUICK).says("That cable works again");
    assert_eq!(
        works.advice("Run hopring heal", "ring.yaml"),
        healed.advice("run hopring heal", "ring.yaml")
    );
    let whole = ring
        .follow(&healed, "After the repair, run hopring heal")
        .exits(0);
    ring.follow(&whole, "run hopring validate").exits(0);

    for command in [
        "heal ring.yaml --without n3 --yes",
        "run ring.yaml -- true",
        QUICK,
    ] {
        ring.hopring("heal ring.yaml --without n3 --yes").exits(0);
        ring.follow(&ring.hopring(command), "hopring heal ring.yaml --with n3")
            .exits(0);
        ring.hopring("run ring.yaml -- hostname")
            .exits(0)
            .says("n3: n3");
    }
}

#[test]
fn watch_heals_where_the_nodes_cannot() {
    let ring = Cluster::applied_ring(3);
    ring.write(
        "tc.yaml",
        "transit: tc\nheal: nodes\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3]",
    );
    let refused = ring.hopring("plan tc.yaml").exits(2);
    let mut watch = Background::start(
        &mut ring.command(&refused.advice("run hopring watch --heal", "ring.yaml")),
    );
    watch.until("n3");
    ring.sh(1, "ip link set east0 down");
    watch.until("avoided");
    ring.sh(1, "ip route get 10.77.255.2 | grep west0");
}

#[test]
fn runs_are_made_compared_and_looked_into_as_advised() {
    let ring = Cluster::applied_ring(2);
    let quick_bench = " --rounds 3 --max-size 64";
    ring.write("not-a-run.json", "{}");
    let refused = ring.hopring("report not-a-run.json").exits(2);
    let validate = refused.advice("hopring validate --out", "ring.yaml");
    ring.hopring(&format!("{validate} untimed.json --no-latency"))
        .exits(0);
    let bench = refused
        .advice("hopring bench --out", "ring.yaml")
        .replace(" wrote", "");
    let benched = ring
        .hopring(&format!("{bench} a.json{quick_bench}"))
        .exits(0);

    let untimed = ring.hopring("compare a.json untimed.json");
    let bench = untimed.advice("Use hopring bench", "ring.yaml");
    ring.hopring(&format!("{bench} --out b.json{quick_bench}"))
        .exits(0);
    let compare = benched.advice("run hopring compare", "");
    ring.hopring(&compare.replace("OTHER", "b.json")).exits(0);

    ring.describe("expect: {neighbour_latency: 0.001us}");
    let slow = ring.hopring("validate ring.yaml --no-bandwidth").exits(1);
    ring.follow(&slow, "see `hopring inspect").exits(0);

    ring.sh(1, "ip link set east0 down; ip link set west0 down");
    ring.hopring("validate ring.yaml --out dead.json").exits(1);
    let empty = ring.hopring("compare a.json dead.json");
    ring.hopring(&(empty.advice("Run hopring report", "") + " dead.json"))
        .says("port-down");
}

#[test]
fn a_node_that_was_out_of_reach_is_cleaned_as_advised() {
    let ring = Cluster::ring(3);
    let before = ring.witness();
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.write("n3.hook", "exit 255");
    let partly = ring.hopring("down ring.yaml --yes").exits(3);
    ring.write("n3.hook", "");
    ring.follow(&partly, "Run hopring down").exits(0);
    assert_eq!(ring.witness(), before);

    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.write("n3.hook", "exit 255");
    ring.write("ring.yaml", "layout: chain\ntransit: routed\nroce: off\nports: {west: west0, east: east0}\nnodes: [n1, n2]");
    let left = ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.write("n3.hook", "");
    ring.hopring(&left.advice("run hopring down ring.yaml --former", "ring.yaml"))
        .exits(0);
    assert_eq!(ring.witness()[2], before[2]);
}

#[test]
fn open_mpi_is_started_in_both_ways_that_its_finding_names() {
    let ring = Cluster::applied_ring(2);
    let tried = ring
        .hopring(&format!("{QUICK} --mpi"))
        .exits(0)
        .says("mpi-ucx-disabled");
    let run = tried.advice("hopring run --mpi", "ring.yaml");
    ring.hopring(&format!("{run} -- hostname"))
        .exits(0)
        .says("n2: n2");
    ring.write(
        "job.sh",
        &ring
            .follow(&tried, "hopring export openmpi")
            .exits(0)
            .stdout,
    );
    let job = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 sh job.sh hostname";
    assert!(ring.with_ssh_between_nodes(1, job).contains("n2"));
}
