//! `hopring run` without MPI. The process table is the witness that nothing is left.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::{self, Background, eventually, items};

/// Leaves processes that ignore SIGTERM, that left their session, and that lost their parent. Then it waits.
const STUBBORN: &str = "(trap '' TERM; exec sleep 900) & setsid sleep 900 & (sleep 900 &); echo up; [ $RANK != \"$FAILS\" ] || exit 7; sleep 900";

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

fn exits(report: &Value) -> Vec<Value> {
    items(&report["nodes"])
        .iter()
        .map(|node| node["exit"].clone())
        .collect()
}

pub fn start_stubborn(ring: &Cluster, options: &str) -> Background {
    let mut job = Background::start(&mut ring.job(options, STUBBORN));
    (0..3).for_each(|_| drop(job.until(": up")));
    eventually("all have started", || {
        (1..=3).all(|node| {
            ring.processes(node)
                .iter()
                .filter(|(_, name)| name == "sleep")
                .count()
                == 4
        })
    });
    job
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[test]
fn each_node_runs_the_command_once_with_its_place_its_folder_and_the_users_variables() {
    let ring = Cluster::applied_ring(4);
    let script = "echo $RANK/$WORLD_SIZE $MASTER_ADDR $VLLM_HOST_IP $GLOO_SOCKET_IFNAME $(hostname) $A $B $NCCL_NET; echo $MASTER_PORT $PWD $(umask) >&2";
    let mut job = ring.job(
        "--nodes n4,n2 --env A --env B=x=y --env NCCL_NET=mine --report out.json",
        script,
    );
    let ran = support::run(job.env("A", "from here"))
        .exits(0)
        .says("2 hops");
    let expected = [
        "n2: 0/2 10.77.255.2 10.77.255.2 hopring0 n2 from here x=y mine",
        "n4: 1/2 10.77.255.2 10.77.255.4 hopring0 n4 from here x=y mine",
    ];
    assert_eq!(sorted(&ran.stdout), expected);
    let of = |node| {
        ran.stderr
            .lines()
            .find_map(|line| line.strip_prefix(node))
            .unwrap()
    };
    let umask = ring.sh(1, "umask");
    assert!(
        of("n2: ") == of("n4: ")
            && of("n2: ").ends_with(&format!(" {} {}", ring.dir.path().display(), umask.trim()))
    );
    let report = ring.json("out.json");
    let nodes = [
        json!({"name": "n2", "rank": 0, "exit": 0}),
        json!({"name": "n4", "rank": 1, "exit": 0}),
    ];
    assert!(
        support::holds(
            &report,
            &json!({"kind": "job", "version": 1, "transport": "unknown", "nodes": nodes})
        ),
        "{report}"
    );

    ring.sh(
        3,
        &format!(
            "mount -t tmpfs none {}; mkdir /run/away",
            ring.dir.path().join(".").display()
        ),
    );
    std::fs::create_dir(ring.dir.path().join("sub")).unwrap();
    let mut job = ring.command("run ../ring.yaml --nodes n1,n3 -- pwd");
    let ran = support::run(job.current_dir(ring.dir.path().join("sub")))
        .exits(0)
        .says("this folder is not on n3");
    assert_eq!(
        sorted(&ran.stdout),
        [&format!("n1: {}/sub", ring.dir.path().display()), "n3: /"]
    );
}

#[test]
fn arguments_arrive_exactly_as_typed() {
    let ring = Cluster::applied_ring(2);
    let words: [&[u8]; 9] = [
        b"a  b",
        b"it's",
        b"\"q\"",
        b"$HOME `id` *",
        b"",
        b"--json",
        b":",
        b"\\n;",
        b"caf\xe9",
    ];
    let mut job = ring.command("run ring.yaml --nodes n2 -- printf [%s]");
    let output = job
        .args(words.map(OsStr::from_bytes))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(
        output.stdout,
        [b"n2: [", &words.join(&b"]["[..])[..], b"]\n"].concat()
    );
    ring.hopring("run ring.yaml -- no-such-program")
        .exits(127)
        .says("no-such-program cannot be run: it is not on n1, n2");
}

#[test]
fn output_comes_as_it_is_printed_in_whole_lines_and_a_slow_reader_holds_the_job_back() {
    let ring = Cluster::applied_ring(2);
    let mut job = Background::start(&mut ring.job(
        "--nodes n1",
        "printf 'no end'; until [ -e go ]; do sleep 0.1; done; echo; echo later",
    ));
    ring.write("go", "");
    assert_eq!(
        [job.until("no end"), job.until("later")],
        ["n1: no end", "n1: later"]
    );

    let ran = support::run(&mut ring.job("", "seq 200000")).exits(0);
    for node in ["n1: ", "n2: "] {
        assert!(
            ran.stdout
                .lines()
                .filter_map(|line| line.strip_prefix(node))
                .map(|line| line.parse::<u32>().unwrap())
                .eq(1..=200_000)
        );
    }

    let mut endless = ring
        .job("", "yes $(seq 300)")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdout = endless.stdout.take().unwrap();
    std::io::copy(&mut (&mut stdout).take(60 << 20), &mut std::io::sink()).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    for pid in ring
        .processes(1)
        .iter()
        .map(|(pid, _)| *pid)
        .chain([endless.id()])
    {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let peak_kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap()
            .trim_end_matches("kB")
            .trim();
        // Less than what has been read, though it includes the pages of the binary itself.
        assert!(peak_kib.parse::<u32>().unwrap() < 55_000, "{status}");
    }
    drop(stdout);
    assert_eq!(endless.wait().unwrap().code(), Some(141));
    ring.assert_idle();
}

#[test]
fn a_rank_that_fails_ends_the_job_everywhere_with_its_status() {
    let ring = Cluster::applied_ring(3);
    let ran = support::run(&mut ring.job("--env FAILS=1 --json", STUBBORN))
        .exits(7)
        .says("A rank on n2 exited with status 7");
    assert_eq!(exits(&ran.json()), [143, 7, 143]);
    ring.assert_idle();

    let mut unread = ring.job(
        "",
        "[ $RANK != 0 ] || { sleep 1; echo last; exit 7; }; touch ran; exec yes",
    );
    let mut unread = unread
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it has run", || ring.dir.path().join("ran").exists());
    eventually("it is ended though nobody reads", || {
        ring.processes(2).iter().all(|(_, name)| name != "yes")
    });
    drop(unread.stdout.take());
    assert_eq!(unread.wait().unwrap().code(), Some(7));
}

#[test]
fn what_a_job_leaves_running_has_time_to_finish_and_is_then_ended_with_a_warning() {
    let ring = Cluster::applied_ring(2);
    let ran = support::run(&mut ring.job(
        "",
        "(sleep 1; echo kept >$HOPRING_NODE.out) & [ $RANK = 0 ] || setsid sleep 900 &",
    ))
    .exits(0);
    assert!(
        ran.stderr.contains("left processes running on n2")
            && !ran.stderr.contains("running on n1")
    );
    assert_eq!(
        ring.sh(1, &format!("cat {}/*.out", ring.dir.path().display())),
        "kept\nkept\n"
    );
    ring.assert_idle();
}

#[test]
fn ctrl_c_ends_the_job_everywhere() {
    let ring = Cluster::applied_ring(3);
    assert_eq!(
        start_stubborn(&ring, "--report out.json").interrupt(),
        Some(130)
    );
    assert_eq!(exits(&ring.json("out.json")), [130; 3]);
    ring.assert_idle();
}

#[test]
fn a_plain_command_prints_its_output_alone_in_whole_lines_and_any_signal_is_its_status() {
    let ring = Cluster::applied_ring(4);
    let ran = ring.hopring("run ring.yaml -- hostname").exits(0);
    assert_eq!(
        sorted(&ran.stdout),
        ["n1: n1", "n2: n2", "n3: n3", "n4: n4"]
    );
    assert_eq!(ran.stderr, "");

    let halves = "printf a; sleep 0.$((RANK + 4)); echo b";
    let ran = support::run(&mut ring.job("", halves)).exits(0);
    assert_eq!(
        sorted(&ran.stdout),
        ["n1: ab", "n2: ab", "n3: ab", "n4: ab"]
    );
    support::run(&mut ring.job("", "kill -35 $$")).exits(163);
}

#[test]
fn two_jobs_run_at_once_on_two_halves_of_a_ring_while_another_node_is_out_of_reach() {
    let ring = Cluster::applied_ring(5);
    ring.write("n5.hook", "exit 255");
    let meet = "touch $HOPRING_NODE.here; until [ $(ls *.here | wc -l) = 4 ]; do sleep 0.1; done";
    let jobs = ["n1,n2", "n3,n4"]
        .map(|nodes| Background::start(&mut ring.job(&format!("--nodes {nodes}"), meet)));
    assert_eq!(
        jobs.map(|mut job| job.child.wait().unwrap().code()),
        [Some(0); 2]
    );
    ring.hopring("run ring.yaml -- true").exits(3).says("n5: ");
}

#[test]
fn a_dead_cable_is_named_and_stops_only_the_jobs_that_need_it() {
    let ring = Cluster::applied_ring(4);
    ring.sh(1, "ip link set east0 down");
    let refusal = "the cable at n1 east and n2 west is dead. Run hopring heal";
    ring.write("out.json", r#"{"transport": "rdma"}"#);
    ring.hopring("run ring.yaml --report out.json -- touch ran")
        .exits(3)
        .says(refusal);
    assert_eq!(ring.json("out.json")["transport"], "unknown");
    ring.hopring("export openmpi ring.yaml")
        .exits(1)
        .says(refusal);
    ring.hopring("run ring.yaml --nodes n3,n4 -- true").exits(0);
    ring.hopring("heal ring.yaml --yes").exits(0);
    ring.hopring("-v run ring.yaml --nodes n1,n2 -- true")
        .exits(0)
        .says("3 hops");
    ring.sh(3, "ip link set east0 down");
    ring.hopring("run ring.yaml --nodes n1,n2 -- touch ran")
        .exits(3)
        .says("cut between n1 and n2")
        .says("n3 east and n4 west");
    assert!(!ring.dir.path().join("ran").exists());
}

#[test]
fn order_numbers_the_ranks_and_rdma_is_not_presumed_for_being_asked_for() {
    let ring = Cluster::applied_ring(3);
    let ran = support::run(&mut ring.job("--order n3,n1", "echo $RANK $MASTER_ADDR")).exits(0);
    assert_eq!(
        sorted(&ran.stdout),
        ["n1: 1 10.77.255.3", "n3: 0 10.77.255.3"]
    );
    ring.hopring("run ring.yaml --transport rdma -- touch ran")
        .exits(3)
        .says("turns RoCE off");
    assert!(!ring.dir.path().join("ran").exists());
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let ring = Cluster::ring(2);
    for (options, status, cause) in [
        ("--nodes n1,n9", 2, "no node \"n9\". Its nodes are n1, n2"),
        ("--nodes n1,n1", 2, "named twice"),
        ("--nodes ,", 2, "names no node"),
        ("--order n2,n2", 2, "named twice"),
        ("--order n2,n1 --nodes n1", 2, "name different nodes"),
        ("--transport tcp --require rdma", 2, "cannot meet"),
        ("--slots 2", 2, "--mpi"),
        ("--name ../a", 2, "letters, digits"),
        ("--send nothing", 2, "--send nothing: No such file"),
        ("--send ring.yaml --send ./ring.yaml", 2, "the same name"),
        ("--image a --mpi", 2, "cannot be used with"),
        ("--env HOPRING_NOT_SET", 2, "not set here"),
        ("--report ring.yaml", 2, "also an input"),
        ("--nodes n1", 3, "Run hopring apply"),
    ] {
        ring.hopring(&format!("run ring.yaml {options} -- touch ran"))
            .exits(status)
            .says(cause);
    }
    assert!(!ring.dir.path().join("ran").exists());
}
