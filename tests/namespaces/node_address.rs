//! The device that holds the node address.

use crate::cluster::Cluster;
use crate::support::findings;

#[test]
fn the_node_address_has_a_device_whose_loss_is_found_and_repaired() {
    let ring = Cluster::applied_ring(2);
    assert!(
        ring.sh(1, "ip -br -4 address show hopring0")
            .contains("10.77.255.1/32")
            && !ring.sh(1, "ip address show lo").contains("10.77")
    );
    let applied = ring.witness();
    for fault in ["set hopring0 down", "delete hopring0"] {
        ring.sh(1, &format!("ip link {fault}"));
        assert_eq!(
            findings(
                &ring.hopring("validate ring.yaml --json").exits(1).json(),
                "error"
            ),
            ["address-missing n1"]
        );
        ring.hopring("apply ring.yaml --yes").exits(0);
        assert_eq!(ring.witness(), applied);
    }
}

#[test]
fn the_device_is_not_removed_with_someone_elses_address_on_it() {
    let ring = Cluster::applied_ring(2);
    ring.sh(2, "ip address add 192.0.2.7/32 dev hopring0");
    let before = ring.witness();
    ring.hopring("down ring.yaml --yes")
        .exits(2)
        .says("n2: hopring0 is to go, but has an address");
    assert_eq!(ring.witness()[1], before[1]);
    ring.sh(2, "ip address flush to 192.0.2.7 dev hopring0");
    ring.hopring("down ring.yaml --yes").exits(0);
    assert!(!ring.sh(2, "ip link").contains("hopring0"));
}
