//! Each kind of outage on a routed ring of seven, by each of the three ways of healing.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::service::service_on;
use crate::support::{self, Background, eventually, findings};
use crate::traffic::{
    Stream, all_reach_each_other, black_hole, echo, lose_ssh, switch_off, switch_on, way_out,
};

const ALL: [usize; 7] = [1, 2, 3, 4, 5, 6, 7];
const WITHOUT_N3: [usize; 6] = [1, 2, 4, 5, 6, 7];

#[derive(Clone, Copy, PartialEq)]
enum Healer {
    Command,
    Watch,
    Nodes,
}

struct Ring {
    healer: Healer,
    watch: Option<Background>,
    helpers: Vec<Background>,
    cluster: Cluster,
}

impl Ring {
    fn new(healer: Healer) -> Self {
        let cluster = Cluster::ring(7);
        cluster.describe(if healer == Healer::Nodes {
            "heal: nodes"
        } else {
            ""
        });
        cluster
            .hopring("apply ring.yaml --yes --no-latency")
            .exits(0);
        let helpers = Vec::from_iter(ALL.map(|node| echo(&cluster, node)));
        let watch = (healer == Healer::Watch).then(|| {
            let mut watch = Background::start(
                &mut cluster.command("watch ring.yaml --heal --listen 127.0.0.1:0"),
            );
            watch.until("cable n7 east - n1 west: up");
            watch
        });
        Self {
            healer,
            watch,
            helpers,
            cluster,
        }
    }

    /// Returns once the nodes of each part reach each other. `event` is what `watch` must have said.
    #[track_caller]
    fn heals(&mut self, parts: &[&[usize]], event: &str) {
        if self.healer == Healer::Command {
            let report = self
                .cluster
                .hopring("heal ring.yaml --yes --json")
                .exits(i32::from(parts.len() > 1))
                .json();
            let named =
                |part: &&[usize]| Value::from_iter(part.iter().map(|node| format!("n{node}")));
            assert_eq!(report["parts"], Value::from_iter(parts.iter().map(named)));
        }
        self.watch
            .iter_mut()
            .for_each(|watch| drop(watch.until(event)));
        eventually("each part works", || {
            parts
                .iter()
                .all(|part| all_reach_each_other(&self.cluster, part))
        });
    }

    fn verdict(&self) -> (Value, Vec<String>) {
        let run = self
            .cluster
            .hopring("validate ring.yaml --no-latency --json")
            .json();
        (
            run["verdict"].clone(),
            [findings(&run, "error"), findings(&run, "warning")].concat(),
        )
    }

    #[track_caller]
    fn assert_verdict(&self, verdict: &str, expected: &[&str]) {
        let (found, mut findings) = self.verdict();
        findings.retain(|finding| !finding.starts_with("not-persistent"));
        assert_eq!(
            (found, Vec::from_iter(findings.iter().map(String::as_str))),
            (json!(verdict), expected.to_vec())
        );
    }

    fn boots(&mut self, node: usize) {
        switch_on(&self.cluster, node);
        self.helpers.push(echo(&self.cluster, node));
        self.helpers
            .extend((self.healer == Healer::Nodes).then(|| service_on(&self.cluster, node)));
    }
}

fn two_dead_cables(healer: Healer) {
    let mut ring = Ring::new(healer);
    ring.cluster.sh(2, "ip link set west0 down");
    ring.cluster.sh(3, "ip link set east0 down");
    ring.heals(
        &[&[1, 4, 5, 6, 7], &[2, 3]],
        "the fabric is in parts: n1, n4, n5, n6, n7; and n2, n3",
    );
    assert_eq!(
        [way_out(&ring.cluster, 1, 4), way_out(&ring.cluster, 4, 1)],
        ["west0", "east0"]
    );
    ring.cluster
        .hopring("validate ring.yaml --no-latency")
        .exits(1)
        .says("The fabric is in 2 parts")
        .says("FAIL");
}

fn a_dead_node(healer: Healer) {
    let mut ring = Ring::new(healer);
    let stream = Stream::start(&ring.cluster, 2, 4);
    switch_off(&ring.cluster, 3);
    ring.heals(&[&WITHOUT_N3], "routes n3: avoided");
    stream.assert_unbroken(&ring.cluster);
    assert_eq!(way_out(&ring.cluster, 2, 4), "west0");
    ring.assert_verdict("degraded", &["node-unreachable n3"]);

    ring.boots(3);
    ring.heals(&[&ALL], "in-use");
    eventually("traffic crosses it again", || {
        way_out(&ring.cluster, 2, 4) == "east0"
    });
    assert!(all_reach_each_other(&ring.cluster, &ALL));
    ring.cluster
        .hopring("validate ring.yaml --wait --no-latency")
        .exits(0);
}

