//! Cabling that is no ring, chain or switch. The kernel's own route lookups are the witness.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::support::{findings, items};

/// Cables the nodes and writes `mesh.yaml`. A node's ports are `p0` onwards. One more namespace holds the switches.
fn mesh(count: usize, cables: &[&[usize]]) -> Cluster {
    let cluster = Cluster::uncabled(count + 1);
    let mut used = vec![0; count + 1];
    let mut text = format!(
        "layout: mesh\nroce: off\nnodes: [{}]\ncables:\n",
        names(count).join(", ")
    );
    for (number, nodes) in cables.iter().enumerate() {
        let ends: Vec<(usize, String)> = nodes
            .iter()
            .map(|&node| (node, format!("p{}", (used[node], used[node] += 1).0)))
            .collect();
        if let [(near, near_port), (far, far_port)] = &ends[..] {
            cluster.join((*near, near_port), (*far, far_port));
        } else {
            cluster.sh(count + 1, &format!("ip link add sw{number} up type bridge"));
            for (node, port) in &ends {
                let uplink = format!("sw{number}n{node}");
                cluster.join((*node, port), (count + 1, &uplink));
                cluster.sh(
                    count + 1,
                    &format!("ip link set {uplink} mtu 9000 master sw{number} up"),
                );
            }
        }
        text += &format!(
            "  - [{}]\n",
            Vec::from_iter(ends.iter().map(|(node, port)| format!("n{node}:{port}"))).join(", ")
        );
    }
    cluster.write("mesh.yaml", &text);
    cluster
}

fn names(count: usize) -> Vec<String> {
    (1..=count).map(|node| format!("n{node}")).collect()
}

fn witness(cluster: &Cluster, count: usize) -> Vec<String> {
    let script = "ip -o link | grep -oE '[<,]UP|mtu [0-9]+'; ip -4 -o address; ip -4 route show table all; grep . /proc/sys/net/ipv4/conf/*/forwarding";
    (1..=count).map(|node| cluster.sh(node, script)).collect()
}

/// The port by which one node sends to another's node address.
fn way_out(cluster: &Cluster, from: usize, to: usize) -> String {
    let routes: Value =
        serde_json::from_str(&cluster.sh(from, &format!("ip -j route get 10.77.255.{to}")))
            .unwrap();
    routes[0]["dev"].as_str().unwrap().into()
}

/// Applies the file, and returns the most hops of any path. Every pair's node addresses must have carried TCP.
fn passes(cluster: &Cluster, count: usize) -> u64 {
    let run = cluster
        .hopring("apply mesh.yaml --yes --samples 3 --json")
        .exits(0)
        .json();
    assert_eq!(
        (
            run["hops_verified"].clone(),
            items(&run["node_paths"]).len()
        ),
        (true.into(), count * (count - 1) / 2)
    );
    assert!(
        items(&run["node_paths"])
            .iter()
            .chain(items(&run["paths"]))
            .all(|path| path["status"] == "pass")
    );
    items(&run["paths"])
        .iter()
        .filter_map(|path| path["hops"].as_u64())
        .max()
        .unwrap()
}

