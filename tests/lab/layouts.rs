use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::{Lab, Rig};
use crate::support::{findings, items};

fn port<'a>(nodes: &'a Value, name: &Value, side: &Value) -> &'a Value {
    let node = items(nodes).iter().find(|node| node["name"] == *name).unwrap();
    items(&node["ports"]).iter().find(|port| port["side"] == *side).unwrap()
}

fn address<'a>(run: &'a Value, path: &Value, end: &str) -> &'a str {
    let port = port(&run["topology"]["nodes"], &path[end], &path[format!("{end}_side")]);
    port["address"].as_str().unwrap().split('/').next().unwrap()
}

/// Validates, and holds each path that passed against the frames that the panel carried.
fn proven(lab: &Rig) -> Value {
    lab.hopring("lab counters . --reset").exits(0);
    let run = lab.validate(0);
    let counters = lab.hopring("lab counters . --json").exits(0).json();
    for path in items(&run["paths"]).iter().filter(|path| path["status"] == "pass") {
        let (ends, kind) = (
            BTreeSet::from(["from", "to"].map(|end| address(&run, path, end))),
            if path["transport"] == "rdma" { "roce" } else { "tcp" },
        );
        let is_its = |flow: &Value| {
            flow["kind"] == kind
                && BTreeSet::from(["source", "destination"].map(|end| flow[end].as_str().unwrap())) == ends
        };
        let cables =
            (0..).zip(items(&counters["cables"])).filter(|(_, cable)| items(&cable["flows"]).iter().any(is_its));
        let crossed: BTreeSet<u64> = cables.map(|(number, _)| number).collect();
        assert_eq!(crossed, items(&path["cables"]).iter().map(|cable| cable.as_u64().unwrap()).collect(), "{path}");
    }
    assert_eq!(run["hops_verified"], true);
    run
}

fn rdma<'a>(run: &'a Value, status: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&run["paths"]).iter().filter(move |path| path["transport"] == "rdma" && path["status"] == status)
}

/// perftest crosses the longest required RDMA path too, with the devices and GID indexes reported.
fn perftest_agrees(lab: &Rig, run: &Value) {
    let path =
        rdma(run, "pass").filter(|path| path["required"] == true).max_by_key(|path| path["hops"].as_u64()).unwrap();
    let command = |end: &str, tcp_port: u16| {
        let rdma = &port(&run["environment"], &path[end], &path[format!("{end}_side")])["rdma"];
        format!("timeout 30 ib_send_lat -e -F -n 5 -d {} -x {} -p {tcp_port}", rdma["device"], rdma["gid_index"])
    };
    let attempt = |tcp_port| {
        let listens = format!("timeout 30 sh -c 'until ss -ltn | grep -q {tcp_port}; do sleep 0.2; done' || true");
        lab.sh(path["to"].as_str().unwrap(), &format!("{} >/dev/null 2>&1 & {listens}", command("to", tcp_port)));
        let client = format!("{} {} 2>&1; ", command("from", tcp_port), address(run, path, "to"));
        lab.sh(path["from"].as_str().unwrap(), &format!("set +e; {client} echo exit $?"))
    };
    // perftest hangs now and then on Soft-RoCE, and is then run again. Any other failure counts.
    let output = (18515..18518).map(attempt).find(|output| !output.ends_with("exit 124\n")).expect("perftest ends");
    assert!(output.contains("t_typical") && output.ends_with("exit 0\n"), "{output}");
}

