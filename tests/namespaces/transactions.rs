use crate::cluster::Cluster;
use crate::support::{Background, eventually, findings};

/// A hook that passes requests on, and runs `then` after each that holds `step`.
fn after(step: &str, then: &str) -> String {
    format!(
        r#"while IFS= read -r line; do printf '%s\n' "$line"; case $line in *'{step}'*) {then};; esac; done | enter; exit"#
    )
}

/// A ring whose nodes have the agent already, as a hook cannot pass a binary on.
fn primed(count: usize) -> Cluster {
    let ring = Cluster::ring(count);
    ring.hopring("plan ring.yaml").exits(0);
    ring
}

#[test]
fn a_node_whose_connection_goes_silent_undoes_itself_and_a_second_apply_is_refused_meanwhile() {
    let ring = primed(2);
    let old = ring.witness();
    ring.write(
        "n1.hook",
        &after("Guard", "while [ -e \"$node.hook\" ]; do sleep 0.2; done"),
    );
    let first = Background::start(&mut ring.command("apply ring.yaml --yes"));
    eventually("n1 is changed", || {
        ring.sh(1, "ip route").contains("10.77.255.2")
    });
    let refusal = ring
        .hopring("apply ring.yaml --yes")
        .exits(3)
        .says("`hopring apply` of ");
    refusal.says(&format!(
        "(process {}) is changing this node",
        first.child.id()
    ));
    eventually("n1 is as it was", || ring.witness()[0] == old[0]);
    drop(first);
    eventually("n2 is as it was", || ring.witness() == old);
}

#[test]
fn a_released_lock_names_no_holder() {
    let ring = Cluster::ring(2);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    assert_eq!(
        ring.sh(1, "flock /run/hopring/lock cat /run/hopring/lock"),
        ""
    );
}

#[test]
fn an_error_on_one_node_rolls_all_back() {
    let ring = primed(3);
    let old = ring.witness();
    ring.sh(
        3,
        "mount --bind -o ro /proc/sys/net/ipv4/conf/east0 /proc/sys/net/ipv4/conf/east0",
    );
    ring.hopring("apply ring.yaml --yes")
        .exits(3)
        .says("n3: ~ east0 ")
        .says("Every node is as it was before.");
    assert_eq!(ring.witness(), old);
}

#[test]
fn a_rollback_that_fails_lists_what_is_left() {
    let ring = primed(2);
    let freeze = "mount --bind -o ro /proc/sys/net/ipv4/conf/east0 /proc/sys/net/ipv4/conf/east0";
    ring.sh(2, freeze);
    let hook = format!(
        r#"while IFS= read -r line; do case $line in *Rollback*) (command='{freeze}'; enter </dev/null);; esac; printf '%s\n' "$line"; done | enter; exit"#
    );
    ring.write("n1.hook", &hook);
    ring.hopring("apply ring.yaml --yes")
        .exits(3)
        .says("THE ROLLBACK FAILED")
        .says("east0 arp_ignore is 1, should be 0");
    ring.write("n1.hook", "");
    ring.hopring("validate ring.yaml")
        .exits(1)
        .says("rollback-incomplete");
}

#[test]
fn the_journal_of_a_killed_agent_is_undone_by_the_next_command() {
    let ring = primed(2);
    let old = ring.witness();
    ring.sh(1, "ip link set east0 mtu 4000; mkdir /var/lib/hopring");
    let left = r#"{"version": 1, "kind": "journal", "previous": {"fabrics": []}, "undo": [{"present": {"port": "east0", "item": {"mtu": 1500}}}]}"#;
    ring.sh(1, &format!("echo '{left}' >/var/lib/hopring/journal.json"));
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), old);
}

#[test]
fn a_node_that_matches_the_file_but_would_undo_it_does_not_pass() {
    let ring = Cluster::ring(2);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let left = r#"{"version": 1, "kind": "journal", "previous": {"fabrics": []}, "undo": []}"#;
    ring.sh(2, &format!("echo '{left}' >/var/lib/hopring/journal.json"));
    assert_eq!(
        findings(
            &ring.hopring("validate ring.yaml --json").exits(1).json(),
            "error"
        ),
        ["change-unfinished n2"]
    );
    ring.hopring("apply ring.yaml --yes").exits(0);
}
