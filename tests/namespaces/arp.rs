//! Two ports of a node on one wire, as a Spark's PCI functions are. Linux lets either answer ARP for both.

use crate::cluster::Cluster;
use crate::support::findings;

/// n1's `east0`, and n2's `west0` and `twin`, on a wire that n3 stands for.
fn with_twin() -> Cluster {
    let wire = Cluster::uncabled(3);
    wire.sh(3, "ip link add wire up type bridge group_fwd_mask 0x4000");
    for (node, port) in [(1, "east0"), (2, "west0"), (2, "twin")] {
        wire.join((node, port), (3, &format!("to-{port}")));
        wire.sh(3, &format!("ip link set to-{port} master wire up"));
    }
    wire.write(
        "ring.yaml",
        "layout: chain\ntransit: routed\nroce: off\nmtu: 1500\nnodes:
  - {name: n1, east: {device: east0, address: 172.22.1.1/24}}
  - {name: n2, west: {device: west0, address: 172.22.1.2/24}}",
    );
    wire.sh(
        1,
        "ip address add 172.22.1.1/24 dev east0; ip link set east0 up",
    );
    wire
}

#[test]
fn an_answer_from_before_apply_is_forgotten_and_a_permanent_entry_is_not() {
    let wire = with_twin();
    wire.sh(1, "ip neigh add 172.22.1.2 lladdr 2:0:0:0:0:9 dev east0 nud reachable; ip neigh add 172.22.1.7 lladdr 2:0:0:0:0:7 dev east0");
    wire.hopring("apply ring.yaml --yes --no-latency").exits(0);
    wire.sh(1, "ip neigh | grep '172.22.1.7 .* PERMANENT'");
}

#[test]
fn a_port_outside_the_file_that_answers_is_named_whichever_answer_is_kept_and_the_remedy_ends_that()
{
    let wire = with_twin();
    wire.hopring("apply ring.yaml --yes --no-latency").exits(0);
    // With no address, and Ubuntu's rp_filter, it does not answer.
    wire.sh(
        2,
        "echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter; ip link set twin up",
    );
    let validate = "validate ring.yaml --no-latency --no-baseline";
    wire.hopring(validate).exits(0);

    wire.sh(2, "ip address add 172.22.2.2/24 dev twin");
    let named = "twin is on the same wire as west0";
    let failed = wire
        .hopring(validate)
        .says("arp-wrong-port at n2 west")
        .says(named);
    let as_root = "sudo() { \"$@\"; }; mount -t tmpfs tmp /etc/sysctl.d";
    let set = ["echo ", "sudo sysctl"].map(|start| failed.quoted_command(start));
    wire.sh(2, &format!("{as_root}; {}", set.join("; ")));
    wire.sh(
        1,
        &format!("{as_root}; {}", failed.quoted_command("sudo ip neigh")),
    );
    assert!(
        !wire
            .hopring(validate)
            .exits(0)
            .stdout
            .contains("arp-wrong-port")
    );

    wire.sh(
        2,
        "ip link add shim link west0 up type macvlan; ip address add 172.22.3.2/24 dev shim",
    );
    wire.hopring(validate)
        .says("shim is on the same wire as west0");

    wire.sh(2, "ip link del shim");
    wire.sh(3, "ip address add 172.22.1.2/24 dev wire");
    let run = wire
        .hopring(&format!("{validate} --json"))
        .exits(1)
        .says("A port of another machine")
        .json();
    assert_eq!(findings(&run, "error"), ["arp-wrong-port n2 west"]);
}