#[test]
#[ignore = "needs the lab"]
fn a_tc_ring_is_applied_through_sudo_proven_and_taken_down_again() {
    let lab = Lab::unconfigured("tc", 4);
    // So n1 is refused, and then sent the agent, as on a first login.
    lab.sh("n1", "rm -r /var/cache/hopring");
    let before = lab.witness();
    for (user, cause) in [("nosudo", "n1: sudo wants a password"), ("stranger", "n1: ssh refused the key")] {
        lab.describe_for(user);
        lab.hopring("apply other.yaml --yes").exits(3).says(cause);
    }
    let applied = lab.hopring("apply topology.yaml --yes --samples 3 --json").exits(0).json();
    assert!(items(&applied["paths"]).iter().all(|path| path["latency_us"]["p50"].as_f64() > Some(0.0)));
    assert!(findings(&applied, "info").contains(&"tc-software".into()));
    assert!(lab.sh("n2", "tc filter show dev west0 ingress").contains("Egress Redirect to device east0"));
    assert!(lab.sh("n1", "ip route get 10.77.0.5").contains("dev east0 src 10.77.0.2"));

    let run = proven(&lab);
    assert_eq!(
        (rdma(&run, "pass").count(), rdma(&run, "pass").filter(|path| path["rdma_cm"]["status"] == "pass").count()),
        (48, 4)
    );
    let indexes = items(&run["environment"]).iter().map(|node| node["ports"][0]["rdma"]["gid_index"].as_u64());
    assert_eq!(indexes.collect::<BTreeSet<_>>().len(), 4, "each node's GID has an index of its own");
    perftest_agrees(&lab, &run);
    assert_eq!(items(&lab.hopring("plan test.yaml --json").exits(0).json()["changes"]).len(), 0);
    lab.down(0);
    assert_eq!(lab.witness(), before);
}

#[test]
#[ignore = "needs the lab"]
fn a_routed_ring_passes_with_tcp_only_past_a_neighbour() {
    let lab = Lab::with("routed", 4);
    let run = proven(&lab);
    assert!(rdma(&run, "pass").all(|path| path["hops"] == 1));
    assert_eq!(rdma(&run, "fail").filter(|path| path["required"] == false && path["reason"].is_string()).count(), 16);
    assert_eq!(
        items(&run["paths"]).iter().filter(|path| path["transport"] == "tcp" && path["status"] == "pass").count(),
        24
    );
    perftest_agrees(&lab, &run);
}

#[test]
#[ignore = "needs the lab"]
fn a_chain_and_a_switch_are_proven_discovered_and_leave_nothing_in_the_ring_after_them() {
    let mut lab = Lab::with("tc", 3);
    let ring = lab.unordered_witness();
    for layout in ["chain", "switch"] {
        if layout == "switch" {
            // The chain's last node has another port in it, so both fabrics would stand there.
            lab.down(0);
        }
        lab.apply(layout, 3);
        let run = proven(&lab);
        assert_eq!(rdma(&run, "pass").count(), 6);
        perftest_agrees(&lab, &run);
        lab.hopring("discover n3 n1 n2 --ssh-config shared_config").exits(0).says(&format!("layout: {layout}"));
    }
    lab.plug("n2:uplink blackhole");
    lab.finds("cable-silent n2 uplink");
    lab.apply("tc", 3);
    assert_eq!(lab.unordered_witness(), ring);
}

#[test]
#[ignore = "needs the lab"]
fn a_ring_with_swapped_plugs_or_nodes_in_another_order_is_told_so_and_discovered() {
    let mut lab = Lab::with("tc", 4);
    lab.plug("n3:west swap n3:east");
    let run = lab.finds("miscabled n3 west");
    assert!(run["findings"][0]["fix"].as_str().unwrap().contains("the plug in n3 west to n3 east"));
    for swap in ["n3:west swap n3:east", "n2:west swap n3:west", "n2:west swap n4:west"] {
        lab.plug(swap);
    }
    let run = lab.finds("miscabled n2 west");
    assert!(
        run["findings"][0]["fix"].as_str().unwrap().contains("the plug in n3 west to n2 west"),
        "{}",
        run["findings"][0]
    );
    assert!(run["hops_verified"] == false && items(&run["chain"]).is_empty());

    let found = lab.hopring("discover n1 n2 n3 n4 --ssh-config shared_config").exits(0).stdout;
    lab.write("found.yaml", &found);
    let run = lab.hopring("apply found.yaml --yes --no-latency --json").exits(0).json();
    assert_eq!(
        items(&run["environment"]).iter().map(|node| &node["name"]).collect::<Vec<_>>(),
        ["n1", "n3", "n2", "n4"]
    );
    lab.disturb();
}
