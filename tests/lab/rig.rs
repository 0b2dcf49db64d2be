//! The shared lab.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;

use crate::support::{self, HOPRING, NETWORK_WITNESS, Ran, findings};

pub const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];

const CARD_WITNESS: &str = r#"
    devlink dev param; rdma link; ls /etc/systemd/system/hopring* /etc/NetworkManager/conf.d /usr/local/libexec 2>&1
    for port in west0 east0; do
        ethtool -a $port; ethtool --show-fec $port; dcb pfc show dev $port prio-pfc; dcb app show dev $port
        dcb ets show dev $port tc-bw tc-tsa prio-tc; dcb dcbx show dev $port | grep -o host
    done
    cat /sys/kernel/debug/mlx5/*/cc_params/*
"#;

pub struct Rig {
    dir: PathBuf,
    /// What `test.yaml` was last applied as, unless something has disturbed it since.
    applied: Option<String>,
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
    /// A test that failed may have left anything behind, so the next one gets a new lab.
    pub fn take() -> Self {
        let mut guard = RIG.lock().unwrap_or_else(|poisoned| {
            RIG.clear_poison();
            let mut guard = poisoned.into_inner();
            guard.take().inspect(|broken| drop(broken.hopring("lab down .")));
            guard
        });
        if guard.is_none() {
            let rig = Rig { dir: PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("lab"), applied: None };
            let _ = fs::remove_dir_all(&rig.dir);
            fs::create_dir_all(&rig.dir).unwrap();
            rig.hopring(&format!("lab up . --owner {}", std::process::id())).exits(0);
            // A login costs an emulated guest more than most of these commands do.
            let shared = "User root\nControlMaster auto\nControlPath shared-%n\nControlPersist 600\n";
            rig.write("shared_config", &(shared.to_owned() + &rig.read("ssh_config")));
            *guard = Some(rig);
        }
        Self(guard)
    }

    /// Takes the lab down, and checks that nothing of it is left.
    pub fn discard(mut self) {
        let rig = self.0.take().unwrap();
        rig.hopring("lab down .").exits(0);
        assert!(!rig.dir.join("lab-state").exists() && !rig.dir.join("topology.yaml").exists());
    }

    /// The lab with sound cables in this layout, and `test.yaml` applied.
    pub fn with(layout: &str) -> Self {
        let mut lab = Self::take();
        lab.apply(layout);
        lab
    }

    pub fn apply(&mut self, layout: &str) {
        let is_applied = self.applied.as_deref() == Some(layout);
        self.cable(layout);
        if !is_applied {
            self.mend();
        }
        self.0.as_mut().unwrap().applied = Some(layout.into());
    }

    /// Cables the lab and writes `test.yaml`, and applies nothing. `layout` is a transit, `chain` or `switch`.
    pub fn cable(&mut self, layout: &str) {
        let options = match layout {
            "chain" | "switch" => format!("--layout {layout}"),
            transit => format!("--layout ring --transit {transit}"),
        };
        self.hopring(&format!("lab recable . {options}")).exits(0);
        self.describe("");
        self.0.as_mut().unwrap().applied = None;
    }
}

impl Rig {
    /// Writes `test.yaml` as the lab's own file, with each of `lines` added or in place of its key's.
    pub fn describe(&self, lines: &str) {
        let is_kept = |line: &&str| {
            let key = if line.starts_with(' ') { "nodes" } else { line.split(':').next().unwrap() };
            !lines.lines().any(|given| given.starts_with(&format!("{key}:")))
        };
        let own = self.read("topology.yaml").replace("./ssh_config", "./shared_config");
        self.write("test.yaml", &format!("{}\n{lines}\n", own.lines().filter(is_kept).collect::<Vec<_>>().join("\n")));
    }

    /// Applies `test.yaml`, and waits for the keepers, which would otherwise repair the next fault.
    pub fn mend(&self) {
        if !self.hopring("apply test.yaml --yes --no-validate").exits(0).stderr.contains("Nothing to change") {
            self.everywhere(|node| self.await_keeper(node));
        }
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
        command.args(words.split(' ')).current_dir(&self.dir).env("XDG_STATE_HOME", &self.dir);
        command
    }

    pub fn hopring(&self, words: &str) -> Ran {
        support::run(&mut self.command(words))
    }

    #[track_caller]
    pub fn sh(&self, node: &str, script: &str) -> String {
        support::run(self.command(&format!("lab exec . {node} -- sh -ec")).arg(script)).exits(0).stdout
    }

    /// Runs `work` for all nodes at once.
    pub fn everywhere<T: Send>(&self, work: impl Fn(&'static str) -> T + Sync) -> [T; 4] {
        std::thread::scope(|scope| {
            NODES
                .map(|node| (node, &work))
                .map(|(node, work)| scope.spawn(move || work(node)))
                .map(|thread| thread.join().unwrap())
        })
    }

    pub fn plug(&self, change: &str) {
        self.hopring(&format!("lab cable . {change}")).exits(0);
    }

    pub fn witness(&self) -> [String; 4] {
        self.everywhere(|node| self.sh(node, &format!("set +e; {CARD_WITNESS}{NETWORK_WITNESS}")))
    }

    #[track_caller]
    pub fn validate(&self, exit: i32) -> Value {
        self.hopring("validate test.yaml --no-latency --no-baseline --json").exits(exit).json()
    }

    /// Validation fails with exactly one error: `code node side`.
    #[track_caller]
    pub fn finds(&self, expected: &str) -> Value {
        let run = self.validate(1);
        assert_eq!(findings(&run, "error"), [expected], "{}", run["findings"]);
        run
    }
}
