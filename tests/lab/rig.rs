//! The shared lab. A test uses as few of its four guests as show the behaviour, since a validation costs by the path.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use serde_json::Value;

use crate::support::{self, HOPRING, NETWORK_WITNESS, Ran, findings};

const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];

const CARD_WITNESS: &str = r#"
    devlink dev param; rdma link; ls /etc/systemd/system/hopring* /etc/NetworkManager/conf.d /usr/local/libexec/* /usr/local/libexec/.hopring* 2>&1
    for port in west0 east0; do
        ethtool -a $port; ethtool --show-fec $port; dcb pfc show dev $port prio-pfc; dcb app show dev $port
        dcb ets show dev $port tc-bw tc-tsa prio-tc; dcb dcbx show dev $port | grep -o host
    done
    cat /sys/kernel/debug/mlx5/*/cc_params/*
"#;

pub struct Rig {
    pub dir: PathBuf,
    /// The guests that the test uses.
    pub nodes: &'static [&'static str],
    /// The layout and size that `test.yaml` was last applied as, unless something has disturbed it since.
    applied: Option<(&'static str, usize)>,
}

static RIG: Mutex<Option<Rig>> = Mutex::new(None);

pub struct Lab(MutexGuard<'static, Option<Rig>>);

impl std::ops::Deref for Lab {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        self.0.as_ref().unwrap()
    }
}

impl Lab {
    /// A test that failed may have left anything behind, so its lab is ended.
    fn lock() -> Self {
        Self(RIG.lock().unwrap_or_else(|poisoned| {
            RIG.clear_poison();
            let mut guard = poisoned.into_inner();
            guard
                .take()
                .inspect(|broken| drop(broken.hopring("lab down .")));
            guard
        }))
    }

    pub fn take() -> Self {
        let mut lab = Self::lock();
        if lab.0.is_none() {
            *lab.0 = Some(Rig::empty(&NODES));
            lab.boot("");
            lab.hopring("plan topology.yaml").exits(0);
            lab.everywhere(|node| lab.sh(node, "cp -al /var/cache/hopring /var/cache/spare-agent"));
        }
        lab
    }

    /// A lab of this topology file, in place of the shared one. The test must discard it.
    pub fn of_file(topology: &str, nodes: &'static [&'static str]) -> Self {
        Self::of_file_with(topology, nodes, "")
    }

    /// The same, with more options for `lab up`.
    pub fn of_file_with(topology: &str, nodes: &'static [&'static str], options: &str) -> Self {
        let mut lab = Self::lock();
        lab.0
            .take()
            .inspect(|shared| drop(shared.hopring("lab down .").exits(0)));
        *lab.0 = Some(Rig::empty(nodes));
        lab.write("given.yaml", topology);
        lab.boot(format!(" --topology given.yaml {options}").trim_end());
        lab.describe("");
        lab
    }

    /// Takes the lab down, and checks that nothing of it is left.
    pub fn discard(mut self) {
        let rig = self.0.take().unwrap();
        rig.hopring("lab down .").exits(0);
        assert!(!rig.dir.join("lab-state").exists() && !rig.dir.join("topology.yaml").exists());
    }

    /// The lab with `size` guests on sound cables in this layout, and `test.yaml` applied.
    pub fn with(layout: &'static str, size: usize) -> Self {
        let mut lab = Self::take();
        lab.apply(layout, size);
        lab
    }

    /// The same, with nothing applied.
    pub fn unconfigured(layout: &str, size: usize) -> Self {
        let mut lab = Self::take();
        lab.cable(layout, size);
        lab.down(0);
        lab
    }

    pub fn apply(&mut self, layout: &'static str, size: usize) {
        let is_applied = self.applied == Some((layout, size));
        self.cable(layout, size);
        if !is_applied {
            self.mend();
        }
        self.0.as_mut().unwrap().applied = Some((layout, size));
    }

    /// Cables the first `size` guests and writes `test.yaml`, and applies nothing.
    /// `layout` is a transit, `chain` or `switch`. The other guests keep what they have, behind cut cables.
    pub fn cable(&mut self, layout: &str, size: usize) {
        let (options, spare_cables) = match layout {
            "chain" => ("--layout chain".into(), &NODES[size - 1..3]),
            "switch" => ("--layout switch".into(), &NODES[size..]),
            transit => (format!("--layout ring --transit {transit}"), &NODES[size..]),
        };
        self.hopring(&format!("lab recable . {options}")).exits(0);
        if let Some(spare) = NODES.get(size).filter(|_| options.contains("ring")) {
            self.plug(&format!("n1:west swap {spare}:west"));
        }
        spare_cables
            .iter()
            .for_each(|node| self.plug(&format!("{node}:east cut")));
        self.0.as_mut().unwrap().nodes = &NODES[..size];
        self.describe("");
        self.disturb();
    }

    /// Has the next test apply its file, whatever it is.
    pub fn disturb(&mut self) {
        self.0.as_mut().unwrap().applied = None;
    }
}

impl Rig {
    fn empty(nodes: &'static [&'static str]) -> Self {
        let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("lab");
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir).unwrap();
        Self {
            dir,
            nodes,
            applied: None,
        }
    }

    fn boot(&self, options: &str) {
        self.hopring(&format!(
            "lab up . --spare-addresses --owner {}{options}",
            std::process::id()
        ))
        .exits(0);
        self.write(
            "shared_config",
            &(support::SHARED_LOGIN.to_owned() + &self.read("ssh_config")),
        );
    }

    /// Writes the lab's own file for the test's nodes, with each of `lines` added or in place of its key's.
    /// `test.yaml` logs in as root over shared connections, and `admin.yaml` as a user would.
    pub fn describe(&self, lines: &str) {
        let key = |line: &str| line.split(':').next().unwrap().to_owned();
        let replaced: Vec<String> = lines.lines().map(key).collect();
        let (mut text, mut section, mut item) = (String::new(), String::new(), 0);
        for line in self.read("topology.yaml").lines() {
            if line.starts_with(' ') {
                item += 1;
            } else {
                (section, item) = (key(line), 0);
            }
            if !replaced.contains(&section) && (section != "nodes" || item <= self.nodes.len()) {
                text += &format!("{line}\n");
            }
        }
        text += &format!("{lines}\n");
        self.write("admin.yaml", &text);
        self.write(
            "test.yaml",
            &text.replace("./ssh_config", "./shared_config"),
        );
    }

    /// Writes `other.yaml`, which logs in as this user.
    pub fn describe_for(&self, user: &str) {
        self.write(
            "other.yaml",
            &self
                .read("admin.yaml")
                .replace("ssh: {", &format!("ssh: {{user: {user}, ")),
        );
    }

    /// Applies `test.yaml`, and waits for the keepers, which would otherwise repair the next fault.
    pub fn mend(&self) {
        if !self
            .hopring("apply test.yaml --yes --no-validate")
            .exits(0)
            .stderr
            .contains("Nothing to change")
        {
            self.everywhere(|node| self.await_keeper(node));
        }
    }

    /// Takes `test.yaml` down. That removes the agent, which is put back here: sending it takes each guest seconds.
    #[track_caller]
    pub fn down(&self, exit: i32) -> Ran {
        let ran = self.hopring("down test.yaml --yes").exits(exit);
        self.everywhere(|node| {
            self.sh(
                node,
                "cd /var/cache; [ -d hopring ] || cp -al spare-agent hopring",
            )
        });
        ran
    }

    /// Returns once the node's keeper has started and is idle. It may need several passes, and each writes the lock.
    pub fn await_keeper(&self, node: &str) {
        let script = r#"
            systemctl start hopring 2>/dev/null || true
            stamp() { flock /run/hopring/lock stat -c %y /run/hopring/lock; }
            until before=$(stamp); sleep 0.7; [ "$before" = "$(stamp)" ]; do :; done
        "#;
        self.sh(node, script);
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.join(name), text).unwrap();
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(HOPRING);
        command
            .args(words.split(' '))
            .current_dir(&self.dir)
            .env("XDG_STATE_HOME", &self.dir);
        command
    }

    /// With `--nocapture`, this shows where a test's time goes.
    pub fn hopring(&self, words: &str) -> Ran {
        let start = Instant::now();
        let ran = support::run(&mut self.command(words));
        eprintln!("{:6.1} s  hopring {words}", start.elapsed().as_secs_f64());
        ran
    }

    #[track_caller]
    pub fn sh(&self, node: &str, script: &str) -> String {
        support::run(
            self.command(&format!("lab exec . {node} -- sh -ec"))
                .arg(script),
        )
        .exits(0)
        .stdout
    }

    /// Runs `work` for all the test's nodes at once.
    pub fn everywhere<T: Send>(&self, work: impl Fn(&'static str) -> T + Sync) -> Vec<T> {
        std::thread::scope(|scope| {
            let threads: Vec<_> = self
                .nodes
                .iter()
                .map(|node| scope.spawn(|| work(node)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }

    pub fn plug(&self, change: &str) {
        self.hopring(&format!("lab cable . {change}")).exits(0);
    }

    pub fn witness(&self) -> Vec<String> {
        self.everywhere(|node| self.sh(node, &format!("set +e; {CARD_WITNESS}{NETWORK_WITNESS}")))
    }

    /// The witnesses' lines in no order, since a device that is made anew is listed last.
    pub fn unordered_witness(&self) -> Vec<BTreeSet<String>> {
        self.witness()
            .iter()
            .map(|text| text.lines().map(str::to_owned).collect())
            .collect()
    }

    #[track_caller]
    pub fn validate(&self, exit: i32) -> Value {
        self.hopring("validate test.yaml --no-latency --no-baseline --json")
            .exits(exit)
            .json()
    }

    /// Validation fails with exactly one error: `code node side`.
    #[track_caller]
    pub fn finds(&self, expected: &str) -> Value {
        let run = self.validate(1);
        assert_eq!(findings(&run, "error"), [expected], "{}", run["findings"]);
        run
    }
}
