//! docs/proxmox.md, on Debian 13 guests whose mesh FRR routes as in Proxmox's guide.

use super::{NO_SPARE_ADDRESSES, Terminal, install, recipe};
use crate::rig::Lab;
use crate::support::eventually;

const NODES: [&str; 3] = ["pve1", "pve2", "pve3"];
const MESH: &str = "transit: routed\nports: {west: ens19, east: ens20}\nnodes: [pve1, pve2, pve3]";
/// One connection, which never connects again. It counts its round trips in a file.
const TALK: &str = "#!/usr/bin/python3
import itertools, socket, time
link = socket.create_connection(('10.15.15.52', 6789), source_address=('10.15.15.51', 0))
for count in itertools.count():
    link.send(b'x')
    assert link.recv(1)
    print(count, flush=True)
    time.sleep(0.1)";

/// QEMU's gateway would reset a connection that strays to it while FRR has no route. This one drops the packets.
fn openfabric(number: &str) -> String {
    let port = "ip router openfabric 1\n openfabric hello-interval 1\n openfabric csnp-interval 2";
    format!(
        "{NO_SPARE_ADDRESSES}; sysctl net.ipv4.ip_forward=1
        nft 'add chain inet lab gateway {{ type filter hook output priority 0; }}; add rule inet lab gateway oif mgmt0 ip daddr 10.15.15.0/24 drop'
        for port in ens19 ens20; do ip link set $port mtu 9000 up; done
        cat >/etc/frr/frr.conf <<END
interface lo
 ip address 10.15.15.5{number}/32
 ip router openfabric 1
 openfabric passive
interface ens19
 {port}
interface ens20
 {port}
router openfabric 1
 net 49.0001.0000.0000.000{number}.00
 lsp-gen-interval 1
END
        sed -i 's/^bfdd=no/bfdd=yes/' /etc/frr/daemons; systemctl restart frr"
    )
}

#[test]
#[ignore = "needs the lab"]
fn a_connection_between_lo_addresses_that_frr_routes_stays_open() {
    let lab = Lab::of_file_with(MESH, &NODES, "--system debian13 --with frr");
    lab.everywhere(|node| lab.sh(node, &openfabric(&node[3..])));
    let routed_by_frr = |node| {
        lab.sh(
            node,
            "ip route show proto openfabric root 10.15.15.0/24 | grep -c ^10 || true",
        )
    };
    eventually("FRR has its routes", || {
        lab.everywhere(routed_by_frr) == ["2\n"; 3]
    });
    lab.sh(
        "pve2",
        "systemd-run busybox nc -l -p 6789 -e cat; until ss -ltn | grep -q 6789; do sleep 1; done",
    );
    lab.sh(
        "pve1",
        &format!(
            "{}\nsystemd-run -u talk -p StandardOutput=file:/tmp/count /usr/local/bin/talk",
            install("/usr/local/bin/talk", TALK)
        ),
    );
    let still_talks = || {
        let count = || lab.sh("pve1", "systemctl is-active talk; wc -l </tmp/count");
        let before = count();
        eventually("the connection carries more", || count() != before);
    };
    still_talks();

    let terminal = Terminal::open(&lab);
    let mut steps = terminal.follow(&recipe("docs/proxmox.md", "## A mesh for Ceph"));
    let file = terminal.read("mesh.yaml");
    assert!(
        file.contains("address: 10.15.15.53") && file.contains("heal: nodes  # a routing daemon"),
        "{file}"
    );
    steps.pop().unwrap().says("cluster_network = 10.15.15.");
    steps.pop().unwrap().says("PASS");
    still_talks();
    let route = || lab.sh("pve1", "ip route get 10.15.15.52");
    assert!(route().contains("via 10.77."), "{}", route());
    terminal
        .enter("hopring run mesh.yaml -- ping -c1 10.15.15.51")
        .exits(0);

    lab.plug("pve1:east blackhole");
    eventually("the route goes round", || route().contains("dev ens19"));
    still_talks();
    lab.plug("pve1:east mend");

    terminal.enter("hopring down mesh.yaml").exits(0);
    still_talks();
    eventually("FRR has its routes again", || {
        lab.everywhere(routed_by_frr) == ["2\n"; 3]
    });
    still_talks();
    lab.discard();
}
