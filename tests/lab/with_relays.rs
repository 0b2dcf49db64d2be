//! `transit: relay` on the model of a ConnectX-7. Its driver's own counts of tags and drops are the witnesses.

use serde_json::Value;

use crate::pairs;
use crate::rig::{Lab, Rig};
use crate::support::{Mpi, eventually, findings, items};

const CHAIN: &str =
    "layout: chain\ntransit: relay\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3]";
const PARAMETERS: &str = "cd /sys/module/labnic/parameters";

/// The rules that the node's card has, has ever been given, and has seen left behind.
fn tags(lab: &Rig, node: &str) -> String {
    let script = format!("{PARAMETERS}; cat tags_held tags_made tags_abandoned | xargs");
    lab.sh(node, &script).trim().into()
}

fn relayed(run: &Value) -> Vec<&Value> {
    let paths = items(&run["paths"]).iter();
    paths
        .filter(|path| path["transport"] == "rdma" && path["hops"] == 2)
        .collect()
}

fn applied_chain() -> (Lab, Vec<String>) {
    let lab = Lab::of_file(CHAIN, &["n1", "n2", "n3"]);
    let before = lab.witness();
    lab.mend();
    (lab, before)
}

#[test]
#[ignore = "needs the lab"]
fn rdma_crosses_a_relay_whose_tags_last_from_apply_to_down() {
    let (lab, before) = applied_chain();
    let run = lab.hopring("validate test.yaml --samples 3 --json");
    let run = run.exits(0).json();
    assert_eq!(findings(&run, "warning"), [""; 0]);
    assert_eq!(relayed(&run).len(), 2);
    for path in relayed(&run) {
        assert!(
            path["required"] == true && path["latency_us"]["p50"].is_number(),
            "{path}"
        );
    }
    let filters = lab.sh("n2", "tc filter show dev west0 ingress");
    assert!(
        filters.contains("88b5") && filters.contains("skip_sw"),
        "{filters}"
    );

    assert_eq!(tags(&lab, "n1"), "2 2 0");
    lab.describe("mtu: 8000");
    lab.mend();
    lab.sh("n1", "systemctl restart hopring");
    lab.await_keeper("n1");
    assert_eq!(tags(&lab, "n1"), "2 2 0");

    lab.sh(
        "n1",
        &format!("{PARAMETERS}; echo Y >refuse_tags; systemctl stop 'hopring-tags-*'"),
    );
    lab.mend();
    let run = lab.finds("relay-refused n1");
    assert!(
        run["findings"]
            .to_string()
            .contains("mlx5dv_create_flow failed: Operation not supported")
    );
    lab.sh("n1", &format!("{PARAMETERS}; echo N >refuse_tags"));
    eventually("the tags are back", || tags(&lab, "n1") == "2 4 0");

    lab.hopring("down test.yaml --yes").exits(0);
    assert_eq!(tags(&lab, "n1"), "0 4 0");
    assert_eq!(lab.witness(), before);
    lab.discard();
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_relay_that_overflows_or_refuses_leaves_jobs_a_routed_fabric() {
        let (lab, _) = applied_chain();
        let mpi = Mpi::debians();
        pairs::install(&lab);
        pairs::have_rdma(&lab, &mpi, "--nodes n1,n3", "12", &[2]);
        // Its UCX cannot choose a port by the routes.
        pairs::have_rdma(&lab, &mpi, "", "12 23", &[1]).says("use an MPI with UCX 1.19 or later");

        lab.sh(
            "n2",
            &format!("{PARAMETERS}; echo 20 >relay_mbit; echo 100000 >relay_bytes"),
        );
        let run = lab.hopring("validate test.yaml --samples 3 --no-baseline --json");
        assert_eq!(findings(&run.exits(0).json(), "warning"), ["relay-slow n2"]);
        assert_ne!(
            lab.sh("n2", &format!("{PARAMETERS}; cat relay_drops")),
            "0\n"
        );
        let small = "--mpi --nodes n1,n3 --json -- patterns halo 40";
        let ran = lab.hopring(&format!("run test.yaml {small}")).exits(0);
        assert_eq!(ran.json()["transport"], "tcp");
        let insisted = ran.advice("give hopring run --transport rdma", "test.yaml");
        let ran = lab.hopring(&format!("{insisted} {small}")).exits(0);
        assert_eq!(ran.json()["transport"], "rdma");
        lab.sh("n2", &format!("{PARAMETERS}; echo 0 >relay_mbit"));

        let short_ways = "pref 1 to 10.77.254.0/24 blackhole";
        lab.sh("n3", &format!("ip rule add {short_ways}"));
        let run = lab.hopring("validate test.yaml --no-latency");
        run.exits(1).says("not between their short-way addresses");
        lab.sh("n3", &format!("ip rule del {short_ways}"));

        lab.hopring("down test.yaml --yes").exits(0);
        lab.describe("roce: {soft: true, trust: dscp}");
        lab.mend();
        let run = lab.finds("relay-refused n2");
        assert!(
            run["findings"]
                .to_string()
                .contains("refuses the relay's tc filters")
        );
        pairs::have_rdma(&lab, &mpi, "", "12 23", &[1]);
        lab.discard();
    }
}
