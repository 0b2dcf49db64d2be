//! Jobs that outlive their controller: `run --detach`, `status`, `logs`, `stop` and `--restart`.
//! The nodes share the folder of their records, as they would over NFS.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::run::{signal, start_stubborn};
use crate::support::{self, Background, HOPRING, eventually, findings, holds, items};

/// Prints 1 to 3, and after the file `go` has come 4 to 6.
const COUNT: &str = "seq 3; until [ -e go ]; do sleep 0.1; done; seq 4 6; touch $HOPRING_NODE.done";

fn job(ring: &Cluster, name: &str) -> Value {
    let status = ring.hopring("status ring.yaml --json").json();
    let found = items(&status["jobs"])
        .iter()
        .find(|job| job["name"] == name);
    found.cloned().unwrap_or_default()
}

fn await_state(ring: &Cluster, name: &str, state: &str) -> Value {
    eventually(state, || job(ring, name)["state"] == state);
    job(ring, name)
}

fn of_node<'a>(output: &'a str, node: &str) -> Vec<&'a str> {
    let lines = output.lines();
    lines
        .filter_map(|line| line.strip_prefix(node)?.strip_prefix(": "))
        .collect()
}

fn kill_all(ring: &Cluster, node: usize, names: &[&str]) {
    let mut processes = ring.processes(node);
    processes.retain(|(_, own)| names.iter().any(|name| own.starts_with(name)));
    assert!(!processes.is_empty());
    // None may see another go.
    for sent in [Signal::SIGSTOP, Signal::SIGKILL] {
        for (pid, _) in &processes {
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(*pid as i32), sent);
        }
    }
}

fn exists(ring: &Cluster, file: &str) -> bool {
    ring.dir.path().join(file).exists()
}