fn a_node_that_is_set_aside(healer: Healer) {
    let mut ring = Ring::new(healer);
    let stream = Stream::start(&ring.cluster, 2, 4);
    ring.cluster
        .hopring("heal ring.yaml --without n3 --yes")
        .exits(0)
        .says("n3 can be switched off now")
        .says("What crosses n3 between");
    let forwarded = || {
        ring.cluster
            .sh(3, "awk '/^Ip: [0-9]/ { print $7 }' /proc/net/snmp")
    };
    eventually("traffic has left it", || {
        [way_out(&ring.cluster, 2, 4), way_out(&ring.cluster, 4, 2)] == ["west0", "east0"]
    });
    eventually("it forwards nothing", || {
        let before = forwarded();
        all_reach_each_other(&ring.cluster, &ALL) && forwarded() == before
    });
    ring.assert_verdict("degraded", &["node-set-aside n3"]);
    let job = support::run(&mut ring.cluster.job("", "echo $WORLD_SIZE"))
        .exits(0)
        .says("n3 is set aside");
    assert!(
        job.stdout.contains("n4: 6") && !job.stdout.contains("n3"),
        "{}",
        job.stdout
    );

    switch_off(&ring.cluster, 3);
    ring.watch
        .iter_mut()
        .for_each(|watch| drop(watch.until("routes n3: avoided")));
    assert!(all_reach_each_other(&ring.cluster, &WITHOUT_N3));
    stream.assert_unbroken(&ring.cluster);
    ring.assert_verdict("degraded", &["node-set-aside n3"]);

    ring.watch = None;
    ring.boots(3);
    ring.cluster
        .hopring("heal ring.yaml --yes")
        .exits(0)
        .says("take the short way");
    ring.cluster
        .hopring("validate ring.yaml --wait --no-latency")
        .exits(0);
    assert_eq!(way_out(&ring.cluster, 2, 4), "east0");
}

fn a_one_way_black_hole(healer: Healer) {
    let mut ring = Ring::new(healer);
    let stream = Stream::start(&ring.cluster, 1, 4);
    black_hole(&ring.cluster, 2, "east0", "add");
    ring.heals(&[&ALL], "routes n2 east - n3 west: avoided");
    stream.assert_unbroken(&ring.cluster);
    assert_eq!(
        [way_out(&ring.cluster, 2, 3), way_out(&ring.cluster, 3, 2)],
        ["west0", "east0"]
    );
    ring.assert_verdict("degraded", &["cable-silent n2 east"]);
}

macro_rules! by_each_healer {
    ($($outage:ident),*) => {$(
        mod $outage {
            #[test]
            fn is_healed_by_heal() {
                super::$outage(super::Healer::Command);
            }

            #[test]
            fn is_healed_by_watch() {
                super::$outage(super::Healer::Watch);
            }

            #[test]
            fn is_healed_by_the_nodes() {
                super::$outage(super::Healer::Nodes);
            }
        }
    )*};
}
by_each_healer!(
    two_dead_cables,
    a_dead_node,
    a_node_that_is_set_aside,
    a_one_way_black_hole
);

#[test]
fn a_node_that_has_lost_only_its_ssh_is_not_dead_and_the_others_are_still_healed() {
    for healer in [Healer::Command, Healer::Watch] {
        let mut ring = Ring::new(healer);
        let own_routes = ring.cluster.sh(6, "ip route");
        lose_ssh(&ring.cluster, 6);
        let agents = ring
            .cluster
            .processes(6)
            .into_iter()
            .filter(|(_, name)| name.starts_with("agent"));
        agents.for_each(|(pid, _)| drop(ring.cluster.sh(6, &format!("kill -9 {pid}"))));
        ring.cluster
            .hopring("validate ring.yaml --no-latency")
            .exits(1)
            .says("so it is running");
        // n6 is opposite this cable, so none of its own routes crosses it.
        black_hole(&ring.cluster, 2, "east0", "add");
        match &mut ring.watch {
            Some(watch) => {
                drop(watch.until("routes n6: not-moved (it runs, but ssh does not reach it)"))
            }
            None => drop(
                ring.cluster
                    .hopring("heal ring.yaml --yes")
                    .exits(1)
                    .says("The routes of n6 are left as they were"),
            ),
        }
        assert!(all_reach_each_other(&ring.cluster, &ALL));
        assert_eq!(ring.cluster.sh(6, "ip route"), own_routes);
    }
}

