use crate::rig::Lab;
use crate::support::findings;

/// The best path on the ring is one cable, and the path through the switch two.
/// Nearly all of the time is spent waiting for the delays, so one transport is measured and not two.
#[test]
#[ignore = "needs the lab"]
fn compare_finds_a_known_difference_between_layouts_and_none_between_two_runs_of_one() {
    let mut lab = Lab::take();
    let bench = |lab: &Lab, delay: u32, runs: &[&str]| {
        lab.describe("roce: off");
        lab.mend();
        lab.nodes
            .iter()
            .for_each(|node| lab.plug(&format!("{node}:east delay {delay}")));
        for run in runs {
            let bench = format!("bench test.yaml --out {run} --rounds 3 --max-size 1 --json");
            // Such a delay also holds the streams far under their links' speed.
            let errors = findings(&lab.hopring(&bench).exits(1).json(), "error");
            assert!(
                errors
                    .iter()
                    .all(|error| error.starts_with("bandwidth-low")),
                "{errors:?}"
            );
        }
    };
    lab.cable("switch", 2);
    bench(&lab, 18, &["switch.json"]);
    lab.cable("tc", 2);
    bench(&lab, 20, &["ring.json", "again.json"]);

    let small = |runs: &str| {
        lab.hopring(&format!("compare {runs} --json"))
            .exits(0)
            .json()["contests"][0]["small"]
            .clone()
    };
    let contest = small("ring.json switch.json");
    assert_eq!(contest["winner"], "ring.json", "{contest}");
    assert!(
        (12.8e3..19.2e3).contains(&contest["difference"].as_f64().unwrap()),
        "{contest}"
    );
    assert!(small("ring.json again.json")["winner"].is_null());
}