#[test]
fn a_full_mesh_is_healed_round_two_dead_cables_and_back_and_taken_down_as_it_was() {
    let cluster = mesh(4, &[&[1, 2], &[1, 3], &[1, 4], &[2, 3], &[2, 4], &[3, 4]]);
    let before = witness(&cluster, 4);
    assert_eq!(passes(&cluster, 4), 1);
    assert_eq!(
        [2, 3, 4].map(|to| way_out(&cluster, 1, to)),
        ["p0", "p1", "p2"]
    );
    cluster
        .hopring("apply mesh.yaml --yes --no-validate")
        .exits(0)
        .says("Nothing to change");

    let black_hole = |verb| {
        cluster.sh(
            1,
            &format!("for port in p0 p1; do tc qdisc {verb} dev $port root pfifo limit 0; done"),
        )
    };
    black_hole("add");
    let run = cluster
        .hopring("validate mesh.yaml --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(run["verdict"], "degraded");
    assert_eq!(
        findings(&run, "error"),
        ["cable-silent n1 p0", "cable-silent n1 p1"]
    );
    cluster
        .hopring("heal mesh.yaml --yes")
        .exits(0)
        .says("round the cables at n1 p0, n1 p1, and all answer");
    assert_eq!(
        [
            way_out(&cluster, 1, 2),
            way_out(&cluster, 1, 3),
            way_out(&cluster, 2, 1)
        ],
        ["p2"; 3]
    );
    black_hole("del");
    cluster
        .hopring("heal mesh.yaml --yes")
        .exits(0)
        .says("the short way");
    assert_eq!(way_out(&cluster, 1, 2), "p0");

    cluster.hopring("down mesh.yaml --yes").exits(0);
    assert_eq!(witness(&cluster, 4), before);
}

#[test]
fn a_ring_with_workstations_on_a_switch_is_discovered_applied_and_benched() {
    let cluster = mesh(6, &[&[1, 2], &[2, 3], &[3, 4], &[4, 1], &[1, 3, 5, 6]]);
    let found = cluster
        .hopring(&format!("discover {}", names(6).join(" ")))
        .exits(0)
        .says("layout: mesh");
    let lan = r#"["n1:p2", "n3:p2", "n5:p0", "n6:p0"]"#;
    let found = found
        .says(lan)
        .stdout
        .replace("roce: {soft: true}", "roce: off");
    cluster.write(
        "mesh.yaml",
        &found.replace(lan, &format!("{{ends: {lan}, mtu: 1500, roce: off}}")),
    );
    assert_eq!(passes(&cluster, 6), 2);
    assert!(
        cluster.sh(5, "ip link show p0").contains("mtu 1500")
            && cluster.sh(1, "ip link show p0").contains("mtu 9000")
    );
    assert_ne!(way_out(&cluster, 1, 3), "p2");

    cluster
        .hopring("bench mesh.yaml --rounds 1 --max-size 1K --out run.json")
        .exits(0)
        .says("switch ─┬");
    cluster.hopring("report run.json --html run.html").exits(0);
    cluster.hopring("compare run.json run.json").exits(0);
    cluster.sh(7, "ip link set sw4n6 nomaster");
    let run = cluster
        .hopring("validate mesh.yaml --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(
        (run["verdict"].as_str(), findings(&run, "error")),
        (Some("fail"), vec!["cable-silent n6 p0".into()])
    );
    cluster
        .hopring("heal mesh.yaml --yes")
        .exits(1)
        .says("2 parts: n1, n2, n3, n4, n5; and n6");
}

#[test]
fn a_star_fails_at_its_hub_when_that_stops_forwarding_and_swapped_plugs_are_named() {
    let cluster = mesh(4, &[&[1, 2], &[1, 3], &[1, 4]]);
    assert_eq!(passes(&cluster, 4), 2);
    cluster
        .hopring("heal mesh.yaml --yes")
        .exits(2)
        .says("no loop");
    cluster.sh(
        1,
        "ip rule add iif p1 to 10.77.2.2 prohibit; ip rule add iif p2 to 10.77.1.2 prohibit",
    );
    assert_eq!(
        cluster
            .hopring("validate mesh.yaml --no-latency --json")
            .exits(1)
            .json()["verdict"],
        "fail"
    );

    cluster.write(
        "swapped.yaml",
        "roce: off\nnodes: [n1, n2, n3, n4]\ncables: [[n1:p1, n2:p0], [n1:p0, n3:p0], [n1:p2, n4:p0]]",
    );
    let run = cluster
        .hopring("apply swapped.yaml --yes --no-latency --json")
        .exits(1);
    assert_eq!(
        findings(&run.says("Move the plug in n1 p1 to n1 p0").json(), "error"),
        ["miscabled n1 p1"]
    );
}

#[test]
fn a_torus_passes_between_all_its_nodes() {
    let node = |row: usize, column: usize| row % 3 * 4 + column % 4 + 1;
    let cables =
        Vec::from_iter((0..12).flat_map(|at| {
            [node(at / 4, at + 1), node(at / 4 + 1, at)].map(|next| [at + 1, next])
        }));
    assert_eq!(
        passes(
            &mesh(12, &Vec::from_iter(cables.iter().map(|cable| &cable[..]))),
            12
        ),
        3
    );
}
