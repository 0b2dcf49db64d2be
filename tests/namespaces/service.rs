//! What a node does by itself: the reconcile service, and the undoing of a journal.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::support::{Background, HOPRING, eventually, eventually_equal, findings};

/// Starts the service on n1, and waits until it has restored the node.
pub fn service(ring: &Cluster) -> Background {
    service_on(ring, 1)
}

pub fn service_on(ring: &Cluster, number: usize) -> Background {
    let socket = ring.dir.path().join(format!("notify{number}"));
    // The node may have had a service before.
    let _ = std::fs::remove_file(&socket);
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    let service = Background::start(
        ring.shell(number, &format!("exec {HOPRING} keep"))
            .env("NOTIFY_SOCKET", socket),
    );
    systemd.recv(&mut [0; 16]).unwrap();
    service
}

#[test]
fn routes_come_back_after_a_bounce_whose_notices_were_lost() {
    let ring = Cluster::ring(2);
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    let routes = || ring.sh(1, "ip -4 route show table all | sed 's/ linkdown//' | sort");
    let before = routes();
    let service = service(&ring);
    let process = service.child.id();
    ring.sh(1, &format!("kill -STOP {process}"));
    // Each notice takes more than 500 bytes of the socket's queue.
    ring.sh(1, "seq $(($(cat /proc/sys/net/core/rmem_default 2>/dev/null || echo 4000000) / 500)) | sed 's/^/link set lo alias /' | ip -batch -");
    ring.sh(1, "ip link set east0 down; ip link set east0 up");
    assert_ne!(routes(), before);
    ring.sh(1, &format!("kill -CONT {process}"));
    eventually("the routes are back", || routes() == before);
}

#[test]
fn whatever_is_removed_or_changed_is_put_back_and_validate_says_so_until_the_next_apply() {
    let ring = Cluster::applied_ring(3);
    let before = ring.witness();
    let _service = service(&ring);
    let restored = || {
        let run = ring
            .hopring("validate ring.yaml --no-latency --no-bandwidth --json")
            .exits(0)
            .json();
        ["warning", "info"]
            .map(|severity| findings(&run, severity).contains(&"settings-restored n1".into()))
    };
    assert_eq!(restored(), [false, false]);
    for (harm, expected) in [
        ("ip route del unreachable 10.77.0.0/16", [false, true]),
        (
            "ip route flush proto 177; ip link del hopring0",
            [true, false],
        ),
        (
            "ip link set east0 mtu 1500; ip address flush dev west0; ip link set west0 down",
            [true, false],
        ),
        // The kernel gives no notice of this one.
        (
            "echo 0 >/proc/sys/net/ipv4/conf/east0/arp_ignore",
            [true, false],
        ),
    ] {
        ring.sh(1, harm);
        eventually_equal(|| ring.witness(), before.clone());
        assert_eq!(restored(), expected, "{harm}");
        ring.hopring("apply ring.yaml --yes --no-validate")
            .exits(0)
            .says("Nothing to change");
    }
    assert_eq!(restored(), [false, false]);
}

#[test]
fn a_port_that_someone_has_only_set_down_stays_down_while_the_rest_is_kept() {
    let ring = Cluster::applied_ring(3);
    let _service = service(&ring);
    ring.sh(1, "ip link set east0 down; ip link set west0 mtu 1500");
    eventually("the other port is repaired", || {
        ring.sh(1, "ip link show west0").contains("mtu 9000")
    });
    assert_eq!(
        ring.sh(1, "flock /run/hopring/lock ip link show dev east0 up"),
        ""
    );
}

#[test]
fn a_journal_is_undone_on_a_port_that_has_been_renamed_since() {
    let ring = Cluster::ring(2);
    ring.sh(
        1,
        "ip link set east0 address 02:00:00:00:00:01 mtu 4000; mkdir /var/lib/hopring",
    );
    let left = r#"{"version": 1, "kind": "journal", "previous": {"fabrics": []},
        "undo": [{"present": {"port": "eth7", "item": {"mtu": 1500}}}], "ports": [{"name": "eth7", "mac": "02:00:00:00:00:01"}]}"#;
    ring.sh(1, &format!("echo '{left}' >/var/lib/hopring/journal.json"));
    let _service = service(&ring);
    assert!(ring.sh(1, "ip link show east0").contains("mtu 1500"));
}
