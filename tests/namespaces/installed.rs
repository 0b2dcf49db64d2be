//! Which commands replace a node's installed service.

use crate::cluster::Cluster;
use crate::support::HOPRING;

const BINARY: &str = "/usr/local/libexec/hopring";
const UNIT: &str = "/etc/systemd/system/hopring.service";
const APPLY: &str = "apply ring.yaml --yes --no-validate";

/// n1 seems to run systemd, and has the service of another build. Its `systemctl` keeps a log, and cannot start a broken unit.
fn with_another_build() -> Cluster {
    let ring = Cluster::ring(3);
    ring.sh(
        1,
        "cp -a /etc/alternatives /run/; mount -t tmpfs etc /etc; mv /run/alternatives /etc/
         mount -t tmpfs local /usr/local; mkdir -p /run/systemd/system /etc/systemd/system /usr/local/bin
         printf '#!/bin/sh\\necho \"$*\" >>/run/systemctl.log\\n[ \"$2\" != start ] || grep -q ExecStart /etc/systemd/system/hopring.service\\n' >/usr/local/bin/systemctl
         chmod +x /usr/local/bin/systemctl",
    );
    ring.hopring(APPLY).exits(0);
    ring.sh(
        1,
        &format!(
            "cmp {BINARY} {HOPRING}; echo another >{BINARY}; echo '# another' >>{UNIT}; : >/run/systemctl.log"
        ),
    );
    ring
}

/// The service's files, and how often it has been restarted or stopped.
fn installed(ring: &Cluster) -> String {
    let list = "find /usr/local/libexec /etc/systemd ! -type d | sort | xargs -r cksum";
    ring.sh(
        1,
        &format!("{list}; grep -cE 'restart|stop' /run/systemctl.log || true"),
    )
}

#[track_caller]
fn assert_is_this_build(ring: &Cluster) {
    ring.sh(
        1,
        &format!("cmp {BINARY} {HOPRING}; grep ExecStart {UNIT}; ! grep another {UNIT}"),
    );
    let files = installed(ring);
    assert!(
        !files.contains(".new") && files.ends_with("\n1\n"),
        "{files}"
    );
}

/// The node's connection ends as this step is asked of it.
fn lose_at(ring: &Cluster, node: usize, step: &str) {
    let hook = format!(
        r#"while IFS= read -r line; do case $line in *'"Node":'?'{step}'* | *'"Node":{{"{step}'*) kill $$; exit;; esac
           printf '%s\n' "$line"; done | enter; exit"#
    );
    ring.write(&format!("n{node}.hook"), &hook);
}

#[test]
fn heal_discover_and_a_rollback_leave_the_service_and_a_committed_apply_replaces_it() {
    let ring = with_another_build();
    let before = installed(&ring);

    ring.hopring("heal ring.yaml --without n2 --yes").exits(0);
    ring.hopring("heal ring.yaml --yes").exits(0);
    assert_eq!(installed(&ring), before, "heal");

    // discover has to raise these ports, in a transaction that it rolls back.
    ring.cable("spare0", "spare1");
    ring.sh(1, ": >/run/systemctl.log");
    ring.hopring("discover n1 n2 n3");
    ring.sh(1, "grep -w start /run/systemctl.log");
    assert_eq!(installed(&ring), before, "discover");

    ring.describe("mtu: 4200");
    for options in ["", " --no-persist"] {
        lose_at(&ring, 2, "Prepare");
        ring.hopring(&format!("{APPLY}{options}")).exits(3);
        ring.write("n2.hook", "");
        ring.assert_idle();
        assert_eq!(installed(&ring), before, "apply{options}");
    }

    ring.hopring(APPLY).exits(0);
    assert_is_this_build(&ring);
    ring.hopring(&format!("{APPLY} --no-persist")).exits(0);
    assert_eq!(installed(&ring), "2\n");
}

#[test]
fn heal_leaves_a_unit_that_is_the_users_own_or_masked() {
    for replace in ["echo '[Service]' >", "ln -sf /dev/null "] {
        let ring = with_another_build();
        ring.sh(1, &format!("{replace}{UNIT}"));
        let before = installed(&ring);
        ring.hopring("heal ring.yaml --without n2 --yes").exits(0);
        assert_eq!(installed(&ring), before, "{replace}");
    }
}

#[test]
fn the_command_that_finishes_a_commit_replaces_the_service_too() {
    let ring = with_another_build();
    ring.describe("mtu: 4200");
    lose_at(&ring, 1, "Commit");
    ring.hopring(APPLY).exits(3).says("cut short");
    ring.write("n1.hook", "");
    ring.assert_idle();
    assert_eq!(ring.sh(1, &format!("cat {BINARY}")), "another\n");
    ring.hopring("plan ring.yaml").exits(0);
    assert_is_this_build(&ring);
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(installed(&ring), "2\n");
}

#[test]
fn apply_mends_a_unit_that_cannot_be_started() {
    for harm in [": >", "sed -i /ExecStart/d "] {
        let ring = with_another_build();
        ring.sh(1, &format!("{harm}{UNIT}"));
        ring.hopring(APPLY).exits(0);
        assert_is_this_build(&ring);
    }
}
