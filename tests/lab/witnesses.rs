//! Holds what a validation says against the panel's counters and perftest.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::Rig;
use crate::support::items;

fn port<'a>(nodes: &'a Value, name: &Value, side: &Value) -> &'a Value {
    let node = items(nodes)
        .iter()
        .find(|node| node["name"] == *name)
        .unwrap();
    items(&node["ports"])
        .iter()
        .find(|port| port["side"] == *side)
        .unwrap()
}

fn address<'a>(run: &'a Value, path: &Value, end: &str) -> &'a str {
    let port = port(
        &run["topology"]["nodes"],
        &path[end],
        &path[format!("{end}_side")],
    );
    port["address"].as_str().unwrap().split('/').next().unwrap()
}

/// Validates, and holds each path that passed against the frames that the panel carried.
pub fn proven(lab: &Rig) -> Value {
    lab.hopring("lab counters . --reset").exits(0);
    let run = lab.validate(0);
    let counters = lab.hopring("lab counters . --json").exits(0).json();
    for path in items(&run["paths"])
        .iter()
        .filter(|path| path["status"] == "pass")
    {
        let (ends, kind) = (
            BTreeSet::from(["from", "to"].map(|end| address(&run, path, end))),
            if path["transport"] == "rdma" {
                "roce"
            } else {
                "tcp"
            },
        );
        let is_its = |flow: &Value| {
            flow["kind"] == kind
                && BTreeSet::from(["source", "destination"].map(|end| flow[end].as_str().unwrap()))
                    == ends
        };
        let cables = (0..)
            .zip(items(&counters["cables"]))
            .filter(|(_, cable)| items(&cable["flows"]).iter().any(is_its));
        let crossed: BTreeSet<u64> = cables.map(|(number, _)| number).collect();
        assert_eq!(
            crossed,
            items(&path["cables"])
                .iter()
                .map(|cable| cable.as_u64().unwrap())
                .collect(),
            "{path}"
        );
    }
    assert_eq!(run["hops_verified"], true);
    run
}

pub fn rdma<'a>(run: &'a Value, status: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&run["paths"])
        .iter()
        .filter(move |path| path["transport"] == "rdma" && path["status"] == status)
}

/// perftest crosses the longest required RDMA path too, with the devices and GID indexes reported.
pub fn perftest_agrees(lab: &Rig, run: &Value) {
    let path = rdma(run, "pass")
        .filter(|path| path["required"] == true)
        .max_by_key(|path| path["hops"].as_u64())
        .unwrap();
    let command = |end: &str, tcp_port: u16| {
        let rdma = &port(
            &run["environment"],
            &path[end],
            &path[format!("{end}_side")],
        )["rdma"];
        format!(
            "timeout 30 ib_send_lat -e -F -n 5 -d {} -x {} -p {tcp_port}",
            rdma["device"], rdma["gid_index"]
        )
    };
    let attempt = |tcp_port| {
        let listens = format!(
            "timeout 30 sh -c 'until ss -ltn | grep -q {tcp_port}; do sleep 0.2; done' || true"
        );
        lab.sh(
            path["to"].as_str().unwrap(),
            &format!("{} >/dev/null 2>&1 & {listens}", command("to", tcp_port)),
        );
        let client = format!(
            "{} {} 2>&1; ",
            command("from", tcp_port),
            address(run, path, "to")
        );
        lab.sh(
            path["from"].as_str().unwrap(),
            &format!("set +e; {client} echo exit $?"),
        )
    };
    // perftest hangs now and then on Soft-RoCE, and is then run again. Any other failure counts.
    let output = (18515..18518)
        .map(attempt)
        .find(|output| !output.ends_with("exit 124\n"))
        .expect("perftest ends");
    assert!(
        output.contains("t_typical") && output.ends_with("exit 0\n"),
        "{output}"
    );
}
