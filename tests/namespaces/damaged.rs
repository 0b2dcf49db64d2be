//! A node whose state file or journal is empty, cut short or missing.

use crate::cluster::Cluster;
use crate::support::findings;

const HARMS: [&str; 5] = [
    ": >state.json",
    "truncate -s 500 state.json",
    "rm state.json",
    ": >journal.json",
    "head -c 99 state.json >journal.json",
];

fn harmed(harm: &str) -> (Cluster, Vec<String>) {
    let ring = Cluster::applied_ring(3);
    let applied = ring.witness();
    ring.sh(2, &format!("cd /var/lib/hopring; {harm}"));
    (ring, applied)
}

#[test]
fn it_has_a_finding_of_its_own_and_apply_recovers_and_keeps_the_file() {
    for harm in HARMS {
        let (ring, applied) = harmed(harm);
        let sizes = |files| {
            ring.sh(
                2,
                &format!(
                    "cd /var/lib/hopring; find . -size -2 -type f -name '{files}' -printf '%s\n'"
                ),
            )
        };
        let damaged = sizes("*.json");
        let run = ring
            .hopring("validate ring.yaml --no-latency --json")
            .exits(1)
            .json();
        assert_eq!(findings(&run, "error"), ["state-damaged n2"], "{harm}");
        ring.hopring("apply ring.yaml --yes --no-latency").exits(0);
        assert_eq!(sizes("*.json.damaged-*"), damaged, "{harm}");
        ring.sh(2, "mv /var/lib/hopring/*.damaged-* /run || true");
        assert_eq!(ring.witness(), applied, "{harm}");
        let down = ring.hopring("down ring.yaml --yes").exits(0);
        assert_eq!(
            down.stdout.contains("as they were"),
            harm.ends_with("journal.json"),
            "{harm}"
        );
    }
}

#[test]
fn down_removes_what_it_recognises_and_says_what_it_could_not_know() {
    for harm in &HARMS[..3] {
        let (ring, _) = harmed(harm);
        let down = ring
            .hopring("down ring.yaml --yes")
            .exits(0)
            .says("n2: its record was lost")
            .says("east0 mtu 9000");
        assert!(
            !down
                .says("east0 forwarding 1")
                .stdout
                .contains("as they were")
        );
        let left = ring.sh(2, "ip -4 address; ip -4 route show table all; ip link");
        assert!(
            !left.contains("10.77.") && !left.contains("hopring0"),
            "{left}"
        );
        assert_eq!(
            ring.sh(2, "ls /var/lib/hopring 2>&1 | grep -c damaged || true") == "1\n",
            !harm.starts_with("rm")
        );
    }
}
