//! A query that fails on a node is reported, and is never taken for an empty answer.

use std::process::Command;

use crate::cluster::Cluster;
use crate::support;

/// Keeps its rules in a file, and fails with the words in `/run/broken` while that is there.
const IPTABLES: &str = r#"#!/bin/sh
[ ! -e /run/broken ] || { cat /run/broken >&2; exit 1; }
verb=$2; shift 2
case $verb in
-S) echo '-P INPUT DROP'; cat /run/rules ;;
-I) echo "-A $*" >>/run/rules ;;
-D) sed -i "/^-A $*\$/d" /run/rules ;;
esac
"#;

/// Answers as a firewalld whose ports are all in the default zone, which is `public`.
const BUSCTL: &str = r#"#!/bin/sh
case $* in
--json*) [ ! -e /run/old ] || { echo "busctl: unrecognized option '$1'" >&2; exit 1; } ;;
esac
[ ! -e /run/silent ] || exit 0
case $* in
--json*getSources*) echo '{"type":"as","data":[[]]}' ;;
--json*getDefaultZone*) echo '{"type":"s","data":["public"]}' ;;
--json*) echo '{"type":"s","data":[""]}' ;;
*getSources*) echo 'as 0' ;;
*getDefaultZone*) echo 's "public"' ;;
*) echo 's ""' ;;
esac
"#;

/// Builds `NAME.c` in the cluster's folder, and returns the path of the result.
fn build(ring: &Cluster, name: &str, flags: &[&str]) -> String {
    let source = format!("{}/tests/namespaces/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let built = format!("{}/{name}", ring.dir.path().display());
    let mut cc = Command::new("cc");
    cc.args(["-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .args([&source, "-o", &built]);
    support::run(&mut cc).exits(0);
    built
}

fn fail_on_n2(ring: &Cluster, query: &str) {
    let library = build(ring, "fail-a-query", &["-shared", "-fPIC"]);
    ring.write(
        "n2.hook",
        &format!("export LD_PRELOAD={library} FAIL={query}"),
    );
}

/// Puts a script where only n2 sees it, ahead of any real program of that name.
fn install_on_n2(ring: &Cluster, name: &str, script: &str) {
    ring.write("stand-in", script);
    let source = ring.dir.path().join("stand-in");
    ring.sh(
        2,
        &format!(
            "mount -t tmpfs tmp /usr/local/sbin; install {} /usr/local/sbin/{name}",
            source.display()
        ),
    );
}

/// The kernel has a table of iptables' with a rule of this comment, and the program keeps its own rules in a file.
fn ring_with_iptables(comment: &str) -> Cluster {
    let ring = Cluster::ring(3);
    ring.describe("firewall: open");
    install_on_n2(&ring, "iptables-nft", IPTABLES);
    let make_table = build(&ring, "filter-table", &[]);
    ring.sh(2, &format!("{make_table} '{comment}'; touch /run/rules"));
    ring
}

#[test]
fn links_routes_or_lro_that_cannot_be_read_stop_an_apply_and_are_named() {
    let ring = Cluster::ring(3);
    // A list with no entry has none to damage.
    ring.sh(2, "ip route add blackhole 192.0.2.0/24");
    let before = ring.witness();
    for (query, cause) in [
        ("links", "list of links has an entry that cannot be decoded"),
        (
            "routes",
            "list of routes has an entry that cannot be decoded",
        ),
        ("lro", "LRO: Input/output error"),
    ] {
        fail_on_n2(&ring, query);
        ring.hopring("apply ring.yaml --yes")
            .exits(3)
            .says("n2")
            .says(cause);
    }
    assert_eq!(ring.witness(), before);
}

#[test]
fn a_link_whose_texts_are_not_utf8_is_seen_like_any_other() {
    let ring = Cluster::ring(3);
    ring.sh(2, r#"odd=$(printf 'caf\351'); ip link set east0 alias "$odd"; ip link add "$odd" type veth peer name plain"#);
    ring.hopring("plan ring.yaml").exits(0);

    ring.sh(
        2,
        r#"odd=$(printf 'vlan\351'); ip link add "$odd" link east0 type macvlan
        ip link set east0 up; ip link set "$odd" up; ip route add default dev "$odd""#,
    );
    ring.hopring("plan ring.yaml")
        .exits(2)
        .says("east0 carries the node's default route");
}

#[test]
fn a_counter_that_fails_at_its_second_reading_is_not_taken_to_have_stayed_still() {
    let ring = Cluster::applied_ring(3);
    fail_on_n2(&ring, "counters");
    let run = ring
        .hopring("validate ring.yaml --no-latency --json")
        .json();
    let findings = run["findings"].as_array().unwrap();
    let unread: Vec<_> = findings
        .iter()
        .filter(|finding| finding["code"] == "port-unread")
        .collect();
    assert_eq!(unread.len(), 1, "{findings:?}");
    assert_eq!(unread[0]["severity"], "warning");
    assert_eq!(
        unread[0]["cause"],
        "Not checked at n2 east, since a reading failed: rx_crc_errors (Input/output error (os error 5)); \
         the rise of rx_crc_errors (missing or reset at the second reading)."
    );
}

#[test]
fn down_refuses_to_forget_rules_that_iptables_cannot_list() {
    let ring = ring_with_iptables("hopring");
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let rules = ring.sh(2, "cat /run/rules");
    assert_eq!(rules.lines().count(), 2);

    ring.sh(2, "echo 'out of memory' >/run/broken");
    ring.hopring("down ring.yaml --yes")
        .exits(3)
        .says("rules in iptables cannot be listed")
        .says("out of memory");
    assert_eq!(ring.sh(2, "cat /run/rules"), rules);

    ring.sh(2, "rm /run/broken");
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.sh(2, "cat /run/rules"), "");
}

#[test]
fn a_failure_of_iptables_is_a_warning_unless_the_table_is_only_nfts() {
    let ring = ring_with_iptables("by hand");
    ring.sh(2, "echo 'out of memory' >/run/broken");
    ring.hopring("plan ring.yaml")
        .exits(0)
        .says("firewall-unread at n2");

    ring.sh(2, "echo 'table filter is incompatible' >/run/broken");
    let plan = ring.hopring("plan ring.yaml").exits(0);
    assert!(!(plan.stdout + &plan.stderr).contains("firewall-unread"));
}

#[test]
fn firewalld_is_read_through_a_busctl_with_or_without_json_and_silence_is_no_answer() {
    let ring = Cluster::ring(3);
    install_on_n2(&ring, "busctl", BUSCTL);
    ring.sh(
        2,
        "mkdir -p /run/systemd/units; ln -s id /run/systemd/units/invocation:firewalld.service",
    );
    ring.hopring("plan ring.yaml").says("firewalld blocks");
    ring.sh(2, "touch /run/old");
    ring.hopring("plan ring.yaml").says("firewalld blocks");
    ring.sh(2, "touch /run/silent");
    ring.hopring("plan ring.yaml").says("firewall-unread at n2");
}
