use crate::cluster::Cluster;
use crate::releases::Release;
use crate::support::{self, findings, items};

const BENCH: &str = "bench ring.yaml --rounds 2 --max-size 1 --out";
const VALIDATE: &str = "validate ring.yaml --no-latency --no-bandwidth --json";

#[test]
#[ignore = "needs the released binaries"]
fn a_ring_that_the_second_release_applied_benched_and_healed_goes_on_as_it_is() {
    let ring = Cluster::ring(4);
    let untouched = ring.witness();
    let old = |words: &str| support::run(&mut ring.command_of(&Release::Second.binary(), words));
    old("apply ring.yaml --yes --no-validate").exits(0);
    old(&format!("{BENCH} old.json")).exits(0);
    let applied = ring.witness();
    ring.sh(1, "tc qdisc add dev east0 root pfifo limit 0");
    ring.sh(2, "tc qdisc add dev west0 root pfifo limit 0");
    old("heal ring.yaml --yes").exits(0);
    let healed = ring.witness();
    assert_ne!(healed, applied);

    let by_old = old(VALIDATE);
    let by_new = ring.hopring(VALIDATE).exits(by_old.code).json();
    assert_eq!(by_new["verdict"], "degraded");
    assert_eq!(
        findings(&by_new, "error"),
        findings(&by_old.json(), "error")
    );
    let again = ring
        .hopring("apply ring.yaml --yes --no-validate --json")
        .exits(0)
        .json();
    assert!(items(&again["changes"]).is_empty(), "{again}");
    assert_eq!(ring.witness(), healed);

    ring.sh(1, "tc qdisc del dev east0 root");
    ring.sh(2, "tc qdisc del dev west0 root");
    ring.hopring("heal ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), applied);
    support::eventually("the ring passes", || ring.hopring(VALIDATE).code == 0);
    ring.hopring(&format!("{BENCH} new.json")).exits(0);
    let comparison = ring
        .hopring("compare old.json new.json --json")
        .exits(0)
        .json();
    assert!(
        comparison["contests"][0]["small"]["difference"].is_number(),
        "{comparison}"
    );

    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), untouched);
}

#[test]
#[ignore = "needs the released binaries"]
fn a_healed_ring_of_either_release_is_taken_down_without_an_apply() {
    for release in [Release::First, Release::Second] {
        let ring = Cluster::ring(3);
        let untouched = ring.witness();
        let old = |words| support::run(&mut ring.command_of(&release.binary(), words));
        old("apply ring.yaml --yes --no-validate").exits(0);
        ring.sh(1, "tc qdisc add dev east0 root pfifo limit 0");
        ring.sh(2, "tc qdisc add dev west0 root pfifo limit 0");
        let applied = ring.witness();
        old("heal ring.yaml --yes").exits(0);
        assert_ne!(ring.witness(), applied);
        ring.hopring("down ring.yaml --yes")
            .exits(0)
            .says("as they were");
        assert_eq!(ring.witness(), untouched);
    }
}
