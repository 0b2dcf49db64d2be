use crate::cluster::Cluster;
use crate::support::findings;

#[test]
fn each_obstacle_names_node_and_cause_before_anything_changes() {
    let ring = Cluster::ring(3);
    let refused = |code, text: &str| {
        let before = ring.witness();
        ring.hopring("apply ring.yaml --yes").exits(code).says(text);
        assert_eq!(ring.witness(), before, "{text}");
    };
    for (complaint, cause) in [
        (
            "ssh: connect to host n3 port 22: No route to host",
            "n3: it is out of reach",
        ),
        (
            "admin@n3: Permission denied (publickey).",
            "n3: ssh refused the key",
        ),
    ] {
        ring.write("n3.hook", &format!("echo '{complaint}' >&2; exit 255"));
        refused(3, cause);
    }
    ring.write("n3.hook", "");
    for (fault, repair, cause) in [
        (
            "ip link set east0 name other",
            "ip link set other name east0",
            "n2 east: there is no port east0",
        ),
        (
            "ip link set east0 up; ip route add default dev east0",
            "ip route del default",
            "n2 east: east0 carries the node's default route",
        ),
        (
            "ip link add office type veth; ip link set office up; ip address add 10.77.9.1/24 dev office",
            "ip link del office",
            "n2: The route to 10.77.9.0/24 through office overlaps",
        ),
    ] {
        ring.sh(2, fault);
        refused(2, cause);
        ring.sh(2, repair);
    }
    ring.sh(2, "ip address add 192.0.2.2/24 dev east0");
    ring.write(
        "n2.hook",
        "export SSH_CONNECTION='192.0.2.1 50000 192.0.2.2 22'",
    );
    refused(2, "east0 carries hopring's own ssh connection");
}

#[test]
fn what_the_file_asks_for_and_a_port_lacks_is_refused_not_ignored() {
    let ring = Cluster::ring(2);
    for (lines, cause) in [
        ("fec: rs", "n1: west0 FEC cannot be read or set"),
        ("devlink: {enable_roce: true}", "devlink enable_roce cannot"),
    ] {
        ring.describe(lines);
        ring.hopring("apply ring.yaml --yes").exits(2).says(cause);
    }
    for (head, cause) in [
        ("transit: routed", "west0 has no RDMA device"),
        ("transit: firmware\nroce: off", "Use `transit: routed`"),
    ] {
        ring.write(
            "ring.yaml",
            &format!("{head}\nports: {{west: west0, east: east0}}\nnodes: [n1, n2]"),
        );
        ring.hopring("apply ring.yaml --yes").exits(2).says(cause);
    }
}

#[test]
fn a_banner_and_a_chatty_profile_do_not_break_the_protocol() {
    let ring = Cluster::ring(2);
    ring.write(
        "n1.hook",
        r#"echo 'Authorised use only' >&2; printf '\033[1mGr\374\337e\n{"id":1}\nno newline'"#,
    );
    ring.hopring("apply ring.yaml --yes").exits(0).says("PASS");
}

#[test]
fn a_node_that_cannot_keep_the_agent_runs_a_passing_copy_or_its_own_or_is_told_how_to_get_one() {
    let ring = Cluster::ring(2);
    ring.sh(
        2,
        "mount -o remount,noexec /var/cache; mount -t tmpfs tmp /dev/shm",
    );
    ring.write("n2.hook", "export PATH=/usr/bin:/bin HOME=/var/lib");
    ring.hopring("plan ring.yaml").exits(0);
    assert_eq!(ring.sh(2, "ls -A /dev/shm"), "");
    ring.sh(
        2,
        &format!(
            "install -Dt /run/bin {}; for folder in /dev/shm /tmp; do mount -t tmpfs -o noexec tmp $folder; done",
            crate::support::HOPRING
        ),
    );
    ring.hopring("plan ring.yaml")
        .exits(3)
        .says("n2: this hopring cannot run there")
        .says("Permission denied");
    ring.write("n2.hook", "PATH=/run/bin:$PATH");
    ring.hopring("plan ring.yaml").exits(0);
}

#[test]
fn an_agent_that_a_power_cut_left_empty_is_replaced() {
    let ring = Cluster::ring(2);
    ring.hopring("plan ring.yaml").exits(0);
    ring.sh(
        2,
        "cd /var/cache/hopring; agent=$(ls); rm $agent; install /dev/null $agent",
    );
    ring.hopring("plan ring.yaml").exits(0);
    ring.sh(
        2,
        &format!("cmp /var/cache/hopring/agent-* {}", crate::support::HOPRING),
    );
}

#[test]
fn an_unreachable_node_does_not_stop_the_others_from_being_checked() {
    let ring = Cluster::ring(4);
    ring.hopring("apply ring.yaml --yes").exits(0);
    ring.write("n3.hook", "exit 255");
    ring.sh(1, "ip route del 10.77.255.2");
    let run = ring.hopring("validate ring.yaml --json").exits(1).json();
    assert_eq!(
        findings(&run, "error"),
        ["route-missing n1 east", "node-unreachable n3"]
    );
    assert_eq!(
        (&run["hops_verified"], &run["chain"]),
        (&false.into(), &serde_json::json!([]))
    );
}

#[test]
fn a_subnet_that_holds_the_controllers_address_is_refused() {
    let ring = Cluster::ring(2);
    let before = ring.witness();
    ring.write(
        "n2.hook",
        "export SSH_CONNECTION='10.77.3.5 50000 192.0.2.2 22'",
    );
    ring.hopring("apply ring.yaml --yes")
        .exits(2)
        .says("n2: hopring's ssh connection comes from 10.77.3.5");
    assert_eq!(ring.witness(), before);
}

#[test]
fn a_cable_moves_to_another_port_unless_the_old_one_has_become_a_management_port() {
    let ring = Cluster::ring(2);
    ring.cable("east1", "west1");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.sh(1, "ip route add default dev east0");
    let before = ring.witness();
    let moved =
        "nodes: [{name: n1, west: west0, east: east1}, {name: n2, west: west1, east: east0}]";
    ring.write("ring.yaml", &format!("transit: routed\nroce: off\n{moved}"));
    ring.hopring("apply ring.yaml --yes --no-validate")
        .exits(2)
        .says("n1: east0 carries the node's default route");
    assert_eq!(ring.witness(), before);
    ring.sh(1, "ip route del default");
    ring.hopring("apply ring.yaml --yes").exits(0);
    assert_eq!(ring.sh(1, "ip -4 address show east0"), "");
}

#[test]
fn a_route_of_another_fabric_of_hoprings_is_named_as_that() {
    let ring = Cluster::ring(2);
    let fabric =
        |ports: &str| format!("layout: mesh\nroce: off\nnodes: [n1, n2]\ncables: [{ports}]\n");
    ring.write("first.yaml", &fabric("[n1:east0, n2:west0]"));
    ring.write("second.yaml", &fabric("[n1:west0, n2:east0]"));
    ring.hopring("apply first.yaml --yes --no-validate")
        .exits(0);
    let refusal = ring.hopring("apply second.yaml --yes --no-validate");
    let refusal = refusal.says("hopring has set up east0 from another file");
    ring.hopring(&refusal.advice("Run hopring down", "first.yaml"))
        .exits(0);
    ring.hopring("apply second.yaml --yes --no-validate")
        .exits(0);
}
