use std::os::unix::process::ExitStatusExt;

use crate::nodes::{Nodes, PASSWORD};
use crate::terminal::Terminal;

const QUESTION: &str = "sudo password for the nodes: ";
/// A part of the password that no quoting would change.
const TRACE: &str = "c0rrect";

fn piped_password_reaches_only_a_sudo_that_asks(nodes: &Nodes) {
    nodes.sh(2, "echo 'owner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers");
    let refusal = nodes
        .piped("plan ring.yaml", "")
        .exits(3)
        .says("n1: sudo wants a password");
    refusal.says("no terminal").says("--sudo-password-stdin");
    assert_eq!(nodes.failures(), [0, 0]);

    // The agent ends at a line that is no request, so n2's passing shows that it got none.
    let line = format!("{PASSWORD}\n");
    let applied = nodes.piped(
        "apply ring.yaml --yes --samples 1 --out run.json -vv --sudo-password-stdin",
        &line,
    );
    let applied = applied.exits(0).says("PASS");
    assert!(!(applied.stdout + &applied.stderr).contains(TRACE));
    assert_eq!(nodes.tried("sudo", PASSWORD), [1, 0]);
    assert!(nodes.sh(1, "ip address show east0").contains("10.77."));
    let search = format!(
        "grep -rls {TRACE} {} /run /home /var/lib /var/log || true",
        nodes.dir.path().display()
    );
    assert_eq!(nodes.everywhere(&search), ["", ""]);

    // Now the agent is there already.
    nodes
        .piped("down ring.yaml --yes --sudo-password-stdin", &line)
        .exits(0);
    assert_eq!(nodes.tried("sudo", PASSWORD), [2, 0]);
    assert!(!nodes.sh(1, "ip address show east0").contains("10.77."));
    assert_eq!(nodes.failures(), [0, 0]);
}

fn wrong_password_is_tried_once_and_locks_nobody_out(nodes: &Nodes) {
    for (rule, wrong) in [("passwd_tries=3", "first"), ("passwd_tries=1", "second")] {
        nodes.everywhere(&format!("echo 'Defaults {rule}' >>/etc/sudoers"));
        let refusal = nodes
            .piped("validate ring.yaml --wait --sudo-password-stdin", wrong)
            .exits(3);
        refusal
            .says("sudo refused the password")
            .says("was not tried");
        assert_eq!(nodes.tried("sudo", wrong).iter().sum::<usize>(), 1);
        nodes
            .piped("plan ring.yaml --sudo-password-stdin", PASSWORD)
            .exits(0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_piped_password_reaches_only_a_sudo_that_asks() {
    piped_password_reaches_only_a_sudo_that_asks(&Nodes::ring(2));
}

#[test]
#[ignore = "needs root"]
fn a_wrong_password_is_tried_once_and_locks_nobody_out() {
    wrong_password_is_tried_once_and_locks_nobody_out(&Nodes::ring(2));
}

#[test]
#[ignore = "needs root"]
fn it_is_asked_for_once_for_all_nodes_and_every_reconnection() {
    let nodes = Nodes::ring(3);
    let mut apply = Terminal::start(&nodes, "apply ring.yaml --no-validate");
    apply.answer(QUESTION, PASSWORD);
    apply.answer("[y/N] ", "y");
    assert!(!apply.exits(0).contains(TRACE));

    let mut watch = Terminal::start(&nodes, "watch ring.yaml --listen 127.0.0.1:0");
    watch.answer(QUESTION, PASSWORD);
    watch.until("node n3: up");
    // The brackets keep the search from finding itself. Other tests pass the password to `sh` to set it.
    let processes = format!(
        "$(pgrep -x 'hopring|ssh|sshd|sudo|agent-.*') {}",
        watch.child.id()
    );
    let search = format!(
        "for p in {processes}; do grep -ls '[c]{}' /proc/$p/cmdline /proc/$p/environ || true; done",
        &TRACE[1..]
    );
    assert_eq!(nodes.here(&search), "");
    nodes.hang_up(2);
    watch.until("node n2: up");
    assert_eq!(nodes.tried("sudo", PASSWORD), [2, 3, 2]);

    // Once it has changed, the old one is tried once more, however often the node is dialled.
    nodes.set_password(2, "another");
    nodes.hang_up(2);
    let logins = || {
        nodes
            .sh(2, "cat /home/owner/logins 2>/dev/null || true")
            .lines()
            .count()
    };
    nodes.sh(2, "echo 'echo >>/home/owner/logins' >/home/owner/.bashrc");
    crate::support::eventually("n2 was dialled three times", || logins() >= 3);
    assert_eq!(nodes.tried("sudo", PASSWORD), [2, 4, 2]);
    watch.press("\x03");
    assert_eq!(watch.exits(0).matches(QUESTION).count(), 1);
}

#[test]
#[ignore = "needs root"]
fn ctrl_c_at_the_question_ends_hopring_and_a_job_never_asks() {
    let nodes = Nodes::ring(2);
    let mut plan = Terminal::start(&nodes, "plan ring.yaml");
    plan.question(QUESTION);
    plan.press("half\x03");
    assert_eq!(plan.wait().signal(), Some(libc::SIGINT));
    assert_eq!(nodes.failures(), [0, 0]);

    nodes
        .piped(
            "apply ring.yaml --yes --no-validate --sudo-password-stdin",
            PASSWORD,
        )
        .exits(0);
    nodes.sh(2, "rm -r /var/cache/hopring");
    assert_eq!(
        Terminal::start(&nodes, "run ring.yaml -- id -un")
            .exits(0)
            .matches(": owner")
            .count(),
        2
    );
    assert_eq!(nodes.tried("sudo", PASSWORD), [1, 1]);
}

#[test]
#[ignore = "needs root"]
fn a_user_whom_sudo_does_not_know_is_told_so() {
    let nodes = Nodes::ring(2);
    nodes.sh(1, "echo 'root ALL=(ALL) ALL' >/etc/sudoers");
    let refusal = nodes
        .piped("plan ring.yaml --sudo-password-stdin", PASSWORD)
        .exits(3);
    assert!(
        !refusal
            .says("n1: this user may not use sudo")
            .stderr
            .contains("n2:")
    );
}

/// These build sudo-rs first.
mod slow {
    use super::*;

    fn with_sudo_rs() -> Nodes {
        let nodes = Nodes::with_tools(2, &["sudo-rs", "logins"]);
        assert!(nodes.sh(1, "sudo --version 2>&1").contains("sudo-rs"));
        nodes
    }

    #[test]
    #[ignore = "needs root"]
    fn a_piped_password_reaches_only_a_sudo_rs_that_asks() {
        piped_password_reaches_only_a_sudo_that_asks(&with_sudo_rs());
    }

    #[test]
    #[ignore = "needs root"]
    fn a_wrong_password_is_tried_once_on_sudo_rs() {
        wrong_password_is_tried_once_and_locks_nobody_out(&with_sudo_rs());
    }
}
