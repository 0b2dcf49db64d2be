//! An apply that meets a fault at each of its steps in turn. The ring must end all old or all new.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::cluster::Cluster;
use crate::support::{self, Background, eventually};

const OLD: &str = "";
const NEW: &str = "subnet: 10.88.0.0/16\nmtu: 4200";
const WITNESS: &str = "ip -o link | grep -o 'mtu [0-9]*'; ip -o -4 address | cut -d: -f2-; ip -4 route | sed 's/ linkdown//' | sort; \
    flock /run/hopring/lock ls -I '*.previous.*' /var/lib/hopring; grep -cF 10.88 /var/lib/hopring/state.json || true";

struct Trial {
    ring: Cluster,
    old: Vec<String>,
    new: Vec<String>,
    /// How often the ring has ended old, and how often new.
    ends: [usize; 2],
}

fn witness(ring: &Cluster) -> Vec<String> {
    Vec::from_iter((1..=3).map(|node| ring.sh(node, WITNESS)))
}

fn apply(ring: &Cluster, lines: &str) -> Vec<String> {
    ring.describe(lines);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    witness(ring)
}

impl Trial {
    fn new() -> Self {
        let ring = Cluster::ring(3);
        let [new, old] = [NEW, OLD].map(|lines| apply(&ring, lines));
        Self {
            ring,
            old,
            new,
            ends: [0; 2],
        }
    }

    /// Applies the new file with this hook on a node, runs one more command, and puts the old file back.
    #[track_caller]
    fn run(&mut self, node: usize, hook: &str) {
        let ring = &self.ring;
        ring.describe(NEW);
        ring.write(&format!("n{node}.hook"), hook);
        let applied = ring.hopring("apply ring.yaml --yes --no-validate");
        ring.write(&format!("n{node}.hook"), "");
        ring.assert_idle();
        ring.hopring("plan ring.yaml").exits(0);
        let now = witness(ring);
        let is_new = now == self.new;
        assert!(
            is_new || now == self.old,
            "{hook}\n{}\n{now:#?}",
            applied.stderr
        );
        assert!(is_new || applied.code != 0, "{hook}");
        assert!(
            !is_new || !applied.stderr.contains("as it was before"),
            "{hook}\n{}",
            applied.stderr
        );
        self.ends[usize::from(is_new)] += 1;
        if is_new {
            assert_eq!(apply(ring, OLD), self.old);
        }
    }

    /// `hook` is given a count from 1, and must make the file `failed` if there are that many steps.
    fn each_step(&mut self, node: usize, hook: impl Fn(usize, &str) -> String) {
        let failed = self.ring.dir.path().join("failed");
        for step in 1.. {
            self.run(node, &hook(step, &failed.to_string_lossy()));
            if std::fs::remove_file(&failed).is_err() {
                return;
            }
        }
    }
}

fn each_write_fails_on(node: usize) {
    let mut trial = Trial::new();
    let library = trial.ring.dir.path().join("fail.so");
    let source = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/namespaces/fail-a-write.c"
    );
    let flags = [
        "-D_GNU_SOURCE",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-shared",
        "-fPIC",
        source,
        "-o",
    ];
    support::run(Command::new("cc").args(flags).arg(&library)).exits(0);
    trial.each_step(node, |step, failed| {
        format!(
            "export LD_PRELOAD={} FAIL_AT={step} FAILED={failed}",
            library.display()
        )
    });
    assert!(trial.ends[0] > 25 && trial.ends[1] > 2, "{:?}", trial.ends);
}

#[test]
fn each_write_fails_in_turn_on_the_first_node() {
    each_write_fails_on(1);
}

fn each_message_is_lost_on(node: usize) {
    let mut trial = Trial::new();
    let pass = |step, failed: &str| {
        format!(
            r#"{{ n=0; while IFS= read -r line; do case $line in '{{"id":0,'*) ;; '{{'*) n=$((n + 1));; esac
               if [ $n = {step} ]; then touch {failed}; kill $$; exit; fi; printf '%s\n' "$line"; done; }}"#
        )
    };
    trial.each_step(node, |step, failed| {
        format!("{} | enter; exit", pass(step, failed))
    });
    trial.each_step(node, |step, failed| {
        format!(
            "exec 3<&0; enter <&3 | {} & exec >&-; wait; exit",
            pass(step, failed)
        )
    });
    assert!(trial.ends[0] > 13 && trial.ends[1] > 3, "{:?}", trial.ends);
}

#[test]
fn each_message_is_lost_in_turn_with_its_connection_on_the_second_node() {
    each_message_is_lost_on(2);
}

mod slow {
    #[test]
    #[ignore = "takes a minute"]
    fn each_write_fails_in_turn_on_the_other_nodes() {
        [2, 3].into_iter().for_each(super::each_write_fails_on);
    }

