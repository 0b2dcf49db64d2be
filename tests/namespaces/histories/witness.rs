//! Finds out by TCP which node addresses reach which, and from the kernels' counters whether a packet has looped.

use super::model::{Model, Pairs};
use crate::cluster::Cluster;
use crate::support::Background;
use crate::traffic::python;

const SERVER: &str = "
import socket, threading
def echo(peer):
    try:
        while data := peer.recv(65536):
            peer.sendall(data)
    except OSError:
        pass
    peer.close()
server = socket.create_server(('', 7000))
print('ready', flush=True)
while True:
    threading.Thread(target=echo, args=server.accept()[:1], daemon=True).start()";

/// Has 20 kB echoed by each node. One that is marked with `!` is tried for 12 s, which is less than a session's hold-down.
const CLIENT: &str = "
import socket, sys, threading, time
reached = []
def talk(to, patience):
    with socket.create_connection((f'10.77.255.{to}', 7000), patience) as peer:
        peer.sendall(bytes(20000))
        left = 20000
        while left:
            left -= len(peer.recv(left)) or 1 // 0
def reach(word):
    to, must = word.strip('!'), '!' in word
    deadline = time.monotonic() + 12 * must
    while True:
        try:
            talk(to, 1.5 if must else 0.4)
            return reached.append(to)
        except (OSError, ZeroDivisionError):
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)
threads = [threading.Thread(target=reach, args=[word]) for word in sys.argv[1].split()]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print('reached', *reached, flush=True)";

pub fn serve(cluster: &Cluster, node: usize) -> Background {
    let mut server = python(cluster, node, SERVER, "");
    server.until("ready");
    server
}

/// The pairs that talk. Those that `must` are given time.
pub fn talking(cluster: &Cluster, model: &Model, must: &Pairs) -> Pairs {
    let mut clients = Vec::new();
    for from in model.working() {
        let mut words = String::new();
        for to in (1..=model.count).filter(|to| *to != from) {
            words += &format!("{to}{} ", if must.contains(&(from, to)) { "!" } else { "" });
        }
        clients.push((from, python(cluster, from, CLIENT, &words)));
    }
    let mut pairs = Pairs::new();
    for (from, mut client) in clients {
        for to in client.until("reached").split(' ').skip(1) {
            pairs.insert((from, to.parse().unwrap()));
        }
    }
    pairs
}

/// How many packets have run out of hops, on all nodes together. The kernel counts those as errors of the header.
pub fn expired(cluster: &Cluster, model: &Model) -> u64 {
    let count = |node| cluster.sh(node, "awk '/^Ip: [0-9]/ { print $5 }' /proc/net/snmp");
    (1..=model.count)
        .map(|node| count(node).trim().parse::<u64>().unwrap())
        .sum()
}