#[test]
fn a_controller_that_is_killed_or_hung_up_on_loses_neither_the_job_nor_a_line() {
    let ring = Cluster::applied_ring(3);
    for sent in [Signal::SIGKILL, Signal::SIGHUP, Signal::SIGTERM] {
        let _ = std::fs::remove_file(ring.dir.path().join("go"));
        ring.write("out.json", r#"{"exit": 0}"#);
        let script = format!("{COUNT}; [ $RANK != 1 ] || {{ sleep 0.5; exit 7; }}");
        let mut first = Background::start(&mut ring.job("--name count --report out.json", &script));
        (0..3).for_each(|_| drop(first.until(": 3")));
        signal(first.child.id(), sent);
        let status = first.child.wait().unwrap();
        assert!(status.signal() == Some(sent as i32) || status.code() == Some(128 + sent as i32));
        assert_eq!(ring.json("out.json")["exit"], Value::Null);

        let expected = json!({"state": "running", "nodes": ["n1", "n2", "n3"], "exit": null});
        assert!(holds(&job(&ring, "count"), &expected));
        let so_far = ring.hopring("logs ring.yaml count").exits(0);
        assert_eq!(of_node(&so_far.stdout, "n2"), ["1", "2", "3"]);
        ring.write("go", "");
        let all = ring.hopring("logs ring.yaml count --follow").exits(7);
        for node in ["n1", "n2", "n3"] {
            assert_eq!(of_node(&all.stdout, node), ["1", "2", "3", "4", "5", "6"]);
        }
        all.says("A rank on n2 exited with status 7");
        assert!(holds(
            &job(&ring, "count"),
            &json!({"state": "exited", "exit": 7})
        ));
        ring.assert_idle();
    }
}

#[test]
fn a_controller_that_has_slept_and_lost_its_logins_prints_each_line_once() {
    let ring = Cluster::applied_ring(2);
    let mut laptop = Background::start(&mut ring.job("--name count", COUNT));
    (0..2).for_each(|_| drop(laptop.until(": 3")));
    signal(laptop.child.id(), Signal::SIGSTOP);
    (1..=2).for_each(|node| kill_all(&ring, node, &["agent-"]));
    ring.write("go", "");
    await_state(&ring, "count", "exited");

    ring.write("n2.hook", "rm $node.hook; exit 255");
    signal(laptop.child.id(), Signal::SIGCONT);
    (0..2).for_each(|_| drop(laptop.until(": 6")));
    assert_eq!(laptop.child.wait().unwrap().code(), Some(0));
    let seen = laptop.seen.join("\n");
    assert_eq!(of_node(&seen, "n2"), ["1", "2", "3", "4", "5", "6"]);
}

#[test]
fn a_detached_job_is_named_by_those_who_would_disturb_it_and_stopped_from_anywhere() {
    let ring = Cluster::applied_ring(3);
    let script = "(trap '' TERM; exec sleep 900) & setsid sleep 900 & echo up; sleep 900";
    let started = support::run(&mut ring.job("--detach --name solve1 --nodes n1,n2", script));
    let started = started.exits(0);
    assert_eq!(job(&ring, "solve1")["state"], "running");

    let running = "solve1 is running on n1, n2";
    let refusal = ring.hopring("run ring.yaml --name solve1 -- true");
    let refusal = refusal.exits(2).says(running);
    ring.hopring("run ring.yaml --nodes n2,n3 -- true")
        .exits(0)
        .says("warning: the job solve1 is running on n2.");
    let validated = ring.hopring("validate ring.yaml --no-latency --no-baseline --json");
    let validated = validated.exits(0);
    assert!(validated.stderr.contains(running));
    assert!(findings(&validated.json(), "info").contains(&"job-running".into()));
    ring.hopring("down ring.yaml").exits(2).says(running);
    ring.hopring("heal ring.yaml --without n3")
        .exits(2)
        .says(running);
    let unchanged = ring.hopring("apply ring.yaml --no-validate").exits(0);
    assert!(!unchanged.stderr.contains(running));
    ring.describe("mtu: 1400");
    ring.hopring("apply ring.yaml").exits(2).says(running);
    ring.describe("");

    // Ctrl-C in `logs` ends only that.
    let follow = started.advice("hopring logs ring.yaml solve1 --follow", "ring.yaml");
    let mut follower = Background::start(&mut ring.command(&follow));
    follower.until("n2: up");
    signal(follower.child.id(), Signal::SIGTERM);
    let mut follower = Background::start(&mut ring.command(&follow));
    follower.until("n2: up");
    ring.follow(&refusal, "hopring stop")
        .exits(0)
        .says("solve1 is stopped.");
    for node in 1..=2 {
        assert!(ring.processes(node).iter().all(|(_, name)| name != "sleep"));
    }
    assert_eq!(follower.child.wait().unwrap().code(), Some(143));
    assert_eq!(job(&ring, "solve1")["state"], "stopped");
    ring.follow(&started, "hopring stop")
        .exits(0)
        .says("had ended already");
    ring.hopring("logs ring.yaml solve2")
        .exits(2)
        .says("solve1");
    ring.assert_idle();
}

#[test]
fn whichever_of_hoprings_processes_are_killed_the_job_ends_everywhere() {
    let ring = Cluster::applied_ring(3);
    let all = ["hopring-keeper", "hopring-job", "exe"];
    for (node, names, status) in [
        (2, &all[..1], 3),
        (1, &all[..1], 3),
        (2, &all[1..2], 3),
        (2, &all[2..], 137),
        (2, &all[1..], 3),
        (2, &all[..], 3),
    ] {
        let mut run = start_stubborn(&ring, "--name stubborn");
        kill_all(&ring, node, names);
        run.until(&format!("n{node} "));
        assert_eq!(run.child.wait().unwrap().code(), Some(status), "{names:?}");
        let state = if status == 3 { "lost" } else { "exited" };
        assert_eq!(job(&ring, "stubborn")["state"], state, "{names:?}");
        ring.assert_idle();
    }
}

#[test]
fn a_pulled_cable_ends_no_job_but_a_node_that_ssh_has_lost_too_does() {
    let ring = Cluster::applied_ring(2);
    let mut run = Background::start(&mut ring.job("--name count", COUNT));
    (0..2).for_each(|_| drop(run.until(": 3")));
    ring.sh(
        2,
        "for port in east0 west0; do tc qdisc add dev $port root pfifo limit 0; done",
    );
    eventually("n2 is silent", || {
        job(&ring, "count")["waiting"].is_string()
    });
    assert_eq!(job(&ring, "count")["state"], "running");

    ring.write("n2.hook", "exit 255");
    kill_all(&ring, 2, &["agent-"]);
    run.until("n2 was lost");
    assert_eq!(run.child.wait().unwrap().code(), Some(3));
    ring.hopring("status ring.yaml")
        .exits(1)
        .says("out of reach")
        .says("lost");

    let stopped = ring.hopring("stop ring.yaml count").exits(3);
    ring.write("n2.hook", "");
    ring.hopring("stop ring.yaml count").exits(0);
    stopped.says("Once all do");
    ring.assert_idle();
}

#[test]
fn standard_input_reaches_the_first_rank_whole_or_is_left_open() {
    let ring = Cluster::applied_ring(2);
    let input: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    ring.write("input", &input);
    let file = || std::fs::File::open(ring.dir.path().join("input")).unwrap();
    let compare = "if [ $RANK = 0 ]; then cmp input /dev/stdin; else [ -z \"$(cat)\" ]; fi";
    let status = ring.job("--order n2,n1", compare).stdin(file()).status();
    assert!(status.unwrap().success());

    let later = format!("until [ -e go ]; do sleep 0.1; done; {compare}");
    let status = ring
        .job("--detach --name later", &later)
        .stdin(file())
        .status();
    assert!(status.unwrap().success());
    ring.write("go", "");
    ring.hopring("logs ring.yaml later --follow").exits(0);

    let mut cut = ring.job("--name cut --nodes n1", "head -1 >got; cat; touch ended");
    let mut cut = cut.stdin(Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(cut.stdin.as_mut().unwrap(), b"half\n").unwrap();
    eventually("it has read", || {
        ring.sh(1, &format!("cat {}/got || :", ring.dir.path().display())) == "half\n"
    });
    cut.kill().unwrap();
    cut.wait().unwrap();
    assert_eq!(
        job(&ring, "cut")["waiting"],
        "its standard input has not ended"
    );
    assert!(!exists(&ring, "ended"));
}

#[test]
fn a_reader_that_stalls_loses_nothing_but_a_log_that_nobody_reads_keeps_its_end() {
    let ring = Cluster::applied_ring(2);
    // 150,000 lines of 1 kB are past the log's limit.
    let script = "seq -f %01000g 150000; touch done";
    let mut run = ring.job("--name long --nodes n1", script);
    let mut run = run.stdout(Stdio::piped()).spawn().unwrap();
    let last_segment = format!("{}/hopring/jobs/*/long.*/log.7", ring.dir.path().display());
    eventually("the log is full", || {
        let mut found = glob::glob(&last_segment).unwrap().flatten();
        found.any(|file| file.metadata().unwrap().len() >= 16 << 20)
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(!exists(&ring, "done"));
    let lines = std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
    let numbers = lines.map(|line| line.unwrap()[990..].parse::<u32>().unwrap());
    assert!(numbers.eq(1..=150_000));
    assert!(run.wait().unwrap().success());

    let kept = ring.hopring("logs ring.yaml long").exits(0);
    assert!(
        kept.stderr
            .contains("older output is gone, as a log keeps the last 128 MiB")
    );
    assert!(kept.stdout.len() < 135 << 20 && kept.stdout.ends_with("0150000\n"));
}

#[test]
fn a_full_disk_costs_some_output_but_neither_the_job_nor_its_last_words() {
    let ring = Cluster::applied_ring(2);
    ring.sh(
        2,
        "mkdir /run/small; mount -t tmpfs -o size=4m none /run/small",
    );
    ring.write(
        "n2.hook",
        "export XDG_STATE_HOME=/run/small; unset XDG_RUNTIME_DIR",
    );
    let script = "[ $RANK = 0 ] || { seq -f %01000g 9000; echo last words; }";
    let attached = support::run(&mut ring.job("", script)).exits(0);
    assert_eq!(attached.stdout.lines().count(), 9001);
    ring.sh(2, "rm -r /run/small/*");
    support::run(&mut ring.job("--detach --name full", script)).exits(0);
    await_state(&ring, "full", "exited");
    let ran = ring.hopring("logs ring.yaml full").exits(0);
    assert!(ran.stdout.ends_with("n2: last words\n"));
    assert!(
        ran.stderr
            .contains("of output are lost, as the disk was full")
    );
    assert!(holds(
        &job(&ring, "full"),
        &json!({"state": "exited", "exit": 0})
    ));

    ring.sh(2, "cat /dev/zero >/run/small/filler || :");
    support::run(&mut ring.job("", "touch ran"))
        .exits(3)
        .says("n2: the job's log cannot be kept");
    assert!(!exists(&ring, "ran"));
    ring.assert_idle();
    ring.write(
        "n2.hook",
        "export XDG_STATE_HOME=/run/small XDG_RUNTIME_DIR=/run",
    );
    support::run(&mut ring.job("--name spare", "echo said"))
        .exits(0)
        .says("kept in memory");
    ring.hopring("logs ring.yaml spare")
        .exits(0)
        .says("n2: said");
}

#[test]
fn old_jobs_are_cleared_away_and_brief_ones_first() {
    let ring = Cluster::applied_ring(2);
    for (name, script) in [("old", "exit 1"), ("failed", "exit 1"), ("brief", "true")] {
        support::run(&mut ring.job(&format!("--nodes n1 --name {name}"), script));
    }
    let shelf = ring.dir.path().join("hopring/jobs/n1@n1");
    let many = "touch -d '31 days ago' old.*/record.json; touch -d '29 days ago' failed.*/record.json
        for n in $(seq 120); do mkdir b$n; sed \"s/\\\"brief\\\"/\\\"b$n\\\"/; s/\\\"id\\\": \\\"/&$n/\" brief.*/record.json >b$n/record.json; done
        touch -d '1 hour ago' b*/record.json";
    ring.sh(1, &format!("cd {}; {many}", shelf.display()));
    ring.hopring("run ring.yaml --nodes n1 -- true").exits(0);
    assert_eq!(std::fs::read_dir(shelf).unwrap().count(), 101);
    assert!(job(&ring, "old").is_null() && job(&ring, "failed")["exit"] == 1);
}

#[test]
fn a_restart_follows_a_failure_and_a_heal_with_no_controller_and_ends_with_stop() {
    let ring = Cluster::applied_ring(3);
    let script = "echo $MASTER_PORT >>$HOPRING_NODE.starts; until [ -e $HOPRING_NODE.fails ]; do sleep 0.1; done; \
                  rm $HOPRING_NODE.fails; exit 9";
    support::run(&mut ring.job("--detach --restart --name server", script))
        .exits(0)
        .says("will not come back after a reboot");
    let await_start = |count| {
        eventually("it has started everywhere", || {
            let starts =
                |node| std::fs::read_to_string(ring.dir.path().join(format!("n{node}.starts")));
            let first = starts(1).unwrap_or_default();
            first.lines().count() == count
                && (2..=3).all(|node| starts(node).is_ok_and(|own| own == first))
        });
    };
    await_start(1);
    ring.write("n3.fails", "");
    await_start(2);
    kill_all(&ring, 2, &["hopring-job"]);
    await_start(3);
    ring.sh(1, "ip link set east0 down");
    ring.hopring("heal ring.yaml --yes").exits(0);
    await_start(4);

    assert!(holds(
        &job(&ring, "server"),
        &json!({"state": "running", "restarts": 3})
    ));
    ring.hopring("logs ring.yaml server")
        .exits(0)
        .says("A rank on n3 exited with status 9")
        .says("it starts again in 1 s")
        .says("n2 was lost")
        .says("it starts again in 4 s")
        .says("The longest pair has 2 hops");
    ring.hopring("stop ring.yaml server").exits(0);
    assert_eq!(job(&ring, "server")["state"], "stopped");
    ring.assert_idle();
}

#[test]
fn status_shows_the_traffic_on_each_cable_and_a_cable_that_is_down() {
    let ring = Cluster::applied_ring(3);
    let status = ring.hopring("status ring.yaml").exits(0);
    assert_eq!(
        status
            .says("There are no jobs")
            .stdout
            .matches("idle")
            .count(),
        6
    );

    ring.sh(
        1,
        "tc qdisc add dev east0 root tbf rate 80mbit burst 20k latency 20ms",
    );
    let stream = "if [ $RANK = 1 ]; then socat -u TCP-LISTEN:7000 /dev/null; \
                  else socat -u /dev/zero TCP:10.77.255.2:7000,retry=50,interval=0.1; fi";
    support::run(&mut ring.job("--detach --name stream --nodes n1,n2", stream)).exits(0);
    eventually("the stream shows on its cable alone", || {
        let status = ring.hopring("status ring.yaml --json").exits(0).json();
        let rate = |cable: usize, end: &str| status["cables"][cable][end].as_f64().unwrap();
        (6e7..1e8).contains(&rate(0, "from_bps"))
            && rate(0, "to_bps") < 1e7
            && rate(1, "from_bps") < 1e5
            && status["jobs"][0]["transport"] == "tcp"
    });
    ring.sh(2, "ip link set east0 down");
    let status = ring.hopring("status ring.yaml --json").exits(1).json();
    assert!(holds(
        &status["cables"][1],
        &json!({"from": "n2 east", "state": "down"})
    ));
}

#[test]
#[ignore = "needs Open MPI"]
fn an_mpi_solve_is_sent_left_by_a_killed_controller_followed_from_another_and_fetched() {
    let ring = Cluster::applied_ring(3).with_homes();
    let gate = ring.dir.path().join("go");
    let solver = format!(
        "#!/bin/sh\nread size; echo begun $size; until [ -e {} ]; do sleep 0.1; done\n\
         {HOPRING} mpi-job && cat case/mesh >result.$RANK\n",
        gate.display()
    );
    ring.write("solver", &solver);
    ring.write("size", "12\n");
    ring.sh(
        1,
        &format!(
            "cd {}; chmod +x solver; mkdir case; echo cells >case/mesh",
            ring.dir.path().display()
        ),
    );
    ring.hide_from_nodes("solver");

    let missing = ring.hopring("run ring.yaml --mpi -- ./solver").exits(127);
    missing.says("it is not on n1, n2, n3. To bring it from here, add --send ./solver.");

    let mut run =
        ring.command("run ring.yaml --mpi --name solve --send ./solver --send case -- ./solver");
    let size = std::fs::File::open(ring.dir.path().join("size")).unwrap();
    let mut run = run.stdin(size).stdout(Stdio::null()).spawn().unwrap();
    eventually("it has begun", || {
        ring.hopring("logs ring.yaml solve")
            .stdout
            .contains("n1: begun 12\n")
    });
    run.kill().unwrap();
    run.wait().unwrap();
    ring.write("go", "");

    ring.hopring("logs ring.yaml solve --follow")
        .exits(0)
        .says("n3: begun\n")
        .says("n3: hopring-mpi-done 2 of 3")
        .says("The job ran over TCP");
    ring.hopring("fetch ring.yaml hopring-jobs/solve results")
        .exits(0);
    let result = ring.dir.path().join("results/n3/solve/result.2");
    assert_eq!(std::fs::read_to_string(result).unwrap(), "cells\n");
    ring.assert_idle();
}

#[test]
fn a_log_that_is_still_being_read_is_not_cleared_away() {
    let ring = Cluster::applied_ring(2);
    let mut slow = ring.job("--name same --nodes n1", "seq 2000000");
    let slow = slow.stdout(Stdio::piped()).spawn().unwrap();
    await_state(&ring, "same", "exited");
    let shelf = ring.dir.path().join("hopring/jobs/n1@n1");
    ring.sh(
        1,
        &format!("touch -d '1 hour ago' {}/*/record.json", shelf.display()),
    );
    ring.hopring("run ring.yaml --name same -- true").exits(0);
    let output = slow.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.ends_with(b"n1: 2000000\n"));
}

#[test]
fn a_job_whose_fabric_is_cut_still_ends_as_its_ranks_do() {
    let ring = Cluster::applied_ring(2);
    let mut good = Background::start(&mut ring.job("--name good", COUNT));
    let failing = format!("{COUNT}; [ $RANK = 0 ] || exit 7; sleep 900");
    let mut bad = Background::start(&mut ring.job("--name bad", &failing));
    support::run(&mut ring.job("--name left --detach", COUNT)).exits(0);
    (0..2).for_each(|_| drop([good.until(": 3"), bad.until(": 3")]));
    ring.sh(
        2,
        "for port in east0 west0; do tc qdisc add dev $port root pfifo limit 0; done",
    );
    ring.write("go", "");
    (0..2).for_each(|_| drop(good.until(": 6")));
    eventually("its ranks are gone", || {
        ring.hopring("logs ring.yaml left")
            .stdout
            .matches(": 6")
            .count()
            == 2
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    let stopped = ring.hopring("stop ring.yaml left").exits(0);
    assert!(!stopped.stderr.contains("did not confirm"));
    assert!(holds(
        &job(&ring, "left"),
        &json!({"state": "exited", "exit": 0})
    ));
    assert_eq!(good.child.wait().unwrap().code(), Some(0));
    assert_eq!(bad.child.wait().unwrap().code(), Some(7));
    ring.assert_idle();
}

#[test]
fn stop_finds_a_job_whose_folder_is_gone_and_each_job_of_its_name() {
    let ring = Cluster::applied_ring(2);
    for node in ["n1", "n2"] {
        ring.hopring(&format!(
            "run ring.yaml --detach --name twice --nodes {node} -- sleep 900"
        ))
        .exits(0);
    }
    let file = std::fs::read_to_string(ring.dir.path().join("ring.yaml")).unwrap();
    let renamed = "{name: a, host: n1}, {name: b, host: n2}";
    ring.write("other.yaml", &file.replace("n1, n2", renamed));
    ring.hopring("logs other.yaml twice")
        .exits(2)
        .says("Use that file");
    std::fs::remove_dir_all(ring.dir.path().join("hopring/jobs")).unwrap();
    ring.hopring("stop ring.yaml twice").exits(0);
    ring.assert_idle();
}

#[test]
fn a_job_whose_output_is_lost_is_no_success_and_is_not_reported_as_refused() {
    let ring = Cluster::applied_ring(2);
    let mut job = ring.job("--name full --report r.json", "echo result");
    let full = std::fs::File::create("/dev/full").unwrap();
    assert_eq!(job.stdout(full).status().unwrap().code(), Some(3));
    let report = std::fs::read_to_string(ring.dir.path().join("r.json")).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["name"], "full");

    await_state(&ring, "full", "exited");
    ring.hopring("logs ring.yaml full --follow").exits(0);
    let shelf = ring.dir.path().join("hopring/jobs/n2@n2");
    let spoil = format!(
        "for log in {}/*/log*; do rm $log && mkdir $log; done",
        shelf.display()
    );
    ring.sh(2, &spoil);
    for options in ["", " --follow"] {
        ring.hopring(&format!("logs ring.yaml full{options}"))
            .exits(3)
            .says("could not all be read");
    }
}
