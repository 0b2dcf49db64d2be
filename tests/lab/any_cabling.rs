//! Meshes, each in a lab of its own that `lab up --topology` boots.

use std::collections::BTreeSet;

use crate::rig::Lab;
use crate::support::{Mpi, findings, items};
use crate::transports;
use crate::witnesses::{perftest_agrees, proven, rdma};

/// n4 names one port by its MAC and one by its PCI address.
const FULL_MESH: &str = r#"
layout: mesh
nodes: [n1, n2, n3, n4]
cables:
  - [n1:east0, n2:west0]
  - [n2:east0, n3:west0]
  - [n3:east0, "n4:b8:ce:f6:00:00:04"]
  - [n4:east0, n1:west0]
  - [n1:cross0, n3:cross0]
  - [n2:cross0, "n4:3b:00.1"]
"#;

const RING_WITH_WORKSTATIONS: &str = "
layout: mesh
nodes: [n1, n2, n3, w1, w2]
cables:
  - [n1:east0, n2:west0]
  - [n2:east0, n3:west0]
  - [n3:east0, n1:west0]
  - {ends: [n1:lan0, n3:lan0, w1:eno1, w2:eno1], mtu: 1500, roce: off}
";

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_full_mesh_of_four_has_rdma_between_all_pairs() {
        let lab = Lab::of_file(FULL_MESH, &["n1", "n2", "n3", "n4"]);
        let script =
            "ip -br link; ip -br -4 address; ip -4 route show table all; ip rule; rdma link";
        let witness = || lab.everywhere(|node| lab.sh(node, script));
        let before = witness();
        assert!(
            before[3].contains("b8:ce:f6:00:00:04") && before[0].contains("cross0"),
            "{before:?}"
        );
        lab.hopring("lab recable . --layout ring")
            .exits(2)
            .says("topology file");
        lab.mend();

        let run = proven(&lab);
        let pairs: BTreeSet<_> = rdma(&run, "pass")
            .map(|path| (path["from"].as_str(), path["to"].as_str()))
            .collect();
        assert_eq!(pairs.len(), 12);
        let counters = lab.hopring("lab counters . --json").exits(0).json();
        let with_roce = items(&counters["cables"]).iter().filter(|cable| {
            items(&cable["flows"])
                .iter()
                .any(|flow| flow["kind"] == "roce")
        });
        assert_eq!(with_roce.count(), 6);
        perftest_agrees(&lab, &run);
        transports::own_cables(&lab, &Mpi::debians());

        let bench = lab
            .hopring("bench test.yaml --out run.json --rounds 1 --max-size 1 --json")
            .exits(0)
            .json();
        let over_rdma = items(&bench["bench"]["measurements"])
            .iter()
            .filter(|measured| measured["verb"] == "send");
        let timed: BTreeSet<_> = over_rdma
            .filter_map(|measured| {
                Some(BTreeSet::from([
                    measured["pair"]["from"].as_str()?,
                    measured["pair"]["to"].as_str()?,
                ]))
            })
            .collect();
        assert_eq!(timed.len(), 6, "{timed:?}");

        lab.write(
            "found.yaml",
            &lab.hopring("discover n1 n2 n3 n4 --ssh-config shared_config")
                .exits(0)
                .says("layout: mesh")
                .stdout,
        );
        let plan = lab.hopring("plan found.yaml --json").exits(0).json();
        assert!(
            items(&plan["nodes"])
                .iter()
                .all(|node| items(&node["ports"]).len() == 3),
            "{plan}"
        );

        lab.plug("n4:3b:00.1 cut");
        let run = lab.finds("cable-down n2 cross0");
        assert_eq!(
            (&run["verdict"], &run["findings"][0]["peer"]),
            (&"degraded".into(), &"n4".into())
        );
        lab.plug("n2:cross0 mend");

        lab.hopring("down test.yaml --yes").exits(0);
        assert_eq!(witness(), before);
        lab.discard();
    }

    #[test]
    #[ignore = "needs the lab"]
    fn a_ring_with_workstations_has_tcp_between_all_node_addresses() {
        let lab = Lab::of_file(RING_WITH_WORKSTATIONS, &["n1", "n2", "n3", "w1", "w2"]);
        lab.mend();
        let run = proven(&lab);
        assert_eq!(findings(&run, "warning"), [""; 0]);
        assert_eq!(
            items(&run["node_paths"])
                .iter()
                .filter(|path| path["status"] == "pass")
                .count(),
            10
        );
        assert_eq!(rdma(&run, "pass").count(), 6);

        let serve = "busybox nc -ll -p 7000 -e hostname </dev/null >/dev/null 2>&1 & until ss -ltn | grep -q 7000; do sleep 0.2; done";
        lab.everywhere(|node| lab.sh(node, serve));
        let ask = "timeout 60 bash -ec 'for id in 1 2 3 4 5; do read name </dev/tcp/10.77.255.$id/7000; echo $name; done'";
        // One at a time: nc queues two connections, and a silent client that it has no room for waits for ever.
        assert_eq!(
            Vec::from_iter(lab.nodes.iter().map(|node| lab.sh(node, ask))),
            ["n1\nn2\nn3\nw1\nw2\n"; 5]
        );

        // n2 has no port on the switch, so what it sends to w1 has passed through a neighbour.
        let counters = lab.hopring("lab counters . --json").exits(0).json();
        let uplink = items(&counters["cables"])
            .iter()
            .find(|cable| cable["ends"][0] == "w1:eno1")
            .unwrap();
        assert_eq!(uplink["ends"][1], "switch");
        assert!(
            items(&uplink["flows"])
                .iter()
                .any(|flow| flow["source"] == "10.77.255.2" && flow["kind"] == "tcp")
        );
        lab.discard();
    }
}
