use crate::rig::Lab;
use crate::support::{findings, items};

#[test]
#[ignore = "needs the lab"]
fn added_delay_shows_in_the_fit_and_only_on_the_paths_that_cross_it() {
    let lab = Lab::with("tc", 3);
    let timed = |options: &str, exit| {
        lab.hopring(&format!(
            "validate test.yaml --samples 3 --no-bandwidth --json {options}"
        ))
        .exits(exit)
        .json()
    };
    let plain = timed("--no-baseline --out plain.json", 0);
    lab.plug("n2:east delay 30");
    let one = timed("--baseline plain.json", 1);
    assert!(
        findings(&one, "error").contains(&"latency-regressed n2 east".into()),
        "{}",
        one["findings"]
    );
    for (path, before) in items(&one["paths"])
        .iter()
        .zip(items(&plain["paths"]))
        .filter(|(path, _)| path["required"] == true)
    {
        let rise = path["latency_us"]["min"].as_f64().unwrap()
            - before["latency_us"]["min"].as_f64().unwrap();
        assert_eq!(
            rise > 15e3,
            items(&path["cables"]).contains(&1.into()),
            "{path}"
        );
    }
    ["n1", "n3"]
        .iter()
        .for_each(|node| lab.plug(&format!("{node}:east delay 30")));
    let all = timed("--no-baseline", 0);
    for (fit, before) in items(&all["chain"]).iter().zip(items(&plain["chain"])) {
        let rise = fit["per_hop_us"].as_f64().unwrap() - before["per_hop_us"].as_f64().unwrap();
        assert!((24e3..36e3).contains(&rise), "{fit}");
    }
    assert_eq!(items(&all["chain"]).len(), 2);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_healthy_ring_gives_no_error_or_warning_twenty_times_in_a_row() {
        let lab = Lab::with("tc", 3);
        for round in 0..20 {
            // The first sets the baseline that the others are held against. Every fifth is timed.
            let options = [
                if round == 0 { " --no-baseline" } else { "" },
                if round % 5 == 0 {
                    " --samples 20"
                } else {
                    " --no-latency"
                },
            ]
            .concat();
            let run = lab
                .hopring(&format!("validate test.yaml --json{options}"))
                .exits(0)
                .json();
            assert_eq!(
                findings(&run, "warning"),
                [""; 0],
                "round {round}: {:#}",
                run["findings"]
            );
        }
    }
}
