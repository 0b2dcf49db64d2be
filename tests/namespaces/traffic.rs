//! Real TCP between node addresses, and the faults that it has to get round.

use crate::cluster::Cluster;
use crate::support::Background;

/// Echoes whatever any connection sends.
const ECHO: &str = "
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(99):
            self.request.sendall(data)
socketserver.ThreadingTCPServer.allow_reuse_address = True
server = socketserver.ThreadingTCPServer(('', 7000), Echo)
print('ready', flush=True)
server.serve_forever()";

/// Counts upwards over one connection until /run/stop is there.
const STREAM: &str = "
import itertools, os, socket, sys, time
stream = socket.create_connection((sys.argv[1], 7000), 60)
for count in itertools.count():
    stream.sendall(b'%9d' % count)
    assert int(stream.recv(99)) == count
    print('flowing' if count == 0 else '', end='\\n' * (count == 0), flush=True)
    if os.path.exists('/run/stop'):
        break
    time.sleep(0.02)
stream.sendall(b'end')
print('it says', stream.recv(99).decode(), flush=True)";

pub fn python(ring: &Cluster, node: usize, script: &str, argument: &str) -> Background {
    Background::start(
        ring.shell(node, "exec /usr/bin/python3 -S -c \"$0\" \"$1\"")
            .args([script, argument]),
    )
}

pub fn echo(ring: &Cluster, node: usize) -> Background {
    let mut server = python(ring, node, ECHO, "");
    server.until("ready");
    server
}

/// Whether every one of `nodes` has a byte echoed by every other.
pub fn all_reach_each_other(ring: &Cluster, nodes: &[usize]) -> bool {
    nodes.iter().all(|from| {
        let others = Vec::from_iter(nodes.iter().filter(|to| *to != from).map(ToString::to_string)).join(" ");
        let talk = "exec 3<>/dev/tcp/10.77.255.$to/7000 && echo hi >&3 && read -r word <&3 && [ $word = hi ] || exit";
        let script = format!("timeout 4 bash -c 'for to in {others}; do {talk}; done' 2>/dev/null && echo yes || true");
        ring.sh(*from, &script) == "yes\n"
    })
}

pub struct Stream(Background, usize);

impl Stream {
    pub fn start(ring: &Cluster, from: usize, to: usize) -> Self {
        let mut client = python(ring, from, STREAM, &format!("10.77.255.{to}"));
        client.until("flowing");
        Self(client, from)
    }

    #[track_caller]
    pub fn assert_unbroken(mut self, ring: &Cluster) {
        ring.sh(self.1, "touch /run/stop");
        self.0.until("it says end");
        ring.sh(self.1, "rm /run/stop");
    }
}

/// The port by which one node sends to another's node address.
pub fn way_out(ring: &Cluster, from: usize, to: usize) -> String {
    let route = ring.sh(from, &format!("ip route get 10.77.255.{to} || true"));
    route
        .split(" dev ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .unwrap_or("none")
        .into()
}

/// `verb` is `add` or `del`. Only what the port sends is lost.
pub fn black_hole(ring: &Cluster, node: usize, port: &str, verb: &str) {
    ring.sh(
        node,
        &format!("tc qdisc {verb} dev {port} root pfifo limit 0"),
    );
}

/// Has a port drop those of the frames that arrive which `matching` describes, in nftables' words. `None` ends that.
pub fn drop_at(ring: &Cluster, node: usize, port: &str, matching: Option<&str>) {
    let mut rules = format!("add table netdev {port}; delete table netdev {port}");
    if let Some(matching) = matching {
        rules += &format!(
            "; add table netdev {port}; add chain netdev {port} wire {{ type filter hook ingress device {port} priority 0; }}; \
             add rule netdev {port} wire {matching} drop"
        );
    }
    ring.sh(node, &format!("nft '{rules}'"));
}

/// Gives a node a firewall of one rule, at a hook such as `input`.
pub fn firewall(ring: &Cluster, node: usize, hook: &str, rule: &str) {
    let kind = if hook == "postrouting" {
        "nat"
    } else {
        "filter"
    };
    ring.sh(
        node,
        &format!(
            "nft 'add table ip own; delete table ip own; add table ip own; \
             add chain ip own only {{ type {kind} hook {hook} priority 0; }}; add rule ip own only {rule}'"
        ),
    );
}

pub fn lose_ssh(ring: &Cluster, node: usize) {
    ring.write(
        &format!("n{node}.hook"),
        "echo 'ssh: connect to host: No route to host' >&2; exit 255",
    );
}

pub fn switch_off(ring: &Cluster, node: usize) {
    lose_ssh(ring, node);
    ring.sh(node, "ip link set west0 down; ip link set east0 down");
    ring.end_processes(node);
}

/// Its routes have gone with its links.
pub fn switch_on(ring: &Cluster, node: usize) {
    ring.sh(node, "ip link set west0 up; ip link set east0 up");
    ring.write(&format!("n{node}.hook"), "");
}
