//! The steps of one history, and what must hold after each.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::fabric::Fabric;
use super::model::{Cable, Fault, Model, Pairs};
use super::witness;
use crate::support::{self, Background, Ran, items};

const STEPS: usize = 7;
/// `watch` takes a cable back after 10 s, and gives a node that has booted 15 s.
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
enum Step {
    Harm(Cable, Fault),
    Mend(Cable),
    SwitchOff(usize),
    Boot(usize),
    Reinstall(usize),
    Apply,
    Heal,
    SetAside(usize),
    TakeBack(usize),
    HealWithEditedFile,
    HealFromTwoControllers,
    Watch,
}

pub struct History {
    rng: Rng,
    model: Model,
    fabric: Fabric,
    /// The pairs that talked after the last step.
    talking: Pairs,
    story: String,
}

/// Whatever fails, the story so far is printed.
impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{:?}", self.story, self.model);
        }
    }
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        Self {
            rng,
            fabric: Fabric::of(&model),
            talking: Pairs::new(),
            story: format!("History {seed}:\n{}", model.file()),
            model,
        }
    }

    pub fn play(mut self) {
        let untouched = self.fabric.settings(&self.model);
        self.take(Step::Apply);
        for _ in 0..STEPS {
            let step = self.choose();
            self.take(step);
        }
        self.repair_all();
        self.fabric.stop_services();
        self.hopring("down ring.yaml --yes").exits(0);
        assert_eq!(self.fabric.settings(&self.model), untouched);
    }

    fn choose(&mut self) -> Step {
        let model = &self.model;
        let rng = &mut self.rng;
        loop {
            let fault = rng
                .choice([
                    Fault::Silent,
                    Fault::Silent,
                    Fault::Lossy,
                    Fault::DropsLargeFrames,
                ])
                .unwrap();
            let can_lose_a_node = model.working().len() > 2;
            let step = match rng.u8(..22) {
                0..4 => rng
                    .choice(model.cables())
                    .map(|cable| Step::Harm(cable, fault)),
                4..6 => rng.choice(model.faults.keys().copied()).map(Step::Mend),
                6..8 if can_lose_a_node => rng.choice(model.working()).map(Step::SwitchOff),
                8..11 => rng.choice(model.off.iter().copied()).map(Step::Boot),
                11 => rng.choice(model.off.iter().copied()).map(Step::Reinstall),
                12 if model.off.is_empty() => Some(Step::Apply),
                13..16 => Some(Step::Heal),
                16 if model.aside.is_empty() => rng.choice(model.working()).map(Step::SetAside),
                17 => rng.choice(model.aside.iter().copied()).map(Step::TakeBack),
                18 => Some(Step::HealWithEditedFile),
                19 => Some(Step::HealFromTwoControllers),
                20..22 => Some(Step::Watch),
                _ => None,
            };
            if let Some(step) = step {
                return step;
            }
        }
    }

    fn repair_all(&mut self) {
        for cable in self.model.faults.clone().into_keys() {
            self.act(Step::Mend(cable));
        }
        for node in self.model.off.clone() {
            self.act(Step::Boot(node));
        }
        if !self.model.blank.is_empty() {
            self.act(Step::Apply);
        }
        match self.model.aside.first() {
            Some(node) => self.take(Step::TakeBack(*node)),
            None => self.take(Step::Heal),
        }
        assert!(self.model.is_well());
    }

    fn take(&mut self, step: Step) {
        let must = self.act(step);
        let cluster = &self.fabric.cluster;
        self.talking = witness::talking(cluster, &self.model, &must);
        let lost: Vec<_> = must.difference(&self.talking).collect();
        assert!(
            lost.is_empty(),
            "these do not talk: {lost:?}\n{}",
            self.routes()
        );
        self.assert_no_loop();

        let run = self
            .hopring("validate ring.yaml --no-latency --json")
            .json();
        let verdict = &run["verdict"];
        assert_eq!(
            verdict == "pass",
            self.model.is_well(),
            "{verdict}: {:#}",
            run["findings"]
        );
    }

    /// Routing daemons may disagree for a moment. A loop is still there at the third look.
    fn assert_no_loop(&self) {
        // A pair that talks is in no loop.
        if self.talking.len() == self.model.count * (self.model.count - 1) {
            return;
        }
        let cluster = &self.fabric.cluster;
        for _ in 0..3 {
            let before = witness::expired(cluster, &self.model);
            witness::talking(cluster, &self.model, &Pairs::new());
            if witness::expired(cluster, &self.model) == before {
                return;
            }
        }
        panic!("packets loop\n{}", self.routes());
    }

    /// Returns the pairs that must talk afterwards.
    fn act(&mut self, step: Step) -> Pairs {
        self.story += &format!("-- {step:?}\n");
        match step {
            Step::Harm(cable, fault) => {
                self.model.faults.insert(cable, fault);
                self.fabric.harm(&self.model, cable, Some(fault));
            }
            Step::Mend(cable) => {
                self.model.faults.remove(&cable);
                self.fabric.harm(&self.model, cable, None);
            }
            Step::SwitchOff(node) => {
                self.model.off.insert(node);
                self.fabric.switch_off(&self.model, node);
            }
            Step::Boot(node) => {
                self.model.off.remove(&node);
                self.fabric.start(&self.model, node);
                self.fabric.start_service(node);
            }
            Step::Reinstall(node) => {
                self.model.off.remove(&node);
                self.model.blank.insert(node);
                self.fabric.wipe_disk(node);
                self.fabric.start(&self.model, node);
            }
            Step::Apply => self.apply(),
            Step::HealWithEditedFile => {
                self.heal_with_edited_file();
                return self.talking.clone();
            }
            Step::Heal => return self.heal(""),
            Step::SetAside(node) => return self.heal(&format!(" --without n{node}")),
            Step::TakeBack(node) => return self.heal(&format!(" --with n{node}")),
            Step::HealFromTwoControllers => return self.heal_twice(),
            Step::Watch => return self.watch(),
        }
        // The daemons exchange only small packets, and so cannot know what becomes of large ones.
        if self.model.is_well() || (self.model.heals_itself && !self.model.drops_large_frames()) {
            return self.model.joined();
        }
        Pairs::new()
    }

    fn apply(&mut self) {
        self.hopring("apply ring.yaml --yes --no-validate").exits(0);
        self.model.blank.clear();
        for node in self.model.running() {
            self.fabric.start_service(node);
        }
    }

    fn heal(&mut self, options: &str) -> Pairs {
        let ran = self.hopring(&format!("heal ring.yaml --yes --json{options}"));
        self.take_in(&ran, options);
        self.model.joined()
    }

    /// Holds a report against the model. A node may leave the set of those that are aside only in so many words.
    fn take_in(&mut self, ran: &Ran, options: &str) {
        let report = ran.json();
        let nodes = |key: &str| -> BTreeSet<usize> {
            items(&report[key])
                .iter()
                .map(|name| name.as_str().unwrap()[1..].parse().unwrap())
                .collect()
        };
        let model = &mut self.model;
        if let Some(node) = options.strip_prefix(" --without n") {
            model.aside.insert(node.parse().unwrap());
        }
        // One that is off is no longer aside either, but dead.
        if let Some(node) = options.strip_prefix(" --with n") {
            model.aside.remove(&node.parse().unwrap());
        }
        model.aside = &model.aside - &nodes("taken_back");
        assert_eq!(nodes("set_aside"), model.aside);
        model.left_out = nodes("dead_nodes");
        let joined = model.joined();
        let mut in_use = model.working();
        in_use.retain(|node| !model.aside.contains(node));
        let is_whole = in_use
            .windows(2)
            .all(|pair| joined.contains(&(pair[0], pair[1])));
        assert!(is_whole || report["exit"] != 0, "a split fabric is healed");
    }

    fn heal_with_edited_file(&mut self) {
        let file = self.model.file();
        let edited = match file.contains("heal: nodes") {
            true => file.replace("heal: nodes\n", ""),
            false => format!("heal: nodes\n{file}"),
        };
        self.fabric.cluster.write("edited.yaml", &edited);
        self.hopring("heal edited.yaml --yes")
            .exits(2)
            .says("hopring apply");
    }

    /// One of them may find the nodes locked, or changed under it. So may both, and then the owner tries again.
    fn heal_twice(&mut self) -> Pairs {
        let cluster = &self.fabric.cluster;
        cluster.write("copy.yaml", &self.model.file());
        let mut other = cluster.command("heal copy.yaml --yes --json");
        other.env("XDG_STATE_HOME", cluster.dir.path().join("other"));
        let mut reports = std::thread::scope(|scope| {
            let second = scope.spawn(|| support::run(&mut other));
            vec![
                cluster.hopring("heal ring.yaml --yes --json"),
                second.join().unwrap(),
            ]
        });
        reports.retain(|ran| !ran.json()["parts"].is_null());
        reports.sort_by_key(|ran| std::cmp::Reverse(items(&ran.json()["set_aside"]).len()));
        for ran in &reports {
            self.take_in(ran, "");
        }
        if reports.is_empty() {
            return self.heal("");
        }
        self.model.joined()
    }

    /// Watches until every pair that has a way talks, and the routes keep off the dead nodes alone.
    fn watch(&mut self) -> Pairs {
        let cluster = &self.fabric.cluster;
        let mut watch =
            Background::start(&mut cluster.command("watch ring.yaml --heal --listen 127.0.0.1:0"));
        watch.until("cable ");
        let joined = self.model.joined();
        let start = Instant::now();
        std::thread::sleep(Duration::from_secs(2));
        while start.elapsed() < WATCH_TIMEOUT
            && !joined.is_subset(&witness::talking(cluster, &self.model, &Pairs::new()))
        {
            std::thread::sleep(Duration::from_millis(500));
        }
        watch.interrupt();
        watch.until("No longer watching");
        self.story += &(watch.seen.join("\n") + "\n");
        // It may or may not have come to each node yet, so its last word on the routes counts.
        if let Some(line) = watch
            .seen
            .iter()
            .rfind(|line| line.contains("  routes ") && !line.contains("not-moved"))
        {
            let avoided: Vec<&str> = line
                .split_once("  routes ")
                .unwrap()
                .1
                .split(':')
                .next()
                .unwrap()
                .split(", ")
                .collect();
            let model = &mut self.model;
            model.left_out = &model.left_out | &model.off;
            model
                .left_out
                .retain(|node| avoided.contains(&format!("n{node}").as_str()));
        }
        joined
    }

    #[track_caller]
    fn hopring(&mut self, words: &str) -> Ran {
        let ran = self.fabric.cluster.hopring(words);
        if words.starts_with("heal") {
            let mut report =
                serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap_or_default();
            report["changes"].take();
            self.story += &format!("{report}\n");
        }
        ran
    }

    fn routes(&self) -> String {
        let mut text = String::new();
        for node in self.model.running() {
            let routes = self
                .fabric
                .cluster
                .sh(node, "ip route show table all root 10.77.255.0/24");
            text += &format!("n{node}:\n{routes}");
        }
        text
    }
}
