use std::os::unix::fs::PermissionsExt;

use crate::pairs;
use crate::rig::Lab;
use crate::support::{self, findings};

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

/// The ring's cards chain, so leaving it takes a reboot. The commands get `--yes` in place of a typed answer.
#[test]
#[ignore = "needs the lab"]
fn the_readmes_comparison_works_word_for_word_from_a_chained_ring() {
    let mut lab = Lab::unconfigured("firmware", 4);
    lab.write("ring.yaml", &lab.read("admin.yaml"));
    let typed = |lab: &Lab, words: &str| support::run_within(1500, &lab.command(words));
    typed(&lab, "apply ring.yaml --reboot --yes").exits(0);
    pairs::install_program(&lab, "jobs");
    lab.write(
        "solver",
        "#!/bin/sh\nexec /usr/local/bin/jobs solver 20 200\n",
    );
    std::fs::set_permissions(lab.dir.join("solver"), PermissionsExt::from_mode(0o755)).unwrap();

    let readme = include_str!("../../README.md");
    let block = readme.split("Is a switch worth it?").nth(1).unwrap();
    let mut last = None;
    for line in block.split("```").nth(1).unwrap().lines().skip(1) {
        let words = line
            .split('#')
            .next()
            .unwrap()
            .trim()
            .strip_prefix("hopring ")
            .unwrap();
        let ran = match words.split(' ').next().unwrap() {
            "apply" => {
                lab.cable("switch", 4);
                lab.describe("name: cx5-roce-switch");
                lab.write("switch.yaml", &lab.read("admin.yaml"));
                typed(&lab, &format!("{words} --yes"))
                    .exits(0)
                    .says("Rebooting n1, n2, n3, n4.")
            }
            "forecast" => typed(&lab, words).exits(0).says("On a RoCE switch"),
            _ => typed(&lab, words).exits(0),
        };
        eprintln!("$ {line}\n{}{}", ran.stderr, ran.stdout);
        last = Some(ran);
    }
    last.unwrap().says("Your job: ");
    assert!(lab.read("answer.html").contains("The ring over RDMA"));
    let both = lab
        .hopring("compare ring.json ring.json:tcp --json")
        .exits(0)
        .json();
    assert!(both["contests"][0]["job"]["rounds"][1].as_u64() >= Some(3));
    lab.down(0);
}
