use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::releases::Release;
use crate::support::{self, HOPRING, NETWORK_WITNESS, Ran, findings, items};

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const BENCH: &str = "bench test.yaml --rounds 2 --max-size 1 --out";

/// One binary, in the lab's folder and with the history that both share.
struct Controller {
    binary: String,
    dir: PathBuf,
}

impl Controller {
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(words.split(' '))
            .current_dir(&self.dir)
            .env("XDG_STATE_HOME", &self.dir);
        command
    }

    fn hopring(&self, words: &str) -> Ran {
        support::run(&mut self.command(words))
    }

    #[track_caller]
    fn sh(&self, node: &str, script: &str) -> String {
        support::run(
            self.command(&format!("lab exec . {node} -- sh -c"))
                .arg(script),
        )
        .exits(0)
        .stdout
    }

    fn witness(&self) -> [String; 3] {
        let files = "rdma link; ls /etc/systemd/system/hopring* /usr/local/libexec/* 2>&1";
        NODES.map(|node| self.sh(node, &format!("{files};{NETWORK_WITNESS}")))
    }

    fn reboot(&self, nodes: &[&str]) {
        std::thread::scope(|scope| {
            for node in nodes {
                scope.spawn(move || self.hopring(&format!("lab reboot . {node}")).exits(0));
            }
        });
    }
}

/// Only a baseline can tell that a node has rebooted.
fn rebooted(run: &Value) -> Vec<String> {
    findings(run, "info")
        .into_iter()
        .filter_map(|finding| Some(finding.strip_prefix("rebooted ")?.into()))
        .collect()
}

/// What an `apply` changed, besides putting this build's service on each node, which it must have done.
fn besides_the_service(applied: &Value) -> Vec<&Value> {
    let (restarts, others): (Vec<_>, Vec<_>) = items(&applied["changes"])
        .iter()
        .partition(|change| change["action"] == "restart");
    assert_eq!(restarts.len(), NODES.len(), "{applied}");
    others
}

/// A lab in which a release has applied a ring, rebooted it and benched it.
struct Upgrade {
    old: Controller,
    new: Controller,
    untouched: [String; 3],
}

impl Upgrade {
    fn start(release: Release) -> Self {
        let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("upgrade");
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir).unwrap();
        let [old, new] = [release.binary(), HOPRING.into()].map(|binary| Controller {
            binary,
            dir: dir.clone(),
        });
        let read = |name: &str| fs::read_to_string(dir.join(name)).unwrap();

        old.hopring(&format!(
            "lab up . --nodes 3 --owner {}",
            std::process::id()
        ))
        .exits(0);
        fs::write(
            dir.join("shared_config"),
            support::SHARED_LOGIN.to_owned() + &read("ssh_config"),
        )
        .unwrap();
        fs::write(
            dir.join("test.yaml"),
            read("topology.yaml").replace("./ssh_config", "./shared_config"),
        )
        .unwrap();
        let untouched = old.witness();
        old.hopring("apply test.yaml --yes --samples 3").exits(0);
        old.reboot(&NODES);
        assert_eq!(
            rebooted(
                &old.hopring("validate test.yaml --wait --no-latency --json")
                    .exits(0)
                    .json()
            ),
            NODES
        );
        old.hopring(&format!("{BENCH} old.json")).exits(0);
        Self {
            old,
            new,
            untouched,
        }
    }

    fn passes_against_the_releases_history(&self) {
        let new = &self.new;
        let run = new
            .hopring("validate test.yaml --no-latency --json")
            .exits(0)
            .json();
        assert_eq!(
            rebooted(&run),
            NODES,
            "the release's last good run is the baseline"
        );
        assert_eq!(findings(&run, "warning"), [""; 0]);
        assert_eq!(
            fs::read_dir(new.dir.join("hopring/runs")).unwrap().count(),
            1,
            "both keep one history"
        );
        let run = new
            .hopring("validate test.yaml --no-latency --baseline old.json --json")
            .exits(0)
            .json();
        assert!(rebooted(&run).is_empty());
    }

    fn reboot_compare_and_take_down(self) {
        let Self {
            old,
            new,
            untouched,
        } = self;
        new.reboot(&["n2"]);
        new.hopring("validate test.yaml --wait --no-latency")
            .exits(0);

        new.hopring(&format!("{BENCH} new.json")).exits(0);
        for controller in [&new, &old] {
            let comparison = controller
                .hopring("compare old.json new.json --json")
                .exits(0)
                .json();
            assert!(
                comparison["contests"][0]["small"]["difference"].is_number(),
                "{comparison}"
            );
        }
        let opened =
            |controller: &Controller| controller.hopring("report new.json --json").exits(0).json();
        let [by_old, by_new] = [&old, &new].map(opened);
        for key in ["verdict", "topology", "paths", "bench"] {
            assert!(
                support::holds(&by_new[key], &by_old[key]),
                "the release reads another {key}"
            );
        }

        new.hopring("lab cable . n1:west swap n1:east").exits(0);
        assert_eq!(
            new.hopring("lab counters . --json").exits(0).json()["cables"][0]["ends"][0],
            "n1:west"
        );
        new.hopring("lab recable . --layout ring").exits(0);
        new.hopring("down test.yaml --yes").exits(0);
        assert_eq!(new.witness(), untouched);
        new.hopring("lab down .").exits(0);
        assert!(!new.dir.join("lab-state").exists());
    }
}

