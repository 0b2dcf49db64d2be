use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::Lab;
use crate::support::{Mpi, findings, items};
use crate::transports;

const MSTCONFIG: &str = "mstconfig -d 0000:00:04.0";

fn hops(run: &Value, required: bool) -> BTreeSet<u64> {
    let passed = items(&run["paths"])
        .iter()
        .filter(|p| p["transport"] == "rdma" && p["status"] == "pass" && p["required"] == required);
    passed.map(|path| path["hops"].as_u64().unwrap()).collect()
}

/// One test, as each step needs the reboots of the one before. Its name puts it last, as it uses the lab up.
#[test]
#[ignore = "needs the lab"]
fn host_chaining_from_the_first_apply_to_leaving_it() {
    let mut lab = Lab::take();
    lab.cable("firmware", 4);
    let chaining = |lab: &Lab| {
        lab.sh(
            "n1",
            &format!("{MSTCONFIG} -e q HOST_CHAINING_MODE | tail -1 | tr -s ' '"),
        )
    };
    lab.hopring("plan test.yaml")
        .exits(0)
        .says("HOST_CHAINING_MODE: 0 -> 1")
        .says("<< FIRMWARE");
    let waiting = lab.hopring("apply test.yaml --yes").exits(4);
    let reboot = waiting.advice("run hopring apply --reboot", "test.yaml");
    assert!(chaining(&lab).contains("DISABLED(0) DISABLED(0) BASIC(1)"));
    lab.down(0);
    assert!(!chaining(&lab).contains("BASIC"));

    // Nobody has published what a card does with these frames, so both ways are tried: first the kind one.
    let kind = "lab model . --deliver-sibling --keep-lldp";
    lab.hopring(kind).exits(0);
    let run = lab
        .hopring(&format!("{reboot} --no-latency --json"))
        .exits(0)
        .json();
    assert_eq!(
        (hops(&run, true), hops(&run, false).len()),
        (BTreeSet::from([1, 2, 3]), 3)
    );

    transports::layer_2_ring(&lab, &Mpi::debians())
        .says("With UCX 1.19 or later each pair would take the shorter way");

    lab.hopring("lab model .").exits(0);
    let run = lab.validate(0);
    assert_eq!(
        (
            &run["hops_verified"],
            hops(&run, true).len(),
            hops(&run, false).len()
        ),
        (&true.into(), 3, 0)
    );
    transports::ring_without_same_port_paths(&lab, &Mpi::debians());
    for swap in ["n2:west swap n3:west", "n2:west swap n4:west"] {
        lab.plug(swap);
    }
    // Every probe passes on a ring in the wrong order. Only the counters tell.
    assert_eq!(hops(&lab.finds("miscabled n2 west"), true).len(), 3);
    lab.cable("firmware", 4);

    lab.sh(
        "n3",
        &format!("{MSTCONFIG} -y set HOST_CHAINING_MODE=0 'HOST_CHAINING_DESCRIPTORS[0]=0'"),
    );
    lab.hopring("lab reboot . n3").exits(0);
    lab.await_keeper("n3");
    let run = lab.finds("chaining-off n3");
    assert_eq!(findings(&run, "warning"), ["chaining-no-buffer n3"]);

    lab.sh(
        "n3",
        &format!(
            "{MSTCONFIG} -y set LINK_TYPE_P1=1 LINK_TYPE_P2=1 'HOST_CHAINING_DESCRIPTORS[0]=10'"
        ),
    );
    lab.down(4);
    lab.hopring("lab reboot . n3").exits(0);
    lab.hopring("plan test.yaml")
        .exits(2)
        .says("ib0 (in InfiniBand mode, at 0000:00:04.0)");
    lab.describe("nodes: [n1, n2, {name: n3, west: \"00:04.0\", east: \"00:04.1\"}, n4]");
    lab.sh("n3", "touch /var/lib/lab-firmware/needs-power-cycle");
    lab.hopring("apply test.yaml --yes --reboot")
        .exits(4)
        .says("n3: still pending after a reboot. Power cycle it");
    lab.sh("n3", "rm /var/lib/lab-firmware/needs-power-cycle");
    lab.hopring("apply test.yaml --yes --reboot --no-latency")
        .exits(0);

    lab.cable("tc", 4);
    lab.hopring("apply test.yaml --yes")
        .exits(4)
        .says("HOST_CHAINING_MODE: 1 -> 0");
    assert!(chaining(&lab).contains("BASIC(1) DISABLED(0)"));
    lab.down(4).says("LINK_TYPE_P1: 2 -> 1");
    lab.discard();
}