    #[test]
    #[ignore = "takes a minute"]
    fn each_message_is_lost_in_turn_on_the_other_nodes() {
        [1, 3].into_iter().for_each(super::each_message_is_lost_on);
    }
}

#[test]
fn a_controller_that_dies_at_any_step_is_followed_by_a_ring_that_is_all_old_or_all_new() {
    let mut trial = Trial::new();
    for step in ["Begin", "Start", "Guard", "Redirect", "Prepare", "Commit"] {
        let hook = format!(
            r#"while IFS= read -r line; do case $line in *'"Node":'?'{step}'* | *'"Node":{{"{step}'* | *'"Apply":"{step}'*) kill -9 $PPID; exit;; esac
               printf '%s\n' "$line"; done | enter; exit"#
        );
        trial.run(2, &hook);
    }
    assert!(trial.ends[0] >= 5, "{:?}", trial.ends);
}

#[test]
fn a_disk_that_is_nearly_full_stops_the_apply_before_any_commit_and_down_needs_no_room() {
    let mut trial = Trial::new();
    trial.ring.sh(2, "mount -o remount,size=256k /var/lib");
    let leave_free = |ring: &Cluster, kib: usize| {
        ring.sh(
            2,
            &format!("cat /dev/zero >/var/lib/filler || true; truncate -s -{kib}K /var/lib/filler"),
        );
    };
    for kib in (0..100).step_by(4) {
        leave_free(&trial.ring, kib);
        trial.run(2, "");
    }
    assert!(trial.ends[0] > 3 && trial.ends[1] > 3, "{:?}", trial.ends);
    leave_free(&trial.ring, 0);
    trial.ring.sh(2, "rm /var/cache/hopring/*; for full in /var/cache /run; do mount -o remount,size=64k $full; cat /dev/zero >$full/filler || true; done");
    trial
        .ring
        .hopring("down ring.yaml --yes")
        .exits(0)
        .says("as they were");
    assert!(!trial.ring.witness().concat().contains("10.77."));
}

#[test]
fn a_yes_holds_only_for_the_plan_that_was_shown() {
    let ring = Cluster::ring(3);
    let other = "transit: routed\nroce: off\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3]\nmtu: 4200";
    ring.write("other.yaml", other);
    let other_apply = "apply other.yaml --yes --no-validate";
    for (command, meanwhile, why) in [
        ("apply ring.yaml", other_apply, "The plan is now:\nOn "),
        ("down ring.yaml", other_apply, "The plan is now:\nOn "),
        (
            "heal ring.yaml --without n3",
            "heal ring.yaml --without n1 --yes",
            "set aside or taken back meanwhile",
        ),
    ] {
        ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
        if meanwhile == other_apply {
            ring.sh(2, "ip link set east0 mtu 8000");
        }
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut waiting = ring
            .command(command)
            .stdin(terminal.slave)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stderr = waiting.stderr.take().unwrap();
        let mut shown = Vec::new();
        while !shown.ends_with(b"[y/N] ") {
            shown.push(0);
            std::io::Read::read_exact(&mut stderr, std::slice::from_mut(shown.last_mut().unwrap()))
                .unwrap();
        }
        ring.hopring(meanwhile).exits(0);
        let before = ring.witness();
        let mut keyboard = std::fs::File::from(terminal.master);
        writeln!(keyboard, "y").unwrap();
        let said = std::io::read_to_string(stderr).unwrap();
        assert_eq!(waiting.wait().unwrap().code(), Some(3), "{said}");
        assert!(
            said.contains(why) && said.contains("nothing was changed"),
            "{said}"
        );
        assert_eq!(ring.witness(), before);
    }
}

#[test]
fn an_agent_that_stalls_is_named_while_it_is_waited_for_and_is_then_given_up() {
    let trial = Trial::new();
    let ring = &trial.ring;
    ring.describe(NEW);
    ring.write("n2.hook", r#"while IFS= read -r line; do case $line in *Guard*) touch "$node.due"; sleep 1;; esac; printf '%s\n' "$line"; done | enter; exit"#);
    let mut apply = Background::start(&mut ring.command("apply ring.yaml --yes"));
    eventually("n2 is to be configured", || {
        ring.dir.path().join("n2.due").exists()
    });
    let (agent, _) = ring
        .processes(2)
        .into_iter()
        .find(|(_, name)| name.starts_with("agent"))
        .unwrap();
    ring.sh(2, &format!("kill -STOP {agent}"));
    assert!(apply.until("no progress").contains("n2"));
    apply.until("n2: no answer within 25 s");
    assert_eq!(apply.child.wait().unwrap().code(), Some(3));
    ring.sh(2, &format!("kill -CONT {agent} || true"));
    ring.assert_idle();
    assert_eq!(witness(ring), trial.old);
}