#[test]
#[ignore = "needs the released binary and the lab"]
fn a_ring_that_the_first_release_set_up_is_applied_validated_compared_and_taken_down() {
    let upgrade = Upgrade::start(Release::First);
    let new = &upgrade.new;
    let applied = new.witness();
    let run = new
        .hopring("validate test.yaml --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), ["address-on-loopback"]);
    assert_eq!(items(&run["findings"]).len(), 1, "{}", run["findings"]);

    let run = new
        .hopring("apply test.yaml --yes --no-latency --json")
        .exits(0)
        .json();
    let changes = besides_the_service(&run);
    let moves_the_address = |change: &Value| {
        ["hopring0 ", "lo address "]
            .iter()
            .any(|slot| change["text"].as_str().unwrap()[2..].starts_with(slot))
    };
    assert!(
        changes.len() == 9 && changes.iter().copied().all(moves_the_address),
        "{changes:?}"
    );
    let without_it = |witness: [String; 3]| {
        witness.map(|text| {
            Vec::from_iter(
                text.lines()
                    .filter(|line| !line.contains("10.77.255.") || line.contains(" via "))
                    .map(str::to_owned),
            )
        })
    };
    assert_eq!(without_it(new.witness()), without_it(applied));
    upgrade.passes_against_the_releases_history();
    upgrade.reboot_compare_and_take_down();
}

#[test]
#[ignore = "needs the released binary and the lab"]
fn a_ring_that_the_second_release_healed_is_validated_applied_compared_and_taken_down() {
    let upgrade = Upgrade::start(Release::Second);
    let Upgrade { old, new, .. } = &upgrade;
    let applied = old.witness();
    upgrade.passes_against_the_releases_history();

    old.hopring("lab cable . n1:east cut").exits(0);
    old.hopring("heal test.yaml --yes").exits(0);
    let run = new.hopring("validate test.yaml --no-latency --json").json();
    assert_eq!(run["verdict"], "degraded", "{}", run["findings"]);
    let again = new
        .hopring("apply test.yaml --yes --no-validate --json")
        .exits(0)
        .json();
    assert!(besides_the_service(&again).is_empty(), "{again}");

    new.hopring("lab cable . n1:east mend").exits(0);
    support::eventually("the cable is taken back", || {
        let healed = new.hopring("heal test.yaml --yes --json");
        healed.code == 0 && items(&healed.json()["avoiding_all"]).is_empty()
    });
    assert_eq!(new.witness(), applied);
    upgrade.reboot_compare_and_take_down();
}
