//! Nodes that lack software. Each has a mount namespace of its own, in which a library can be hidden.

use crate::cluster::Cluster;

fn hide(cluster: &Cluster, node: usize, library: &str, os_release: &str) {
    cluster.sh(
        node,
        &format!(
            "for file in $(ldconfig -p | awk '$1 == \"{library}\" {{ print $NF }}'); do mount --bind /dev/null $file; done; \
             printf '{os_release}' >/run/os-release; mount --bind /run/os-release /etc/os-release"
        ),
    );
}

#[test]
fn what_all_nodes_lack_is_one_message_with_each_ones_command_and_nothing_changes() {
    let ring = Cluster::ring(3);
    ring.write(
        "ring.yaml",
        "transit: routed\nroce: {soft: true}\nports: {west: west0, east: east0}\nnodes: [n1, n2, n3]",
    );
    hide(&ring, 1, "libibverbs.so.1", "ID=ubuntu\\nID_LIKE=debian");
    hide(
        &ring,
        3,
        "librdmacm.so.1",
        "ID=\"rocky\"\\nID_LIKE=\"rhel centos fedora\"",
    );
    let before = ring.witness();
    for command in ["plan ring.yaml", "apply ring.yaml --yes"] {
        let refusal = ring
            .hopring(command)
            .exits(2)
            .says("n1: libibverbs.so.1")
            .says("n3: librdmacm.so.1");
        let refusal = refusal.says("sudo apt-get install libibverbs1 rdma-core ibverbs-providers");
        assert_eq!(
            refusal
                .says("sudo dnf install librdmacm")
                .stderr
                .matches("is missing")
                .count(),
            1
        );
        assert_eq!(ring.witness(), before);
    }

    let found = ring
        .hopring("discover n1 n2 n3")
        .exits(0)
        .says("Soft-RoCE, which hopring plan would refuse");
    ring.write("found.yaml", &found.says("\nroce: off").stdout);
    ring.hopring("apply found.yaml --yes --no-latency")
        .exits(0)
        .says("PASS");
}
