//! Fabrics that were set up by hand, from `discover` to `down`. `ip` and connections of the test's own are the witnesses.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use crate::cluster::Cluster;
use crate::support::findings;

const ECHO: &str = r#"
import socket, socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(self.client_address[0].encode() + b"\n")
server = socketserver.ThreadingTCPServer(("", 6789), Echo)
server.daemon_threads = True
print("ready", flush=True)
server.serve_forever()
"#;
/// Talks all the time over one connection. For each line of input, it prints the address that the server sees.
const TALK: &str = r#"
import select, socket, sys
link = socket.create_connection((sys.argv[1], 6789), 20).makefile("rwb", 0)
while True:
    is_asked = select.select([sys.stdin], [], [], 0.02)[0] and sys.stdin.readline()
    link.write(b"\n")
    seen = link.readline().decode().strip()
    if is_asked:
        print(seen, flush=True)
"#;

struct Python(Child, BufReader<ChildStdout>);

impl Python {
    fn start(cluster: &Cluster, node: usize, script: &str, argument: &str) -> Self {
        let mut command = cluster.shell(node, "exec python3 -c \"$0\" \"$1\"");
        let mut child = command
            .args([script, argument])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn server(cluster: &Cluster, node: usize) -> Self {
        let mut server = Self::start(cluster, node, ECHO, "");
        assert_eq!(server.line(), "ready");
        server
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        line.trim().into()
    }

    /// The address by which the other end of the connection knows this one.
    fn seen_as(&mut self) -> String {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
        self.line()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn connects(cluster: &Cluster, from: usize, to: usize, address: &str) -> String {
    let _server = Python::server(cluster, to);
    Python::start(cluster, from, TALK, address).seen_as()
}

fn witness(cluster: &Cluster, count: usize) -> Vec<String> {
    let script = "ip -o link | grep -oE '[<,]UP|mtu [0-9]+'; ip -4 -o address; ip -d -4 route show table all | sed 's/ linkdown//'; \
                  grep . /proc/sys/net/ipv4/conf/*/forwarding /proc/sys/net/ipv4/conf/*/arp_ignore";
    (1..=count).map(|node| cluster.sh(node, script)).collect()
}

fn address(cluster: &Cluster, node: usize, port: &str, address: &str) {
    cluster.sh(
        node,
        &format!("ip link set {port} up; ip address add {address} dev {port}"),
    );
}

/// Joins ports by a bridge in the namespace `hub`. As a cable it passes LLDP on, so that several ports
/// at one end are like the functions of one socket.
fn bridge(cluster: &Cluster, hub: usize, name: &str, is_cable: bool, ports: &[(usize, &str)]) {
    let mask = if is_cable { "0x4000" } else { "0" };
    cluster.sh(
        hub,
        &format!("ip link add {name} up type bridge group_fwd_mask {mask} mcast_snooping 0"),
    );
    for (number, (node, port)) in ports.iter().enumerate() {
        cluster.join((*node, port), (hub, &format!("{name}p{number}")));
        cluster.sh(
            hub,
            &format!("ip link set {name}p{number} mtu 65520 master {name} up"),
        );
    }
}

/// Writes `found.yaml`, which `plan` must take as it is. Namespaces have no Soft-RoCE.
#[track_caller]
fn discover(cluster: &Cluster, hosts: &str) -> String {
    let found = cluster
        .hopring(&format!("discover {hosts}"))
        .exits(0)
        .stdout;
    cluster.write("found.yaml", &found);
    cluster.hopring("plan found.yaml").exits(0);
    cluster.write(
        "found.yaml",
        &found.replace("roce: {soft: true}", "roce: off"),
    );
    found
}

/// Takes a fabric from `discover` to `down`. Each of `talks` is a node, another, and an address of that one,
/// which must be in the file and answer while it is applied.
#[track_caller]
fn is_kept(cluster: &Cluster, count: usize, talks: &[(usize, usize, &str)]) -> String {
    let before = witness(cluster, count);
    let found = discover(
        cluster,
        &Vec::from_iter((1..=count).map(|node| format!("n{node}"))).join(" "),
    );
    cluster
        .hopring("apply found.yaml --yes --no-latency")
        .exits(0)
        .says("PASS");
    for (from, to, address) in talks {
        assert!(found.contains(&format!("address: {address}")), "{found}");
        assert!(!connects(cluster, *from, *to, address).is_empty());
    }
    cluster.hopring("down found.yaml --yes").exits(0);
    assert_eq!(witness(cluster, count), before);
    found
}

/// The "routed setup (simple)" of Proxmox's wiki page "Full Mesh Network for Ceph Server".
fn proxmox() -> Cluster {
    let cluster = Cluster::ring(3);
    for node in 1..=3 {
        for (port, peer) in [("east0", node % 3 + 1), ("west0", (node + 1) % 3 + 1)] {
            address(&cluster, node, port, &format!("10.15.15.5{node}/24"));
            cluster.sh(
                node,
                &format!("ip route add 10.15.15.5{peer}/32 dev {port}"),
            );
        }
    }
    cluster
}

#[test]
fn a_connection_in_proxmoxs_routed_mesh_lives_through_apply_heal_and_down() {
    let cluster = proxmox();
    let before = witness(&cluster, 3);
    let _server = Python::server(&cluster, 2);
    let mut talk = Python::start(&cluster, 1, TALK, "10.15.15.52");
    assert_eq!(talk.seen_as(), "10.15.15.51");
    let found = discover(&cluster, "n3 n1 n2");
    assert!(
        found.contains("address: 10.15.15.53\n") && found.contains("transit: routed"),
        "{found}"
    );
    cluster
        .hopring("apply found.yaml --yes --no-latency")
        .exits(0)
        .says("PASS");
    cluster
        .hopring("apply found.yaml --no-validate")
        .exits(0)
        .says("Nothing to change");
    assert_eq!(talk.seen_as(), "10.15.15.51");
    discover(&cluster, "n1 n2 n3");
    cluster
        .hopring("apply found.yaml --no-validate")
        .exits(0)
        .says("Nothing to change");

    cluster.sh(1, "tc qdisc add dev east0 root pfifo limit 0");
    cluster.hopring("heal found.yaml --yes").exits(0);
    assert!(
        cluster
            .sh(1, "ip route get 10.15.15.52")
            .contains("dev west0 src 10.15.15.51")
    );
    assert_eq!(talk.seen_as(), "10.15.15.51");
    cluster.sh(1, "tc qdisc del dev east0 root");

    cluster.hopring("down found.yaml --yes").exits(0);
    assert_eq!(witness(&cluster, 3), before);
    assert_eq!(talk.seen_as(), "10.15.15.51");
}

#[test]
fn the_service_alone_restores_proxmoxs_addresses_and_routes() {
    let cluster = proxmox();
    discover(&cluster, "n1 n2 n3");
    cluster
        .hopring("apply found.yaml --yes --no-validate")
        .exits(0);
    // As at a boot when no network manager configures the ports.
    cluster.sh(
        1,
        "ip link del hopring0; for port in west0 east0; do ip address flush $port; ip link set $port down; done",
    );
    let _service = crate::service::service(&cluster);
    assert_eq!(connects(&cluster, 3, 1, "10.15.15.51"), "10.15.15.53");
    assert_eq!(connects(&cluster, 1, 2, "10.15.15.52"), "10.15.15.51");
    cluster.hopring("validate found.yaml --no-latency").exits(0);
}

#[test]
fn a_failed_apply_leaves_proxmoxs_routes_as_they_were() {
    let cluster = proxmox();
    let before = witness(&cluster, 3);
    discover(&cluster, "n1 n2 n3");
    // n3 gets all but its last request to change something, by when the others have their routes.
    cluster.write(
        "n3.hook",
        "sed -u '/\"Apply\":\"Redirect\"/Q' | enter; exit",
    );
    cluster.hopring("plan found.yaml").exits(0);
    cluster.hopring("apply found.yaml --yes").exits(3);
    crate::support::eventually("every node has rolled back", || {
        witness(&cluster, 3) == before
    });
}

#[test]
fn two_sparks_keep_the_addresses_of_nvidias_guide_as_network_manager_gives_them() {
    let cluster = Cluster::uncabled(3);
    bridge(
        &cluster,
        3,
        "cable",
        true,
        &[(1, "f1"), (1, "twin1"), (2, "f1"), (2, "twin1")],
    );
    for node in 1..=2 {
        for (port, network) in [("f1", 100), ("twin1", 101)] {
            let own = format!("192.168.{network}.{}", 9 + node);
            address(&cluster, node, port, &format!("{own}/24 noprefixroute"));
            cluster.sh(
                node,
                &format!("ip route add 192.168.{network}.0/24 dev {port} proto kernel src {own} metric {network}"),
            );
        }
    }
    let found = is_kept(
        &cluster,
        2,
        &[(1, 2, "192.168.100.11"), (2, 1, "192.168.101.10")],
    );
    assert!(
        found.contains("layout: chain") && !found.contains("#   n"),
        "{found}"
    );

    // The route goes with the link, and NetworkManager, which has let go of the port, does not put it back.
    cluster
        .hopring("apply found.yaml --yes --no-validate")
        .exits(0);
    cluster.sh(1, "ip link set f1 down; ip link set f1 up");
    cluster
        .hopring("apply found.yaml --yes --no-latency")
        .exits(0);
    assert_eq!(connects(&cluster, 1, 2, "192.168.100.11"), "192.168.100.10");
}

/// NVIDIA's ring: each node's first socket is cabled to the next one's second. `spelt` gives the address
/// for a cable, an end of it and a function.
fn three_sparks(spelt: fn(usize, usize, usize) -> String) -> Cluster {
    let cluster = Cluster::uncabled(4);
    for cable in 0..3 {
        let (near, far) = (cable + 1, (cable + 1) % 3 + 1);
        let ports = [(near, "f0"), (near, "twin0"), (far, "f1"), (far, "twin1")];
        bridge(&cluster, 4, &format!("cable{cable}"), true, &ports);
        for (number, (node, port)) in ports.into_iter().enumerate() {
            address(&cluster, node, port, &spelt(cable, number / 2, number % 2));
        }
    }
    cluster
}

#[test]
fn three_sparks_keep_their_six_networks() {
    let cluster = three_sparks(|cable, end, function| {
        format!("192.168.{}.{}/24", 2 * cable + function, end + 1)
    });
    let found = is_kept(
        &cluster,
        3,
        &[
            (1, 2, "192.168.0.2"),
            (1, 2, "192.168.1.2"),
            (1, 3, "192.168.3.2"),
        ],
    );
    assert_eq!(found.matches("address: 192.168.").count(), 12, "{found}");
}

#[test]
fn three_sparks_keep_one_network_for_both_functions_of_a_socket() {
    let cluster = three_sparks(|cable, end, function| {
        format!("192.168.{cable}.{}/24", 2 * end + function + 1)
    });
    let found = is_kept(
        &cluster,
        3,
        &[
            (1, 2, "192.168.0.3"),
            (1, 2, "192.168.0.4"),
            (2, 3, "192.168.1.4"),
        ],
    );
    assert_eq!(found.matches("address: 192.168.").count(), 12, "{found}");
}

#[test]
fn link_local_addresses_are_kept_and_each_is_reached_by_its_own_cable() {
    let cluster = Cluster::ring(3);
    for node in 1..=3 {
        address(
            &cluster,
            node,
            "west0",
            &format!("169.254.{node}.11/16 scope link"),
        );
        address(
            &cluster,
            node,
            "east0",
            &format!("169.254.{node}.12/16 scope link"),
        );
    }
    cluster.sh(
        1,
        "ip link add lan up type bridge; ip route add 169.254.0.0/16 dev lan metric 1000",
    );
    let found = is_kept(
        &cluster,
        3,
        &[(1, 2, "169.254.2.11"), (1, 3, "169.254.3.12")],
    );
    assert_eq!(found.matches("address: 169.254.").count(), 6, "{found}");
}

fn on_a_switch(ports: &[(usize, &str)]) -> Cluster {
    let cluster = Cluster::uncabled(3);
    bridge(&cluster, 3, "switch", false, ports);
    for (node, port) in ports {
        address(
            &cluster,
            *node,
            port,
            &format!("192.168.1.{node}{}/24", &port[1..]),
        );
    }
    cluster
}

#[test]
fn two_ports_of_each_node_on_one_switch_and_subnet_become_rails() {
    let cluster = on_a_switch(&[(1, "p0"), (1, "p1"), (2, "p0"), (2, "p1")]);
    is_kept(
        &cluster,
        2,
        &[(1, 2, "192.168.1.20"), (1, 2, "192.168.1.21")],
    );
}

#[test]
fn a_second_port_that_only_one_node_has_is_named_and_the_others_addresses_are_kept() {
    let cluster = on_a_switch(&[(1, "p0"), (1, "p1"), (2, "p0")]);
    let found = is_kept(
        &cluster,
        2,
        &[(1, 2, "192.168.1.20"), (2, 1, "192.168.1.10")],
    );
    assert!(
        found.contains("n1 p1: it is a second way to the nodes that p0 reaches"),
        "{found}"
    );
}

#[test]
fn the_file_is_the_same_in_any_order_of_the_hosts_and_has_the_transit_that_is_asked_for() {
    let cluster = Cluster::ring(3);
    let found = discover(&cluster, "n3 n1 n2 --transit routed");
    assert!(
        found.contains("transit: routed") && found.contains("\"n3\"\n    id: 3"),
        "{found}"
    );
    assert_eq!(discover(&cluster, "n2 n3 n1 --transit routed"), found);
    let refusal = cluster
        .hopring("discover n1 n2 n3 --transit firmware")
        .exits(1)
        .says("not two ports of one card");
    assert_eq!(refusal.stdout, "");
}

#[test]
fn an_mtu_of_65520_is_kept_and_proven_with_frames_of_that_size() {
    let cluster = Cluster::uncabled(3);
    bridge(&cluster, 3, "cable", true, &[(1, "tb0"), (2, "tb0")]);
    (1..=2).for_each(|node| drop(cluster.sh(node, "ip link set tb0 mtu 65520")));
    let found = discover(&cluster, "n1 n2");
    assert!(
        found.contains("mtu: 65520") && found.contains("\nroce: off"),
        "{found}"
    );
    cluster
        .hopring("apply found.yaml --yes --samples 3")
        .exits(0)
        .says("PASS");
    assert!(cluster.sh(2, "ip link show tb0").contains("mtu 65520"));

    cluster.sh(
        3,
        "ip link set cablep0 mtu 65000; ip link set cablep1 mtu 65000",
    );
    let run = cluster
        .hopring("validate found.yaml --no-latency --json")
        .exits(1)
        .json();
    assert!(
        findings(&run, "error")[0].starts_with("mtu-mismatch"),
        "{}",
        run["findings"]
    );
}
