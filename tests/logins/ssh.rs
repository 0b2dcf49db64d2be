use crate::nodes::{Nodes, PASSWORD};
use crate::support::eventually;
use crate::terminal::Terminal;

const HOST_KEY: &str = "(yes/no/[fingerprint])? ";
const ASKED: &str = "'s password: ";

/// The nodes take no key, and sudo wants nothing.
fn with_passwords(count: usize) -> Nodes {
    let nodes = Nodes::ring(count);
    nodes.everywhere("rm /etc/authorized_keys; echo 'owner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers");
    nodes
}

/// The node in `owner@n1's password: `.
fn asker(question: &str) -> &str {
    question
        .strip_suffix(ASKED)
        .unwrap()
        .rsplit('@')
        .next()
        .unwrap()
}

#[test]
#[ignore = "needs root"]
fn each_nodes_questions_come_together_and_its_password_goes_to_it_alone_and_lasts() {
    let nodes = with_passwords(3);
    (1..=3).for_each(|number| nodes.set_password(number, &format!("secret-n{number}")));
    nodes
        .piped("plan ring.yaml", "")
        .exits(3)
        .says("n1: ssh refused the key, and there is no terminal");
    nodes.write("known_hosts", "");
    nodes
        .piped("plan ring.yaml", "")
        .exits(3)
        .says("n1: its host key is unknown or has changed, and there is no");

    let mut watch = Terminal::start(&nodes, "watch ring.yaml --listen 127.0.0.1:0");
    for _ in 1..=3 {
        let host_key = watch.answer(HOST_KEY, "yes");
        let question = watch.question(ASKED);
        let node = asker(&question);
        let fingerprint = nodes.here(&format!(
            "ssh-keygen -lf {node}/etc/host.key.pub | cut -d' ' -f2"
        ));
        assert!(
            host_key.contains(fingerprint.trim()) && question.starts_with("yes"),
            "{host_key}{question}"
        );
        watch.press(&format!("secret-{node}\r"));
    }
    watch.until("node n3: up");
    nodes.hang_up(2);
    watch.until("node n2: up");
    watch.press("\x03");
    let screen = watch.exits(0);
    assert!(
        screen.matches(ASKED).count() == 3 && !screen.contains("secret"),
        "{screen}"
    );
    assert_eq!(nodes.tried("sshd", "secret-n2"), [0, 2, 0]);
    assert_eq!(nodes.failures(), [0, 0, 0]);
    assert_eq!(nodes.here("wc -l <known_hosts"), "3\n");
}

#[test]
#[ignore = "needs root"]
fn a_passphrase_is_asked_for_once_for_all_nodes_and_again_only_if_it_was_wrong() {
    let nodes = Nodes::ring(3);
    nodes.here("ssh-keygen -q -p -a 1 -N 'open sesame' -f login.key");
    let mut inspect = Terminal::start(&nodes, "inspect ring.yaml");
    inspect.answer("login.key': ", "open barley");
    assert!(
        inspect
            .answer("login.key': ", "open sesame")
            .contains("not accepted")
    );
    let screen = inspect.exits(0);
    assert!(
        screen.matches("Enter passphrase").count() == 2 && !screen.contains("sesame"),
        "{screen}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_login_that_was_refused_or_declined_is_not_tried_again() {
    let nodes = with_passwords(2);
    nodes.here("sed -i /^n2/d known_hosts");
    let mut validate = Terminal::start(&nodes, "validate ring.yaml --wait");
    let mut answer_next = || {
        let is_host_key = |screen: &str| screen.ends_with(HOST_KEY);
        eventually("ssh asked", || {
            is_host_key(&validate.screen()) || validate.screen().ends_with(ASKED)
        });
        if is_host_key(&validate.screen()) {
            validate.answer(HOST_KEY, "no");
        } else {
            (0..3).for_each(|_| drop(validate.answer(ASKED, "wrong")));
        }
        validate.until("\n");
    };
    answer_next();
    answer_next();
    let screen = validate.exits(3);
    assert!(
        screen.contains("n1: ssh refused the login") && screen.contains("n2: its host key was not"),
        "{screen}"
    );
    assert_eq!(nodes.tried("sshd", "wrong"), [3, 0]);
}

#[test]
#[ignore = "needs root"]
fn a_question_that_is_left_unanswered_costs_no_attempt() {
    let nodes = with_passwords(2);
    let mut plan = Terminal::start(&nodes, "plan ring.yaml");
    plan.question(ASKED);
    plan.press("\x04");
    plan.question(ASKED);
    plan.press("\x03");
    plan.wait();
    let pattern = format!("[s]sh .*-F {}", nodes.dir.path().display());
    eventually("ssh ended", || {
        nodes
            .here(&format!("pgrep -f '{pattern}' || true"))
            .is_empty()
    });
    assert_eq!(nodes.failures(), [0, 0]);
}

#[test]
#[ignore = "needs root"]
fn an_answer_that_comes_after_the_server_has_hung_up_is_not_asked_for_again() {
    let nodes = with_passwords(2);
    let mut plan = Terminal::start(&nodes, "plan ring.yaml");
    let question = plan.question(ASKED);
    nodes.hang_up(asker(&question)[1..].parse().unwrap());
    plan.press(&format!("{PASSWORD}\r"));
    plan.answer(ASKED, PASSWORD);
    assert_eq!(plan.exits(0).matches(ASKED).count(), 2);
}

#[test]
#[ignore = "needs root"]
fn a_jump_hosts_password_is_asked_for_once_for_all_the_nodes_behind_it() {
    let nodes = Nodes::ring(3);
    // n2 and n3 are reached by a command on n1, which takes no key.
    nodes.sh(
        1,
        "rm /etc/authorized_keys; echo 'owner ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers",
    );
    nodes.here(
        r#"sed -i "3,\$ s|ProxyCommand|& ssh -F $PWD/ssh_config n1 sudo|" ssh_config; sed -i 's/n1, //' ring.yaml"#,
    );
    let mut inspect = Terminal::start(&nodes, "inspect ring.yaml");
    assert_eq!(asker(&inspect.answer(ASKED, PASSWORD)), "n1");
    assert_eq!(inspect.exits(0).matches(ASKED).count(), 1);
    assert_eq!(nodes.tried("sshd", PASSWORD), [2, 0, 0]);
}

#[test]
#[ignore = "needs root"]
fn heal_reaches_a_node_that_has_lost_its_management_link_through_a_neighbour() {
    let nodes = Nodes::ring(4);
    nodes.everywhere("echo 'owner ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers");
    nodes
        .piped("apply ring.yaml --yes --no-validate", "")
        .exits(0);
    let mut server = crate::support::Background::start(
        &mut nodes.shell(1, "exec /usr/sbin/sshd -D -f /etc/sshd_config"),
    );
    eventually("n1 listens", || nodes.sh(1, "ss -Hltn").contains(":22"));
    nodes.here("sed -i '/^Host n1$/ { n; s/.*/ ProxyCommand false/ }' ssh_config");
    nodes.sh(2, "ip link set east0 down");
    nodes
        .piped("heal ring.yaml --yes", "")
        .exits(0)
        .says("ssh reached n1 only over the fabric");
    assert!(
        nodes
            .sh(1, "ip route get 10.77.255.3")
            .contains("dev west0")
    );
    assert!(server.child.try_wait().unwrap().is_none());
}
