//! `hopring copy` and `fetch`. `find`, `sha256sum` and the ports' counters are the witnesses.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::run::signal;
use crate::support::{self, Background, eventually, items};

const MB: u64 = 1_000_000;
/// Laid out like a Hugging Face cache, with what else a folder may have.
const MODEL: &str = r#"mkdir -p model/blobs model/snapshots/a 'model/empty folder' model/locked; cd model
    head -c 3000001 /dev/urandom >blobs/weights; : >blobs/empty; echo '#!/bin/sh' >"$(printf 'caf\351 $x')"; chmod 751 caf*
    ln -s ../../blobs/weights snapshots/a/model.bin; ln -s /nowhere dangling; echo key >locked/key; chmod 400 locked/key
    for n in $(seq 1000); do echo $n >blobs/$n; done; chmod 500 locked; touch -h -d '2020-02-02 02:02:02.123456789' blobs/* dangling snapshots"#;

/// Stands between two nodes, and so many times changes a byte in a way that TCP's checksum cannot see.
const SPOILER: &str = "
import socket, sys, threading
left = list(range(int(sys.argv[1])))
def carry(source, sink):
    while data := bytearray(source.recv(65536)):
        if len(data) > 20000 and left and left.pop() >= 0:
            data[10000] ^= 1
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)
server = socket.create_server(('', 7000))
print('ready')
while near := server.accept()[0]:
    meant = near.getsockopt(socket.SOL_IP, 80, 16)
    far = socket.create_connection((socket.inet_ntoa(meant[4:8]), int.from_bytes(meant[2:4], 'big')))
    for ends in (near, far), (far, near):
        threading.Thread(target=carry, args=ends).start()
";

fn on(ring: &Cluster, node: usize, script: &str) -> String {
    ring.sh(node, &format!("cd /var/lib/home; {script}"))
}

fn here(ring: &Cluster, script: &str) -> String {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", script]).current_dir(&ring.dir);
    support::run(&mut shell).exits(0).stdout
}

/// A script that prints all that a copy is to keep.
fn listing(folder: &str) -> String {
    format!(
        "cd {folder}; (find . -printf '%p %y %m %T@ %l\\n'; find . -type f -exec sha256sum {{}} +) | sort | cat -v"
    )
}

fn received(ring: &Cluster, node: usize, port: &str) -> u64 {
    let count = ring.sh(
        node,
        &format!("cat /sys/class/net/{port}/statistics/rx_bytes"),
    );
    count.trim().parse().unwrap()
}

fn shape(ring: &Cluster, nodes: usize, rate: &str) {
    for node in 1..=nodes {
        let limit =
            format!("tc qdisc replace dev $port root tbf rate {rate} burst 100k latency 50ms");
        ring.sh(node, &format!("for port in east0 west0; do {limit}; done"));
    }
}

fn sent(copy: &Value) -> Vec<u64> {
    let nodes = items(&copy["nodes"]).iter();
    nodes
        .map(|node| node["sent_bytes"].as_u64().unwrap())
        .collect()
}

fn sum(ring: &Cluster, node: usize, file: &str) -> String {
    on(ring, node, &format!("sha256sum <{file}"))
}

#[test]
fn a_folder_arrives_with_its_modes_times_and_links_and_only_what_differs_is_sent_again() {
    let ring = Cluster::applied_ring(3).with_homes();
    here(&ring, MODEL);
    on(
        &ring,
        2,
        "mkdir -p new/model/blobs; chmod 755 new/model; echo mine >new/model/blobs/own",
    );
    ring.hopring("copy ring.yaml model new/model")
        .exits(0)
        .says("new/model is on n1, n2, n3: 1004 files, 3.00 MB, in");
    assert_eq!(
        on(
            &ring,
            2,
            "cd new/model; cat blobs/own; touch -r blobs /run/time; rm blobs/own; touch -r /run/time blobs"
        ),
        "mine\n"
    );
    let assert_same = || {
        for node in 1..=3 {
            assert_eq!(
                on(&ring, node, &listing("new/model")),
                here(&ring, &listing("model"))
            );
        }
    };
    let again = || {
        let copy = ring.hopring("copy ring.yaml model ~/new/model/ --json");
        sent(&copy.exits(0).json())
    };
    // What is known to be equal is not read again.
    let last_read = || on(&ring, 1, "stat -c %x new/model/blobs/weights");
    let before = last_read();
    assert_eq!(again(), [0; 3]);
    assert_eq!(last_read(), before);
    assert_same();
    assert_ne!(last_read(), before);

    // Neither the size nor the time shows these changes. A new time alone sends nothing.
    let change = |file: &str| format!("touch -r {file} time; echo 0 >{file}; touch -r time {file}");
    on(&ring, 2, &change("new/model/blobs/7"));
    on(
        &ring,
        3,
        "touch new/model/blobs/weights; chmod 600 new/model/blobs/9",
    );
    assert_eq!(again(), [0, 2, 0]);
    here(&ring, &change("model/blobs/8"));
    assert_eq!(again(), [2; 3]);
    assert_same();

    on(&ring, 1, "echo result >new/model/out");
    let fetched = ring.hopring("fetch ring.yaml new/model back --nodes n1,n3");
    fetched
        .exits(0)
        .says("back has new/model from n1: 1005 files");
    assert_eq!(
        here(&ring, &listing("back/n1/model")),
        on(&ring, 1, &listing("new/model"))
    );
    ring.hopring("fetch ring.yaml new/model/out back")
        .exits(1)
        .says("error: n2: /var/lib/home/new/model/out: No such file");
    assert_eq!(
        here(&ring, "cat back/n1/out; ls back; chmod -R u+w ."),
        "result\nn1\nn3\n"
    );
}

#[test]
fn each_byte_crosses_each_cable_once_half_of_them_each_way_round() {
    let ring = Cluster::applied_ring(4).with_homes();
    shape(&ring, 4, "200mbit");
    on(&ring, 2, "head -c 60000000 /dev/urandom >big");
    ring.hopring("copy ring.yaml n2:big big").exits(0);
    for node in [1, 3, 4] {
        assert_eq!(sum(&ring, node, "big"), sum(&ring, 2, "big"));
        let [east, west] = ["east0", "west0"].map(|port| received(&ring, node, port));
        assert!(
            east.min(west) > 20 * MB && east + west < 64 * MB,
            "{east} {west}"
        );
    }
    assert!(ring.received(2) < 2 * MB);
    ring.assert_idle();
}

#[test]
fn a_copy_that_is_killed_at_any_stage_leaves_each_file_old_or_new_and_resumes() {
    let ring = Cluster::applied_ring(3).with_homes();
    let fill = |bytes| {
        format!(
            "mkdir -p data; head -c {bytes} /dev/urandom >data/big; for n in $(seq 500); do echo {bytes} >data/$n; done"
        )
    };
    let sums = |node| on(&ring, node, "cd data; sha256sum *");
    on(&ring, 1, &fill(1));
    ring.hopring("copy ring.yaml n1:data data").exits(0);
    let old = sums(1);
    on(&ring, 1, &fill(30_000_000));
    let new = sums(1);
    shape(&ring, 3, "40mbit");

    // The log names each stage, and the last kill comes after some of the data.
    for (stage, bytes) in [
        ("Listing", 0),
        ("Comparing", 0),
        ("Copying", 0),
        ("Copying", 12 * MB),
    ] {
        let before = ring.received(2);
        let mut copy = Background::start(&mut ring.command("-v copy ring.yaml n1:data data"));
        copy.until(stage);
        while ring.received(2) < before + bytes {
            std::thread::sleep(Duration::from_millis(20));
        }
        drop(copy);
        ring.assert_idle();
        assert!(
            sums(2)
                .lines()
                .all(|line| old.contains(line) || new.contains(line))
        );
    }
    assert_eq!(sums(2), old);

    // Now a node is killed, and the other is served all the same.
    let before = ring.received(3);
    let mut copy = Background::start(&mut ring.command("copy ring.yaml n1:data data"));
    eventually("it flows", || ring.received(3) > before + MB);
    let agent = ring
        .processes(2)
        .into_iter()
        .find(|(_, name)| name.starts_with("agent-"));
    signal(agent.unwrap().0, Signal::SIGKILL);
    copy.until("data is on n3");
    copy.until("error: n2: ");
    assert_eq!(copy.child.wait().unwrap().code(), Some(1));
    assert_eq!((sums(2), sums(3)), (old, new.clone()));

    let before = ring.received(2);
    ring.hopring("copy ring.yaml n1:data data").exits(0);
    assert!(ring.received(2) - before < 24 * MB);
    assert_eq!(sums(2), new);
    assert_eq!(
        on(&ring, 2, &listing("data")),
        on(&ring, 1, &listing("data"))
    );
}

#[test]
fn too_little_disk_is_refused_beforehand_and_a_disk_that_fills_spoils_nothing() {
    let ring = Cluster::applied_ring(3).with_homes();
    on(&ring, 1, "head -c 12000000 /dev/urandom >big");
    on(
        &ring,
        2,
        "mkdir disk; mount -t tmpfs -o size=8m none disk; echo mine >disk/big",
    );
    ring.hopring("copy ring.yaml n1:big disk/big")
        .exits(1)
        .says("disk/big is on n1, n3")
        .says("error: n2: /var/lib/home/disk/big: too little disk: it needs 12.0 MB, and 8.38 MB are free");
    assert_eq!(on(&ring, 2, "ls -A disk; cat disk/big"), "big\nmine\n");

    on(&ring, 2, "mount -o remount,size=16m disk");
    on(&ring, 3, "rm disk/big");
    shape(&ring, 3, "16mbit");
    let before = ring.received(2);
    let mut copy = Background::start(&mut ring.command("copy ring.yaml n1:big disk/big"));
    eventually("it flows", || ring.received(2) > before + MB);
    on(&ring, 2, "cat /dev/zero >disk/filler || :");
    copy.until("No space left on device");
    assert_eq!(copy.child.wait().unwrap().code(), Some(1));
    assert_eq!(on(&ring, 2, "cat disk/big"), "mine\n");
    assert_eq!(sum(&ring, 3, "disk/big"), sum(&ring, 1, "big"));
}

#[test]
fn a_byte_that_changes_on_the_way_is_sent_again_and_a_cable_that_spoils_all_is_gone_round() {
    let ring = Cluster::applied_ring(3).with_homes();
    on(&ring, 1, "head -c 8000000 /dev/urandom >big");
    shape(&ring, 3, "100mbit");
    let chain =
        "type nat hook prerouting priority -100; iif west0 ip protocol tcp redirect to :7000";
    ring.sh(
        2,
        &format!("nft 'table ip cable {{ chain in {{ {chain}; }}; }}'"),
    );
    let spoil = |times: &str| {
        let mut python = ring.shell(2, "exec python3 -uc \"$0\" $1");
        let mut cable = Background::start(python.args([SPOILER, times]));
        cable.until("ready");
        cable
    };
    let cable = spoil("1");
    ring.hopring("copy ring.yaml n1:big first")
        .exits(0)
        .says("warning: n2: 1 block changed on the way");
    drop(cable);
    let _cable = spoil("1000000");
    ring.hopring("copy ring.yaml n1:big second").exits(0);
    for (node, file) in [(2, "first"), (3, "first"), (2, "second"), (3, "second")] {
        assert_eq!(sum(&ring, node, file), sum(&ring, 1, "big"));
    }
}

#[test]
fn a_dead_cable_or_node_stops_no_other_node() {
    let ring = Cluster::applied_ring(4).with_homes();
    on(&ring, 1, "echo new >file");
    ring.sh(1, "ip link set east0 down");
    ring.write("n4.hook", "exit 255");
    ring.hopring("copy ring.yaml n1:file file")
        .exits(1)
        .says("error: n4: ");
    assert_eq!(
        on(&ring, 2, "cat file") + &on(&ring, 3, "cat file"),
        "new\nnew\n"
    );

    // The controller reaches each part of a ring that is cut in two. A node does not.
    ring.sh(3, "ip link set east0 down");
    ring.write("file", "newer\n");
    ring.hopring("copy ring.yaml file dir/ --nodes n1,n2,n3")
        .exits(0);
    assert_eq!(
        on(&ring, 1, "cat dir/file") + &on(&ring, 3, "cat dir/file"),
        "newer\nnewer\n"
    );
    ring.hopring("copy ring.yaml n1:dir/file file --nodes n2")
        .exits(1)
        .says("n2: 1 file did not arrive");
    assert_eq!(on(&ring, 2, "cat file"), "new\n");
}

#[test]
fn nothing_is_written_through_a_link_or_deleted_and_mistakes_are_named() {
    let ring = Cluster::applied_ring(2).with_homes();
    here(
        &ring,
        "mkdir -p src/sub; echo new | tee src/file >src/sub/file; mkfifo src/pipe; ln -s ../../out src/sub/stray; chmod 777 src",
    );
    on(
        &ring,
        1,
        "mkdir -p outside dest; echo mine >outside/file; ln -s ../outside dest/sub",
    );
    on(
        &ring,
        2,
        "mkdir -m 700 real; ln -s real dest; echo mine >other; ln -s ../other real/file",
    );
    ring.hopring("copy ring.yaml src dest")
        .exits(1)
        .says("n1: /var/lib/home/dest/sub: it is a link, and the source has a folder there")
        .says("sockets are not copied")
        .says("src/sub/stray");
    assert_eq!(on(&ring, 1, "cat outside/file; ls -A dest"), "mine\nsub\n");
    assert_eq!(
        on(&ring, 2, "cat other real/file; stat -c %a real"),
        "mine\nnew\n700\n"
    );

    for (words, status, cause) in [
        ("src/file dest", 1, "it is a"),
        ("nothing dest", 2, "nothing: No such file"),
        (
            "n1:nothing dest",
            2,
            "n1: /var/lib/home/nothing: No such file",
        ),
        ("n9:file dest", 2, "no node \"n9\""),
        ("src n2:dest", 2, "Write dest --nodes n2"),
        ("src", 2, "<DEST>"),
        ("src ", 2, "it is empty"),
    ] {
        ring.hopring(&format!("copy ring.yaml {words}"))
            .exits(status)
            .says(cause);
    }
}

#[test]
fn a_file_that_changes_meanwhile_is_not_copied_and_the_listeners_are_on_the_fabric_alone() {
    let ring = Cluster::applied_ring(2).with_homes();
    on(
        &ring,
        1,
        "mkdir data; head -c 8000000 /dev/urandom >data/log; echo sound >data/other",
    );
    shape(&ring, 2, "8mbit");
    let mut copy = Background::start(&mut ring.command("copy ring.yaml n1:data data --nodes n2"));
    eventually("it flows", || ring.received(2) > MB);
    let sockets = ring.sh(2, "ss -Hnta");
    assert!(sockets.lines().count() > 1);
    assert!(
        sockets
            .lines()
            .all(|line| line.starts_with("ESTAB") && line.matches("10.77.").count() == 2),
        "{sockets}"
    );
    ring.hopring("copy ring.yaml n1:data data --nodes n2")
        .exits(1)
        .says("another copy is writing there");
    on(&ring, 1, "echo more >>data/log");
    copy.until("data/log: it changed while it was being copied");
    assert_eq!(copy.child.wait().unwrap().code(), Some(1));
    assert_eq!(on(&ring, 2, "ls data"), "other\n");
}

#[test]
fn a_node_that_is_refused_passes_blocks_on_and_spoils_no_other_copy() {
    let ring = Cluster::applied_ring(3).with_homes();
    on(
        &ring,
        1,
        "head -c 8000000 /dev/urandom >a; head -c 8000000 /dev/urandom >b",
    );
    shape(&ring, 3, "16mbit");
    let mut first = Background::start(&mut ring.command("copy ring.yaml n1:a f --nodes n2"));
    eventually("it flows", || ring.received(2) > MB);
    ring.hopring("copy ring.yaml n1:b f --nodes n2,n3")
        .exits(1)
        .says("f is on n3");
    assert_eq!(first.child.wait().unwrap().code(), Some(0));
    assert_eq!(
        [sum(&ring, 2, "f"), sum(&ring, 3, "f")],
        [sum(&ring, 1, "a"), sum(&ring, 1, "b")]
    );
}

#[test]
fn a_frozen_node_holds_the_others_up_only_for_a_while() {
    let ring = Cluster::applied_ring(4).with_homes();
    on(&ring, 1, "head -c 20000000 /dev/urandom >big");
    shape(&ring, 4, "40mbit");
    let mut copy = Background::start(&mut ring.command("copy ring.yaml n1:big big"));
    eventually("it flows", || ring.received(2) > MB);
    let agent = ring
        .processes(2)
        .into_iter()
        .find(|(_, name)| name.starts_with("agent-"));
    signal(agent.unwrap().0, Signal::SIGSTOP);
    copy.until("big is on n3, n4");
    copy.until("error: n2: no answer");
    assert_eq!(sum(&ring, 3, "big"), sum(&ring, 1, "big"));
}

#[test]
fn of_nodes_that_share_a_disk_one_writes() {
    let ring = Cluster::applied_ring(3).with_homes();
    on(
        &ring,
        1,
        "mkdir data; head -c 9000000 /dev/urandom >data/big",
    );
    let shared = ring.dir.path().join("shared");
    ring.hopring(&format!(
        "copy ring.yaml n1:data {} --nodes n2,n3",
        shared.display()
    ))
    .exits(0)
    .says("nothing had to be sent");
    assert_eq!(
        here(&ring, &listing("shared")),
        on(&ring, 1, &listing("data"))
    );
}

#[test]
fn paths_mean_what_they_look_like_and_the_source_is_never_changed() {
    let ring = Cluster::applied_ring(2).with_homes();
    let make = "mkdir -p v1 v2 p/p; echo 1 >v1/f; echo 2 >v2/f; touch -d 2020-01-01 v?/f; chmod 4755 v1/f; ln -s v1/f link";
    on(&ring, 1, make);
    let before = on(&ring, 1, &format!("ls -l link; {}", listing("v1")));
    for words in [
        "n1:v1 v1",
        "n1:link link",
        "n1:link models/",
        "n1:v2/f .",
        "n1:v1 case",
        "n1:v2 case",
    ] {
        ring.hopring(&format!("copy ring.yaml {words}")).exits(0);
    }
    assert_eq!(
        on(&ring, 1, &format!("ls -l link; {}", listing("v1"))),
        before
    );
    assert_eq!(
        on(&ring, 2, "cat link models/link f case/f; stat -c %a v1/f"),
        "1\n1\n2\n2\n755\n"
    );
    for (words, cause) in [
        ("n1:p/p p", "inside the other"),
        ("n1:v1 nope/..", "not found"),
    ] {
        ring.hopring(&format!("copy ring.yaml {words}"))
            .exits(1)
            .says(cause);
    }

    // A link that one fetch has brought does not lead the next astray.
    here(&ring, "mkdir outside; echo mine >outside/f");
    on(
        &ring,
        2,
        &format!(
            "mkdir job; ln -s {}/outside job/v1",
            ring.dir.path().display()
        ),
    );
    ring.hopring("fetch ring.yaml job back --nodes n2").exits(0);
    here(&ring, "mv back/n2/job/v1 back/n2");
    ring.hopring("fetch ring.yaml v1 back --nodes n2")
        .exits(1)
        .says("it is a link");
    assert_eq!(here(&ring, "cat outside/f"), "mine\n");
}