#[test]
fn watch_blames_no_cable_for_an_agent_that_is_stopped_and_reports_one_that_comes_and_goes() {
    let ring = Cluster::applied_ring(3);
    let mut watch = Background::start(&mut ring.command("watch ring.yaml --listen 127.0.0.1:0"));
    watch.until("cable n3 east - n1 west: up");
    let (agent, _) = ring
        .processes(2)
        .into_iter()
        .find(|(_, name)| name.starts_with("agent"))
        .unwrap();
    ring.sh(
        2,
        &format!("kill -STOP {agent}; sleep 5; kill -CONT {agent}; sleep 1"),
    );
    let flap = "while :; do tc qdisc add dev east0 root pfifo limit 0; sleep 1.4; tc qdisc del dev east0 root; sleep 0.5; done";
    let _flapping = Background::start(&mut ring.shell(3, flap));
    assert!(
        watch.until(": down").contains("cable n3 east - n1 west"),
        "{:?}",
        watch.seen
    );
}

#[test]
fn a_node_that_is_off_has_its_cables_judged_and_is_one_error() {
    let ring = Cluster::applied_ring(4);
    switch_off(&ring, 3);
    let run = ring
        .hopring("validate ring.yaml --no-latency --json")
        .exits(1)
        .says("it seems to be off")
        .json();
    let states = Vec::from_iter(
        support::items(&run["cables"])
            .iter()
            .filter_map(|cable| cable["state"].as_str()),
    );
    assert_eq!(states, ["up", "no-carrier", "no-carrier", "up"]);
    assert_eq!(
        (&run["verdict"], findings(&run, "error")),
        (&json!("fail"), vec!["node-unreachable n3".into()])
    );
}

#[test]
fn a_node_that_the_others_cannot_do_without_is_not_said_to_be_safe_to_switch_off() {
    let ring = Cluster::applied_ring(5);
    ring.hopring("heal ring.yaml --without n9 --yes")
        .exits(2)
        .says("no node \"n9\"");
    let ran = ring
        .hopring("heal ring.yaml --without n2,n4 --yes")
        .exits(1)
        .says("would leave these parts: n1, n5; and n3");
    assert!(!ran.stdout.contains("can be switched off"));
    let _servers = [1, 3, 5].map(|node| echo(&ring, node));
    assert!(all_reach_each_other(&ring, &[1, 3, 5]));
    // What is left is still judged.
    ring.sh(5, "ip link set east0 mtu 1500");
    assert_eq!(
        ring.hopring("validate ring.yaml --no-latency --json")
            .exits(1)
            .json()["verdict"],
        "fail"
    );
}

#[test]
fn a_node_without_a_port_or_a_record_is_named_and_the_others_are_still_healed() {
    for (fault, cause) in [
        ("ip link del west0", "there is no port west0"),
        (": >/var/lib/hopring/state.json", "is empty"),
    ] {
        let ring = Cluster::applied_ring(6);
        ring.sh(2, fault);
        let ran = ring
            .hopring("heal ring.yaml --yes --json")
            .exits(1)
            .says(cause)
            .says("The routes of n2 are left");
        assert_eq!(ran.json()["kind"], "error");
    }
    let ring = Cluster::applied_ring(6);
    ring.sh(1, ": >/var/lib/hopring/state.json");
    switch_off(&ring, 4);
    ring.hopring("heal ring.yaml --yes")
        .exits(1)
        .says("The routes of n1 are left");
    let _servers = [3, 5].map(|node| echo(&ring, node));
    assert!(all_reach_each_other(&ring, &[3, 5]));
}

#[test]
fn apply_keeps_the_detour_of_a_split_ring_and_a_node_aside_whatever_its_new_address() {
    let ring = Cluster::applied_ring(6);
    ["west0", "east0"]
        .iter()
        .for_each(|port| black_hole(&ring, 2, port, "add"));
    ring.hopring("heal ring.yaml --yes").exits(1);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    assert_eq!(way_out(&ring, 1, 3), "west0");

    ["west0", "east0"]
        .iter()
        .for_each(|port| black_hole(&ring, 2, port, "del"));
    ring.hopring("heal ring.yaml --without n3 --yes").exits(0);
    ring.write(
        "ring.yaml",
        "transit: routed\nroce: off\nports: {west: west0, east: east0}\nnodes: [n2, n3, n4, n5, n6, n1]",
    );
    ring.hopring("apply ring.yaml --yes --no-latency")
        .exits(1)
        .says("node-set-aside at n3");
    // n4 has the third address now.
    assert_eq!(way_out(&ring, 2, 3), "west0");
}

#[test]
fn a_node_whose_cables_return_before_its_ssh_is_restored_once_that_does() {
    let ring = Cluster::applied_ring(5);
    let whole = ring.witness();
    switch_off(&ring, 2);
    ring.hopring("heal ring.yaml --yes").exits(0);
    ring.sh(2, "ip link set west0 up; ip link set east0 up");
    ring.hopring("heal ring.yaml --yes")
        .exits(1)
        .says("The routes of n2 are left");
    switch_on(&ring, 2);
    ring.hopring("heal ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), whole);
}
